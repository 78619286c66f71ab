"""Runs atheris on one reader: python -m tests.fuzz READER FOLDER SECONDS. Findings go to FOLDER."""

import sys
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["gitmeta_client", "gitmeta_format"]):
    from tests.fuzz import readers

name, folder, seconds = sys.argv[1:]
reader, inputs = getattr(readers, name), Path(folder, name)
inputs.mkdir(parents=True, exist_ok=True)
for number, data in enumerate(readers.GOOD_INPUTS[reader]()):
    (inputs / f"good{number}").write_bytes(data)
limits = [f"-max_total_time={seconds}", "-timeout=3", "-rss_limit_mb=500", "-max_len=10000"]
atheris.Setup([name, str(inputs), f"-artifact_prefix={folder}/{name}-", *limits], reader)
atheris.Fuzz()

"""The CI recipe of docs/harness.md, run as it is written, outside gitmeta's checkout."""

import os
import re
from pathlib import Path

import pytest

from tests.support.server import COMMAND, run


@pytest.mark.slow
def test_the_recipe_passes_on_its_first_run_and_then_records_each_update_once(tiny, tmp_path):
    manual = (Path(__file__).parents[2] / "docs/harness.md").read_text()
    script = re.search(r"- run: \|\n((?: {10}.*\n)+)", manual)[1]
    env = os.environ | dict(re.findall(r"^ {6}([A-Z_]+): (.*)", manual, re.MULTILINE))
    env["PATH"] = f"{Path(COMMAND).parent}:{env['PATH']}"
    first, second = tiny.snapshots[:2]
    for snapshot in (first, second, second):
        run("bash", "-ec", script, cwd=tmp_path, env=env | {"UPSTREAM": str(snapshot.folder)})
    header, line = (tmp_path / "state/daily.csv").read_text().splitlines()
    assert header == "snapshot,full,zchunk,gitmeta"
    full, zchunk, ours = map(int, line.split(",")[1:])
    assert full > zchunk > ours > 0

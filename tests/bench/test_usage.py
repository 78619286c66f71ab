import sys

import pytest

from gitmeta_bench.tools import ToolError
from gitmeta_bench.usage import disk_bytes, measure

from .helpers import noise

HOLD = """
import os, time
child = os.fork()
memory = b"x" * (40_000_000 if child else 60_000_000)
os.wait() if child else time.sleep(0.7)
"""


def test_memory_is_the_sum_over_the_process_tree():
    assert 100e6 < measure([sys.executable, "-S", "-c", HOLD]).peak_memory_bytes < 140e6


def test_the_harness_own_memory_is_not_charged_to_the_client():
    assert measure(["sleep", "0.05"]).peak_memory_bytes < 10e6


def test_a_failing_client_is_an_error_and_not_a_figure():
    with pytest.raises(ToolError, match="exited 3:\nbroken"):
        measure(["sh", "-c", "echo broken >&2; exit 3"])


def test_disk_counts_a_file_once(tmp_path):
    (tmp_path / "file").write_bytes(noise(1 << 20))
    (tmp_path / "hard").hardlink_to(tmp_path / "file")
    (tmp_path / "soft").symlink_to("file")
    assert disk_bytes(tmp_path) == pytest.approx(1 << 20, rel=0.1)

import os
import sys

import pytest

from gitmeta_bench import usage
from gitmeta_bench.tools import ToolError
from gitmeta_bench.usage import disk_bytes, measure

from .helpers import noise

# Each of two processes takes its memory and says so. Both then wait until it has been sampled.
HOLD = """
import os, sys
child = os.fork()
memory = b"x" * int(sys.argv[1 if child else 2])
open("parent" if child else "child", "w")
os.wait() if child else open("sampled")
"""


@pytest.fixture
def peak_of(tmp_path, monkeypatch):
    def sample(pid):
        is_held = (tmp_path / "parent").exists() and (tmp_path / "child").exists()
        size = memory(pid)
        if is_held:
            os.close(os.open(tmp_path / "sampled", os.O_RDWR))  # which lets the reader's open end
        return size

    def peak_of(*sizes):
        return measure([sys.executable, "-S", "-c", HOLD, *sizes], cwd=tmp_path).peak_memory_bytes

    memory = usage._memory
    os.mkfifo(tmp_path / "sampled")
    monkeypatch.setattr(usage, "_memory", sample)
    return peak_of


def test_memory_is_the_sum_over_the_process_tree(peak_of):
    assert 100e6 < peak_of(40_000_000, 60_000_000) < 140e6


def test_the_harness_own_memory_is_not_charged_to_the_client(peak_of):
    ballast = b"x" * 100_000_000
    assert 0 < peak_of(1, 1) < len(ballast) / 3


def test_a_failing_client_is_an_error_and_not_a_figure():
    with pytest.raises(ToolError, match="exited 3:\nbroken"):
        measure(["sh", "-c", "echo broken >&2; exit 3"])


def test_disk_counts_a_file_once(tmp_path):
    (tmp_path / "file").write_bytes(noise(1 << 20))
    (tmp_path / "hard").hardlink_to(tmp_path / "file")
    (tmp_path / "soft").symlink_to("file")
    assert disk_bytes(tmp_path) == pytest.approx(1 << 20, rel=0.1)

"""Time, CPU and memory of a process together with everything that it starts. Linux only."""

import os
import select
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from gitmeta_bench.tools import Command, ToolError, direct_env

_FIRST_SAMPLE_SECONDS = 0.001
_SLOWEST_SAMPLE_SECONDS = 0.02


@dataclass(frozen=True)
class Usage:
    seconds: float = 0
    cpu_seconds: float = 0
    peak_memory_bytes: int = 0

    def then(self, other: "Usage") -> "Usage":
        """The usage of this run followed by another."""
        return Usage(
            self.seconds + other.seconds,
            self.cpu_seconds + other.cpu_seconds,
            max(self.peak_memory_bytes, other.peak_memory_bytes),
        )


def measure(
    command: Command, *, cwd: Path | None = None, env: Mapping[str, str] | None = None
) -> Usage:
    """Run a program to its end. A failure is raised with its output.

    Memory is sampled, because the kernel's own peak covers one process, not their sum, and
    starts from the size of the process that forked it.
    """
    words = [str(word) for word in command]
    with tempfile.TemporaryFile() as output:
        start = time.perf_counter()
        child = subprocess.Popen(
            words,
            cwd=cwd,
            env=direct_env() if env is None else env,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
        )
        peak, pause = 0, _FIRST_SAMPLE_SECONDS
        with open(os.pidfd_open(child.pid)) as ended:
            while not select.select([ended], [], [], pause)[0]:
                peak = max(peak, _memory(child.pid))
                pause = min(pause * 1.2, _SLOWEST_SAMPLE_SECONDS)
        seconds = time.perf_counter() - start
        _, status, resources = os.wait4(child.pid, 0)
        child.returncode = os.waitstatus_to_exitcode(status)
        if child.returncode:
            output.seek(0)
            said = output.read().decode(errors="replace")
            raise ToolError(f"{' '.join(words)} exited {child.returncode}:\n{said}")
    return Usage(seconds, resources.ru_utime + resources.ru_stime, peak)


@contextmanager
def sampling(pid: int) -> Iterator[list[int]]:
    """Note the memory of a running process and its descendants, again and again for the block."""
    samples, done = [_memory(pid)], threading.Event()

    def sample() -> None:
        while not done.wait(_SLOWEST_SAMPLE_SECONDS):
            samples.append(_memory(pid))

    (thread := threading.Thread(target=sample)).start()
    try:
        yield samples
    finally:
        done.set()
        thread.join()


def cpu_seconds(pid: int) -> float:
    """CPU used so far by a running process and its descendants, ended ones included."""
    total = 0.0
    for member in _tree(pid):
        with suppress(OSError):  # It ended meanwhile.
            fields = Path(f"/proc/{member}/stat").read_text().rpartition(")")[2].split()
            ended_children = (int(fields[13]) + int(fields[14])) / os.sysconf("SC_CLK_TCK")
            # The clock id that clock_getcpuclockid(3) returns; /proc counts in 10 ms steps.
            total += time.clock_gettime(~member << 3 | 2) + ended_children
    return total


def disk_bytes(folder: Path) -> int:
    """The disk space of the files under `folder`, in whole blocks. Hard links count once."""
    files = (path for path in folder.rglob("*") if path.is_file() and not path.is_symlink())
    return sum({stat.st_ino: stat.st_blocks * 512 for stat in map(Path.stat, files)}.values())


def _tree(pid: int) -> Iterator[int]:
    yield pid
    children: list[str] = []
    with suppress(OSError):
        for task in os.listdir(f"/proc/{pid}/task"):
            children += Path(f"/proc/{pid}/task/{task}/children").read_text().split()
    for child in children:
        yield from _tree(int(child))


def _memory(pid: int) -> int:
    """The resident size of the whole tree now, or one member's own peak if that is larger."""
    sizes = set()
    for member in _tree(pid):
        with suppress(OSError, KeyError):  # It ended meanwhile.
            lines = Path(f"/proc/{member}/status").read_text().splitlines()
            status = dict(line.split(":", 1) for line in lines)
            # Between vfork and exec a child shows its parent's figures: the set drops those.
            sizes.add(tuple(int(status[key].split()[0]) for key in ("VmRSS", "VmHWM", "VmSize")))
    return 1024 * max([sum(size[0] for size in sizes), *(size[1] for size in sizes)])

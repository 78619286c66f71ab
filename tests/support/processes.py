"""Watching processes that a test has started."""

import contextlib
import time
from pathlib import Path


def descendants(pid):
    """{process id: command line} of everything below a process, parents first."""
    found = {}
    for path in Path(f"/proc/{pid}/task").glob("*/children"):
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            for child in map(int, path.read_text().split()):
                found[child] = Path(f"/proc/{child}/cmdline").read_text().replace("\0", " ")
                found.update(descendants(child))
    return found


def wait_for(condition, *not_yet):
    """The first true result of `condition`. The errors in `not_yet` count as false."""
    deadline = time.monotonic() + 120
    while time.monotonic() < deadline:
        with contextlib.suppress(*not_yet):
            result = condition()
            if result:
                return result
        time.sleep(0.02)
    raise AssertionError("it did not happen")

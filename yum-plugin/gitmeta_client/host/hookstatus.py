"""The lines of `gitmeta-client status` for one repository of zypper or yum 3."""

import time
from pathlib import Path
from typing import Iterator, Tuple

from gitmeta_client.exact.memory import Memory
from gitmeta_client.source import may_be_pinned
from gitmeta_format.text import human_age, human_bytes, printable


def repo_lines(name: str, gitmeta: str, store: Path) -> Iterator[str]:
    """Report from a repository's gitmeta= line, and from what its store remembers."""
    yield ""
    yield printable(name)
    for label, text in _rows(gitmeta, Memory(store)):
        yield f"  {label + ':':<12}{printable(text)}"


def _rows(gitmeta: str, memory: Memory) -> Iterator[Tuple[str, str]]:
    run = memory.run
    if may_be_pinned(gitmeta):
        yield "refused", "it is pinned; use the time-travel baseurl in place of its gitmeta= line"
        return
    if run.snapshot:
        yield "source", run.source
        yield "snapshot", run.snapshot[:12]
    if run.time:
        yield "last run", f"{human_age(time.time() - run.time)} ago"
    else:
        yield "not in use", "no run with gitmeta has needed new metadata yet"
    if run.error:
        yield "last error", run.error
    for type, reason in sorted(memory.declined.items()):
        yield "downloaded", f"{type}: {reason}"
    if memory.fetched_bytes:
        saved = memory.made_bytes - memory.fetched_bytes
        sizes = f"fetched {human_bytes(memory.fetched_bytes)} for {human_bytes(memory.made_bytes)}"
        yield "saved", f"{'-' * (saved < 0)}{human_bytes(abs(saved))} ({sizes} of full downloads)"

"""What the client has learned about making one repository's files. The store's state holds it."""

import contextlib
import time
from typing import NamedTuple, Optional

from gitmeta_client.cache.state import SavedState
from gitmeta_client.exact.probe import Finding
from gitmeta_client.exact.recipes import Recipe, format_of, library_versions
from gitmeta_format.limits import MIB
from gitmeta_format.repomd import Record

_RETRY_SECONDS = 30 * 86400  # upstream may have changed its tools by then
_TIMED_BYTES = MIB  # a smaller download shows the link's latency, not its rate


class Answer(NamedTuple):
    """Whether the files of one type can be made here."""

    finding: Optional[Finding]  # None: the last attempt failed
    misses: int  # failed attempts in a row
    checksum: str  # of the file that was tried last


def recall(state: SavedState, record: Record) -> Optional[Answer]:
    """Return what is known of files like this one, unless it is out of date."""
    with contextlib.suppress(KeyError, IndexError, TypeError, ValueError):
        found, misses, checksum, conditions, learned = state.recipes[record.type]
        finding = Finding(Recipe(*found[0]), float(found[1])) if found else None
        if conditions == _conditions(record) and (found or time.time() - learned < _RETRY_SECONDS):
            return Answer(finding, int(misses), checksum)
    return None


def learn(
    state: SavedState, record: Record, finding: Optional[Finding], is_final: bool = False
) -> None:
    """Note how a file was made, or that it was not. A final miss gets no second chance."""
    before = recall(state, record)
    misses = 0 if finding else (before.misses if before else 0) + 1 + is_final
    answer = finding, misses, str(record.checksum), _conditions(record), time.time()
    state.recipes[record.type] = answer


def time_download(state: SavedState, size: int, seconds: float) -> None:
    """Note how fast upstream sent a file."""
    if size >= _TIMED_BYTES and seconds > 0:
        state.bandwidth = size / seconds


def _conditions(record: Record) -> str:
    """Name the format and this machine's compressors. Under others, an answer is void."""
    return f"{format_of(record.href)}; {library_versions()}"

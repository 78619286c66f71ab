"""A bound on the requests that wait for slow work, so that threads stay free for the others."""

import contextlib
import threading
from collections.abc import Iterator

from gitmeta_format.errors import Busy

MOST_WAITING = 768  # in one process
_places = threading.Semaphore(MOST_WAITING)


@contextlib.contextmanager
def waiting_for(what: str) -> Iterator[None]:
    """Take one of the places for as long as the block runs, or raise `Busy` if none is free."""
    if not _places.acquire(blocking=False):
        raise Busy(f"too many requests are waiting; ask again for {what} in a moment")
    try:
        yield
    finally:
        _places.release()

"""How the threads of requests share a process: they compute in turns, and only so many wait."""

import contextlib
import threading
from collections.abc import Iterator

from gitmeta_format.errors import Busy

MOST_WAITING = 768  # in one process
_places = threading.Semaphore(MOST_WAITING)
_held = threading.local()
_turns_may_begin = threading.Event()
_turns_may_begin.set()


def take_turn(turns: threading.Semaphore, patience: float | None = None) -> None:
    """Wait for one of the turns. After `patience` seconds, go on without."""
    if turns.acquire(timeout=patience):
        _held.turns = turns
        _turns_may_begin.wait()


@contextlib.contextmanager
def no_new_turns() -> Iterator[None]:
    """Keep turns from beginning, for a moment in which other work comes first."""
    _turns_may_begin.clear()
    try:
        yield
    finally:
        _turns_may_begin.set()


def end_turn() -> None:
    """Give up this thread's turn, if it has one."""
    if turns := vars(_held).pop("turns", None):
        turns.release()


@contextlib.contextmanager
def waiting_for(what: str) -> Iterator[None]:
    """Trade this thread's turn for a place among those that wait; `Busy` if none is free."""
    end_turn()
    if not _places.acquire(blocking=False):
        raise Busy(f"too many requests are waiting; ask again for {what} in a moment")
    try:
        yield
    finally:
        _places.release()

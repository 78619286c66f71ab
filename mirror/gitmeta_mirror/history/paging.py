"""Lists in parts. A cursor names the item to go on from, so a later part costs no more."""

import itertools
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Generic, TypeVar

from gitmeta_format.errors import UsageError

T = TypeVar("T")

_NUMBER = "[0-9]{1,12}"


@dataclass(frozen=True)
class Part(Generic[T]):
    items: list[T]
    cursor: str | None  # where the next part starts


@dataclass(frozen=True)
class Window:
    """Up to `limit` items: those from the key `start` on, but for the first `skip` of them."""

    limit: int | None = None
    start: str = ""
    skip: int = 0

    @property
    def reach(self) -> int | None:
        """How many items from `start` on fill the window and show whether more follow."""
        return None if self.limit is None else self.skip + self.limit + 1

    def number(self, default: int) -> int:
        """The key, in a list that is ordered by numbers."""
        if self.start and not re.fullmatch(_NUMBER, self.start):
            raise UsageError("the cursor is not from this list")
        return int(self.start) if self.start else default

    def take(self, items: Iterable[T], key: Callable[[T], object]) -> Part[T]:
        """Take the window from `items`, which must begin at the key `start`."""
        rest = itertools.islice(items, self.skip, None)
        found = list(itertools.islice(rest, self.limit))
        for following in rest:
            start = str(key(following))
            skip = sum(str(key(item)) == start for item in found)
            return Part(found, f"{skip + self.skip * (start == self.start)}.{start}")
        return Part(found, None)

    def take_sorted(self, items: Iterable[T], key: Callable[[T], str]) -> Part[T]:
        """Take the window from a whole list, once that is sorted by `key`."""
        return self.take(sorted((item for item in items if key(item) >= self.start), key=key), key)


ALL = Window()


def parse_window(limit: int, cursor: str = "") -> Window:
    match = re.fullmatch(rf"({_NUMBER})\.(.*)", cursor or "0.", re.DOTALL)
    if not match:
        raise UsageError("the cursor is not from this list")
    return Window(limit, match[2], int(match[1]))

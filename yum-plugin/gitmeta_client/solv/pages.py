"""The pages at the end of a .solv file, which hold its bulky values and are read on demand.

They start with the size of a page. Each page then has twice its length, plus one if it is
compressed, and its bytes.
"""

import mmap
import struct
from pathlib import Path
from typing import BinaryIO, Iterator, NamedTuple, Tuple

from gitmeta_client.solv.job import Unpatchable
from gitmeta_client.solv.layout import IN_PAGES, Layout, Reader, read_layout

PAGE_BYTES = 32768

_U32 = struct.Struct(">I")


class Pages(NamedTuple):
    """Where a cache's pages are, and how much they hold once decompressed."""

    cache: Path
    offset: int
    size: int

    def check(self) -> None:
        """Refuse a file that was cut short. libsolv would load it, and then find no values."""
        for _ in self._read():
            pass

    def copy(self, padding: int, draft: BinaryIO) -> None:
        """Copy them, with zeros added to the last. A zero stands for itself even if compressed."""
        draft.write(_U32.pack(PAGE_BYTES))
        for number, (stated, page) in enumerate(self._read(), 1):
            zeros = padding if number * PAGE_BYTES > self.size else 0
            if len(page) + zeros > PAGE_BYTES:
                raise Unpatchable("the cache has a damaged page")
            draft.write(_U32.pack(stated + 2 * zeros) + page + bytes(zeros))

    def _read(self) -> Iterator[Tuple[int, bytes]]:
        with self.cache.open("rb") as file:
            file.seek(self.offset)
            if self.size and file.read(4) != _U32.pack(PAGE_BYTES):
                raise Unpatchable("the cache has pages of an unknown size")
            for _ in range(0, self.size, PAGE_BYTES):
                stated = int.from_bytes(file.read(4), "big")
                page = file.read(min(stated // 2, PAGE_BYTES))
                if not 0 < len(page) == stated // 2:
                    raise Unpatchable("the cache has a damaged page")
                yield stated, page


def read_cache(cache: Path) -> Tuple[Layout, Pages]:
    """Read a cache up to its pages."""
    with cache.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as buffer:
        reader = Reader(buffer)
        layout = read_layout(reader)
    size = sum(key.size for key in layout.keys if key.storage == IN_PAGES)
    return layout, Pages(cache, reader.at, size)


def append_pages(values: bytes, draft: BinaryIO) -> None:
    """Add uncompressed pages after a full one."""
    for offset in range(0, len(values), PAGE_BYTES):
        page = values[offset : offset + PAGE_BYTES]
        draft.write(_U32.pack(2 * len(page)) + page)

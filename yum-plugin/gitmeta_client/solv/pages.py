"""The pages at the end of a .solv file, which hold its bulky values and are read on demand.

They start with the size of a page. Each page then has twice its length, plus one if it is
compressed, and its bytes.
"""

import mmap
import os
import struct
from typing import BinaryIO, NamedTuple, Tuple

from gitmeta_client.solv.layout import IN_PAGES, Layout, Reader, read_layout, read_range
from gitmeta_client.solv.seals import Unpatchable

PAGE_BYTES = 32768

_U32 = struct.Struct(">I")


class Pages(NamedTuple):
    """Where a cache's pages are."""

    size: int  # of their values, decompressed
    start: int
    last_start: int
    end: int
    is_last_compressed: bool

    @property
    def padding(self) -> int:
        """The zeros that must fill the last page before more values can follow."""
        return -self.size % PAGE_BYTES if self.is_last_compressed else 0

    def write_extended(self, cache: int, values: bytes, draft: BinaryIO) -> None:
        """Copy the pages, and add the padding and then `values` in uncompressed pages."""
        draft.writelines(read_range(cache, slice(self.start, self.last_start)))
        last = os.pread(cache, self.end - self.last_start, self.last_start)[_U32.size :]
        if self.is_last_compressed:  # a zero byte stands for itself there too
            _write_page(last + bytes(self.padding), True, draft)
        else:
            values = last + values
        for offset in range(0, len(values), PAGE_BYTES):
            _write_page(values[offset : offset + PAGE_BYTES], False, draft)


def _write_page(page: bytes, is_compressed: bool, draft: BinaryIO) -> None:
    if len(page) > PAGE_BYTES:
        raise Unpatchable("the cache has a damaged page")
    draft.write(_U32.pack(2 * len(page) + is_compressed) + page)


def read_cache(file: int) -> Tuple[Layout, Pages]:
    """Read a cache, and refuse one that was cut short: libsolv would load it, less some values."""
    if not os.fstat(file).st_size:
        raise Unpatchable("the cache is empty")
    with mmap.mmap(file, 0, access=mmap.ACCESS_READ) as buffer:
        reader, file_size = Reader(buffer), len(buffer)
        layout = read_layout(reader)
    size = sum(key.size for key in layout.keys if key.storage == IN_PAGES)
    if size and os.pread(file, _U32.size, reader.at) != _U32.pack(PAGE_BYTES):
        raise Unpatchable("the cache has pages of an unknown size")
    last = end = reader.at + (_U32.size if size else 0)
    stated = 0
    for _ in range(0, size, PAGE_BYTES):
        stated = int.from_bytes(os.pread(file, _U32.size, end), "big")
        last, end = end, end + _U32.size + stated // 2
        if not 0 < stated // 2 <= PAGE_BYTES or end > file_size:
            raise Unpatchable("the cache has a damaged page")
    return layout, Pages(size, reader.at, last, end, bool(stated % 2))

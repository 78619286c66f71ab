"""The .solv file format, as far as patching needs it. libsolv's src/repo_solv.c defines it.

In order: a header, user data, strings, relations, folders, keys, schemata, one record for each
package, and pages that hold the bulky values. Most numbers are "ids": big-endian, seven bits to
a byte, with the high bit set on all bytes but the last.
"""

import mmap
import os
import re
import struct
from typing import BinaryIO, Iterable, Iterator, List, NamedTuple, Pattern, Sequence, Tuple, Union

from gitmeta_client.solv.seals import Unpatchable
from gitmeta_format.limits import CHUNK_BYTES

ID_PATTERN = rb"[\x80-\xff]*[\x00-\x7f]"
LONGEST_ID = 5  # bytes; libsolv counts the number of records as part of the first
IN_RECORD, IN_PAGES = 2, 3  # where a key's values are stored

_HEADER = struct.Struct(">4s8I")
_PREFIX_POOL, _SIZE_BYTES, _USERDATA = 4, 8, 16  # flags
_USERDATA_BYTES = 48
_CONTINUED = bytes(range(128, 256))
_ID, _TEXT = re.compile(ID_PATTERN), re.compile(rb"[^\0]*\0")
_ID_ARRAY = re.compile(rb"[\x40-\xff]*[\x00-\x3f]")

Buffer = Union[bytes, mmap.mmap]
PAGE_BYTES = 32768

_U32 = struct.Struct(">I")


def encode_id(number: int) -> bytes:
    encoded = [number & 127]
    while number > 127:
        number >>= 7
        encoded.append(number & 127 | 128)
    return bytes(reversed(encoded))


def decode_id(encoded: bytes) -> int:
    number = 0
    for byte in encoded:
        number = number << 7 | byte & 127
    return number


def encode_element(number: int, is_last: bool) -> bytes:
    """Encode an id in an array, where a bit of its last byte says whether more follow."""
    return encode_id(number >> 6 << 7 | (0 if is_last else 64) | number & 63)


def encode_array(numbers: Sequence[int]) -> bytes:
    last = len(numbers) - 1
    return b"".join(encode_element(each, at == last) for at, each in enumerate(numbers)) or b"\0"


class Reader:
    """Takes one value after another from a buffer."""

    def __init__(self, buffer: Buffer, at: int = 0) -> None:
        self._buffer = buffer
        self.at = at

    def take(self, size: int) -> bytes:
        return self._buffer[self.skip(size)]

    def skip(self, size: int) -> slice:
        self.at += size
        if self.at > len(self._buffer):
            raise Unpatchable("the cache is cut short")
        return slice(self.at - size, self.at)

    def u32(self) -> int:
        return int.from_bytes(self.take(4), "big")

    def id(self) -> int:
        return decode_id(self._match(_ID))

    def text(self) -> bytes:
        """Take a string, with the zero that ends it."""
        return self._match(_TEXT)

    def encoded_ids(self, count: int) -> bytes:
        """Take `count` ids without decoding them, by counting the bytes that end one."""
        start = self.at
        while count:
            count -= len(self.take(count).translate(None, _CONTINUED))
        return self._buffer[start : self.at]

    def array(self) -> List[int]:
        numbers = map(decode_id, _ID.findall(self._match(_ID_ARRAY)))
        return list(filter(None, (number >> 7 << 6 | number & 63 for number in numbers)))

    def _match(self, pattern: Pattern[bytes]) -> bytes:
        match = pattern.match(self._buffer, self.at)
        return self.take(match.end() - self.at if match else len(self._buffer) + 1)


class Key(NamedTuple):
    """An attribute that records may have. Its name and type are ids of strings."""

    name: int
    type: int
    size: int  # for one that is stored in the pages, the bytes of all its values
    storage: int


class Layout(NamedTuple):
    """The sections of a file, up to its pages. Keys and schemata are numbered from 1."""

    userdata: bytes  # empty in the files of libdnf before 0.67
    string_count: int
    string_space: int  # their size in memory
    strings: bytes
    relation_count: int
    relations: bytes
    folder_count: int
    folders: bytes
    keys: List[Key]
    schemata: List[List[int]]  # each lists the keys of a record
    record_count: int
    longest_record: int  # or more
    data: slice  # where the repository's own record is, which ends with those of the packages

    def write(self, data_bytes: int, file: BinaryIO) -> None:
        """Write the sections that come before the records, which take `data_bytes` in all."""
        version, flags = (9, _USERDATA) if self.userdata else (8, 0)
        counts = self.string_count, self.relation_count, self.folder_count, self.record_count
        tables = len(self.keys) + 1, len(self.schemata) + 1
        flags |= _PREFIX_POOL | _SIZE_BYTES
        schema_space = 1 + sum(len(schema) + 1 for schema in self.schemata)
        sections: Iterable[bytes] = [
            _HEADER.pack(b"SOLV", version, *counts, *tables, flags),
            struct.pack(">I", len(self.userdata)) + self.userdata if self.userdata else b"",
            struct.pack(">II", self.string_space, len(self.strings)),
            self.strings,
            self.relations,
            self.folders,
            *(encode_id(field) for key in self.keys for field in key),
            encode_id(schema_space),
            *map(encode_array, self.schemata),
            encode_id(self.longest_record) + encode_id(data_bytes),
        ]
        file.writelines(sections)


def read_layout(reader: Reader) -> Layout:
    """Read a file from its start, and leave the reader at the pages."""
    header = _HEADER.unpack(reader.take(_HEADER.size))
    magic, version, strings, relations, folders, records, keys, schemata, flags = header
    plain = _PREFIX_POOL | _SIZE_BYTES
    if magic != b"SOLV" or (version, flags) not in ((8, plain), (9, plain | _USERDATA)):
        raise Unpatchable(f"the cache has an unknown format (version {version}, flags {flags})")
    userdata = reader.take(reader.u32()) if flags & _USERDATA else b""
    if len(userdata) not in (0, _USERDATA_BYTES):
        raise Unpatchable("the cache has user data of an unknown kind")

    def read_schemata() -> List[List[int]]:
        reader.id()  # the space that they need
        return [reader.array() for _ in range(1, schemata)]

    return Layout(
        userdata=userdata,
        string_count=strings,
        string_space=reader.u32(),
        strings=reader.take(reader.u32()),
        relation_count=relations,
        # A relation is two ids and a byte of flags, which is below 128 and so reads as a third.
        relations=reader.encoded_ids(3 * relations),
        folder_count=folders,
        folders=reader.encoded_ids(max(0, folders - 2)),
        keys=[Key(*(reader.id() for _ in Key._fields)) for _ in range(1, keys)],
        schemata=read_schemata(),
        record_count=records,
        longest_record=reader.id(),
        data=reader.skip(reader.id()),
    )


def read_strings(layout: Layout) -> Iterator[bytes]:
    """Yield the strings from id 1. Each first says how much it shares with the one before it."""
    string = b""
    for shared, rest in re.findall(rb"(?s)(.)([^\0]*)\0", layout.strings):
        string = string[: shared[0]] + rest
        yield string


def read_span(file: int, span: slice) -> bytes:
    return os.pread(file, span.stop - span.start, span.start)


def read_range(file: int, span: slice) -> Iterator[bytes]:
    """Yield a part of an open file, in pieces."""
    for at in range(span.start, span.stop, CHUNK_BYTES):
        yield os.pread(file, min(CHUNK_BYTES, span.stop - at), at)


class Pages(NamedTuple):
    """Where a cache's pages are. After their size, each has twice its length, plus one if it is
    compressed, and then its bytes."""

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

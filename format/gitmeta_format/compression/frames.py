"""Compressed files that hold each shard in a frame of its own: a gzip member or a zstd frame.

A header that decompressors skip names each frame's blob and length. The next snapshot's file is
then made by copying the frames of unchanged shards, and only the changed ones are compressed.
"""

import ctypes
import functools
import os
import struct
import zlib
from typing import BinaryIO, Dict, Iterator, NamedTuple, Tuple

from gitmeta_format.compression import zstd
from gitmeta_format.errors import BadData
from gitmeta_format.limits import MAX_OBJECT_BYTES
from gitmeta_format.outline import Outline, outline

# The gzip header with FEXTRA set, and one 24-byte extra field called "GM".
_GZIP_START = b"\x1f\x8b\x08\x04\0\0\0\0\0\xff" + struct.pack("<H2sH", 28, b"GM", 24)
_GZIP_HEADER = struct.Struct(f"<{len(_GZIP_START)}s20sI")
_GZIP_TRAILER = struct.Struct("<II")

# A skippable frame that holds "GM", the blob's id, the length, the outline, and their CRC-32.
_ZSTD_START = struct.pack("<II2s", 0x184D2A50, 35, b"GM")
_ZSTD_FIELDS = struct.Struct(f"<{len(_ZSTD_START)}s20sII?")
_ZSTD_HEADER_BYTES = _ZSTD_FIELDS.size + 4

Spans = Dict[str, Tuple[int, int]]  # the offset and length of a frame, by blob id


def make_member(blob_id: str, data: bytes, level: int) -> bytes:
    deflate = zlib.compressobj(level, zlib.DEFLATED, -zlib.MAX_WBITS)
    body = deflate.compress(data) + deflate.flush()
    body += _GZIP_TRAILER.pack(zlib.crc32(data), len(data))
    length = _GZIP_HEADER.size + len(body)
    return _GZIP_HEADER.pack(_GZIP_START, bytes.fromhex(blob_id), length) + body


def open_member(member: bytes) -> bytes:
    """Return the content of exactly one gzip member, or raise zlib.error."""
    inflate = zlib.decompressobj(16 + zlib.MAX_WBITS)
    data = inflate.decompress(member, MAX_OBJECT_BYTES)
    if inflate.unused_data or not inflate.eof:
        raise zlib.error("the member does not have the length that it states")
    return data


def find_members(file: BinaryIO) -> Spans:
    """Locate the members of a gzip file. One that `make_member` did not write has none."""
    found: Spans = {}
    offset = 0
    while True:
        file.seek(offset)
        header = file.read(_GZIP_HEADER.size)
        if len(header) < _GZIP_HEADER.size or not header.startswith(_GZIP_START):
            return found
        _, blob_id, length = _GZIP_HEADER.unpack(header)
        found[blob_id.hex()] = offset, length
        offset += max(length, _GZIP_HEADER.size)


class Frame(NamedTuple):
    """One shard in a zstd file."""

    blob_id: str
    offset: int
    length: int
    outline: Outline


def make_frame(type: str, blob_id: str, data: bytes, body: bytes) -> bytes:
    """Put the header in front of `body`, which is `data` as one zstd frame."""
    length = _ZSTD_HEADER_BYTES + len(body)
    fields = _ZSTD_FIELDS.pack(_ZSTD_START, bytes.fromhex(blob_id), length, *outline(type, data))
    return _with_crc(fields) + body


def open_frame(frame: bytes) -> bytes:
    """Return the content of a frame that `make_frame` wrote, or raise BadData."""
    return zstd.decompress(frame[_ZSTD_HEADER_BYTES:], MAX_OBJECT_BYTES)


def list_frames(descriptor: int) -> Iterator[Frame]:
    """Yield the frames of an open file, up to the first that `make_frame` did not write."""
    offset = 0
    while True:
        header = os.pread(descriptor, _ZSTD_HEADER_BYTES, offset)
        fields = header[: _ZSTD_FIELDS.size]
        if not header.startswith(_ZSTD_START) or header != _with_crc(fields):
            return
        _, blob_id, length, records, starts_with_record = _ZSTD_FIELDS.unpack(fields)
        yield Frame(blob_id.hex(), offset, length, Outline(records, starts_with_record))
        offset += max(length, _ZSTD_HEADER_BYTES)


def _with_crc(fields: bytes) -> bytes:
    return fields + struct.pack("<I", zlib.crc32(fields))


class Gzip:
    """The frames that every reader of repodata understands."""

    suffix = ".gz"

    def __init__(self, level: int) -> None:
        self._level = level

    def make(self, blob_id: str, data: bytes) -> bytes:
        return make_member(blob_id, data, self._level)

    def open(self, frame: bytes) -> bytes:
        try:
            return open_member(frame)
        except zlib.error as error:
            raise BadData(f"gzip: {error}") from None

    def find(self, file: BinaryIO) -> Spans:
        return find_members(file)


class Zstd:
    """The frames for libsolv, which are several times quicker to make and to check."""

    suffix = ".zst"

    def __init__(self, type: str, level: int) -> None:
        self._type = type
        self._level = level

    def make(self, blob_id: str, data: bytes) -> bytes:
        return make_frame(self._type, blob_id, data, zstd.compress(data, self._level))

    def open(self, frame: bytes) -> bytes:
        return open_frame(frame)

    def find(self, file: BinaryIO) -> Spans:
        return {each.blob_id: (each.offset, each.length) for each in list_frames(file.fileno())}


@functools.lru_cache(maxsize=None)
def libsolv_reads_zstd() -> bool:
    """Whether this machine can write zstd, and has a libsolv that was built to read it."""
    try:
        is_readable: int = ctypes.CDLL("libsolvext.so.1").solv_xfopen_iscompressed(b"a.zst")
    except (OSError, AttributeError):
        return False
    return is_readable == 1 and zstd.available()

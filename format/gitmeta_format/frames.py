"""A gzip file with one member per shard.

Each member's header names its blob and its own length. The next snapshot's file is then made by
copying the members of unchanged shards, and only the changed ones are compressed.
"""

import struct
import zlib
from typing import BinaryIO, Dict, Tuple

# The gzip header with FEXTRA set, and one 24-byte extra field called "GM".
_START = b"\x1f\x8b\x08\x04\0\0\0\0\0\xff" + struct.pack("<H2sH", 28, b"GM", 24)
_HEADER = struct.Struct(f"<{len(_START)}s20sI")
_TRAILER = struct.Struct("<II")


def make_member(blob_id: str, data: bytes, level: int) -> bytes:
    deflate = zlib.compressobj(level, zlib.DEFLATED, -zlib.MAX_WBITS)
    body = deflate.compress(data) + deflate.flush() + _TRAILER.pack(zlib.crc32(data), len(data))
    return _HEADER.pack(_START, bytes.fromhex(blob_id), _HEADER.size + len(body)) + body


def open_member(member: bytes) -> bytes:
    """Raises zlib.error if the member is damaged."""
    return zlib.decompress(member, 16 + zlib.MAX_WBITS)


def find_members(file: BinaryIO) -> Dict[str, Tuple[int, int]]:
    """Offset and length by blob id. Any other kind of file has none."""
    found: Dict[str, Tuple[int, int]] = {}
    offset = 0
    while True:
        file.seek(offset)
        header = file.read(_HEADER.size)
        if len(header) < _HEADER.size or not header.startswith(_START):
            return found
        _, blob_id, length = _HEADER.unpack(header)
        found[blob_id.hex()] = offset, length
        offset += max(length, _HEADER.size)

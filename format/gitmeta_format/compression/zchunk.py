"""Reading a zchunk file: a header, then zstd frames, of which the first is the others' dictionary.

The header's checksums are not verified here, since repomd.xml vouches for the file and its content.
"""

from pathlib import Path
from typing import BinaryIO, Iterator

from gitmeta_format.compression import zstd
from gitmeta_format.errors import BadData
from gitmeta_format.limits import CHUNK_BYTES, MIB, capped

MAGIC = b"\0ZCK1"

_CHECKSUM_BYTES = {0: 20, 1: 32, 2: 64, 3: 16}  # by the header's number for the kind
_HAS_STREAMS, _HAS_OPTIONS, _HAS_OPEN_CHECKSUMS = 1, 2, 4
_LARGEST_DICTIONARY_BYTES = 32 * MIB


def decompressed(path: Path) -> Iterator[bytes]:
    with path.open("rb") as file:
        try:
            dictionary = _read_to_content(file)
        except (KeyError, ValueError, OverflowError) as error:
            raise BadData(f"the zchunk header is damaged: {error}") from None
        yield from zstd.decompress_stream(iter(lambda: file.read(CHUNK_BYTES), b""), dictionary)


def _read_to_content(file: BinaryIO) -> bytes:
    """Read past the header and the dictionary, and return the dictionary if there is one."""
    file.seek(len(MAGIC))
    checksum_bytes, header_bytes = _CHECKSUM_BYTES[_number(file)], _number(file)
    start = file.seek(checksum_bytes, 1) + header_bytes
    file.seek(checksum_bytes, 1)
    flags, _compression = _number(file), _number(file)
    for _ in range(_number(file) if flags & _HAS_OPTIONS else 0):
        _id, size = _number(file), _number(file)
        file.seek(size, 1)
    _index_bytes, kind, _chunks = _number(file), _number(file), _number(file)
    if flags & _HAS_STREAMS:
        _number(file)
    file.seek(_CHECKSUM_BYTES[kind] * (2 if flags & _HAS_OPEN_CHECKSUMS else 1), 1)
    size = min(_number(file), _LARGEST_DICTIONARY_BYTES)
    file.seek(start)
    content = zstd.decompress_stream([file.read(size)]) if size else []
    return b"".join(capped(content, _LARGEST_DICTIONARY_BYTES, "the dictionary"))


def _number(file: BinaryIO) -> int:
    """Read an integer of seven bits a byte, lowest first. The last byte has its top bit set."""
    value = 0
    for shift in range(0, 64, 7):
        (byte,) = file.read(1)
        value |= (byte & 0x7F) << shift
        if byte & 0x80:
            return value
    raise ValueError("a number in its header is too long")

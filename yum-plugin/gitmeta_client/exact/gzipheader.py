"""The header of a gzip file. It may hold a time and a file name, which differ from file to file."""

import posixpath
import struct
from typing import Iterator, List, Optional

from gitmeta_format.repomd import Record

FIXED_BYTES = 10

_MAGIC = b"\x1f\x8b\x08"
_FIXED = struct.Struct("<3sBIBB")  # magic, flags, time, the level's hint, operating system
_HAS_NAME = 8
_UNIX, _UNKNOWN = 3, 255  # zlib and gzip write the first; Python, Java and Go the second
_SECONDS_BEFORE = 900  # the header is written first, and repomd.xml states when the file ended


def read_header(start: bytes) -> Optional[bytes]:
    """Return the header with which a file starts, unless it has parts that no generator writes."""
    if len(start) < FIXED_BYTES or not start.startswith(_MAGIC) or start[3] & ~_HAS_NAME:
        return None
    return start[: start.find(b"\0", FIXED_BYTES) + 1 if start[3] else FIXED_BYTES] or None


def claims_best(header: bytes) -> bool:
    """Tell whether the header says that the highest level was used."""
    return header[8] == 2


def other_headers(like: bytes, record: Record, body_bytes: int) -> Iterator[bytes]:
    """Yield the headers that the file of `record` may have, the likeliest first.

    `like` is the header of an earlier file, or a guess. Only those are yielded that give the file
    its stated size.
    """
    _, _, earlier_time, hint, system = _FIXED.unpack_from(like)
    names = [
        name
        for name in dict.fromkeys([like[FIXED_BYTES:], b"", *_names(record)])
        if record.size in (None, FIXED_BYTES + len(name) + body_bytes)
    ]
    ended = record.timestamp or 0
    times = [earlier_time, 0, ended, ended + 1, *range(ended - 1, ended - _SECONDS_BEFORE, -1)]
    kinds = dict.fromkeys([(hint, system), (hint, _UNIX), (hint, _UNKNOWN), (2, _UNKNOWN)])
    for time in dict.fromkeys(time for time in times if 0 <= time < 1 << 32):
        for name in names:
            for kind in kinds:
                yield _FIXED.pack(_MAGIC, _HAS_NAME if name else 0, time, *kind) + name


def _names(record: Record) -> List[bytes]:
    """List what the file may have been called when it was compressed."""
    name = posixpath.basename(record.href).rpartition(".")[0]
    bare = name.replace(f"{record.checksum.digest}-", "")
    names = [bare, name] + [f"{sum.digest}-{bare}" for sum in [record.open_checksum] if sum]
    return [name.encode() + b"\0" for name in names]

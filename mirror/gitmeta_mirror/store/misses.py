"""Counting misses: the repomd.xml files that clients asked a channel for, and that it lacked.

The server cannot tell clients apart, nor see what one does after its request. So it counts files
and replies, and never clients.
"""

import contextlib
import struct
import time
from typing import NamedTuple

from gitmeta_format import files
from gitmeta_mirror.store.release import Channel

RECENT_DAYS = 30

_FILE = "misses"  # the counters, and then an entry for each recent miss
_COUNTERS = struct.Struct("<2Q")
_ENTRY = struct.Struct("<Q8s")  # the time of the first request, and the start of the SHA-256
_MOST_RECENT = 1000


class Misses(NamedTuple):
    total: int = 0  # files; further requests for a recent one do not count
    refused: int = 0  # replies which said that no poll will bring the file
    recent: int = 0  # those of `total` from the last RECENT_DAYS


def read_misses(channel: Channel) -> Misses:
    total, refused, recent = _parse(files.read_file(channel.folder / _FILE))
    return Misses(total, refused, len(recent))


def count_miss(channel: Channel, repomd: str, refused: bool) -> None:
    """Note a request for the file with this SHA-256. A full disk must not stop the reply."""
    path, key = channel.folder / _FILE, bytes.fromhex(repomd)[:8]
    with contextlib.suppress(OSError), files.locked(path), path.open("r+b") as file:
        total, refusals, recent = _parse(file.read())
        is_new = key not in recent
        recent.setdefault(key, int(time.time()))
        if is_new or refused:
            entries = [_ENTRY.pack(when, key) for key, when in recent.items()][-_MOST_RECENT:]
            file.seek(0)
            file.write(_COUNTERS.pack(total + is_new, refusals + refused) + b"".join(entries))
            file.truncate()


def _parse(raw: bytes) -> tuple[int, int, dict[bytes, int]]:
    if len(raw) < _COUNTERS.size:
        return 0, 0, {}
    total, refused = _COUNTERS.unpack_from(raw)
    end = len(raw) - (len(raw) - _COUNTERS.size) % _ENTRY.size  # a full disk may cut the last
    since = time.time() - RECENT_DAYS * 86400
    entries = _ENTRY.iter_unpack(raw[_COUNTERS.size : end])
    return total, refused, {key: when for when, key in entries if when > since}

"""How often clients asked a channel for a repomd.xml that it did not have."""

import contextlib
import os
import struct
from typing import NamedTuple

from gitmeta_format import files
from gitmeta_mirror.store.release import Channel

_FILE = "misses"
_COUNTERS = struct.Struct("<2Q")


class Misses(NamedTuple):
    total: int = 0  # clients that wait for the same repomd.xml count as one
    refused: int = 0  # clients that were told in the end that it is not here


def read_misses(channel: Channel) -> Misses:
    raw = files.read_file(channel.folder / _FILE)
    return Misses(*_COUNTERS.unpack(raw)) if len(raw) == _COUNTERS.size else Misses()


def count_misses(channel: Channel, more: Misses) -> None:
    """Add to the counters. A full disk must not stop clients from being answered."""
    path = channel.folder / _FILE
    with contextlib.suppress(OSError), files.locked(path), path.open("r+b") as file:
        old = read_misses(channel)
        counters = _COUNTERS.pack(old.total + more.total, old.refused + more.refused)
        os.pwrite(file.fileno(), counters, 0)

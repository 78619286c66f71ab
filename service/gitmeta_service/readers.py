"""Which snapshot's repomd.xml a client was just given.

Its signature is a second request, which names no snapshot, and a tag may move between the two.
"""

import contextlib
import time
from pathlib import Path

from flask import request

from gitmeta_format import files
from gitmeta_format.checksum import sha256
from gitmeta_mirror.store.release import Channel, Snapshot

_SECONDS = 60
_SLOT_DIGITS = 3  # 4,096 files at most, however many clients there are


def _slot(channel: Channel) -> tuple[Path, str]:
    baseurl = request.path.rpartition("/")[0]
    reader = sha256(repr((request.access_route, request.user_agent.string, baseurl)).encode())
    return channel.folder / "readers" / reader[:_SLOT_DIGITS], reader


def remember(channel: Channel, snapshot: Snapshot) -> None:
    path, reader = _slot(channel)
    with contextlib.suppress(OSError):  # a full disk must not stop clients from being served
        files.write_file(path, f"{reader} {snapshot.id} {int(time.time())}".encode())


def recall(channel: Channel) -> Snapshot | None:
    path, reader = _slot(channel)
    match files.read_file(path).decode().split():
        case [who, id, when] if who == reader and time.time() - int(when) < _SECONDS:
            return channel.snapshot(id)
    return None

"""The repodata of time-travel baseurls, generated once into a bounded cache.

Each file's name in repomd.xml starts with its snapshot's id. A client that read repomd.xml before
a tag moved therefore still gets the files that go with it, even after they left the cache.
"""

import contextlib
import os
import re
import shutil
import threading
from pathlib import Path
from typing import BinaryIO

from gitmeta_format import files
from gitmeta_format.checksum import sha256
from gitmeta_format.errors import Busy, NotFound
from gitmeta_format.locations import ABOVE, REMOTE
from gitmeta_format.served import Note
from gitmeta_format.static import short
from gitmeta_format.tree import REPOMD_FILE, SIGNATURE_FILE
from gitmeta_mirror.data import Data
from gitmeta_mirror.history.indexer import current_index
from gitmeta_mirror.history.selectors import resolve
from gitmeta_mirror.repos.generate import KEY_FILE, Recipe, generate
from gitmeta_mirror.repos.kept_packages import keeps_packages
from gitmeta_mirror.repos.signing import read_key
from gitmeta_mirror.repos.waiting import waiting_for
from gitmeta_mirror.store.release import Channel, Snapshot

_LISTED_NAME = re.compile(r"([0-9a-f]{16})-([0-9a-f]{64}-[A-Za-z0-9._@+-]{1,120})")
_MOST_ENTRIES = 256
_generating = threading.Semaphore(2)  # in one process, whatever the number of channels


def open_index_file(
    data: Data, channel: Channel, snapshot: Snapshot, name: str, yum3: bool = False
) -> BinaryIO:
    """repomd.xml, its signature, or the public key."""
    if name in (SIGNATURE_FILE, KEY_FILE) and data.settings.server.signing_key is None:
        raise NotFound(f"there is no {name}, since the server has no signing_key")
    return _open(data, channel, snapshot, name, yum3)


def open_listed_file(data: Data, channel: Channel, name: str, yum3: bool = False) -> BinaryIO:
    """A file that a generated repomd.xml lists."""
    if not (match := _LISTED_NAME.fullmatch(name)):
        raise NotFound(f"no repomd.xml of {channel.name} lists {name}")
    return _open(data, channel, resolve(channel, match[1]), match[2], yum3)


def clear_cache(channel: Channel) -> None:
    """Drop the channel's generated repodata. The next request makes it again."""
    cache = _cache(channel)
    if cache.is_dir():
        with files.locked(cache):
            for entry in cache.glob(f"{channel.name.channel}@*"):
                _discard(entry)


def _cache(channel: Channel) -> Path:
    return channel.release.folder / "cache" / "repos"


def _open(data: Data, channel: Channel, snapshot: Snapshot, name: str, yum3: bool) -> BinaryIO:
    recipe = _recipe(data, channel, snapshot, yum3)
    cache = _cache(channel)
    entry = cache / f"{channel.name.channel}@{sha256(repr(recipe).encode())[:32]}"
    with contextlib.suppress(FileNotFoundError):
        return _take(entry, name)
    with waiting_for("this snapshot's repodata"), channel.lock("repodata"):
        with contextlib.suppress(FileNotFoundError):  # another request has made it meanwhile
            return _take(entry, name)
        draft = cache / f"{files.TEMPORARY_PREFIX}{channel.name.channel}"
        try:
            _start_draft(draft, channel)
            with _generating:
                generate(channel.tree(snapshot), draft, recipe)
            for path in draft.iterdir():
                with path.open("rb") as file:
                    os.fsync(file.fileno())
            with files.locked(cache):
                draft.rename(entry)
                _evict(entry, data.settings.server.cache_bytes)
                return _take(entry, name)
        except OSError as error:
            if error.errno not in files.NO_ROOM:
                raise
            raise Busy("the server's disk has no room for this snapshot's repodata") from error
        finally:
            shutil.rmtree(draft, ignore_errors=True)


def _recipe(data: Data, channel: Channel, snapshot: Snapshot, yum3: bool) -> Recipe:
    # A client can reach another host by itself, but would then pass the kept package by.
    folders = (ABOVE, REMOTE) if keeps_packages(data, channel) else (ABOVE,)
    with current_index(channel) as index:
        at = index.number(snapshot)
        relocated = tuple(name for name in folders if index.has_folder(at, name))
    key = data.settings.server.signing_key
    note = Note(snapshot.repomd, relocated)
    return Recipe(f"{short(snapshot.id)}-", yum3, note, read_key(key) if key else None)


def _take(entry: Path, name: str) -> BinaryIO:
    """Raises FileNotFoundError if the entry is not in the cache. An open file outlives it."""
    try:
        os.utime(entry)
        return (entry / name).open("rb")
    except FileNotFoundError:
        if (entry / REPOMD_FILE).exists():
            raise NotFound(f"the snapshot's repodata has no {name}") from None
        raise


def _by_last_use(cache: Path, pattern: str) -> list[Path]:
    return sorted(cache.glob(pattern), key=lambda entry: -entry.stat().st_mtime_ns)


def _start_draft(draft: Path, channel: Channel) -> None:
    """A folder with links to the files of the channel's last used entry."""
    shutil.rmtree(draft, ignore_errors=True)
    draft.mkdir(parents=True)
    with files.locked(draft.parent):
        for entry in _by_last_use(draft.parent, f"{channel.name.channel}@*")[:1]:
            for path in entry.glob("*.gz"):
                (draft / path.name).hardlink_to(path)


def _evict(new: Path, limit_bytes: int) -> None:
    """The new entry stays, whatever its size. The caller holds the cache's lock."""
    total = 0
    for count, entry in enumerate(dict.fromkeys([new, *_by_last_use(new.parent, "[!.]*")])):
        total += sum(path.stat().st_size for path in entry.iterdir())
        if count and (total > limit_bytes or count >= _MOST_ENTRIES):
            _discard(entry)


def _discard(entry: Path) -> None:
    doomed = entry.with_name(".evicted")
    shutil.rmtree(doomed, ignore_errors=True)
    shutil.rmtree(entry.rename(doomed))  # renamed first, so that no reader sees half of it

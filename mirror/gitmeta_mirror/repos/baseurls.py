"""The repodata of time-travel baseurls, generated once into a bounded cache.

Each file's name in repomd.xml starts with its snapshot's id. A client that read repomd.xml before
a tag moved therefore still gets the files that go with it, even after they left the cache.
"""

import contextlib
import re
import threading
from pathlib import Path
from typing import BinaryIO

from gitmeta_format import files
from gitmeta_format.checksum import sha256
from gitmeta_format.errors import NotFound
from gitmeta_format.locations import ABOVE, REMOTE
from gitmeta_format.static import short
from gitmeta_format.tree import SIGNATURE_FILE
from gitmeta_mirror.data import Data
from gitmeta_mirror.history.indexer import current_index
from gitmeta_mirror.history.selectors import resolve
from gitmeta_mirror.repos.generate import KEY_FILE, Recipe, generate
from gitmeta_mirror.repos.kept_packages import keeps_packages
from gitmeta_mirror.repos.repodata_cache import RepodataCache
from gitmeta_mirror.repos.signing import read_key
from gitmeta_mirror.repos.waiting import waiting_for
from gitmeta_mirror.store.release import Channel, Release, Snapshot

_LISTED_NAME = re.compile(r"([0-9a-f]{16})-([0-9a-f]{64}-[A-Za-z0-9._@+-]{1,120})")
_BASEURLS, _SLICES = "cache/repos", "cache/slices"  # nginx.conf names the second too
_MOST_ENTRIES, _MOST_SLICES = 256, 1024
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
    """Drop the channel's generated repodata and its release's slices. Requests make them again."""
    RepodataCache(channel.release.folder / _BASEURLS).clear(f"{channel.name.channel}@*")
    RepodataCache(channel.release.folder / _SLICES).clear()


def slice_cache(data: Data, release: Release) -> RepodataCache:
    """Open the cache of a release's slices.

    Slices have a cache of their own, so that no number of them pushes a baseurl's files out.
    """
    return RepodataCache(release.folder / _SLICES, data.settings.server.cache_bytes, _MOST_SLICES)


def relocatable(data: Data, channel: Channel) -> tuple[str, ...]:
    """The folders of `locations` into which a baseurl's primary may have to point."""
    # A client can reach another host by itself, but would then pass the kept package by.
    return (ABOVE, REMOTE) if keeps_packages(data, channel) else (ABOVE,)


def _open(data: Data, channel: Channel, snapshot: Snapshot, name: str, yum3: bool) -> BinaryIO:
    recipe, limit = _recipe(data, channel, snapshot, yum3), data.settings.server.cache_bytes
    cache = RepodataCache(channel.release.folder / _BASEURLS, limit, _MOST_ENTRIES)
    entry = f"{channel.name.channel}@{sha256(repr(recipe).encode())[:32]}"

    def fill(draft: Path) -> None:
        with files.locked(cache.folder):  # the last used files spare compressing most shards again
            for last in cache.by_last_use(f"{channel.name.channel}@*")[:1]:
                for path in last.glob("*.gz"):
                    (draft / path.name).hardlink_to(path)
        with _generating:
            generate(channel.tree(snapshot), draft, recipe)

    with contextlib.suppress(FileNotFoundError):
        return cache.open(entry, name)
    with waiting_for("this snapshot's repodata"), channel.lock("repodata"):
        with contextlib.suppress(FileNotFoundError):  # another request has made it meanwhile
            return cache.open(entry, name)
        with cache.adding(entry, channel.name.channel, fill):
            return cache.open(entry, name)


def _recipe(data: Data, channel: Channel, snapshot: Snapshot, yum3: bool) -> Recipe:
    with current_index(channel) as index:
        at = index.number(snapshot)
        relocated = tuple(name for name in relocatable(data, channel) if index.has_folder(at, name))
    key = data.settings.server.signing_key
    prefix = f"{short(snapshot.id)}-"
    return Recipe(prefix, yum3, relocated, read_key(key) if key else None, snapshot=snapshot.repomd)

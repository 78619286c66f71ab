"""Kept packages: RPMs that the server holds after upstream has deleted them.

releases/RELEASE/packages/TYPE/XX/CHECKSUM.rpm     shared by the release's channels
releases/RELEASE/channels/CHANNEL/used/SNAPSHOT    its mtime is when a client last used it
"""

import bisect
import contextlib
import hashlib
import os
import re
import time
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path

from gitmeta_format import files
from gitmeta_format.checksum import Checksum, parse_checksum
from gitmeta_format.errors import BadData, DownloadError, UsageError
from gitmeta_format.urls import origin
from gitmeta_mirror.data import Data
from gitmeta_mirror.fetch.download import Downloader, Throttled
from gitmeta_mirror.fetch.upstream import Upstream
from gitmeta_mirror.history.index import Index
from gitmeta_mirror.history.indexer import current_index
from gitmeta_mirror.progress import Progress, no_progress
from gitmeta_mirror.rpm.changes import Package
from gitmeta_mirror.rpm.locations import remote_url
from gitmeta_mirror.settings import DEFAULT_KEEP_SECONDS, ChannelSettings
from gitmeta_mirror.store.release import Channel, Release, Snapshot
from gitmeta_mirror.store.status import read_status
from gitmeta_mirror.store.tags import named_since

_PRUNE_SECONDS = 86400
_LOGIN = ("username", "sslclientcert", "sslclientkey")


@dataclass
class Fetched:
    fetched: int = 0
    present: int = 0
    failures: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Pruned:
    packages: int
    bytes: int


def keeps_packages(data: Data, channel: Channel) -> bool:
    settings = data.settings.channel(channel.name)
    return bool(settings and settings.keep_packages)


def _root(release: Release) -> Path:
    return release.folder / "packages"


def _checksum(kind: str, pkgid: str) -> Checksum | None:
    """None if this is no checksum, and so vouches for nothing and is not safe as a file name."""
    with contextlib.suppress(BadData):
        checksum = parse_checksum(kind, pkgid)
        if re.fullmatch("[0-9a-f]{32,128}", checksum.digest):
            return checksum
    return None


def _path(release: Release, checksum: Checksum) -> Path:
    return _root(release) / checksum.kind / checksum.digest[:2] / f"{checksum.digest}.rpm"


def _stored(release: Release) -> dict[Checksum, Path]:
    paths = _root(release).glob("*/*/[!.]*.rpm")
    return {Checksum(path.parents[1].name, path.stem): path for path in paths}


def _matches(path: Path, checksum: Checksum) -> bool:
    with path.open("rb") as file:
        return hashlib.file_digest(file, checksum.kind).hexdigest() == checksum.digest


def is_package(path: Path, package: Package) -> bool:
    """Whether `path` is the very file that the package's record describes."""
    checksum = _checksum(package.checksum_type, package.pkgid)
    return checksum is not None and os.path.isfile(path) and _matches(path, checksum)


def find_kept(release: Release, package: Package) -> Path | None:
    checksum = _checksum(package.checksum_type, package.pkgid)
    return path if checksum and (path := _path(release, checksum)).exists() else None


def mark_used(channel: Channel, snapshot: Snapshot) -> None:
    """Clients pin snapshots without telling the server, so use is what keeps those."""
    (channel.folder / "used").mkdir(exist_ok=True)
    (channel.folder / "used" / snapshot.id).touch()


class Keeper(contextlib.AbstractContextManager["Keeper"]):
    """Fetches a channel's packages, with its credentials and its mirrors."""

    def __init__(self, data: Data, channel: Channel) -> None:
        settings = data.settings.channel(channel.name)
        if not (settings and settings.keep_packages):
            raise UsageError(f"{channel.name} keeps no packages; set keep_packages for it")
        if folder := read_status(channel).folder:
            baseurl = tuple(dict.fromkeys([folder, *settings.baseurl]))
            settings = settings.model_copy(update={"baseurl": baseurl})
        self._release = channel.release
        self._stack = contextlib.ExitStack()
        self._upstream = self._open(settings)
        self._anonymous = self._open(settings.model_copy(update=dict.fromkeys(_LOGIN)))

    def __exit__(self, *_error: object) -> None:
        self._stack.close()

    def _open(self, settings: ChannelSettings) -> Upstream:
        return Upstream(self._stack.enter_context(Downloader(settings, self._release.limits)))

    def keep(self, package: Package) -> Path:
        """The package's file. Of several callers at once, one downloads it."""
        checksum = _checksum(package.checksum_type, package.pkgid)
        if checksum is None:
            raise BadData(f"primary gives no usable checksum for {package.nevra}")
        path = _path(self._release, checksum)
        path.parent.mkdir(parents=True, exist_ok=True)
        with files.locked(path.parent), files.temporary(path.parent) as draft:
            if not path.exists():
                self._download(package, checksum, draft)
                with draft.open("rb") as file:
                    os.fsync(file.fileno())  # it may soon be the only copy
                draft.replace(path)
        return path

    def _download(self, package: Package, checksum: Checksum, target: Path) -> None:
        size = package.size or None
        if url := remote_url(package):
            at_home = origin(url) in map(origin, self._upstream.listing.mirrors)
            (self._upstream if at_home else self._anonymous).download_url(
                url, checksum, size, target
            )
        else:
            self._upstream.download(package.href, checksum, size, target)


def fetch_all(
    data: Data, channel: Channel, snapshot: Snapshot, progress: Progress = no_progress
) -> Fetched:
    """Keep every package of a snapshot. One that fails stops no other."""
    result = Fetched()
    with Keeper(data, channel) as keeper:
        mark_used(channel, snapshot)
        with current_index(channel) as index:
            packages = list(index.packages(snapshot.sequence))
        for done, package in enumerate(packages):
            progress("fetch packages", done, len(packages))
            if find_kept(channel.release, package):
                result.present += 1
                continue
            try:
                keeper.keep(package)
                result.fetched += 1
            except Throttled:
                raise
            except (BadData, DownloadError) as error:
                result.failures.append(f"{package.nevra}: {error}")
    return result


def remove_damaged(channel: Channel) -> list[str]:
    """Verify the kept packages that the channel ever listed, and name those that fail."""
    stored, problems = _stored(channel.release), []
    with current_index(channel) as index:
        listed = {_checksum(kind, pkgid) for kind, pkgid, _ in index.runs()} if stored else set()
    for checksum, path in stored.items():
        with contextlib.suppress(FileNotFoundError):  # pruned meanwhile
            if checksum in listed and not _matches(path, checksum):
                path.unlink()
                problems.append(f"the kept package {checksum} was damaged, and is now removed")
    return problems


def prune(data: Data, release: Release, dry_run: bool = False) -> Pruned:
    """Remove the packages that no kept snapshot of any of the release's channels lists."""
    unneeded = _stored(release)  # first, so that what is fetched meanwhile stays
    for channel in release.channels() if unneeded else ():
        with current_index(channel) as index:
            kept = sorted(_kept_snapshots(data, channel, index))
            for kind, pkgid, run in index.runs():
                following = kept[min(bisect.bisect_left(kept, run.start), len(kept) - 1)]
                if following in run and (checksum := _checksum(kind, pkgid)):
                    unneeded.pop(checksum, None)
    size = 0
    for path in unneeded.values():
        with contextlib.suppress(FileNotFoundError):
            size += path.stat().st_size
            if not dry_run:
                path.unlink()
    for draft in () if dry_run else _root(release).glob(f"*/*/{files.TEMPORARY_PREFIX}*"):
        with contextlib.suppress(BlockingIOError), files.locked(draft.parent, wait=False):
            files.remove(draft)  # left by a crash
    return Pruned(len(unneeded), size)


def prune_if_due(data: Data, release: Release) -> None:
    stamp = _root(release) / "pruned"
    last = stamp.stat().st_mtime if stamp.exists() else 0
    if stamp.parent.is_dir() and time.time() - last > _PRUNE_SECONDS:
        stamp.touch()
        prune(data, release)


def _kept_snapshots(data: Data, channel: Channel, index: Index) -> set[int]:
    """Those that are the newest, tagged or used now, or were within `keep_packages_for`."""
    settings = data.settings.channel(channel.name)
    seconds = settings.keep_packages_for if settings else DEFAULT_KEEP_SECONDS
    since = datetime.fromtimestamp(max(time.time() - seconds, 0), UTC)
    current = index.last_by(since)
    kept = set(range(current.sequence if current else 1, channel.latest.sequence + 1))
    kept.update(snapshot.sequence for snapshot in named_since(channel, since))
    for mark in channel.folder.glob("used/*"):
        if mark.stat().st_mtime >= since.timestamp():
            kept.update(entry.sequence for entry in index.with_id(mark.name))
    return kept

"""Removing the kept packages that no snapshot needs any more."""

import bisect
import contextlib
import logging
import time
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime

from gitmeta_format import files
from gitmeta_format.checksum import Checksum
from gitmeta_format.errors import GitmetaError
from gitmeta_mirror.data import Data
from gitmeta_mirror.history.indexer import current_index
from gitmeta_mirror.repos.kept_packages import listed_images, listed_packages
from gitmeta_mirror.repos.package_files import (
    lock_file,
    packages_folder,
    stored_packages,
    usable_checksum,
)
from gitmeta_mirror.store.curated import curated_snapshots, is_curated
from gitmeta_mirror.store.release import Channel, Release
from gitmeta_mirror.store.tags import named_since, require_tags

_log = logging.getLogger(__name__)

_PRUNE_SECONDS = 86400


class PackagesInUse(GitmetaError):
    """Another process is securing or pruning the release's packages."""


@dataclass(frozen=True)
class Pruned:
    packages: int
    bytes: int


def prune(data: Data, release: Release, dry_run: bool = False) -> Pruned:
    """Remove the packages that no kept snapshot of any of the release's channels lists.

    If any branch or tag cannot be read, this raises `Damaged` and removes nothing.
    """
    if dry_run:
        return _prune(data, release, dry_run)
    try:
        with files.locked(lock_file(release), wait=False):
            return _prune(data, release, dry_run)
    except BlockingIOError:
        raise PackagesInUse(
            f"the packages of {release.name} are being fetched or pruned; try again later"
        ) from None


def _prune(data: Data, release: Release, dry_run: bool) -> Pruned:
    unneeded = stored_packages(release)  # first, so that what is fetched meanwhile stays
    release.require_whole()
    require_tags(release)
    every_settings = data.every_settings() if unneeded else []
    for channel in release.channels() if unneeded else ():
        seconds = max(s.channel_or_defaults(channel.name).keep_packages_for for s in every_settings)
        for checksum in filter(None, _needed(channel, seconds)):
            unneeded.pop(checksum, None)
    size = 0
    for path in unneeded.values():
        with contextlib.suppress(FileNotFoundError):
            size += path.stat().st_size
            if not dry_run:
                path.unlink()
    for draft in () if dry_run else packages_folder(release).glob(f"*/*/{files.TEMPORARY_PREFIX}*"):
        with contextlib.suppress(BlockingIOError), files.locked(draft.parent, wait=False):
            files.remove(draft)  # left by a crash
    return Pruned(len(unneeded), size)


def prune_if_due(data: Data, release: Release) -> None:
    stamp = packages_folder(release) / "pruned"
    last = stamp.stat().st_mtime if stamp.exists() else 0
    if stamp.parent.is_dir() and time.time() - last > _PRUNE_SECONDS:
        stamp.touch()
        try:
            prune(data, release)
        except PackagesInUse:
            files.remove(stamp)  # so that the next sync tries again
        except GitmetaError as error:  # the damage may be another channel's
            _log.warning("the kept packages of %s are not pruned: %s", release.name, error)


def _needed(channel: Channel, seconds: float) -> Iterator[Checksum | None]:
    """The packages of the snapshots that are, or lately were, the newest, tagged or in use."""
    since = datetime.fromtimestamp(max(time.time() - seconds, 0), UTC)
    marks = channel.folder.glob("used/*")
    used = [mark.name for mark in marks if mark.stat().st_mtime >= since.timestamp()]
    named = {*named_since(channel, since), *(s for s in curated_snapshots(channel) if s.id in used)}
    newest = channel.latest.sequence  # before the index is opened, so that it has this one
    with current_index(channel) as index:
        current = index.last_by(since)
        numbers = {*range(current.sequence if current else 1, newest + 1)}
        numbers.update(snapshot.sequence for snapshot in named if not is_curated(snapshot))
        numbers.update(entry.sequence for id in used for entry in index.with_id(id))
        kept = sorted(numbers)
        for kind, pkgid, run in index.runs():
            if kept[min(bisect.bisect_left(kept, run.start), len(kept) - 1)] in run:
                yield usable_checksum(kind, pkgid)
        upstream = {channel.snapshot(index.entry(number).id) for number in kept}
    listed = [rpm for s in filter(is_curated, named) for rpm in listed_packages(channel, s)]
    listed += (image for s in named | upstream for image in listed_images(channel, s))
    yield from (usable_checksum(each.checksum_type, each.pkgid) for each in listed)

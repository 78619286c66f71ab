"""Kept packages: which RPMs the server holds after upstream has deleted them, and for how long.

The mtime of releases/RELEASE/channels/CHANNEL/used/SNAPSHOT is when a client last used a snapshot.
"""

import bisect
import contextlib
import logging
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime

from gitmeta_format import files
from gitmeta_format.checksum import Checksum
from gitmeta_format.errors import GitmetaError, UsageError
from gitmeta_format.names import is_lock, parse_channel
from gitmeta_mirror.data import Data
from gitmeta_mirror.history.indexer import current_index
from gitmeta_mirror.history.selectors import resolve, resolve_release
from gitmeta_mirror.progress import Progress, no_progress
from gitmeta_mirror.repos.keeper import Keeper as Keeper
from gitmeta_mirror.repos.keeper import fetch_each
from gitmeta_mirror.repos.package_files import find_kept as find_kept
from gitmeta_mirror.repos.package_files import (
    has_checksum,
    not_kept,
    packages_folder,
    stored_packages,
    usable_checksum,
)
from gitmeta_mirror.repos.package_files import is_package as is_package
from gitmeta_mirror.rpm.changes import Package
from gitmeta_mirror.settings import DEFAULT_KEEP_SECONDS
from gitmeta_mirror.static.shape import offers_packages
from gitmeta_mirror.store.curated import curated_snapshots, is_curated
from gitmeta_mirror.store.release import Channel, Release, Snapshot
from gitmeta_mirror.store.tags import list_tags, named_since, require_tags

_log = logging.getLogger(__name__)

_PRUNE_SECONDS = 86400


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
    return offers_packages(data, channel)


def listed_packages(channel: Channel, snapshot: Snapshot) -> list[Package]:
    with current_index(channel) as index:
        return list(index.packages(index.number(snapshot)))


def mark_used(channel: Channel, snapshot: Snapshot) -> None:
    """Clients pin snapshots without telling the server, so use is what keeps those."""
    with contextlib.suppress(OSError):  # a full disk must not stop what is kept from being served
        (channel.folder / "used").mkdir(exist_ok=True)
        (channel.folder / "used" / snapshot.id).touch()


def to_fetch(data: Data, name: str, selector: str) -> list[tuple[Channel, Snapshot]]:
    """The selector's snapshots on those channels of `name` that are meant to keep packages."""
    if "/" in name:
        channel = data.channel(parse_channel(name))
        found = [(channel, resolve(channel, selector))]
    else:
        release = data.release(name)
        found = [(release.channel(c), s) for c, s in resolve_release(release, selector).items()]
    if keeping := [(c, s) for c, s in found if is_lock(selector) or keeps_packages(data, c)]:
        return keeping
    raise UsageError(f"{name} keeps no packages; set keep_packages for it")


def fetch_all(
    data: Data, channel: Channel, snapshot: Snapshot, progress: Progress = no_progress
) -> Fetched:
    """Keep every package of a snapshot, on a channel that keeps packages."""
    if not keeps_packages(data, channel):
        raise UsageError(f"{channel.name} keeps no packages; set keep_packages for it")
    return secure(data, channel, snapshot, progress)


def secure(
    data: Data,
    channel: Channel,
    snapshot: Snapshot,
    progress: Progress = no_progress,
    only: list[Package] | None = None,
) -> Fetched:
    """Keep a snapshot's packages, whatever the settings say. One that fails stops no other."""
    mark_used(channel, snapshot)
    packages = listed_packages(channel, snapshot) if only is None else only
    missing = not_kept(channel.release, packages)
    result = Fetched(present=len(packages) - len(missing))
    for done, (package, error) in enumerate(fetch_each(data, channel, missing), 1):
        progress(f"fetch the packages of {channel.name}", done, len(missing))
        if error:
            result.failures.append(f"{package.nevra}: {error}")
        else:
            result.fetched += 1
    return result


def secure_new_tags(data: Data, channel: Channel, progress: Progress) -> list[str]:
    """Fetch the packages of each tagged snapshot, once. Returns those that could not be had."""
    failures, tried = [], channel.folder / "secured"
    tagged = set(list_tags(channel).values()) if keeps_packages(data, channel) else set()
    for snapshot in tagged:
        if not (tried / snapshot.id).exists():
            failures += secure(data, channel, snapshot, progress).failures
            files.write_file(tried / snapshot.id, b"")
    return failures


def missing_packages(
    data: Data, channel: Channel, snapshot: Snapshot, locked: bool = False
) -> list[Package]:
    """The snapshot's packages that are not kept, if the channel or a lock is meant to keep them."""
    if not (locked or keeps_packages(data, channel)):
        return []
    return not_kept(channel.release, listed_packages(channel, snapshot))


def incomplete_tags(data: Data, channel: Channel) -> dict[str, list[Package]]:
    """The tags that should have all their packages kept and do not, with those that are missing."""
    keeps = keeps_packages(data, channel)
    tags = {tag: s for tag, s in list_tags(channel).items() if keeps or is_lock(tag)}
    missing = {s: not_kept(channel.release, listed_packages(channel, s)) for s in {*tags.values()}}
    return {tag: missing[snapshot] for tag, snapshot in tags.items() if missing[snapshot]}


def incomplete_problems(data: Data, channel: Channel) -> list[str]:
    """One line for each incomplete tag, as `check` prints it."""
    return [
        f"the tag {tag} is incomplete: it lacks {name_some(p.nevra for p in packages)}; "
        f"run `gitmeta packages fetch {channel.name} --at {tag}`"
        for tag, packages in incomplete_tags(data, channel).items()
    ]


def name_some(names: Iterable[str], most: int = 5, separator: str = ", ") -> str:
    """A list for a message, cut short if it is long."""
    listed = list(names)
    more = f" and {len(listed) - most} more" if len(listed) > most else ""
    return separator.join(listed[:most]) + more


def remove_damaged(channel: Channel) -> list[str]:
    """Verify the kept packages that the channel ever listed, and name those that fail."""
    stored, problems = stored_packages(channel.release), []
    with current_index(channel) as index:
        listed = (
            {usable_checksum(kind, pkgid) for kind, pkgid, _ in index.runs()} if stored else set()
        )
    for checksum, path in stored.items():
        with contextlib.suppress(FileNotFoundError):  # pruned meanwhile
            if checksum in listed and not has_checksum(path, checksum):
                path.unlink()
                problems.append(f"the kept package {checksum} was damaged, and is now removed")
    return problems


def prune(data: Data, release: Release, dry_run: bool = False) -> Pruned:
    """Remove the packages that no kept snapshot of any of the release's channels lists.

    If any branch or tag cannot be read, this raises `Damaged` and removes nothing.
    """
    unneeded = stored_packages(release)  # first, so that what is fetched meanwhile stays
    release.require_whole()
    require_tags(release)
    for channel in release.channels() if unneeded else ():
        for checksum in filter(None, _needed(data, channel)):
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
        except GitmetaError as error:  # the damage may be another channel's
            _log.warning("the kept packages of %s are not pruned: %s", release.name, error)


def _needed(data: Data, channel: Channel) -> Iterator[Checksum | None]:
    """The packages of the snapshots that are, or lately were, the newest, tagged or in use."""
    settings = data.settings.channel(channel.name)
    seconds = settings.keep_packages_for if settings else DEFAULT_KEEP_SECONDS
    since = datetime.fromtimestamp(max(time.time() - seconds, 0), UTC)
    marks = channel.folder.glob("used/*")
    used = [mark.name for mark in marks if mark.stat().st_mtime >= since.timestamp()]
    named = {*named_since(channel, since), *(s for s in curated_snapshots(channel) if s.id in used)}
    with current_index(channel) as index:
        current = index.last_by(since)
        numbers = {*range(current.sequence if current else 1, channel.latest.sequence + 1)}
        numbers.update(snapshot.sequence for snapshot in named if not is_curated(snapshot))
        numbers.update(entry.sequence for id in used for entry in index.with_id(id))
        kept = sorted(numbers)
        for kind, pkgid, run in index.runs():
            if kept[min(bisect.bisect_left(kept, run.start), len(kept) - 1)] in run:
                yield usable_checksum(kind, pkgid)
    for snapshot in filter(is_curated, named):
        yield from (
            usable_checksum(p.checksum_type, p.pkgid) for p in listed_packages(channel, snapshot)
        )

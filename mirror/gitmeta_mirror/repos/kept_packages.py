"""Kept packages: which RPMs the server holds after upstream has deleted them.

The mtime of releases/RELEASE/channels/CHANNEL/used/SNAPSHOT is when a client last used a snapshot.
"""

import contextlib
import logging
import time
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from gitmeta_format import files
from gitmeta_format.errors import UsageError
from gitmeta_format.names import is_lock, parse_channel
from gitmeta_format.text import printable
from gitmeta_mirror.data import Data
from gitmeta_mirror.history.indexer import current_index
from gitmeta_mirror.history.selectors import resolve, resolve_release
from gitmeta_mirror.progress import Progress, no_progress
from gitmeta_mirror.repos.keeper import Keeper as Keeper
from gitmeta_mirror.repos.keeper import fetch_each
from gitmeta_mirror.repos.package_files import find_kept as find_kept
from gitmeta_mirror.repos.package_files import (
    has_checksum,
    no_pruning,
    not_kept,
    stored_packages,
    usable_checksum,
)
from gitmeta_mirror.repos.package_files import is_package as is_package
from gitmeta_mirror.rpm.changes import Package
from gitmeta_mirror.rpm.treeinfo import images
from gitmeta_mirror.static.shape import offers_packages
from gitmeta_mirror.store.facts import is_loaded
from gitmeta_mirror.store.release import Channel, Snapshot
from gitmeta_mirror.store.tags import list_tags

_RETRY_SECONDS = 900
_log = logging.getLogger(__name__)


@dataclass
class FetchTally:
    fetched: int = 0
    present: int = 0
    failures: list[str] = field(default_factory=list)


def keeps_packages(data: Data, channel: Channel) -> bool:
    return offers_packages(data, channel)


def listed_packages(channel: Channel, snapshot: Snapshot) -> list[Package]:
    with current_index(channel) as index:
        return list(index.packages(index.number(snapshot)))


def listed_images(channel: Channel, snapshot: Snapshot) -> list[Package]:
    """The installer's images that can be kept, since .treeinfo gives their checksums."""
    found = images(channel.tree(snapshot)).values()
    return [image for image in found if usable_checksum(image.checksum_type, image.pkgid)]


def secure_images(data: Data, channel: Channel, snapshot: Snapshot) -> list[Package]:
    """Return the images that could be kept. Many mirrors lack some, so that is only a warning."""
    listed = listed_images(channel, snapshot)
    missing = not_kept(channel.release, listed) if listed else []
    for image, error in fetch_each(data, channel, missing):
        if error:
            _log.warning("%s: %s is not kept: %s", channel.name, image.nevra, printable(error))
    return [image for image in listed if find_kept(channel.release, image)]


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


def secure(
    data: Data,
    channel: Channel,
    snapshot: Snapshot,
    progress: Progress = no_progress,
    only: list[Package] | None = None,
) -> FetchTally:
    """Keep a snapshot's packages, whatever the settings say. One that fails stops no other."""
    with no_pruning(channel.release):  # a prune that began without the mark ends first
        mark_used(channel, snapshot)
    packages = listed_packages(channel, snapshot) if only is None else only
    missing = not_kept(channel.release, packages)
    result = FetchTally(present=len(packages) - len(missing))
    for done, (package, error) in enumerate(fetch_each(data, channel, missing), 1):
        progress(f"fetch the packages of {channel.name}", done, len(missing))
        if error:
            result.failures.append(f"{package.nevra}: {error}")
        else:
            result.fetched += 1
    if only is None and keeps_packages(data, channel):
        secure_images(data, channel, snapshot)
    return result


def secure_new_tags(data: Data, channel: Channel, progress: Progress) -> list[str]:
    """Fetch the packages of each newly tagged snapshot. Returns those that could not be had.

    A file in secured/ notes each attempt. It is empty unless that failed and is to be repeated.
    """
    failures, folder = [], channel.folder / "secured"
    tagged = {snapshot.id: snapshot for snapshot in _keeping_tags(data, channel).values()}
    for note in folder.glob("[!.]*"):
        if note.name not in tagged:  # its packages may be pruned before it is tagged again
            files.remove(note)
    for id, snapshot in tagged.items():
        if _is_due(folder / id):
            failed = secure(data, channel, snapshot, progress).failures
            files.remove(folder / id)  # so that its time is this attempt's
            files.write_file(folder / id, b"incomplete\n" if failed else b"")
            failures += failed
    return failures


def _is_due(note: Path) -> bool:
    try:
        stat = note.stat()
    except FileNotFoundError:
        return True
    return stat.st_size > 0 and time.time() - stat.st_mtime > _RETRY_SECONDS


def _keeping_tags(data: Data, channel: Channel) -> dict[str, Snapshot]:
    """The tags whose packages are meant to be kept: all with keep_packages, or else the locks."""
    keeps = keeps_packages(data, channel)
    return {tag: to for tag, to in list_tags(channel).items() if keeps or is_lock(tag)}


def missing_packages(
    data: Data, channel: Channel, snapshot: Snapshot, locked: bool = False
) -> list[Package]:
    """The snapshot's packages that are not kept, if the channel or a lock is meant to keep them."""
    if not (locked or keeps_packages(data, channel)):
        return []
    return not_kept(channel.release, listed_packages(channel, snapshot))


def incomplete_tags(data: Data, channel: Channel) -> dict[str, list[Package]]:
    """The tags that should have all their packages kept and do not, with those that are missing."""
    tags = _keeping_tags(data, channel)
    missing = {s: not_kept(channel.release, listed_packages(channel, s)) for s in {*tags.values()}}
    return {tag: missing[snapshot] for tag, snapshot in tags.items() if missing[snapshot]}


def incomplete_problems(data: Data, channel: Channel) -> list[str]:
    """One line for each incomplete tag, as `check` prints it."""

    def advice(tag: str) -> str:
        if is_loaded(channel):
            return "load a bundle of it that was made without --since"
        return f"run `gitmeta packages fetch {channel.name} --at {tag}`"

    return [
        f"the tag {tag} is incomplete: it lacks {name_some(p.nevra for p in rpms)}; {advice(tag)}"
        for tag, rpms in incomplete_tags(data, channel).items()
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
    for snapshot in {channel.latest, *list_tags(channel).values()} if stored else ():
        listed |= {
            usable_checksum(i.checksum_type, i.pkgid) for i in listed_images(channel, snapshot)
        }
    for checksum, path in stored.items():
        with contextlib.suppress(FileNotFoundError):  # pruned meanwhile
            if checksum in listed and not has_checksum(path, checksum):
                path.unlink()
                problems.append(f"the kept package {checksum} was damaged, and is now removed")
    return problems

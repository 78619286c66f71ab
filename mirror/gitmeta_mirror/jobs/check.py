"""Verifying a channel's whole history, and making again all that is derived from it."""

import collections
import lzma
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field

from gitmeta_format import files
from gitmeta_format.errors import BadData, Damaged, GitmetaError, NotFound, UsageError
from gitmeta_format.limits import CHUNK_BYTES
from gitmeta_format.names import parse_channel
from gitmeta_format.repodata import joined
from gitmeta_format.repomd import DNF_TYPES
from gitmeta_mirror.data import Data
from gitmeta_mirror.history.indexer import update_index
from gitmeta_mirror.jobs import derive, repair
from gitmeta_mirror.progress import Progress, no_progress
from gitmeta_mirror.repos import baseurls, kept_packages
from gitmeta_mirror.smart.uploadpack import reply_cache
from gitmeta_mirror.static.site import update_site
from gitmeta_mirror.store.curated import curated_snapshots
from gitmeta_mirror.store.release import Channel, Snapshot
from gitmeta_mirror.store.tags import list_tags, unrecorded_tags
from gitmeta_mirror.store.views import update_views

ShowProgress = Callable[[], AbstractContextManager[Progress]]


@dataclass(frozen=True)
class Report:
    snapshots: int = 0
    problems: list[str] = field(default_factory=list)  # what making things again cannot mend
    repaired: str = ""


def check_all(
    data: Data,
    name: str | None = None,
    repairing: bool = False,
    show: ShowProgress = lambda: nullcontext(no_progress),
) -> Iterator[tuple[str, Report]]:
    """Check `RELEASE/CHANNEL`, `RELEASE` or everything. One damaged part stops no other."""
    if name and "/" in name:
        parse_channel(name)
    release, _, channel = data.renames.current(name or "").partition("/")
    found = False
    for each in [release] if release else data.release_names():
        try:
            for done, what in repair.repair(data, each) if repairing else ():
                yield done, Report(repaired=what)
            for report in _check_release(data, each, channel, show):
                found = True
                yield report
        except Damaged as error:
            found = True
            yield each, Report(problems=[str(error)])
        except UsageError:
            if release:  # otherwise it is a stray folder
                raise
    if not found:
        raise NotFound(
            f"there is no channel {name}" if channel else f"{name or data.folder} holds no channel"
        )


def _check_release(
    data: Data, name: str, only: str, show: ShowProgress
) -> Iterator[tuple[str, Report]]:
    release, sound = data.release(name), True
    for channel in release.channels():
        if only in ("", channel.name.channel):
            try:
                with show() as progress:
                    report = check(data, channel, progress)
            except (GitmetaError, OSError) as error:
                report = Report(problems=[str(error)])
            sound &= not report.problems
            yield str(channel.name), report
    if sound and not only:
        release.require_whole()


def check(data: Data, channel: Channel, progress: Progress = no_progress) -> Report:
    """Syncs wait only while the views and pointers are made again."""
    baseurls.clear_cache(channel)
    reply_cache(data, channel.release).clear()
    count, problems = 0, []
    verified: set[object] = set()
    for count, snapshot in enumerate(channel.history(), 1):
        progress(f"check {channel.name}", count, count + snapshot.sequence - 1)
        problems += _problems(channel, snapshot, verified)
    for snapshot in curated_snapshots(channel):
        problems += _problems(channel, snapshot, verified)
    if not problems:
        _remove_damaged_packs(channel)
        with channel.lock("sync"):
            repair.drop_damaged_derived_refs(channel)
            update_views(channel, rebuild=True)
            update_site(data, channel)
        update_index(channel, rebuild=True)
        with channel.lock("sync"):
            derive.update(data, channel)
        derive.maintain(data, channel, progress=progress)
        list_tags(channel)  # raises if the record of any tag cannot be read
        problems += kept_packages.remove_damaged(channel)
        problems += kept_packages.incomplete_problems(data, channel)
        problems += [
            f"the record of the tag {tag} is gone; set it again" for tag in unrecorded_tags(channel)
        ]
    return Report(count, problems)


def _problems(channel: Channel, snapshot: Snapshot, verified: set[object]) -> list[str]:
    try:
        verify_snapshot(channel, snapshot, verified)
    except BadData as error:
        return [f"snapshot {snapshot.id}: {error}"]
    return []


def verify_snapshot(channel: Channel, snapshot: Snapshot, verified: set[object]) -> None:
    tree = channel.tree(snapshot)
    if tree.repomd.sha256 != snapshot.repomd:
        raise BadData("its repomd.xml is not the one that its commit names")
    for type in {*tree.types, *tree.repomd.wanted(DNF_TYPES)}:
        file = tree.folder_id(type), tree.repomd.records[type]
        if file not in verified:
            collections.deque(joined(tree, type), maxlen=0)
            verified.add(file)


def _remove_damaged_packs(channel: Channel) -> None:
    for path in channel.static.glob("*/packs/*.xz"):
        try:
            with lzma.open(path) as pack:
                while pack.read(CHUNK_BYTES):
                    pass
        except (lzma.LZMAError, EOFError, FileNotFoundError):
            files.remove(path)

"""Verifying a channel's whole history, and making again all that is derived from it."""

import collections
import contextlib
import lzma
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from gitmeta_format import files
from gitmeta_format.errors import BadData, Damaged, GitmetaError, NotFound, UsageError
from gitmeta_format.limits import CHUNK_BYTES
from gitmeta_format.names import parse_channel
from gitmeta_format.repodata import joined
from gitmeta_format.repomd import DNF_TYPES
from gitmeta_mirror.data import Data
from gitmeta_mirror.fleet.blocking import blocked_problems
from gitmeta_mirror.fleet.preview import plan_cache
from gitmeta_mirror.history.indexer import update_index
from gitmeta_mirror.jobs import derive, names, repair
from gitmeta_mirror.progress import Progress, no_progress
from gitmeta_mirror.repos import baseurls, kept_packages
from gitmeta_mirror.slices.serving import answer_cache
from gitmeta_mirror.smart.uploadpack import reply_cache
from gitmeta_mirror.solver.loading import parsed_cache
from gitmeta_mirror.static.site import update_site
from gitmeta_mirror.static.tagcheck import tag_problems
from gitmeta_mirror.static.tagfiles import shows
from gitmeta_mirror.store import privacy
from gitmeta_mirror.store.curated import curated_snapshots, snapshot_ids
from gitmeta_mirror.store.facts import read_facts
from gitmeta_mirror.store.refs import REPAIR
from gitmeta_mirror.store.release import Channel, Snapshot
from gitmeta_mirror.store.taglog import lost_record
from gitmeta_mirror.store.tags import list_tags, live_tags, unrecorded_tags
from gitmeta_mirror.store.views import update_views

ShowProgress = Callable[[], contextlib.AbstractContextManager[Progress]]


@dataclass(frozen=True)
class Report:
    snapshots: int = 0
    problems: list[str] = field(default_factory=list)  # what making things again cannot mend
    repaired: str = ""


def check_all(
    data: Data,
    name: str | None = None,
    repairing: bool = False,
    show: ShowProgress = lambda: contextlib.nullcontext(no_progress),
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
    release = data.release(name)
    facts, wanted = read_facts(release), names.names_to_restore(data, release)
    is_restored = wanted == facts.former_names == release.renames.leading_to(release.name)
    if not (is_restored or facts.unfinished):
        with names.alone_with(data, name):
            names.restore_names(data, name)
    with data.using(name) as data:
        release, sound = data.release(name), True
        names.lead_former_names(data, release)
        release.refs.copy_all()
        if data.is_private(release.name):
            privacy.mark_folder(release.folder)
        for channel in release.channels():
            if not only or release.current_name(only) == channel.name.channel:
                if stale := _stale_tags(channel):
                    done = f"the static files of {', '.join(stale)} were not as recorded"
                    yield str(channel.name), Report(repaired=f"{done}, and are made again")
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
    plan_cache(data, channel.release).clear()
    parsed_cache(data, channel.release).clear()
    answer_cache(data, channel.release).clear()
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
        problems += kept_packages.remove_damaged(channel)
        problems += _tag_problems(data, channel) or [
            *kept_packages.incomplete_problems(data, channel),
            *blocked_problems(channel),
        ]
    return Report(count, problems)


def _stale_tags(channel: Channel) -> list[str]:
    """List the tags whose pointers differ from the record. A restored channel has none yet."""
    with contextlib.suppress(BadData):
        moves = live_tags(channel.release) if channel.static.is_dir() else {}
        return [tag for tag, move in moves.items() if not shows(channel, tag, move)]
    return []


def _tag_problems(data: Data, channel: Channel) -> list[str]:
    if problems := tag_problems(data, channel.release, [channel])[channel.name.channel]:
        return problems
    tags, known = list_tags(channel), snapshot_ids(channel)
    strays = (tag for tag, snapshot in tags.items() if snapshot.id not in known)
    problems = [f"the tag {tag} names a snapshot of another history; {REPAIR}" for tag in strays]
    return problems + [str(lost_record(channel.release, tag)) for tag in unrecorded_tags(channel)]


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

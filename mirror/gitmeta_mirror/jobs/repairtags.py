"""Mending tags whose record is lost, or names a snapshot that its channel does not have."""

import contextlib
import functools
from collections.abc import Iterator

from gitmeta_format import files
from gitmeta_format.errors import BadData, Damaged, NotFound
from gitmeta_format.static import Pointer, parse_pointer
from gitmeta_format.tree import tag_ref
from gitmeta_mirror.data import Data
from gitmeta_mirror.fleet import apply
from gitmeta_mirror.fleet.apply import make_plan
from gitmeta_mirror.fleet.operations import FollowNames
from gitmeta_mirror.fleet.plan import MoveOptions
from gitmeta_mirror.history.selectors import resolve
from gitmeta_mirror.static.switch import switch_tag
from gitmeta_mirror.static.tagfiles import withdraw
from gitmeta_mirror.static.writer import pointer_files
from gitmeta_mirror.store import taglog
from gitmeta_mirror.store.curated import is_curated, snapshot_ids
from gitmeta_mirror.store.moves import TagState
from gitmeta_mirror.store.release import Channel, Release
from gitmeta_mirror.store.tags import last_move, unrecorded_tags
from gitmeta_mirror.store.views import keep_curated


def repair_tags(data: Data, release: Release) -> Iterator[str]:
    """Mend a release's tags, and yield what was done. Damaged channels are left as they are.

    The caller holds the release's lock exclusively.
    """
    channels = release.readable_channels()
    lost = {tag for channel in channels for tag in unrecorded_tags(channel)}
    known = functools.cache(snapshot_ids)
    for tag in sorted({*lost, *taglog.tag_names(release)}):
        with release.writing():
            if taglog.drop_unreadable(release, tag) or tag in lost:
                yield _recover(data, release, channels, tag)
            ids = move.ids if (move := last_move(release, tag)) else {}
            for channel in channels:
                if (id := ids.get(channel.name.channel)) and id not in known(channel):
                    yield _without_snapshot(data, channel, tag, id, known(channel))


def _recover(data: Data, release: Release, channels: list[Channel], tag: str) -> str:
    """Find the record by what clients were given, or else record that as a new move."""
    pointers = {channel: pointer for channel in channels if (pointer := _pointer(channel, tag))}
    if record := taglog.recover_record(release, tag, (p.move for p in pointers.values())):
        switch_tag(data, release, tag, record)
        return f"the tag {tag} has its record again"
    last = last_move(release, tag)
    ids = dict(last.ids) if last else {}
    for channel in channels:
        ref, name = tag_ref(channel.name.channel, tag), channel.name.channel
        with contextlib.suppress(Damaged, NotFound):
            selector = pointers[channel].repomd if channel in pointers else release.refs.read(ref)
            if selector:
                ids[name] = resolve(channel, selector).id
        if name not in ids:
            withdraw(channel, tag)
            release.refs.write(ref, None)
    if not ids:
        return f"the tag {tag} is lost; set it again"
    state = TagState(snapshots=ids, holds=last.holds if last else ())
    switch_tag(data, release, tag, taglog.write_move(release, tag, state, "Repair"))
    return f"the tag {tag} is recorded where it was served; check its holds and picks"


def _pointer(channel: Channel, tag: str) -> Pointer | None:
    with contextlib.suppress(BadData):
        return parse_pointer(files.read_file(pointer_files(channel, tag)[0]))
    return None


def _without_snapshot(data: Data, channel: Channel, tag: str, id: str, known: set[str]) -> str:
    with contextlib.suppress(Damaged):
        if is_curated(snapshot := channel.snapshot(id)) and snapshot.parent in known:
            keep_curated(channel, snapshot)
            return f"the curated snapshot {id[:12]} has its ref again"
    operation = FollowNames(tag, renamed={channel.name.channel: ""})
    apply.record(make_plan(data, channel.release, operation, MoveOptions(note="repair")))
    return f"the tag {tag} has left {channel.name}, which lacks its snapshot; move it there again"

"""Where tags are, how they got there, and whether the server has their RPMs."""

import functools
import itertools
from collections.abc import Callable

from gitmeta_format.errors import NotFound
from gitmeta_format.names import is_lock
from gitmeta_mirror.data import Data
from gitmeta_mirror.fleet import shapes
from gitmeta_mirror.history.paging import ALL, Part, Window
from gitmeta_mirror.history.selectors import resolve_release
from gitmeta_mirror.history.shapes import shaped
from gitmeta_mirror.repos.kept_packages import missing_packages
from gitmeta_mirror.store import taglog, tags
from gitmeta_mirror.store.moves import Move
from gitmeta_mirror.store.release import Channel, Release, Snapshot

_CountMissing = Callable[[str, Snapshot, bool], int]


def _missing_counter(data: Data, release: Release) -> _CountMissing:
    """A function that counts a snapshot's missing RPMs once, however many tags name it."""

    @functools.cache
    def count(channel: str, snapshot: Snapshot, locked: bool) -> int:
        return len(missing_packages(data, release.channel(channel), snapshot, locked))

    return count


def channel_tags(data: Data, channel: Channel, window: Window = ALL) -> Part[shapes.TagInfo]:
    """The tags that name a snapshot of the channel."""
    part = window.take_sorted(tags.list_tags(channel).items(), lambda tag: tag[0])
    count = _missing_counter(data, channel.release)
    found = [
        _channel_tag(name, to, count(channel.name.channel, to, is_lock(name)))
        for name, to in part.items
    ]
    return Part(found, part.cursor)


def channel_tag(data: Data, channel: Channel, name: str) -> shapes.TagInfo:
    if not (snapshot := tags.find_tag(channel, name)):
        raise NotFound(f"{channel.name} has no tag {name}")
    return _channel_tag(
        name, snapshot, len(missing_packages(data, channel, snapshot, is_lock(name)))
    )


def _channel_tag(name: str, snapshot: Snapshot, missing: int) -> shapes.TagInfo:
    return shapes.TagInfo.model_validate(
        {"name": name, "snapshot": snapshot, "complete": not missing, "missing_packages": missing}
    )


def channel_moves(channel: Channel, tag: str, window: Window = ALL) -> Part[shapes.MoveInfo]:
    """The tag's moves on one channel, newest first. The record outlives the tag."""
    changes = tags.changes(taglog.moves(channel.release, tag), channel.name.channel)
    found = [
        {"time": move.time, "snapshot": move.on(channel), "note": move.note, "by": move.by}
        for move in itertools.islice(changes, window.reach)
    ]
    if not found:
        raise NotFound(f"{channel.name} has no tag {tag}")
    return shaped(shapes.MoveInfo, window.take(found, lambda _: ""))


def release_tags(data: Data, release: Release, window: Window = ALL) -> Part[shapes.ReleaseTagInfo]:
    part = window.take_sorted(tags.live_tags(release).values(), lambda move: move.tag)
    count = _missing_counter(data, release)
    return Part([_release_tag(move, count) for move in part.items], part.cursor)


def release_tag(data: Data, release: Release, name: str) -> shapes.ReleaseTagInfo:
    return _release_tag(current_move(release, name), _missing_counter(data, release))


def current_move(release: Release, tag: str) -> Move:
    """The move that put a tag where it is."""
    if not ((move := tags.last_move(release, tag)) and move.ids):
        raise NotFound(f"{release.name} has no tag {tag}")
    return move


def _release_tag(move: Move, count: _CountMissing) -> shapes.ReleaseTagInfo:
    missing = {
        name: n for name, to in move.snapshots.items() if (n := count(name, to, is_lock(move.tag)))
    }
    fields = dict(shapes.ReleaseMoveInfo.model_validate(move))
    return shapes.ReleaseTagInfo(
        **fields, name=move.tag, complete=not missing, missing_packages=missing
    )


def missing(
    data: Data, release: Release, tag: str, window: Window = ALL
) -> Part[shapes.ChannelPackage]:
    """The RPMs that a tag lists and the server lacks, by channel."""
    found = (
        (name, package)
        for name, snapshot in sorted(resolve_release(release, tag).items())
        if name >= window.start
        for package in missing_packages(data, release.channel(name), snapshot, is_lock(tag))
    )
    return shapes.labelled(shapes.ChannelPackage, window.take(found, lambda item: item[0]))


def release_moves(release: Release, tag: str, window: Window = ALL) -> Part[shapes.ReleaseMoveInfo]:
    """The moves of a tag, newest first. The record outlives the tag."""
    if not (found := list(itertools.islice(taglog.listed_moves(release, tag), window.reach))):
        raise NotFound(f"{release.name} has no tag {tag}")
    return shaped(shapes.ReleaseMoveInfo, window.take(found, lambda _: ""))

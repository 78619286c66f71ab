"""New snapshots and tag moves as events, for the feed and for webhooks.

Nothing reports an event when it happens. Each is read from git's record, so none can be lost.
"""

import contextlib
import heapq
import itertools
import logging
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial

from gitmeta_format.errors import GitmetaError
from gitmeta_format.text import printable
from gitmeta_mirror.fleet.shapes import Event
from gitmeta_mirror.history import diffs
from gitmeta_mirror.history.paging import Window
from gitmeta_mirror.history.shapes import AdvisoryInfo
from gitmeta_mirror.history.tagged import tags_of_channels
from gitmeta_mirror.store import release_tags, tags
from gitmeta_mirror.store.release import Channel, Release, Snapshot

_MOST_ADVISORIES = 50
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Chain:
    """A ref whose commits are events."""

    kind: str  # "snapshot" or "tag"
    ref: str
    events: Callable[[], Iterator[Event]]  # newest first, read only as they are needed


def chains(release: Release, only: str | None = None) -> Iterator[Chain]:
    """The chains of a release, or those that concern `only` one of its channels."""
    found = [release.channel(only)] if only else release.channels()
    channels = {channel.name.channel: channel for channel in found}
    for channel in found:
        yield Chain("snapshot", channel.branch, partial(_snapshots, channel))
    for name, tag in tags_of_channels(release):
        if name in channels:
            moves = partial(_channel_moves, channels[name], tag)
            yield Chain("tag", tags.moves_ref(channels[name], tag), moves)
    for tag in release_tags.release_tag_names(release):
        yield Chain(
            "tag", release_tags.RELEASE_MOVES + tag, partial(_release_moves, release, tag, only)
        )


def recent(releases: Iterable[Release], most: int, only: str | None = None) -> list[Event]:
    """The latest events of these releases, latest first. What is damaged is left out."""
    by_name = {release.name: release for release in releases}
    each = [_readable(chain) for release in by_name.values() for chain in chains(release, only)]
    merged = heapq.merge(*each, key=lambda event: (event.time, bool(event.tag)), reverse=True)
    return [with_advisories(by_name[e.release], e) for e in itertools.islice(merged, most)]


def _readable(chain: Chain) -> Iterator[Event]:
    try:
        yield from chain.events()
    except GitmetaError as error:
        _log.warning("%s", printable(error))


def with_advisories(release: Release, event: Event) -> Event:
    """Add the security advisories that a new snapshot brought or revised, if the index knows."""
    found = []
    if event.event == "snapshot" and event.channel and event.before:
        channel = release.channel(event.channel)
        with contextlib.suppress(GitmetaError):
            sides = (channel.snapshot(x[event.channel].id) for x in (event.before, event.after))
            span, window = diffs.Span(*sides), Window(_MOST_ADVISORIES)
            changes = diffs.advisory_changes(channel, span, window, urgent_first=True).items
            found = [AdvisoryInfo.model_validate(c.new) for c in changes if c.new]
    return event.model_copy(update={"advisories": [a for a in found if a.is_security]})


def _snapshots(channel: Channel) -> Iterator[Event]:
    for snapshot, before in itertools.pairwise(itertools.chain(channel.history(), [None])):
        assert snapshot
        fields = {"id": snapshot.id, "event": "snapshot", "time": snapshot.time}
        yield _channel_event(channel, before, snapshot, snapshot.summary, fields)


def _channel_moves(channel: Channel, tag: str) -> Iterator[Event]:
    for move, before in itertools.pairwise(itertools.chain(tags.own_moves(channel, tag), [None])):
        assert move
        what = f"Move to {move.snapshot.id[:12]}" if move.snapshot else "Delete"
        fields = {key: getattr(move, key) for key in ("id", "time", "by", "note")}
        fields |= {"event": "tag", "tag": tag}
        old = before.snapshot if before else None
        yield _channel_event(channel, old, move.snapshot, f"{tag}: {what}", fields)


def _channel_event(
    channel: Channel,
    old: Snapshot | None,
    new: Snapshot | None,
    text: str,
    fields: Mapping[str, object],
) -> Event:
    before, after = ({channel.name.channel: side} if side else {} for side in (old, new))
    where = {"text": f"{channel.name}: {text}", "before": before, "after": after}
    return Event.model_validate({**fields, **channel.name._asdict(), **where})


def _release_moves(release: Release, tag: str, only: str | None) -> Iterator[Event]:
    moves = itertools.chain(release_tags.each_move(release, tag), [None])
    for move, before in itertools.pairwise(moves):
        assert move
        if only and move.ids.get(only) == (before.ids.get(only) if before else None):
            continue
        yield Event.model_validate(
            {key: getattr(move, key) for key in ("id", "time", "tag", "by", "note")}
            | {
                "event": "tag",
                "release": release.name,
                "channel": None,
                "text": f"{release.name}: {tag}: {move.summary}",
                "before": before.snapshots if before else {},
                "after": move.snapshots,
            }
        )

"""New snapshots and tag moves as events, for the feed and for webhooks.

Nothing reports an event when it happens. Each is read from git's record, so none can be lost.
"""

import contextlib
import heapq
import itertools
import logging
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial

from gitmeta_format.errors import GitmetaError
from gitmeta_format.text import printable
from gitmeta_mirror.fleet.shapes import Event
from gitmeta_mirror.history import diffs
from gitmeta_mirror.history.paging import Window
from gitmeta_mirror.history.shapes import AdvisoryInfo
from gitmeta_mirror.store import taglog, tags
from gitmeta_mirror.store.release import Channel, Release

_MOST_ADVISORIES = 50
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Chain:
    """The events of one channel or of one tag."""

    kind: str  # "snapshot" or "tag"
    name: str
    events: Callable[[], Iterator[Event]]  # newest first, read only as they are needed


def chains(release: Release, only: str | None = None) -> Iterator[Chain]:
    """The chains of a release, or those that concern `only` one of its channels."""
    for channel in [release.channel(only)] if only else release.channels():
        yield Chain("snapshot", channel.branch, partial(_snapshots, channel))
    for tag in taglog.tag_names(release):
        yield Chain("tag", taglog.chain_name(tag), partial(_moves, release, tag, only))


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
    name = channel.name.channel
    for snapshot, before in itertools.pairwise(itertools.chain(channel.history(), [None])):
        assert snapshot
        yield Event.model_validate(
            {"id": snapshot.id, "event": "snapshot", "time": snapshot.time}
            | channel.name._asdict()
            | {"text": f"{channel.name}: {snapshot.summary}"}
            | {"before": {name: before} if before else {}, "after": {name: snapshot}}
        )


def _moves(release: Release, tag: str, only: str | None) -> Iterator[Event]:
    for move, earlier in tags.with_previous(taglog.moves(release, tag)):
        before, after = earlier.snapshots if earlier else {}, move.snapshots
        if only and before.get(only) == after.get(only):
            continue
        text = f"{release.name}: {tag}: {move.summary}"
        if (name := move.channel) and before.get(name) != after.get(name):
            before, after = ({name: side[name]} if name in side else {} for side in (before, after))
            what = f"Move to {after[name].id[:12]}" if after else "Delete"
            text = f"{release.name}/{name}: {tag}: {what}"
        yield Event.model_validate(
            {key: getattr(move, key) for key in ("id", "time", "tag", "by", "note")}
            | {"event": "tag", "release": release.name, "channel": move.channel or None}
            | {"text": text, "before": before, "after": after}
        )

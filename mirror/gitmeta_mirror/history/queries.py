"""Questions about a channel's history, for the REST API, the pages and the command line."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import TypeVar

from gitmeta_format.errors import NotFound
from gitmeta_format.names import LATEST
from gitmeta_mirror.dates import parse_time
from gitmeta_mirror.history import shapes
from gitmeta_mirror.history.index import NEVER, AdvisoryChange, Entry
from gitmeta_mirror.history.indexer import current_index
from gitmeta_mirror.history.paging import ALL, Part, T, Window
from gitmeta_mirror.history.selectors import resolve
from gitmeta_mirror.rpm.changes import KINDS, Change, Kind
from gitmeta_mirror.store.release import Channel, Snapshot
from gitmeta_mirror.store.tags import list_tags, tag_moves

S = TypeVar("S", bound=shapes.Shape)


@dataclass(frozen=True)
class Period:
    since: datetime = datetime(1970, 1, 1, tzinfo=UTC)
    until: datetime = datetime(9999, 1, 1, tzinfo=UTC)


ALWAYS = Period()


@dataclass(frozen=True)
class Span:
    """The two sides of a diff."""

    old: Snapshot | None  # None: nothing, which is what comes before the first snapshot
    new: Snapshot

    @property
    def sequences(self) -> tuple[int, int]:
        return self.old.sequence if self.old else 0, self.new.sequence


def parse_period(since: str | None, until: str | None) -> Period:
    """Both ends are included, and a bare date is a whole day."""
    return Period(
        parse_time(since) if since else ALWAYS.since,
        parse_time(until, end_of_day=True) if until else ALWAYS.until,
    )


def find_span(channel: Channel, old: str | None, new: str | None) -> Span:
    """By default `new` is the newest snapshot, and `old` the one before `new`."""
    end = resolve(channel, new or LATEST)
    if old:
        return Span(resolve(channel, old), end)
    return Span(channel.snapshot(end.parent) if end.parent else None, end)


def snapshots(
    channel: Channel, period: Period = ALWAYS, window: Window = ALL
) -> Part[shapes.SnapshotInfo]:
    """Newest first."""
    with current_index(channel) as index:
        entries = index.entries(period.since, period.until, window.number(NEVER))
        part = window.take(entries, lambda entry: entry.sequence)
    return Part(_with_tags(channel, part.items), part.cursor)


def snapshot(channel: Channel, selector: str = LATEST) -> shapes.SnapshotInfo:
    found = resolve(channel, selector)
    with current_index(channel) as index:
        return _with_tags(channel, [index.entry(found.sequence)])[0]


def package_changes(channel: Channel, span: Span, window: Window = ALL) -> Part[Change]:
    """By name, architecture and RPM's version order."""
    with current_index(channel) as index:
        changes = index.package_changes(*span.sequences, window.start)
        return window.take(changes, lambda change: change.package.name)


def count_changes(channel: Channel, span: Span) -> dict[Kind, int]:
    with current_index(channel) as index:
        old, new = span.sequences
        if old + 1 == new:
            return index.entry(new).changes
        counts = Counter(change.kind for change in index.package_changes(old, new))
    return {kind: counts[kind] for kind in KINDS}


def advisory_changes(channel: Channel, span: Span, window: Window = ALL) -> Part[AdvisoryChange]:
    with current_index(channel) as index:
        changes = index.advisory_changes(*span.sequences, window.start)
        return window.take(changes, lambda change: change.id)


def package_history(channel: Channel, name: str, window: Window = ALL) -> Part[shapes.PackageEvent]:
    """Newest first."""
    with current_index(channel) as index:
        if not any(index.package_history(name)):
            raise NotFound(f"{channel.name} never had a package called {name}")
        part = window.take(index.package_history(name, window.number(NEVER)), lambda e: e[0])
        events = [
            {"snapshot": index.entry(at), "kind": change.kind, "old": change.old, "new": change.new}
            for at, change in part.items
        ]
    return shaped(shapes.PackageEvent, Part(events, part.cursor))


def packages(
    channel: Channel, at: Snapshot, text: str = "", window: Window = ALL
) -> Part[shapes.PackageInfo]:
    with current_index(channel) as index:
        found = index.packages(at.sequence, text, window.start)
        return shaped(shapes.PackageInfo, window.take(found, lambda package: package.name))


def advisories(
    channel: Channel, at: Snapshot, text: str = "", window: Window = ALL
) -> Part[shapes.AdvisoryInfo]:
    with current_index(channel) as index:
        found = index.advisories(at.sequence, text, window.start)
        return shaped(shapes.AdvisoryInfo, window.take(found, lambda advisory: advisory.id))


def fix(channel: Channel, id: str) -> shapes.Fix:
    """When an advisory, or the first advisory that names a CVE, arrived."""
    newest = channel.latest.sequence
    with current_index(channel) as index:
        found = [
            (index.entry(at), advisory, index.advisory(advisory.id, max(at, newest)) is not None)
            for at, advisory in index.arrivals(id)
        ]
    if not found:
        raise NotFound(f"no snapshot of {channel.name} has an advisory for {id}")
    arrivals = [
        shapes.Arrival.model_validate({"snapshot": entry, "advisory": advisory, "listed": listed})
        for entry, advisory, listed in found
    ]
    first = _with_tags(channel, [found[0][0]])[0]
    return shapes.Fix(id=id, first_snapshot=first, arrivals=arrivals)


def days(channel: Channel, period: Period = ALWAYS, window: Window = ALL) -> Part[shapes.DayInfo]:
    """The days that have snapshots, newest first."""
    since, until = (moment.date().isoformat() for moment in (period.since, period.until))
    with current_index(channel) as index:
        found = index.days(since, min(until, window.start or until))
        return shaped(shapes.DayInfo, window.take(found, lambda day: day.date))


def tags(channel: Channel, window: Window = ALL) -> Part[shapes.TagInfo]:
    named = list_tags(channel).items()
    found = [{"name": name, "snapshot": to} for name, to in named if name >= window.start]
    return shaped(shapes.TagInfo, window.take(found, lambda tag: tag["name"]))


def tag(channel: Channel, name: str) -> shapes.TagInfo:
    (move,) = moves(channel, name, Window(1)).items
    if move.snapshot is None:
        raise NotFound(f"{channel.name} has no tag {name}")
    return shapes.TagInfo(name=name, snapshot=move.snapshot)


def moves(channel: Channel, tag: str, window: Window = ALL) -> Part[shapes.MoveInfo]:
    """Newest first. The record outlives the tag."""
    found = tag_moves(channel, tag, window.limit and window.skip + window.limit + 1)
    if not found:
        raise NotFound(f"{channel.name} has no tag {tag}")
    return shaped(shapes.MoveInfo, window.take(found, lambda _: ""))


def shaped(shape: type[S], part: Part[T]) -> Part[S]:
    return Part([shape.model_validate(item) for item in part.items], part.cursor)


def _with_tags(channel: Channel, entries: Iterable[Entry]) -> list[shapes.SnapshotInfo]:
    names: dict[str, list[str]] = {}
    for name, tagged in list_tags(channel).items():
        names.setdefault(tagged.id, []).append(name)
    return [
        shapes.SnapshotInfo.model_validate(vars(entry) | {"tags": names.get(entry.id, [])})
        for entry in entries
    ]

"""Questions about a channel's history, for the REST API, the pages and the command line."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime

from gitmeta_format.errors import NotFound
from gitmeta_format.names import LATEST
from gitmeta_mirror.dates import parse_time
from gitmeta_mirror.history import revisions, shapes
from gitmeta_mirror.history.index import Entry, Index
from gitmeta_mirror.history.indexer import current_index
from gitmeta_mirror.history.paging import ALL, Part, Window
from gitmeta_mirror.history.schema import NEVER
from gitmeta_mirror.history.selectors import resolve
from gitmeta_mirror.history.shapes import shaped
from gitmeta_mirror.store.curated import is_curated
from gitmeta_mirror.store.release import Channel, Snapshot
from gitmeta_mirror.store.tags import Tagged, read_tagged

_SAME_IN_ENTRY = ("sequence", "id", "time", "packages", "summary", "repomd")


@dataclass(frozen=True)
class Period:
    since: datetime = datetime(1970, 1, 1, tzinfo=UTC)
    until: datetime = datetime(9999, 1, 1, tzinfo=UTC)


ALWAYS = Period()


def parse_period(since: str | None, until: str | None) -> Period:
    """Both ends are included, and a bare date is a whole day."""
    return Period(
        parse_time(since) if since else ALWAYS.since,
        parse_time(until, end_of_day=True) if until else ALWAYS.until,
    )


def snapshots(
    channel: Channel, period: Period = ALWAYS, window: Window = ALL
) -> Part[shapes.SnapshotInfo]:
    """The snapshots of a period, newest first."""
    with current_index(channel) as index:
        entries = index.entries(period.since, period.until, window.number(NEVER))
        part = window.take(entries, lambda entry: entry.sequence)
    return Part(_with_tags(channel, part.items), part.cursor)


def latest_snapshots(
    channel: Channel, period: Period, most: int | None, tagged: Tagged
) -> list[shapes.SnapshotInfo]:
    """The snapshots of a period by their time, latest first, for merging with other channels'."""
    with current_index(channel) as index:
        return _with_tags(channel, index.latest_entries(period.since, period.until, most), tagged)


def earliest_time(channel: Channel) -> datetime:
    """The earliest time for which the channel has a snapshot."""
    with current_index(channel) as index:
        return index.earliest_time()


def snapshot(
    channel: Channel, selector: str = LATEST, tagged: Tagged | None = None
) -> shapes.SnapshotInfo:
    """One snapshot. The changes of a curated one are those against its base."""
    found = resolve(channel, selector)
    with current_index(channel) as index:
        at = index.number(found)
        entry = index.entry(at) if at > 0 else _curated_entry(index, channel, found)
    (info,) = _with_tags(channel, [entry], tagged)
    return info.model_copy(update={"curated": is_curated(found)})


def _curated_entry(index: Index, channel: Channel, snapshot: Snapshot) -> Entry:
    at = index.number(snapshot)
    base = index.listings.base(at)
    return Entry(
        **{key: getattr(snapshot, key) for key in _SAME_IN_ENTRY},
        download_bytes=index.entry(base).download_bytes,  # its own repomd.xml states no sizes
        delta_bytes=None,
        advisories=sum(1 for _ in index.advisory_changes(base, at)),
        unreadable=0,
        changes=index.count_changes(base, at),
    )


def package_history(channel: Channel, name: str, window: Window = ALL) -> Part[shapes.PackageEvent]:
    """Each change to the packages of a name, newest first."""
    with current_index(channel) as index:
        if not any(index.package_history(name)):
            raise NotFound(f"{channel.name} never had a package called {name}")
        part = window.take(index.package_history(name, window.number(NEVER)), lambda e: e[0])
        events = [
            {"snapshot": index.entry(at), "kind": change.kind, "old": change.old, "new": change.new}
            for at, change in part.items
        ]
    return shaped(shapes.PackageEvent, Part(events, part.cursor))


def fix(channel: Channel, id: str) -> shapes.Fix:
    """When an advisory, or the first advisory that names a CVE, arrived, and how each reads now."""
    with current_index(channel) as index:
        found = (_arrival(index, life, id) for life in revisions.lives_mentioning(index, id))
        arrivals = sorted(filter(None, found), key=lambda arrival: arrival.snapshot.sequence)
        if not arrivals:
            raise NotFound(f"no snapshot of {channel.name} has an advisory for {id}")
        first = index.entry(arrivals[0].snapshot.sequence)
    return shapes.Fix(id=id, first_snapshot=_with_tags(channel, [first])[0], arrivals=arrivals)


def _arrival(index: Index, life: revisions.Life, name: str) -> shapes.Arrival | None:
    if not (first := life.arrival(name)):
        return None
    fields = {
        "snapshot": index.entry(first[0]),
        "advisory": first[1],
        "listed": life.withdrawn is None,
        "revisions": [{"snapshot": index.entry(at), "advisory": a} for at, a in life.revisions],
        "removed": life.withdrawn and index.entry(life.withdrawn),
    }
    return shapes.Arrival.model_validate(fields)


def days(channel: Channel, period: Period = ALWAYS, window: Window = ALL) -> Part[shapes.DayInfo]:
    """The days that have snapshots, newest first."""
    since, until = (moment.date().isoformat() for moment in (period.since, period.until))
    with current_index(channel) as index:
        found = index.days(since, min(until, window.start or until))
        return shaped(shapes.DayInfo, window.take(found, lambda day: day.date))


def _with_tags(
    channel: Channel, entries: Iterable[Entry], tagged: Tagged | None = None
) -> list[shapes.SnapshotInfo]:
    name = channel.name.channel
    tagged = read_tagged(channel.release) if tagged is None else tagged
    return [
        shapes.SnapshotInfo.model_validate(vars(entry) | {"tags": tagged.get((name, entry.id), [])})
        for entry in entries
    ]

"""The log, diffs and searches of a whole release: each channel's answers, merged."""

import contextlib
import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import TypeVar

from gitmeta_format.errors import NotFound
from gitmeta_format.names import LATEST, is_date, is_move
from gitmeta_mirror.fleet import shapes
from gitmeta_mirror.history import diffs, queries, search
from gitmeta_mirror.history.diffs import Span
from gitmeta_mirror.history.paging import ALL, Part, Window
from gitmeta_mirror.history.queries import ALWAYS, Period
from gitmeta_mirror.history.selectors import resolve, resolve_move, resolve_release
from gitmeta_mirror.store.release import Release, Snapshot
from gitmeta_mirror.store.taglog import moves, tag_names
from gitmeta_mirror.store.tags import changes as changing_moves
from gitmeta_mirror.store.tags import read_tagged, with_previous

_Difference = TypeVar("_Difference", bound=shapes.ChannelAdvisoryDifference)


@dataclass(frozen=True)
class ReleaseSpan:
    """The two sides of a release's diff, by channel. A channel may be on one side only."""

    release: Release
    spans: dict[str, Span]

    @property
    def moved(self) -> dict[str, Span]:
        """The spans whose two sides are different snapshots."""
        return {name: span for name, span in self.spans.items() if span.old != span.new}


def find_span(release: Release, old: str | None, new: str | None) -> ReleaseSpan:
    """By default `new` is the newest snapshots, and `old` what came before `new`.

    Before a tag comes its previous place, and before a move the one before; otherwise, each
    channel's previous snapshot.
    """
    after, before = _side(release, new or LATEST), {}
    if old:
        before = _side(release, old)
    elif new and (earlier := _move_before(release, new)) is not None:
        before = earlier
    else:
        parents = {name: snapshot.parent for name, snapshot in after.items()}
        before = {name: release.channel(name).snapshot(id) for name, id in parents.items() if id}
    return between(release, before, after)


def _move_before(release: Release, selector: str) -> dict[str, Snapshot] | None:
    """Where a tag was before the move that the selector names, if it names one."""
    selector = steady(release, selector)
    if not (is_move(selector) and (move := resolve_move(release, selector))):
        return None
    before = next(b for m, b in with_previous(moves(release, move.tag)) if m.id == move.id)
    return before.snapshots if before else {}


def between(release: Release, old: dict[str, Snapshot], new: dict[str, Snapshot]) -> ReleaseSpan:
    return ReleaseSpan(
        release, {name: Span(old.get(name), new.get(name)) for name in sorted(old | new)}
    )


def _side(release: Release, selector: str) -> dict[str, Snapshot]:
    """Resolve a selector. On a date, a channel that had no snapshot yet is left out."""
    found = {}
    if is_date(selector):
        for channel in release.channels():
            with contextlib.suppress(NotFound):
                found[channel.name.channel] = resolve(channel, selector)
    return found or resolve_release(release, selector)


def steady(release: Release, selector: str) -> str:
    """For a tag, the selector of the move that brought it to its place, which stays the same."""
    record = moves(release, selector) if selector in tag_names(release) else ()
    move = next(changing_moves(record), None)
    return move.selector if move and move.ids else selector


def summary(span: ReleaseSpan) -> list[shapes.ChannelSpan]:
    """Each channel's two snapshots, and how many packages differ between them."""
    return [
        shapes.ChannelSpan.model_validate(
            {
                "channel": name,
                "from": part.old,
                "to": part.new,
                "changes": diffs.count_changes(span.release.channel(name), part),
            }
        )
        for name, part in span.spans.items()
    ]


def package_changes(
    span: ReleaseSpan, window: Window = ALL, text: str = ""
) -> Part[shapes.ChannelPackageChange]:
    """The changed packages, by channel and then as in a channel's diff."""

    def changes() -> Iterator[tuple[str, object]]:
        for name, part in span.moved.items():
            if name >= window.start:
                enough = Window(window.reach)
                found = diffs.package_changes(span.release.channel(name), part, enough, text)
                yield from ((name, change) for change in found.items)

    return shapes.labelled(
        shapes.ChannelPackageChange, window.take(changes(), lambda item: item[0])
    )


def advisory_changes(
    span: ReleaseSpan, window: Window = ALL, text: str = ""
) -> Part[shapes.ChannelAdvisoryDifference]:
    """The changed advisories: security first, by severity. Each channel's copy is an item."""
    found = (
        (name, change)
        for name, part in span.moved.items()
        for change in diffs.advisory_changes(span.release.channel(name), part, text=text).items
    )
    part = window.take_sorted(found, lambda item: diffs.urgency_key(item[1]))
    return shapes.labelled(shapes.ChannelAdvisoryDifference, part)


def merge_copies(changes: list[_Difference]) -> list[tuple[_Difference, list[str]]]:
    """Each change once, with the channels in which it happened."""

    def sameness(change: shapes.ChannelAdvisoryDifference) -> object:
        return change.kind, change.id, change.advisory.title, change.advisory.cves

    groups = (list(group) for _, group in itertools.groupby(changes, sameness))
    return [(group[0], list(dict.fromkeys(copy.channel for copy in group))) for group in groups]


def snapshots(
    release: Release, period: Period = ALWAYS, window: Window = ALL
) -> Part[shapes.ChannelSnapshot]:
    """The snapshots of all channels, latest time first."""
    until = int(period.until.timestamp())
    period = Period(period.since, datetime.fromtimestamp(min(until, window.number(until)), UTC))
    channels = {channel.name.channel: channel for channel in release.readable_channels()}
    tagged = read_tagged(release)
    found = [
        (name, snapshot)
        for name, channel in channels.items()
        for snapshot in queries.latest_snapshots(channel, period, window.reach, tagged)
    ]
    found.sort(key=lambda item: item[1].time, reverse=True)
    part = window.take(found, lambda item: int(item[1].time.timestamp()))
    return shapes.labelled(shapes.ChannelSnapshot, part)


def package_history(
    release: Release, name: str, window: Window = ALL
) -> Part[shapes.ChannelPackageEvent]:
    """Each change to the packages of a name in any channel, latest time first."""
    found = []
    for channel in release.readable_channels():
        with contextlib.suppress(NotFound):
            events = queries.package_history(channel, name).items
            found += [(channel.name.channel, event) for event in events]
    if not found:
        raise NotFound(f"{release.name} never had a package called {name}")
    found.sort(key=lambda item: item[1].snapshot.time, reverse=True)
    return shapes.labelled(shapes.ChannelPackageEvent, window.take(found, lambda _: ""))


def fixes(release: Release, id: str) -> list[shapes.ChannelFix]:
    """When an advisory, or one for a CVE, arrived in each channel that had it; earliest first."""
    found = []
    for channel in release.readable_channels():
        with contextlib.suppress(NotFound):
            found.append((channel.name.channel, queries.fix(channel, id)))
    if not found:
        raise NotFound(f"no snapshot of {release.name} has an advisory for {id}")
    found.sort(key=lambda item: item[1].first_snapshot.time)
    return shapes.labelled(shapes.ChannelFix, Part(found, None)).items


def packages(
    release: Release, selector: str, text: str = "", window: Window = ALL
) -> Part[shapes.ChannelPackage]:
    """The packages of all channels that match `text`, closest name first."""
    enough = Window(window.reach, window.start)
    found = (
        (name, package)
        for name, at in sorted(_side(release, selector).items())
        for package in search.packages(release.channel(name), at, text, enough).items
    )
    part = search.best_first(window, text, found, lambda item: item[1].name)
    return shapes.labelled(shapes.ChannelPackage, part)

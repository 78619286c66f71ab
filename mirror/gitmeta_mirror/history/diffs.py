"""The packages and advisories by which two snapshots of a channel differ."""

from dataclasses import dataclass

from gitmeta_format.names import LATEST
from gitmeta_mirror.history.indexer import current_index
from gitmeta_mirror.history.paging import ALL, Part, Window
from gitmeta_mirror.history.search import best_first
from gitmeta_mirror.history.selectors import resolve
from gitmeta_mirror.history.shapes import AdvisoryInfo
from gitmeta_mirror.rpm.advisories import Advisory, AdvisoryChange
from gitmeta_mirror.rpm.changes import Change, Kind
from gitmeta_mirror.store.release import Channel, Snapshot


@dataclass(frozen=True)
class Span:
    """The two sides of a diff. None lists nothing, as before the first snapshot."""

    old: Snapshot | None
    new: Snapshot | None


def find_span(channel: Channel, old: str | None, new: str | None) -> Span:
    """By default `new` is the newest snapshot, and `old` the one before `new`."""
    end = resolve(channel, new or LATEST)
    if old:
        return Span(resolve(channel, old), end)
    return Span(channel.snapshot(end.parent) if end.parent else None, end)


def package_changes(
    channel: Channel, span: Span, window: Window = ALL, text: str = ""
) -> Part[Change]:
    """The changes by name, architecture and version; with `text`, to names that hold it."""
    with current_index(channel) as index:
        old, new = index.number(span.old), index.number(span.new)
        if not text:
            changes = index.package_changes(old, new, window.start)
            return window.take(changes, lambda change: change.package.name)
        changes = index.package_changes(old, new)
        found = (change for change in changes if text.lower() in change.package.name.lower())
        return best_first(window, text, found, lambda change: change.package.name)


def count_changes(channel: Channel, span: Span) -> dict[Kind, int]:
    with current_index(channel) as index:
        return index.count_changes(index.number(span.old), index.number(span.new))


def advisory_changes(
    channel: Channel, span: Span, window: Window = ALL, text: str = "", urgent_first: bool = False
) -> Part[AdvisoryChange]:
    """The changes by id, or with security advisories first, by severity."""
    with current_index(channel) as index:
        start = "" if urgent_first else window.start
        changes = index.advisory_changes(index.number(span.old), index.number(span.new), start)
        found = (
            c for c in changes if not text or holds_text(c.old, text) or holds_text(c.new, text)
        )
        if urgent_first:
            return window.take_sorted(found, urgency_key)
        return window.take(found, lambda change: change.id)


def urgency_key(change: AdvisoryChange) -> str:
    return f"{change.advisory.urgency}{change.id}"


def holds_text(advisory: Advisory | AdvisoryInfo | None, text: str) -> bool:
    if advisory is None:
        return False
    fields = advisory.id, advisory.type, advisory.severity, advisory.title
    return any(text.lower() in x.lower() for x in (*fields, *advisory.cves, *advisory.packages))

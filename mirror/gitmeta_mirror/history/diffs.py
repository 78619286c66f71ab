"""The packages and advisories by which two snapshots of a channel differ."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass

from gitmeta_format.names import LATEST
from gitmeta_mirror.history.index import Index
from gitmeta_mirror.history.indexer import current_index
from gitmeta_mirror.history.matching import advisory_matches, package_matches
from gitmeta_mirror.history.paging import ALL, Part, Window
from gitmeta_mirror.history.search import best_first
from gitmeta_mirror.history.selectors import resolve
from gitmeta_mirror.history.shapes import PackageChange, PackageInfo
from gitmeta_mirror.rpm.advisories import AdvisoryChange
from gitmeta_mirror.rpm.changes import Change, Kind, Package, parse_nevra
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
    """The changes by name, architecture and version; with `text`, those of `package_filter`."""
    with current_index(channel) as index:
        old, new = index.number(span.old), index.number(span.new)
        if not text:
            changes = index.package_changes(old, new, window.start)
            return window.take(changes, lambda change: change.package.name)
        found = filter(package_filter(index, text), index.package_changes(old, new))
        return best_first(window, text, found, lambda change: change.package.name)


def package_filter(index: Index, text: str) -> Callable[[Change | PackageChange], bool]:
    """Make a test for the changes that `text` asks for.

    Those are the changes of the packages that it matches, and those that bring or take away a fix
    of an advisory that it names by id, CVE, type or severity.
    """
    fixes = defaultdict(list)
    for fix in map(parse_nevra, index.fixed_by(text)):
        fixes[fix.name].append(fix)

    def is_wanted(change: Change | PackageChange) -> bool:
        old, new = change.old, change.new
        return any(package_matches(side, text) for side in (old, new) if side) or any(
            _has_fix(old, fix) != _has_fix(new, fix) for fix in fixes.get(change.package.name, ())
        )

    return is_wanted


def _has_fix(package: Package | PackageInfo | None, fix: Package) -> bool:
    """Whether the package is at least as new as an advisory's, which may omit its epoch."""
    if package is None:
        return False
    start = 1 if fix.epoch == "0" else 0
    return parse_nevra(package.nevra).order[start:] >= fix.order[start:]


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
            change
            for change in changes
            if not text or advisory_matches(change.old, text) or advisory_matches(change.new, text)
        )
        if urgent_first:
            return window.take_sorted(found, urgency_key)
        return window.take(found, lambda change: change.id)


def urgency_key(change: AdvisoryChange) -> str:
    return f"{change.advisory.urgency}{change.id}"

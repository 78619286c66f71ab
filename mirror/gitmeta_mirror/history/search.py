"""Searching a snapshot's packages and advisories, and those that left before it."""

import itertools
from collections.abc import Callable, Iterable
from functools import partial

from gitmeta_mirror.history import revisions, shapes
from gitmeta_mirror.history.index import newest_first
from gitmeta_mirror.history.indexer import current_index
from gitmeta_mirror.history.matching import (
    ADVISORY_MATCHES,
    PACKAGE_MAY_MATCH,
    advisory_words,
    package_matches,
    package_words,
)
from gitmeta_mirror.history.paging import ALL, Part, T, Window
from gitmeta_mirror.history.schema import PACKAGES, as_package
from gitmeta_mirror.store.release import Channel, Snapshot


def closeness(text: str, name: str) -> int:
    """A sort key: the very name, the name in another case, its start, its words, or none."""
    sought, lower = text.lower(), name.lower()
    has_words = all(word in lower for word in sought.split())
    return [text == name, sought == lower, lower.startswith(sought), has_words, True].index(True)


def best_first(window: Window, text: str, items: Iterable[T], name: Callable[[T], str]) -> Part[T]:
    """Take the window from items sorted by how close their name is to `text`, then by name."""
    if not text:
        return window.take_sorted(items, name)
    return window.take_sorted(items, lambda item: f"{closeness(text, name(item))}{name(item)}")


def _search(
    find: Callable[[str, str], Iterable[T]], text: str, window: Window, name: Callable[[T], str]
) -> Part[T]:
    """`find` takes a text and the name to start at. Without a text, its own order will do."""
    if text:
        return best_first(window, text, find(text, ""), name)
    return window.take(find("", window.start), name)


def packages(
    channel: Channel, at: Snapshot, text: str = "", window: Window = ALL
) -> Part[shapes.PackageInfo]:
    """The snapshot's packages that match `text`."""
    with current_index(channel) as index:
        part = _search(partial(index.packages, index.number(at)), text, window, lambda p: p.name)
    return shapes.shaped(shapes.PackageInfo, part)


def advisories(
    channel: Channel, at: Snapshot, text: str = "", window: Window = ALL
) -> Part[shapes.AdvisoryInfo]:
    """The snapshot's advisories that match `text`."""
    with current_index(channel) as index:
        part = _search(partial(index.advisories, index.number(at)), text, window, lambda a: a.id)
    return shapes.shaped(shapes.AdvisoryInfo, part)


def removed_packages(
    channel: Channel, at: Snapshot, text: str = "", window: Window = ALL
) -> Part[shapes.RemovedPackage]:
    """The last package of each name that upstream listed before the snapshot and not in it."""
    sql = f"""
        SELECT {", ".join(PACKAGES.columns)}, until FROM packages AS one
        WHERE until <= :at AND {PACKAGE_MAY_MATCH} AND NOT EXISTS (
            SELECT 1 FROM packages AS later INDEXED BY packages_name
            WHERE later.name = one.name AND later.first <= :at AND later.until > one.until
        ) ORDER BY name
    """
    with current_index(channel) as index:
        base, words = index.listings.base(index.number(at)), package_words(text)
        rows = index.db.execute(sql, {"at": base, "words": words})
        packages = ((as_package(row[:-1]), row[-1]) for row in rows)
        matching = ((p, until) for p, until in packages if package_matches(p, text, p.summary))
        found = [
            (newest_first(package for package, _ in group)[0], until)
            for (_, until), group in itertools.groupby(matching, lambda x: (x[0].name, x[1]))
        ]
        part = best_first(window, text, found, lambda item: item[0].name)
        items = [{"package": last, "removed": index.entry(until)} for last, until in part.items]
    return shapes.shaped(shapes.RemovedPackage, Part(items, part.cursor))


def withdrawn_advisories(
    channel: Channel, at: Snapshot, text: str = "", window: Window = ALL
) -> Part[shapes.WithdrawnAdvisory]:
    """The advisories that matched `text` in some revision, and left before the snapshot."""
    sql = f"SELECT DISTINCT id FROM advisories WHERE until <= :at AND {ADVISORY_MATCHES}"
    with current_index(channel) as index:
        sequence = index.listings.base(index.number(at))
        ids = index.db.execute(sql, {"at": sequence, "words": advisory_words(text)}).fetchall()
        found = [
            (life.current, life.withdrawn)
            for (id,) in ids
            for life in revisions.lives(index, id, sequence)
            if life.withdrawn
        ]
        part = best_first(window, text, found, lambda item: item[0].id)
        items = [{"advisory": last, "removed": index.entry(until)} for last, until in part.items]
    return shapes.shaped(shapes.WithdrawnAdvisory, Part(items, part.cursor))

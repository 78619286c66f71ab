"""A channel's history index, and the questions that it answers.

An argument `at`, `old` or `new` is what `Index.number` gives for a snapshot.
"""

import contextlib
import itertools
import json
import sqlite3
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from gitmeta_format.locations import ABOVE, clean_path, file_name
from gitmeta_mirror.history.database import open_to_read
from gitmeta_mirror.history.listings import Listings
from gitmeta_mirror.history.matching import (
    ADVISORY_IS_NAMED,
    ADVISORY_MATCHES,
    PACKAGE_MAY_MATCH,
    advisory_words,
    package_matches,
    package_words,
)
from gitmeta_mirror.history.schema import (
    ADVISORIES,
    NEVER,
    PACKAGES,
    VERSION,
    as_advisory,
    as_package,
)
from gitmeta_mirror.rpm.advisories import Advisory, AdvisoryChange, pair_advisories
from gitmeta_mirror.rpm.changes import KINDS, Change, Kind, Package, pair_changes
from gitmeta_mirror.store.release import Channel, Snapshot

_ENTRY = "sequence, id, time, packages, summary, repomd, download_bytes, delta_bytes, advisories, "
_ENTRY += f"unreadable, {', '.join(KINDS)}"
_IN_FOLDER = "path > :folder || '/' AND path < :folder || '0'"


@dataclass(frozen=True)
class Entry:
    """A snapshot, and how it differs from the one before."""

    sequence: int
    id: str
    time: datetime
    packages: int
    summary: str
    repomd: str
    download_bytes: int
    delta_bytes: int | None  # None for the first snapshot
    advisories: int  # how many came, went or changed
    unreadable: int  # new records that could not be parsed
    changes: dict[Kind, int]


@dataclass(frozen=True)
class Day:
    """The byte counts are sums over the day's snapshots that have a delta."""

    date: str
    snapshots: int
    delta_bytes: int | None
    download_bytes: int | None


@contextlib.contextmanager
def connect(channel: Channel) -> Iterator["Index"]:
    """Open the index as it is. It may lack the newest snapshots; see `current_index`."""
    with contextlib.closing(open_to_read(channel)) as db:
        yield Index(db, channel)


class Index:
    def __init__(self, db: sqlite3.Connection, channel: Channel) -> None:
        self.db = db
        self.listings = Listings(db, channel)

    def number(self, snapshot: Snapshot | None) -> int:
        """The snapshot's sequence number, or a negative number if it is not upstream's."""
        return self.listings.number(snapshot) if snapshot else 0

    def lacks(self, channel: Channel) -> list[Snapshot] | None:
        """The snapshots that are not indexed yet, newest first; None if the index is of no use."""
        if self._value("PRAGMA user_version") != VERSION:
            return None
        # The index is read before the branch, so that it cannot seem to be ahead.
        tip = self.newest()
        newer: list[Snapshot] = []
        for snapshot in channel.history():
            if tip and snapshot.sequence <= tip.sequence:
                return newer if snapshot.id == tip.id else None
            newer.append(snapshot)
        return None if tip else newer

    def newest(self) -> Entry | None:
        return next(self._entries("ORDER BY sequence DESC LIMIT 1"), None)

    def entry(self, sequence: int) -> Entry:
        return next(self._entries("WHERE sequence = ?", sequence))

    def earliest_time(self) -> datetime:
        return datetime.fromtimestamp(self._value("SELECT min(floor) FROM snapshots"), UTC)

    def last_by(self, moment: datetime) -> Entry | None:
        clauses = "WHERE floor <= ? ORDER BY floor DESC, sequence DESC LIMIT 1"
        return next(self._entries(clauses, moment.timestamp()), None)

    def with_repomd(self, sha256: str) -> Entry | None:
        return next(self._entries("WHERE repomd = ? ORDER BY sequence DESC LIMIT 1", sha256), None)

    def with_id(self, start: str) -> list[Entry]:
        """The snapshots whose id starts with this text; two at most."""
        return list(self._entries("WHERE id >= ? AND id < ? LIMIT 2", start, f"{start}g"))

    def entries(self, since: datetime, until: datetime, start: int = NEVER) -> Iterator[Entry]:
        """The snapshots of a period, from the sequence number `start` down."""
        last = self.last_by(until)
        first = self._value(
            "SELECT sequence FROM snapshots WHERE ceiling >= ? ORDER BY ceiling, sequence LIMIT 1",
            since.timestamp(),
        )
        return self._entries(
            "WHERE sequence BETWEEN ? AND ? AND time BETWEEN ? AND ? ORDER BY sequence DESC",
            first,
            min(start, last.sequence if last else 0),
            since.timestamp(),
            until.timestamp(),
        )

    def latest_entries(self, since: datetime, until: datetime, most: int | None) -> Iterator[Entry]:
        """The snapshots of a period by their time, latest first."""
        clauses = "WHERE time BETWEEN ? AND ? ORDER BY time DESC, sequence DESC LIMIT ?"
        return self._entries(clauses, since.timestamp(), until.timestamp(), most or -1)

    def days(self, since: str, until: str) -> Iterator[Day]:
        """The days that have snapshots, newest first."""
        sql = """
            SELECT day, count(*), sum(delta_bytes),
                sum(download_bytes) FILTER (WHERE delta_bytes IS NOT NULL)
            FROM snapshots WHERE day BETWEEN ? AND ? GROUP BY day ORDER BY day DESC
        """
        return itertools.starmap(Day, self.db.execute(sql, (since, until)))

    def package_changes(self, old: int, new: int, start: str = "") -> Iterator[Change]:
        """The packages that differ, by name from `start` on."""
        for _, *sides in self.listings.differing(PACKAGES, "name", old, new, start):
            before, after = (set(map(as_package, rows)) for rows in sides)
            yield from pair_changes(before - after, after - before)

    def count_changes(self, old: int, new: int) -> dict[Kind, int]:
        if 0 < old + 1 == new:
            return self.entry(new).changes
        counts = Counter(change.kind for change in self.package_changes(old, new))
        return {kind: counts[kind] for kind in KINDS}

    def advisory_changes(self, old: int, new: int, start: str = "") -> Iterator[AdvisoryChange]:
        """The advisories that differ, by id from `start` on."""
        for _, before, after in self.listings.differing(ADVISORIES, "identity", old, new, start):
            yield from pair_advisories(map(as_advisory, before), map(as_advisory, after))

    def package_history(self, name: str, start: int = NEVER) -> Iterator[tuple[int, Change]]:
        """Each change to the packages of a name, with its sequence number, from `start` down."""
        sql = """
            SELECT sequence, kind, old, new FROM changes WHERE name = ? AND sequence <= ?
            ORDER BY sequence DESC, rowid DESC
        """
        by_row = f"SELECT {', '.join(PACKAGES.columns)} FROM packages WHERE row = ?"
        for sequence, kind, *rows in self.db.execute(sql, (name, start)):
            old, new = (next(map(as_package, self.db.execute(by_row, [n])), None) for n in rows)
            yield sequence, Change(kind, old, new)

    def packages(self, at: int, text: str = "", start: str = "") -> Iterator[Package]:
        """The packages that match `text`, by name from `start` on."""
        where = f"name >= :start AND {PACKAGE_MAY_MATCH}" if text else "name >= :start"
        words = package_words(text)
        rows = self.listings.rows(PACKAGES, at, where, "name", "name", words=words, start=start)
        found = (
            p for p in map(as_package, rows) if not text or package_matches(p, text, p.summary)
        )
        for _, group in itertools.groupby(found, lambda package: package.name):
            yield from newest_first(group)

    def named(self, at: int, name: str) -> list[Package]:
        return list(map(as_package, self.listings.rows(PACKAGES, at, "name = :n", "name", n=name)))

    def named_from(self, at: int, start: str) -> Iterator[Package]:
        """The packages whose name starts with this text."""
        where = "name >= :start AND name < :start || char(0x10ffff)"
        return map(as_package, self.listings.rows(PACKAGES, at, where, "name", start=start))

    def package_at(self, at: int, path: str) -> Package | None:
        """The package that has this path under a baseurl, or this href out of its repository."""
        if not path.startswith("../"):
            rows = self.listings.rows(PACKAGES, at, "path = :path", "path", path=path)
            return next(map(as_package, rows), None)
        where = f"{_IN_FOLDER} AND path GLOB '*/' || :file"
        rows = self.listings.rows(PACKAGES, at, where, "path", folder=ABOVE, file=file_name(path))
        return next((p for p in map(as_package, rows) if clean_path(p.href) == path), None)

    def has_folder(self, at: int, folder: str) -> bool:
        """Whether any package has its path in this folder."""
        return any(self.listings.rows(PACKAGES, at, _IN_FOLDER, "path", folder=folder))

    def runs(self) -> Iterator[tuple[str, str, range]]:
        """Checksum type, pkgid and sequence numbers of every package that upstream ever listed."""
        rows = self.db.execute("SELECT checksum_type, pkgid, first, until FROM packages")
        return ((kind, pkgid, range(first, until)) for kind, pkgid, first, until in rows)

    def names(self, at: int) -> set[tuple[str, str]]:
        """The name and architecture of each package that upstream had listed by then."""
        return set(
            self.db.execute("SELECT name, arch FROM packages NOT INDEXED WHERE first <= ?", [at])
        )

    def runs_of(self, name: str) -> Iterator[tuple[Package, range]]:
        """Every package of this name that upstream ever listed, with its sequence numbers."""
        sql = f"SELECT {', '.join(PACKAGES.columns)}, first, until FROM packages WHERE name = ?"
        return ((as_package(row[:-2]), range(*row[-2:])) for row in self.db.execute(sql, [name]))

    def advisories(self, at: int, text: str = "", start: str = "") -> Iterator[Advisory]:
        """The advisories that match `text`, by id from `start` on. A copy counts once.

        One that named the CVE `text` only in an earlier revision is among them.
        """
        once_named = """
            SELECT id FROM mentions JOIN advisories ON id = advisory
            WHERE name = :text AND first <= :base AND instr(cves, upper(:text))
        """
        where = f"id >= :start AND ({ADVISORY_MATCHES} OR id IN ({once_named}))"
        values = {"text": text.strip(), "words": advisory_words(text), "start": start}
        rows = self.listings.rows(ADVISORIES, at, where, "identity", "id, digest", **values)
        return (as_advisory(row) for row, _ in itertools.groupby(rows))

    def fixed_by(self, text: str) -> set[str]:
        """The NEVRAs in each advisory that upstream ever listed, and that `text` names."""
        sql = f"SELECT packages FROM advisories WHERE {ADVISORY_IS_NAMED}"
        rows = self.db.execute(sql, {"words": advisory_words(text)})
        return {nevra for (packages,) in rows for nevra in json.loads(packages)}

    def security_advisories(self) -> Iterator[Advisory]:
        """Every one that upstream ever listed, in each of its revisions, the newest first."""
        columns = ", ".join(ADVISORIES.columns)
        sql = f"SELECT {columns} FROM advisories WHERE lower(type) = 'security' ORDER BY row DESC"
        return map(as_advisory, self.db.execute(sql))

    def standing_advisories(self, at: int) -> Iterator[tuple[Advisory, range]]:
        """Each security advisory that upstream had listed by then, in its last revision.

        The range goes from the first snapshot with its id to the last, and ends after `at`.
        """
        sql = f"""
            SELECT {", ".join(ADVISORIES.columns)}, since, last FROM advisories JOIN (
                SELECT id AS same_id, min(first) AS since, max(min(until, :at + 1)) AS last
                FROM advisories WHERE first <= :at GROUP BY id
            ) ON id = same_id
            WHERE lower(type) = 'security' AND first <= :at AND min(until, :at + 1) = last
        """
        rows = self.db.execute(sql, {"at": at})
        return ((as_advisory(row[:-2]), range(*row[-2:])) for row in rows)

    def unreadable_advisories(self, at: int) -> int:
        """How many records of the snapshot's updateinfo cannot be parsed."""
        return (
            self._value("SELECT unreadable_advisories FROM snapshots WHERE sequence = ?", at) or 0
        )

    def has_advisories(self, at: int) -> bool:
        return any(self.listings.rows(ADVISORIES, at, "true", "until"))

    def _value(self, sql: str, *values: object) -> Any:
        return next((row[0] for row in self.db.execute(sql, values)), None)

    def _entries(self, clauses: str, *values: object) -> Iterator[Entry]:
        return map(_entry, self.db.execute(f"SELECT {_ENTRY} FROM snapshots {clauses}", values))


def newest_first(packages: Iterable[Package]) -> list[Package]:
    """The packages of one name in RPM's version order, reversed. A copy counts once."""
    return sorted(set(packages), key=lambda p: (p.order, p.arch, p.pkgid), reverse=True)


def _entry(row: Sequence[Any]) -> Entry:
    values = list(row[: -len(KINDS)])
    values[2] = datetime.fromtimestamp(values[2], UTC)
    values.append(dict(zip(KINDS, row[-len(KINDS) :], strict=True)))
    return Entry(*values)

"""A channel's history index: its SQLite file, and the questions that it answers.

Snapshots are known here by sequence number. A package or advisory has one row for each unbroken
run of snapshots that list it, from `first` up to but not including `until`.
"""

import contextlib
import itertools
import json
import sqlite3
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Literal

from gitmeta_mirror.rpm.advisories import Advisory
from gitmeta_mirror.rpm.changes import KINDS, Change, Kind, Package, pair_changes
from gitmeta_mirror.store.release import Channel, Snapshot

VERSION = 1
NEVER = 1 << 62  # the `until` of what the newest snapshot lists
PACKAGE_COLUMNS = tuple(field.name for field in fields(Package))
ADVISORY_COLUMNS = tuple(field.name for field in fields(Advisory))
_BUSY_SECONDS = 30

# Times need not rise with the sequence. `floor`, the earliest time from a snapshot on, and
# `ceiling`, the latest up to it, do; so a date is found with one look into an index.
SCHEMA = f"""
CREATE TABLE snapshots (
    sequence INTEGER PRIMARY KEY, id, time, packages, summary, repomd, download_bytes, delta_bytes,
    advisories, unreadable, {", ".join(KINDS)}, day, floor, ceiling
);
CREATE INDEX snapshots_id ON snapshots (id);
CREATE INDEX snapshots_repomd ON snapshots (repomd);
CREATE INDEX snapshots_day ON snapshots (day);
CREATE INDEX snapshots_floor ON snapshots (floor);
CREATE INDEX snapshots_ceiling ON snapshots (ceiling);
CREATE INDEX snapshots_unmeasured ON snapshots (sequence) WHERE delta_bytes IS NULL;

CREATE TABLE packages (row INTEGER PRIMARY KEY, {", ".join(PACKAGE_COLUMNS)}, path, first, until);
CREATE INDEX packages_name ON packages (name, first, until);
CREATE INDEX packages_identity ON packages (pkgid, name);
CREATE INDEX packages_path ON packages (path);
CREATE INDEX packages_first ON packages (first);
CREATE INDEX packages_until ON packages (until);

CREATE TABLE changes (name, sequence, kind, old, new);
CREATE INDEX changes_name ON changes (name, sequence);

CREATE TABLE advisories (row INTEGER PRIMARY KEY, {", ".join(ADVISORY_COLUMNS)}, first, until);
CREATE INDEX advisories_identity ON advisories (id, digest);
CREATE INDEX advisories_first ON advisories (first);
CREATE INDEX advisories_until ON advisories (until);

CREATE TABLE arrivals (
    name COLLATE NOCASE, advisory, sequence, PRIMARY KEY (name, advisory)
) WITHOUT ROWID
"""

_ENTRY = "sequence, id, time, packages, summary, repomd, download_bytes, delta_bytes, advisories, "
_ENTRY += f"unreadable, {', '.join(KINDS)}"
_PACKAGE, _ADVISORY = ", ".join(PACKAGE_COLUMNS), ", ".join(ADVISORY_COLUMNS)
_LISTED = "first <= :at AND :at < until"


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
class AdvisoryChange:
    kind: Literal["added", "removed", "changed"]
    id: str
    old: Advisory | None
    new: Advisory | None


@dataclass(frozen=True)
class Day:
    """The byte counts are sums over the day's snapshots that have a delta."""

    date: str
    snapshots: int
    delta_bytes: int | None
    download_bytes: int | None


def index_path(channel: Channel) -> Path:
    return channel.folder / "index.sqlite"


@contextlib.contextmanager
def connect(channel: Channel, create: bool = False) -> Iterator["Index"]:
    uri = f"{index_path(channel).absolute().as_uri()}?mode={'rwc' if create else 'rw'}"
    db = sqlite3.connect(uri, _BUSY_SECONDS, isolation_level=None, uri=True)
    with contextlib.closing(db):
        yield Index(db)


class Index:
    def __init__(self, db: sqlite3.Connection) -> None:
        self.db = db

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

    def last_by(self, moment: datetime) -> Entry | None:
        clauses = "WHERE floor <= ? ORDER BY floor DESC, sequence DESC LIMIT 1"
        return next(self._entries(clauses, moment.timestamp()), None)

    def with_repomd(self, sha256: str) -> Entry | None:
        return next(self._entries("WHERE repomd = ? ORDER BY sequence DESC LIMIT 1", sha256), None)

    def with_id(self, start: str) -> list[Entry]:
        """Two at most."""
        return list(self._entries("WHERE id >= ? AND id < ? LIMIT 2", start, f"{start}g"))

    def entries(self, since: datetime, until: datetime, start: int = NEVER) -> Iterator[Entry]:
        """From the sequence number `start` down."""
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

    def days(self, since: str, until: str) -> Iterator[Day]:
        """Newest first."""
        sql = """
            SELECT day, count(*), sum(delta_bytes),
                sum(download_bytes) FILTER (WHERE delta_bytes IS NOT NULL)
            FROM snapshots WHERE day BETWEEN ? AND ? GROUP BY day ORDER BY day DESC
        """
        return itertools.starmap(Day, self.db.execute(sql, (since, until)))

    def package_changes(self, old: int, new: int, start: str = "") -> Iterator[Change]:
        """By name, from `start` on. Sequence number 0 lists nothing."""
        identity = ("name", "pkgid", "epoch", "version", "release", "arch")
        for gone, come in self._differing("packages", _PACKAGE, identity, old, new, start):
            sides = (set(itertools.starmap(Package, rows)) for rows in (gone, come))
            yield from pair_changes(*sides)

    def advisory_changes(self, old: int, new: int, start: str = "") -> Iterator[AdvisoryChange]:
        """By id, from `start` on."""
        for rows in self._differing("advisories", _ADVISORY, ("id", "digest"), old, new, start):
            id = (rows[0] or rows[1])[0][0]
            # Some repositories give one id to several records; another may be on both sides.
            before, after = (
                _advisory(side[-1]) if side else self.advisory(id, at)
                for side, at in zip(rows, (old, new), strict=True)
            )
            if before and after:
                yield AdvisoryChange("changed", id, before, after)
            else:
                yield AdvisoryChange("added" if after else "removed", id, before, after)

    def package_history(self, name: str, start: int = NEVER) -> Iterator[tuple[int, Change]]:
        """Each change with its sequence number, from `start` down."""
        sql = """
            SELECT sequence, kind, old, new FROM changes WHERE name = ? AND sequence <= ?
            ORDER BY sequence DESC, rowid DESC
        """
        for sequence, kind, *rows in self.db.execute(sql, (name, start)):
            old, new = (next(self._packages("row = :row", row=row), None) for row in rows)
            yield sequence, Change(kind, old, new)

    def packages(self, at: int, text: str = "", start: str = "") -> Iterator[Package]:
        """Those whose name or summary holds `text`: by name from `start` on, newest first."""
        clauses = f"name >= :start AND {_LISTED} AND {_holds('name', 'summary')} ORDER BY name"
        found = self._packages(clauses, "packages_name", at=at, text=text, start=start)
        for _, group in itertools.groupby(found, lambda package: package.name):
            yield from sorted(set(group), key=lambda p: (p.order, p.arch, p.pkgid), reverse=True)

    def package_at(self, at: int, path: str) -> Package | None:
        clauses = f"path = :path AND {_LISTED}"
        return next(self._packages(clauses, "packages_path", at=at, path=path), None)

    def has_folder(self, at: int, folder: str) -> bool:
        """Whether any package has its path in this folder."""
        clauses = f"path > :folder || '/' AND path < :folder || '0' AND {_LISTED}"
        return any(self._packages(clauses, "packages_path", at=at, folder=folder))

    def runs(self) -> Iterator[tuple[str, str, range]]:
        """Checksum type, pkgid and sequence numbers of every package that was ever listed."""
        rows = self.db.execute("SELECT checksum_type, pkgid, first, until FROM packages")
        return ((kind, pkgid, range(first, until)) for kind, pkgid, first, until in rows)

    def advisories(self, at: int, text: str = "", start: str = "") -> Iterator[Advisory]:
        """Those that name `text`, by id from `start` on."""
        holds = _holds("id", "type", "severity", "title", "cves", "packages")
        clauses = f"id >= :start AND {_LISTED} AND {holds} ORDER BY id, digest"
        return self._advisories(clauses, at=at, text=text, start=start)

    def advisory(self, id: str, at: int) -> Advisory | None:
        return next(self._advisories(f"id = :id AND {_LISTED}", id=id, at=at), None)

    def arrivals(self, name: str) -> list[tuple[int, Advisory]]:
        """The advisories with this id or CVE, each as and when it first had it; oldest first."""
        sql = "SELECT sequence, advisory FROM arrivals WHERE name = ? ORDER BY sequence, advisory"
        found = ((at, self.advisory(id, at)) for at, id in self.db.execute(sql, (name,)))
        return [(at, advisory) for at, advisory in found if advisory]

    def _differing(
        self, table: str, columns: str, identity: Sequence[str], old: int, new: int, start: str
    ) -> Iterator[tuple[list[Any], list[Any]]]:
        """For each name, the rows that only `old` lists and those that only `new` lists.

        Only rows whose run starts or ends between the two are looked at.
        """
        name, same = identity[0], " AND ".join(f"twin.{key} = one.{key}" for key in identity)

        def side(edge: str, here: str, there: str) -> str:
            return f"""
                SELECT {columns}, {here} FROM {table} AS one INDEXED BY {table}_{edge}
                WHERE {edge} > :low AND {edge} <= :high AND first <= {here} AND {here} < until
                AND {name} >= :start AND NOT EXISTS (
                    SELECT 1 FROM {table} AS twin INDEXED BY {table}_identity
                    WHERE {same} AND twin.first <= {there} AND {there} < twin.until
                )
            """

        sql = f"{side('until', ':low', ':high')} UNION ALL {side('first', ':high', ':low')}"
        values = {"low": min(old, new), "high": max(old, new), "start": start}
        rows = self.db.execute(f"{sql} ORDER BY 1, 2", values)
        for _, group in itertools.groupby(rows, lambda row: row[0]):
            sides: dict[int, list[Any]] = {old: [], new: []}
            for *row, at in group:
                sides[at].append(row)
            yield sides[old], sides[new]

    def _value(self, sql: str, *values: object) -> Any:
        return next((row[0] for row in self.db.execute(sql, values)), None)

    def _entries(self, clauses: str, *values: object) -> Iterator[Entry]:
        return map(_entry, self.db.execute(f"SELECT {_ENTRY} FROM snapshots {clauses}", values))

    def _packages(self, clauses: str, by: str = "", **values: object) -> Iterator[Package]:
        sql = f"SELECT {_PACKAGE} FROM packages {by and f'INDEXED BY {by}'} WHERE {clauses}"
        return itertools.starmap(Package, self.db.execute(sql, values))

    def _advisories(self, clauses: str, **values: object) -> Iterator[Advisory]:
        sql = f"SELECT {_ADVISORY} FROM advisories INDEXED BY advisories_identity WHERE {clauses}"
        return map(_advisory, self.db.execute(sql, values))


def _holds(*columns: str) -> str:
    """Unlike LIKE, instr gives no character of the user's text a meaning."""
    return "(" + " OR ".join(f"instr(lower({column}), lower(:text))" for column in columns) + ")"


def _entry(row: Sequence[Any]) -> Entry:
    values = list(row[: -len(KINDS)])
    values[2] = datetime.fromtimestamp(values[2], UTC)
    values.append(dict(zip(KINDS, row[-len(KINDS) :], strict=True)))
    return Entry(*values)


def _advisory(row: Sequence[Any]) -> Advisory:
    return Advisory(*[*row[:-2], *map(json.loads, row[-2:])])

"""The tables of a channel's history index, and how a record of metadata becomes a row.

Snapshots are known here by sequence number. A package or advisory has one row for each unbroken
run of snapshots that list it, from `first` up to but not including `until`.
"""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from typing import Any

from gitmeta_mirror.rpm.advisories import Advisory, parse_advisory
from gitmeta_mirror.rpm.changes import KINDS, Package, parse_package

VERSION = 3  # raise it when a table or a row's parsing changes: the index is then made again
NEVER = 1 << 62  # the `until` of what the newest snapshot lists

Row = dict[str, Any]

_PACKAGE_FIELDS = tuple(field.name for field in fields(Package))
_ADVISORY_FIELDS = tuple(field.name for field in fields(Advisory))
_AS_JSON = _ADVISORY_FIELDS[_ADVISORY_FIELDS.index("cves") :]


@dataclass(frozen=True)
class Table:
    """A table that has a row for each record of one metadata file."""

    name: str
    type: str  # the metadata file
    columns: tuple[str, ...]
    identity: tuple[str, ...]  # rows that agree in these are the same thing; the first is its name
    parse: Callable[[bytes], Row | None]

    @property
    def same_row(self) -> str:
        """The SQL condition that a row equals the one given as named parameters."""
        return " AND ".join(f"{column} IS :{column}" for column in self.columns)


def _package_row(record: bytes) -> Row | None:
    if not (package := parse_package(record)):
        return None
    return {key: getattr(package, key) for key in _PACKAGE_FIELDS} | {"path": package.location.path}


def _advisory_row(record: bytes) -> Row | None:
    if not (advisory := parse_advisory(record)):
        return None
    row = {key: getattr(advisory, key) for key in _ADVISORY_FIELDS}
    return row | {key: json.dumps(row[key], ensure_ascii=False) for key in _AS_JSON}


def as_package(row: Sequence[Any]) -> Package:
    return Package(*row[:-1])


def as_advisory(row: Sequence[Any]) -> Advisory:
    return Advisory(*[*row[: -len(_AS_JSON)], *map(json.loads, row[-len(_AS_JSON) :])])


PACKAGES = Table(
    "packages",
    "primary",
    (*_PACKAGE_FIELDS, "path"),
    ("name", "pkgid", "epoch", "version", "release", "arch"),
    _package_row,
)
ADVISORIES = Table("advisories", "updateinfo", _ADVISORY_FIELDS, ("id", "digest"), _advisory_row)
TABLES = PACKAGES, ADVISORIES

# Times need not rise with the sequence. `floor`, the earliest time from a snapshot on, and
# `ceiling`, the latest up to it, do; so a date is found with one look into an index.
SCHEMA = f"""
CREATE TABLE snapshots (
    sequence INTEGER PRIMARY KEY, id, time, packages, summary, repomd, download_bytes, delta_bytes,
    advisories, unreadable, {", ".join(KINDS)}, day, floor, ceiling, unreadable_advisories
);
CREATE INDEX snapshots_id ON snapshots (id);
CREATE INDEX snapshots_repomd ON snapshots (repomd);
CREATE INDEX snapshots_day ON snapshots (day);
CREATE INDEX snapshots_floor ON snapshots (floor);
CREATE INDEX snapshots_ceiling ON snapshots (ceiling);
CREATE INDEX snapshots_unmeasured ON snapshots (sequence) WHERE delta_bytes IS NULL;

CREATE TABLE packages (row INTEGER PRIMARY KEY, {", ".join(PACKAGES.columns)}, first, until);
CREATE INDEX packages_name ON packages (name, first, until);
CREATE INDEX packages_identity ON packages (pkgid, name);
CREATE INDEX packages_path ON packages (path);
CREATE INDEX packages_first ON packages (first);
CREATE INDEX packages_until ON packages (until);

CREATE TABLE changes (name, sequence, kind, old, new);
CREATE INDEX changes_name ON changes (name, sequence);

CREATE TABLE advisories (row INTEGER PRIMARY KEY, {", ".join(ADVISORIES.columns)}, first, until);
CREATE INDEX advisories_identity ON advisories (id, digest);
CREATE INDEX advisories_first ON advisories (first);
CREATE INDEX advisories_until ON advisories (until);

CREATE TABLE mentions (name COLLATE NOCASE, advisory, PRIMARY KEY (name, advisory)) WITHOUT ROWID
"""

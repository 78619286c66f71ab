"""Keeping a channel's index level with its branch, from the changed shards alone."""

import contextlib
import json
import logging
import sqlite3
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from gitmeta_format import files
from gitmeta_format.errors import GitmetaError
from gitmeta_format.static import step_path
from gitmeta_format.text import printable
from gitmeta_format.tree import SnapshotTree
from gitmeta_mirror.history import index as layout
from gitmeta_mirror.history.index import NEVER, Index, connect, index_path
from gitmeta_mirror.rpm.advisories import parse_advisory
from gitmeta_mirror.rpm.changes import KINDS, Package, parse_package
from gitmeta_mirror.rpm.locations import package_path
from gitmeta_mirror.rpm.records import changed_records, record_start
from gitmeta_mirror.static.packs import write_pack
from gitmeta_mirror.store.release import Channel, Snapshot
from gitmeta_mirror.store.views import view_commits

_MEASURED_VIEW = "files"  # what dnf 4 pulls
_DAMAGED = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR)
_log = logging.getLogger(__name__)

Row = dict[str, Any]


def update_index(channel: Channel, rebuild: bool = False, measure: bool = True) -> None:
    """With `measure`, a delta that has no static pack is packed in order to learn its size."""
    with channel.lock("index"), _errors(channel):
        try:
            _update(channel, rebuild, measure)
        except sqlite3.DatabaseError as error:
            if error.sqlite_errorcode & 0xFF not in _DAMAGED:
                raise
            for path in channel.folder.glob(f"{index_path(channel).name}*"):
                files.remove(path)
            _update(channel, rebuild, measure)


@contextlib.contextmanager
def current_index(channel: Channel) -> Iterator[Index]:
    """The index, with every snapshot that the branch had when this was called."""
    level = False
    with contextlib.suppress(sqlite3.Error), connect(channel) as index:
        level = index.lacks(channel) == []
    if not level:
        update_index(channel, measure=False)
    with _errors(channel), connect(channel) as index:
        yield index


@contextlib.contextmanager
def _errors(channel: Channel) -> Iterator[None]:
    try:
        yield
    except sqlite3.Error as error:
        raise GitmetaError(
            f"the index of {channel.name} cannot be used: {error}; `gitmeta check` rebuilds it"
        ) from error


def _update(channel: Channel, rebuild: bool, measure: bool) -> None:
    """One transaction, so that readers have the old index until the new one is whole."""
    with connect(channel, create=True) as index, index.db as db:
        db.execute("PRAGMA journal_mode = WAL")
        db.execute("PRAGMA synchronous = NORMAL")  # a power cut may lose what is derived
        db.execute("BEGIN IMMEDIATE")
        missing = None if rebuild else index.lacks(channel)
        if missing is None:
            _start_afresh(db)
            missing = list(channel.history())
        for snapshot in reversed(missing):
            _add(index, channel, snapshot)
        _record_deltas(db, channel, measure)


def _start_afresh(db: sqlite3.Connection) -> None:
    for (table,) in db.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall():
        db.execute(f'DROP TABLE "{table}"')
    for statement in layout.SCHEMA.split(";"):
        db.execute(statement)
    db.execute(f"PRAGMA user_version = {layout.VERSION}")


def _add(index: Index, channel: Channel, snapshot: Snapshot) -> None:
    db, at, time = index.db, snapshot.sequence, int(snapshot.time.timestamp())
    old = channel.tree(channel.snapshot(snapshot.parent)) if snapshot.parent else None
    new = channel.tree(snapshot)
    unreadable = 0
    for table in _TABLES:
        for record in _apply(db, table, old, new, at):
            unreadable += 1
            if unreadable == 1:
                start = printable(record_start(record))
                _log.warning("%s: left out of the history, as unparsable: %s", channel.name, start)
    counts = _record_changes(index, at)
    db.execute(_ARRIVALS, {"at": at})
    db.execute("UPDATE snapshots SET floor = ? WHERE floor > ?", (time, time))
    (ceiling,) = db.execute("SELECT max(ceiling) FROM snapshots").fetchone()
    row: Row = {
        **{key: getattr(snapshot, key) for key in ("id", "packages", "summary", "repomd")},
        **{str(kind): counts[kind] for kind in KINDS},
        "sequence": at,
        "time": time,
        "day": snapshot.time.date().isoformat(),
        "floor": time,
        "ceiling": max(time, ceiling or 0),
        "download_bytes": min(new.repomd.download_bytes(), NEVER >> 20),  # so that sums fit
        "advisories": sum(1 for _ in index.advisory_changes(at - 1, at)),
        "unreadable": unreadable,
    }
    _insert(db, "snapshots", row)


def _package_row(record: bytes) -> Row | None:
    if not (package := parse_package(record)):
        return None
    row = {key: getattr(package, key) for key in layout.PACKAGE_COLUMNS}
    return row | {"path": package_path(package)}


def _advisory_row(record: bytes) -> Row | None:
    if not (advisory := parse_advisory(record)):
        return None
    row = {key: getattr(advisory, key) for key in layout.ADVISORY_COLUMNS}
    return row | {key: json.dumps(row[key], ensure_ascii=False) for key in ("cves", "packages")}


@dataclass(frozen=True)
class _Table:
    name: str
    type: str  # the metadata file that fills it
    parse: Callable[[bytes], Row | None]


_TABLES = (
    _Table("packages", "primary", _package_row),
    _Table("advisories", "updateinfo", _advisory_row),
)

_ARRIVALS = """
    INSERT OR IGNORE INTO arrivals
    SELECT id, id, :at FROM advisories WHERE first = :at
    UNION ALL
    SELECT cve.value, advisories.id, :at FROM advisories, json_each(cves) AS cve WHERE first = :at
"""


def _apply(
    db: sqlite3.Connection, table: _Table, old: SnapshotTree | None, new: SnapshotTree, at: int
) -> Iterator[bytes]:
    """Start and end runs. Yields the new records that cannot be parsed."""
    for is_new, record in changed_records(old, new, table.type, copies=True):
        row = table.parse(record)
        if row and is_new:
            _insert(db, table.name, row | {"first": at, "until": NEVER})
        elif row:
            _end_run(db, table.name, row, at)
        elif is_new:
            yield record


def _end_run(db: sqlite3.Connection, table: str, row: Row, at: int) -> None:
    """New records come first. If one made this same row, the old run simply goes on."""
    same = " AND ".join(f"{key} IS :{key}" for key in row)
    sql = f"""
        SELECT row, first FROM {table} INDEXED BY {table}_identity
        WHERE {same} AND until = {NEVER} ORDER BY first DESC LIMIT 1
    """
    for id, first in db.execute(sql, row).fetchall():
        if first == at:
            db.execute(f"DELETE FROM {table} WHERE row = ?", (id,))
        else:
            db.execute(f"UPDATE {table} SET until = ? WHERE row = ?", (at, id))


def _record_changes(index: Index, at: int) -> Counter[str]:
    sql = """
        SELECT max(row) FROM packages INDEXED BY packages_identity
        WHERE (pkgid, name, epoch, version, release, arch) = (?, ?, ?, ?, ?, ?)
    """

    def row_of(p: Package | None) -> object:
        key = p and (p.pkgid, p.name, p.epoch, p.version, p.release, p.arch)
        return key and index.db.execute(sql, key).fetchone()[0]

    counts: Counter[str] = Counter()
    for change in index.package_changes(at - 1, at):
        counts[change.kind] += 1
        values = change.package.name, at, change.kind, row_of(change.old), row_of(change.new)
        index.db.execute("INSERT INTO changes VALUES (?, ?, ?, ?, ?)", values)
    return counts


def _insert(db: sqlite3.Connection, table: str, row: Mapping[str, object]) -> None:
    marks = ", ".join("?" * len(row))
    db.execute(f"INSERT INTO {table} ({', '.join(row)}) VALUES ({marks})", tuple(row.values()))


def _record_deltas(db: sqlite3.Connection, channel: Channel, measure: bool) -> None:
    """Static packs are removed in time, and their sizes are not."""
    sql = "SELECT sequence FROM snapshots WHERE delta_bytes IS NULL AND sequence > 1"
    unmeasured = [at for (at,) in db.execute(sql)]
    commits = view_commits(channel, _MEASURED_VIEW, min(unmeasured) - 1) if unmeasured else {}
    for at in unmeasured:
        if at in commits:
            size = _delta_bytes(channel, commits[at - 1], commits[at], measure)
            db.execute("UPDATE snapshots SET delta_bytes = ? WHERE sequence = ?", (size, at))


def _delta_bytes(channel: Channel, start: str, end: str, measure: bool) -> int | None:
    step = step_path(channel.name.channel, _MEASURED_VIEW, start, 1)
    with contextlib.suppress(FileNotFoundError):
        return (channel.release.static / step).stat().st_size
    if not measure:
        return None
    pack = channel.folder / "measured.xz"  # one name, under the index lock: no crash strands more
    write_pack(channel.release, start, end, pack)
    size = pack.stat().st_size
    pack.unlink()
    return size

"""Keeping a channel's index level with its branch, from the changed shards alone."""

import contextlib
import logging
import sqlite3
from collections import Counter
from collections.abc import Iterator, Mapping

from gitmeta_format import files
from gitmeta_format.errors import GitmetaError
from gitmeta_format.text import printable
from gitmeta_format.tree import SnapshotTree
from gitmeta_mirror.history import database, schema
from gitmeta_mirror.history.deltas import record_deltas
from gitmeta_mirror.history.index import Index, connect
from gitmeta_mirror.history.schema import NEVER, Row, Table
from gitmeta_mirror.rpm.changes import KINDS, Package
from gitmeta_mirror.rpm.records import changed_records, record_start
from gitmeta_mirror.store.release import Channel, Snapshot

_log = logging.getLogger(__name__)

_MENTIONS = """
    INSERT OR IGNORE INTO mentions
    SELECT id, id FROM advisories WHERE first = :at
    UNION ALL
    SELECT cve.value, advisories.id FROM advisories, json_each(cves) AS cve WHERE first = :at
"""


def update_index(channel: Channel, rebuild: bool = False, measure: bool = True) -> None:
    """Index what is new, or with `rebuild` everything. It needs no sync lock.

    With `measure`, a few deltas that have no static pack are packed in order to learn their size.
    """
    with _errors(channel):
        if rebuild:
            _rebuild(channel)
        _update(channel)
        with contextlib.closing(database.open_to_write(channel)) as db:
            record_deltas(db, channel, measure, again=rebuild)


@contextlib.contextmanager
def current_index(channel: Channel) -> Iterator[Index]:
    """Open the index, with every snapshot that the branch had when this was called."""
    with _errors(channel), contextlib.closing(_open_level(channel)) as db:
        yield Index(db, channel)


def _open_level(channel: Channel) -> sqlite3.Connection:
    with contextlib.suppress(sqlite3.Error), contextlib.ExitStack() as unless_level:
        index = unless_level.enter_context(contextlib.closing(database.open_to_read(channel)))
        if Index(index, channel).lacks(channel) == []:
            unless_level.pop_all()
            return index
    try:
        _update(channel)
        with contextlib.closing(database.open_to_write(channel)) as db:
            record_deltas(db, channel, measure=False)
    except (sqlite3.Error, OSError) as error:
        if not database.cannot_write(error):
            raise
        return _level_in_memory(channel)
    return database.open_to_read(channel)


def _level_in_memory(channel: Channel) -> sqlite3.Connection:
    """A copy of the index that has caught up, for when the disk has no room for that."""
    copy = database.open_draft(in_memory=True)
    with contextlib.suppress(sqlite3.Error), connect(channel) as stored:
        stored.db.backup(copy)
    _catch_up(copy, channel)
    return copy


@contextlib.contextmanager
def _errors(channel: Channel) -> Iterator[None]:
    try:
        yield
    except sqlite3.Error as error:
        advice = "; `gitmeta check` rebuilds it" if database.is_damage(error) else ""
        raise GitmetaError(
            f"the index of {channel.name} cannot be used: {error}{advice}"
        ) from error


def _rebuild(channel: Channel) -> None:
    """Index the whole history aside, so that a sync meanwhile waits only for the copying."""
    with contextlib.closing(database.open_draft(in_memory=False)) as draft:
        _catch_up(draft, channel)
        with contextlib.suppress(sqlite3.Error), connect(channel) as stored:
            _restore_sizes(draft, _sizes(stored.db))
        _update(channel, draft)


def _update(channel: Channel, draft: sqlite3.Connection | None = None) -> None:
    """Bring the file level with the branch, starting from `draft` if there is one."""

    def write() -> None:
        with contextlib.closing(database.open_to_write(channel)) as db:
            if draft:
                draft.backup(db)
            db.execute("PRAGMA journal_mode = WAL")
            db.execute("PRAGMA synchronous = NORMAL")  # a power cut may lose what is derived
            _catch_up(db, channel)

    with channel.lock("index"):
        try:
            write()
        except sqlite3.Error as error:
            if not database.is_damage(error):
                raise
            for path in channel.folder.glob(f"{database.index_path(channel).name}*"):
                files.remove(path)
            write()


def _catch_up(db: sqlite3.Connection, channel: Channel) -> None:
    """Add what is lacking in one transaction, so that readers never see half of it."""
    index, sizes = Index(db, channel), []
    with db:
        db.execute("BEGIN IMMEDIATE")
        missing = index.lacks(channel)
        if missing is None:
            sizes = _sizes(db)
            _start_afresh(db)
            missing = list(channel.history())
        for snapshot in reversed(missing):
            _add(index, channel, snapshot)
        _restore_sizes(db, sizes)


def _sizes(db: sqlite3.Connection) -> list[tuple[int, str]]:
    """The measured deltas by snapshot id. They outlive a rebuild, since each took a pack."""
    with contextlib.suppress(sqlite3.OperationalError):  # a new file has no tables
        return db.execute("SELECT delta_bytes, id FROM snapshots WHERE sequence > 1").fetchall()
    return []


def _restore_sizes(db: sqlite3.Connection, sizes: list[tuple[int, str]]) -> None:
    db.executemany("UPDATE snapshots SET delta_bytes = ? WHERE id = ?", sizes)


def _start_afresh(db: sqlite3.Connection) -> None:
    for (table,) in db.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall():
        db.execute(f'DROP TABLE "{table}"')
    for statement in schema.SCHEMA.split(";"):
        db.execute(statement)
    db.execute(f"PRAGMA user_version = {schema.VERSION}")


def _add(index: Index, channel: Channel, snapshot: Snapshot) -> None:
    db, at, time = index.db, snapshot.sequence, int(snapshot.time.timestamp())
    old = channel.tree(channel.snapshot(snapshot.parent)) if snapshot.parent else None
    new = channel.tree(snapshot)
    unreadable, advisories = 0, index.unreadable_advisories(at - 1)
    for table in schema.TABLES:
        for is_new, record in _apply(db, table, old, new, at):
            unreadable += is_new
            advisories += (1 if is_new else -1) if table is schema.ADVISORIES else 0
            if is_new and unreadable == 1:
                start = printable(record_start(record))
                _log.warning("%s: left out of the history, as unparsable: %s", channel.name, start)
    counts = _record_changes(index, at)
    db.execute(_MENTIONS, {"at": at})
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
        "unreadable_advisories": advisories,
    }
    _insert(db, "snapshots", row)


def _apply(
    db: sqlite3.Connection, table: Table, old: SnapshotTree | None, new: SnapshotTree, at: int
) -> Iterator[tuple[bool, bytes]]:
    """Note which rows begin and end here. Yields each unparsable record, and whether it is new."""
    for is_new, record in changed_records(old, new, table.type, copies=True):
        row = table.parse(record)
        if row and is_new:
            _insert(db, table.name, row | {"first": at, "until": NEVER})
        elif row:
            _end_run(db, table, row, at)
        else:
            yield is_new, record


def _end_run(db: sqlite3.Connection, table: Table, row: Row, at: int) -> None:
    """End the row's run, unless a new record has just made the same row: then it goes on."""
    sql = f"""
        SELECT row, first FROM {table.name} INDEXED BY {table.name}_identity
        WHERE {table.same_row} AND until = {NEVER} ORDER BY first DESC LIMIT 1
    """
    for id, first in db.execute(sql, row).fetchall():
        if first == at:
            db.execute(f"DELETE FROM {table.name} WHERE row = ?", (id,))
        else:
            db.execute(f"UPDATE {table.name} SET until = ? WHERE row = ?", (at, id))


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

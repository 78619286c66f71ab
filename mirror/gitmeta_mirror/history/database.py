"""Opening the SQLite file of a channel's history index."""

import contextlib
import sqlite3
from pathlib import Path

from gitmeta_mirror.store.release import Channel

_BUSY_SECONDS = 30
_CANNOT_WRITE = (
    sqlite3.SQLITE_FULL,
    sqlite3.SQLITE_IOERR,
    sqlite3.SQLITE_CANTOPEN,
    sqlite3.SQLITE_READONLY,
)
_DAMAGED = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR)


def index_path(channel: Channel) -> Path:
    return channel.folder / "index.sqlite"


def cannot_write(error: Exception) -> bool:
    """Whether the error is of the kind that a full or read-only disk causes."""
    return isinstance(error, OSError) or _code(error) in _CANNOT_WRITE


def is_damage(error: Exception) -> bool:
    """Whether the error says that the file is not a usable index."""
    return _code(error) in _DAMAGED


def _code(error: Exception) -> int:
    return int(getattr(error, "sqlite_errorcode", 0)) & 0xFF


def open_to_write(channel: Channel) -> sqlite3.Connection:
    return _open(f"{index_path(channel).absolute().as_uri()}?mode=rwc")


def open_to_read(channel: Channel) -> sqlite3.Connection:
    """Open the index, also on a disk that has no room for the files in which readers register."""
    uri = index_path(channel).absolute().as_uri()
    try:
        return _open(f"{uri}?mode=rw")
    except sqlite3.Error as error:
        if not cannot_write(error):
            raise
    # Nothing can change the file while the disk is full. A log that was left over is ignored,
    # which makes the index no worse than out of date.
    return _open(f"{uri}?mode=ro&immutable=1")


def open_draft(in_memory: bool) -> sqlite3.Connection:
    """Open an empty database that disappears when it is closed."""
    return _open(":memory:" if in_memory else "", in_memory)


def _open(uri: str, sort_in_memory: bool = True) -> sqlite3.Connection:
    with contextlib.ExitStack() as on_failure:
        db = sqlite3.connect(uri, _BUSY_SECONDS, isolation_level=None, uri=True)
        on_failure.callback(db.close)
        db.execute(f"PRAGMA temp_store = {'MEMORY' if sort_in_memory else 'FILE'}")
        db.execute("PRAGMA user_version")  # SQLite touches no file until something is read
        on_failure.pop_all()
    return db

"""A bounded disk cache of streams, shared between processes. Each stream is made once."""

import collections
import contextlib
import fcntl
import logging
import os
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import BinaryIO

from gitmeta_format import files
from gitmeta_format.errors import GitmetaError

_CHUNK_BYTES = 256 * 1024
_MOST_ENTRIES = 4096
_LEAST_ROOM_BYTES = 16 * 1024 * 1024  # with less free, what remains is left to the syncs
_POLL_SECONDS = 0.005
_makers = threading.BoundedSemaphore(4)
_log = logging.getLogger(__name__)


class StreamCache:
    """Whoever asks first starts the maker. All who ask follow the file as it grows."""

    def __init__(self, folder: Path, limit_bytes: int) -> None:
        self._folder = folder
        self._limit_bytes = limit_bytes

    def stream(self, key: str, make: Callable[[BinaryIO], object]) -> Iterator[bytes]:
        """If `make` raises, the stream ends where it stopped and is not kept.

        Raises OSError if the stream is not in the cache and the disk has no room for it.
        """
        done, part = self._folder / key, self._folder / f"{key}.part"
        self._folder.mkdir(parents=True, exist_ok=True)
        with files.locked(self._folder):
            if done.exists():
                done.touch()
                return _follow(done.open("rb"))
            if not _is_growing(part):
                files.remove(part)
                self._require_room()
                output = part.open("wb")
                fcntl.flock(output, fcntl.LOCK_EX)
                threading.Thread(target=self._make, args=(make, output, part), daemon=True).start()
            return _follow(part.open("rb"))

    def read(self, key: str) -> BinaryIO:
        """Open a finished stream, and make no file. Raises OSError if there is none."""
        path = self._folder / key
        with contextlib.suppress(OSError):
            os.utime(path)
        return path.open("rb")

    def keep(self, key: str, make: Callable[[BinaryIO], object]) -> None:
        """Store a stream that nobody waits for. A full disk is no error."""
        with contextlib.suppress(OSError):
            collections.deque(self.stream(key, make), maxlen=0)

    def clear(self) -> None:
        """Drop every finished stream."""
        if self._folder.is_dir():
            with files.locked(self._folder):
                self._evict(limit_bytes=-1)

    def _require_room(self) -> None:
        with files.temporary(self._folder) as probe, probe.open("wb") as file:
            os.posix_fallocate(file.fileno(), 0, _LEAST_ROOM_BYTES)

    def _make(self, make: Callable[[BinaryIO], object], output: BinaryIO, part: Path) -> None:
        with output:
            try:
                with _makers:
                    make(output)
                output.flush()
                os.fsync(output.fileno())
                with files.locked(self._folder):
                    part.rename(part.with_suffix(""))
                    self._evict(self._limit_bytes)
            except (GitmetaError, OSError) as error:
                _log.warning("%s", error)
                with contextlib.suppress(OSError), files.locked(self._folder):
                    part.unlink()

    def _evict(self, limit_bytes: int) -> None:
        entries = [(path.stat(), path) for path in self._folder.iterdir()]
        total = 0
        for count, (stat, path) in enumerate(sorted(entries, key=lambda e: -e[0].st_mtime_ns), 1):
            if total + stat.st_size <= limit_bytes and count <= _MOST_ENTRIES:
                total += stat.st_size
            elif not (path.suffix and _is_growing(path)):
                path.unlink()


def _is_growing(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            return not _is_finished(file)
    except FileNotFoundError:
        return False


def _is_finished(file: BinaryIO) -> bool:
    """The maker holds a lock on the file, which even its death releases."""
    try:
        fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _follow(file: BinaryIO) -> Iterator[bytes]:
    with file:
        while True:
            finished = _is_finished(file)
            yield from iter(lambda: file.read(_CHUNK_BYTES), b"")
            if finished:
                return
            time.sleep(_POLL_SECONDS)

"""A bounded disk cache of streams, shared between processes. Each stream is made once."""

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
_POLL_SECONDS = 0.005
_makers = threading.BoundedSemaphore(4)
_log = logging.getLogger(__name__)


class StreamCache:
    """Whoever asks first starts the maker. All who ask follow the file as it grows."""

    def __init__(self, folder: Path, limit_bytes: int) -> None:
        self._folder = folder
        self._limit_bytes = limit_bytes

    def stream(self, key: str, make: Callable[[BinaryIO], None]) -> Iterator[bytes]:
        """If `make` raises, the stream ends where it stopped and is not kept."""
        done, part = self._folder / key, self._folder / f"{key}.part"
        self._folder.mkdir(parents=True, exist_ok=True)
        with files.locked(self._folder):
            if done.exists():
                done.touch()
                return _follow(done.open("rb"))
            if not _is_growing(part):
                files.remove(part)
                output = part.open("wb")
                fcntl.flock(output, fcntl.LOCK_EX)
                threading.Thread(target=self._make, args=(make, output, part), daemon=True).start()
            return _follow(part.open("rb"))

    def _make(self, make: Callable[[BinaryIO], None], output: BinaryIO, part: Path) -> None:
        with output:
            try:
                with _makers:
                    make(output)
                output.flush()
                os.fsync(output.fileno())
                with files.locked(self._folder):
                    part.rename(part.with_suffix(""))
                    self._evict()
            except (GitmetaError, OSError) as error:
                _log.warning("%s", error)
                with contextlib.suppress(OSError), files.locked(self._folder):
                    part.unlink()

    def _evict(self) -> None:
        entries = [(path.stat(), path) for path in self._folder.iterdir()]
        total = 0
        for count, (stat, path) in enumerate(sorted(entries, key=lambda e: -e[0].st_mtime_ns), 1):
            if total + stat.st_size <= self._limit_bytes and count <= _MOST_ENTRIES:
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

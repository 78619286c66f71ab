"""A bounded cache of folders of generated repodata. Each folder comes and goes as a whole."""

import contextlib
import os
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import BinaryIO

from gitmeta_format import files
from gitmeta_format.errors import Busy, NotFound


class RepodataCache:
    def __init__(self, folder: Path, limit_bytes: int = 0, most_entries: int = 0) -> None:
        self.folder, self._limit_bytes, self._most_entries = folder, limit_bytes, most_entries

    def open(self, entry: str, name: str) -> BinaryIO:
        """Open a file of an entry.

        Raises FileNotFoundError if the entry is not in the cache. An open file outlives it.
        """
        try:
            os.utime(self.folder / entry)
            return (self.folder / entry / name).open("rb")
        except FileNotFoundError:
            if (self.folder / entry).exists():
                raise NotFound(f"this repodata has no {name}") from None
            raise

    @contextlib.contextmanager
    def adding(self, entry: str, lock: str, fill: Callable[[Path], None]) -> Iterator[None]:
        """Make an entry, and keep it for the block whatever its size.

        The caller holds a lock that is named `lock`, and so may take over that lock's last draft.
        """
        draft = self.folder / f"{files.TEMPORARY_PREFIX}{lock}"
        try:
            shutil.rmtree(draft, ignore_errors=True)
            draft.mkdir(parents=True)
            fill(draft)
            for path in _files(draft):
                with path.open("rb") as file:
                    os.fsync(file.fileno())
            with files.locked(self.folder):
                if (self.folder / entry).exists():
                    _discard(self.folder / entry)
                self._evict(draft.rename(self.folder / entry))
                yield
        except OSError as error:
            if error.errno not in files.NO_ROOM:
                raise
            raise Busy("the server's disk has no room for this repodata") from error
        finally:
            shutil.rmtree(draft, ignore_errors=True)

    def by_last_use(self, pattern: str = "[!.]*") -> list[Path]:
        """The entries, the latest used first. The caller holds the folder's lock."""
        return sorted(self.folder.glob(pattern), key=lambda entry: -entry.stat().st_mtime_ns)

    def clear(self, pattern: str = "[!.]*") -> None:
        if self.folder.is_dir():
            with files.locked(self.folder):
                for entry in self.folder.glob(pattern):
                    _discard(entry)

    def _evict(self, new: Path) -> None:
        total = 0
        for count, entry in enumerate(dict.fromkeys([new, *self.by_last_use()])):
            total += sum(path.stat().st_size for path in _files(entry))
            if count and (total > self._limit_bytes or count >= self._most_entries):
                _discard(entry)


def _files(folder: Path) -> list[Path]:
    return [Path(parent, name) for parent, _, names in os.walk(folder) for name in names]


def _discard(entry: Path) -> None:
    doomed = entry.with_name(".evicted")
    shutil.rmtree(doomed, ignore_errors=True)
    shutil.rmtree(entry.rename(doomed))  # renamed first, so that no reader sees half of it

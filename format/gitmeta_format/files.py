"""Files that a crash cannot leave half written, and locks that a crash cannot leave held."""

import contextlib
import errno
import fcntl
import os
from pathlib import Path
from typing import BinaryIO, Iterator

from gitmeta_format.checksum import Checksum, Digest
from gitmeta_format.limits import CHUNK_BYTES

TEMPORARY_PREFIX = ".tmp-"
NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


@contextlib.contextmanager
def temporary(folder: Path) -> Iterator[Path]:
    """A new name in `folder`. Whatever still has that name afterwards is removed."""
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / (TEMPORARY_PREFIX + os.urandom(8).hex())
    try:
        yield path
    finally:
        remove(path)


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A file that becomes `path` if the block succeeds."""
    with temporary(path.parent) as draft:
        with draft.open("wb") as file:
            yield file
        draft.replace(path)


def write_file(path: Path, data: bytes) -> None:
    """Replace `path`, unless it already holds `data`; then its mtime stays for rsync and caches."""
    if read_file(path) != data or not path.exists():
        with replacing(path) as file:
            file.write(data)


def read_file(path: Path) -> bytes:
    """The content of a small file; none if it is absent."""
    try:
        return path.read_bytes()
    except FileNotFoundError:
        return b""


def read_chunks(path: Path) -> Iterator[bytes]:
    with path.open("rb") as file:
        yield from iter(lambda: file.read(CHUNK_BYTES), b"")


def has_checksum(path: Path, checksum: Checksum) -> bool:
    """Whether a file is there, with this checksum."""
    digest = Digest(checksum.kind)
    for chunk in read_chunks(path) if path.is_file() else ():
        digest.update(chunk)
    return path.is_file() and digest.checksum == checksum


def remove(path: Path) -> None:
    with contextlib.suppress(FileNotFoundError):
        path.unlink()


@contextlib.contextmanager
def locked(path: Path, shared: bool = False, wait: bool = True) -> Iterator[None]:
    """Hold a lock on a file or folder. Without `wait`, a busy lock raises BlockingIOError."""
    descriptor = os.open(str(path), os.O_RDONLY | (0 if path.is_dir() else os.O_CREAT), 0o644)
    try:
        mode = fcntl.LOCK_SH if shared else fcntl.LOCK_EX
        fcntl.flock(descriptor, mode | (0 if wait else fcntl.LOCK_NB))
        yield
    finally:
        os.close(descriptor)

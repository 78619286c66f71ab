"""Taking the records out of a metadata file, and keeping them on disk until they are needed."""

import os
import re
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple, Self

PACKAGE_TYPES = ("primary", "filelists", "other")

_PKGID = re.compile(rb"""<package\s[^>]*\bpkgid=["'](\w+)|<checksum\b[^>]*>\s*(\w+)""")


class Piece(NamedTuple):
    data: bytes
    is_record: bool


def pieces(chunks: Iterable[bytes], tag: str) -> Iterator[Piece]:
    """The file cut into its head, each `tag` element with the space before it, and its tail."""
    opening = re.compile(rb"\s*<%b[\s>]" % tag.encode())
    closing = f"</{tag}>".encode()
    unfinished, in_head = b"", True
    for chunk in chunks:
        *finished, unfinished = (unfinished + chunk).split(closing)
        for record in finished:
            if in_head and (start := opening.search(record)):
                yield Piece(record[: start.start()], False)
                record, in_head = record[start.start() :], False
            yield Piece(record + closing, True)
    yield Piece(unfinished, False)


def pkgid(record: bytes) -> bytes:
    """What ties a package's records in primary, filelists and other together."""
    match = _PKGID.search(record)
    return match[1] or match[2] if match else b""


class Span(NamedTuple):
    size: int
    offset: int


class Spool:
    """Records in a temporary file, since a repository's may not fit in memory."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self._folder = folder

    def __enter__(self) -> Self:
        self._file = tempfile.TemporaryFile(dir=self._folder, buffering=0)
        return self

    def __exit__(self, *exception: object) -> None:
        self._file.close()

    def add(self, record: bytes) -> Span:
        offset = self._file.tell()
        return Span(self._file.write(record), offset)

    def read(self, span: Span) -> bytes:
        return os.pread(self._file.fileno(), span.size, span.offset)

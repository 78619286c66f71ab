"""A stored metadata file as pieces that hold whole records, so that it can be edited in place."""

import html
import re
import tempfile
from collections.abc import Callable, Container, Iterator
from pathlib import Path
from typing import NamedTuple

from gitmeta_format import shards
from gitmeta_format.compression.reading import decompressed, is_compressed
from gitmeta_format.tree import VERBATIM, SnapshotTree

PACKAGE_TYPES = ("primary", "filelists", "filelists-ext", "other")  # one record for each package

_PKGID = re.compile(rb"""\spkgid=["']([^"']*)""")
_NAME = re.compile(rb"""\sname=["']([^"']*)""")
_PRIMARY_PKGID = re.compile(rb"<checksum[^>]*>([^<]*)")
_PRIMARY_NAME = re.compile(rb"<name>([^<]*)")
_LISTED_NAME = re.compile(rb"""<package(?=\s)[^>]*?\sname=["']([^"']*)""")
_ADVISORY_ID = re.compile(rb"<id>([^<]*)")


class Piece(NamedTuple):
    name: str
    data: bytes
    blob: str | None = None  # the id under which git already has exactly this data


def read_pieces(
    tree: SnapshotTree, type: str, only: Container[str] | None = None
) -> Iterator[Piece]:
    """The file's plain content, shard by shard. A full shard ends anywhere, and joins the next.

    `only` has the names of the pieces that are wanted.
    """
    unfinished: Piece | None = None

    def is_wanted(name: str) -> bool:
        return only is None or name in only or bool(unfinished)

    for shard in _plain_shards(tree, type, is_wanted):
        piece = Piece(unfinished.name, unfinished.data + shard.data) if unfinished else shard
        unfinished = piece if len(shard.data) == shards.MAX_SHARD_BYTES else None
        if not unfinished:
            yield piece
    if unfinished:
        yield unfinished


def _plain_shards(
    tree: SnapshotTree, type: str, is_wanted: Callable[[str], bool]
) -> Iterator[Piece]:
    if not tree.folder_id(type) or not (stored := tree.file(type)).shards:
        return
    if stored.encoding != VERBATIM or not is_compressed(tree.read(stored.shards[0][1], "blob")):
        yield from (Piece(n, tree.read(id, "blob"), id) for n, id in stored.shards if is_wanted(n))
        return
    with tempfile.NamedTemporaryFile(prefix="gitmeta-") as file:
        file.writelines(tree.read(id, "blob") for _, id in stored.shards)
        file.flush()
        for shard in shards.split(type, decompressed(Path(file.name), type)):
            if is_wanted(shard.name):
                yield Piece(shard.name, shard.data)


def find_records(tree: SnapshotTree, type: str, text: str) -> Iterator[bytes]:
    """The records in which the text occurs, in upper or lower case."""
    wanted = as_xml(text).lower()
    for piece in read_pieces(tree, type):
        if wanted in piece.data.lower():
            yield from (r for r in shards.records(type, piece.data) if wanted in r.lower())


def as_xml(text: str) -> bytes:
    return html.escape(text, quote=False).encode(errors="replace")


def record_key(type: str, record: bytes) -> str:
    """What identifies a record: a package's checksum in lower case, or an advisory's id."""
    if type == "updateinfo":
        return _first(_ADVISORY_ID, record)
    return _first(_PRIMARY_PKGID if type == "primary" else _PKGID, record).lower()


def record_name(type: str, record: bytes) -> str:
    """What the versions of one package, or the revisions of one advisory, have in common."""
    patterns = {"updateinfo": _ADVISORY_ID, "primary": _PRIMARY_NAME}
    return _first(patterns.get(type, _NAME), record)


def package_names(type: str, data: bytes) -> list[str]:
    """The names of the packages that a part of primary, filelists or updateinfo is about."""
    found = dict.fromkeys((_PRIMARY_NAME if type == "primary" else _LISTED_NAME).findall(data))
    return [html.unescape(name.decode(errors="replace").strip()) for name in found]


def bare_record(type: str, record: bytes) -> bytes:
    """The record and a newline, without the file's footer, which follows the last record."""
    end = b"</update>" if type == "updateinfo" else b"</package>"
    return record[: record.rfind(end) + len(end)] + b"\n" if end in record else record


def _first(pattern: re.Pattern[bytes], record: bytes) -> str:
    match = pattern.search(record)
    return match[1].decode(errors="replace").strip() if match else ""

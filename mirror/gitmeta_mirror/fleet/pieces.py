"""A stored metadata file as pieces that hold whole records, so that it can be edited in place."""

import html
import re
import tempfile
from collections.abc import Iterator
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
_ADVISORY_ID = re.compile(rb"<id>([^<]*)")


class Piece(NamedTuple):
    name: str
    data: bytes
    blob: str | None = None  # the id under which git already has exactly this data


def read_pieces(tree: SnapshotTree, type: str) -> Iterator[Piece]:
    """The file's plain content, shard by shard. A full shard ends anywhere, and joins the next."""
    unfinished: Piece | None = None
    for shard in _plain_shards(tree, type):
        piece = Piece(unfinished.name, unfinished.data + shard.data) if unfinished else shard
        unfinished = piece if len(shard.data) == shards.MAX_SHARD_BYTES else None
        if not unfinished:
            yield piece
    if unfinished:
        yield unfinished


def _plain_shards(tree: SnapshotTree, type: str) -> Iterator[Piece]:
    if not tree.folder_id(type) or not (stored := tree.file(type)).shards:
        return
    pieces = (Piece(name, tree.read(id, "blob"), id) for name, id in stored.shards)
    if stored.encoding != VERBATIM or not is_compressed(tree.read(stored.shards[0][1], "blob")):
        yield from pieces
        return
    with tempfile.NamedTemporaryFile(prefix="gitmeta-") as file:
        file.writelines(piece.data for piece in pieces)
        file.flush()
        for shard in shards.split(type, decompressed(Path(file.name), type)):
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


def bare_record(type: str, record: bytes) -> bytes:
    """The record and a newline, without the file's footer, which follows the last record."""
    end = b"</update>" if type == "updateinfo" else b"</package>"
    return record[: record.rfind(end) + len(end)] + b"\n" if end in record else record


def _first(pattern: re.Pattern[bytes], record: bytes) -> str:
    match = pattern.search(record)
    return match[1].decode(errors="replace").strip() if match else ""

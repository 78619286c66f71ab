"""Turning upstream's files into a snapshot's tree."""

import contextlib
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from gitmeta_format import files
from gitmeta_format import tree as layout
from gitmeta_format.checksum import Checksum, Digest
from gitmeta_format.compression.reading import decompressed, first_bytes, is_compressed
from gitmeta_format.errors import BadData, DownloadError, Missing
from gitmeta_format.limits import capped, check_size
from gitmeta_format.repomd import DNF_TYPES, Record, Repomd
from gitmeta_format.shards import split
from gitmeta_mirror.progress import Progress
from gitmeta_mirror.store.release import Channel, Release

_MOST_SHARDS = 100_000  # about three million package names


class Origin(Protocol):
    """Where one snapshot comes from."""

    @property
    def repomd(self) -> Repomd: ...

    def signature(self) -> bytes | None:
        """Return repomd.xml.asc, if there is one."""

    def file(self, record: Record) -> Path:
        """Return a local file that has the record's checksum, or raise Missing if none exists."""


@dataclass(frozen=True)
class Ingested:
    tree_id: str
    packages: int
    signed: bool
    absent: tuple[str, ...]  # listed types that upstream does not have and dnf does not need


@dataclass(frozen=True)
class _Folder:
    id: str
    records: int


def ingest(
    channel: Channel, origin: Origin, beside: Mapping[str, bytes], progress: Progress
) -> Ingested:
    """Store a repository as a git tree. Files that the last snapshot has are not asked for.

    `beside` has its installer files.
    """
    release, repomd, head = channel.release, origin.repomd, channel.head
    _check_loadable(repomd)
    old = channel.tree(head) if head else None
    signature = origin.signature()
    if signature is None and old and old.repomd.raw == repomd.raw:
        signature = old.signature

    folders, absent, packages = {}, [], head.packages if head else 0
    for type, record in repomd.stored.items():
        earlier = old.folder_id(type) if old else None
        if old and earlier and _same_file(old.repomd.records[type], record):
            folders[type] = earlier
            continue
        check_size(record.open_size or 0, release.limits.open_bytes, f"{type}, decompressed,")
        try:
            folder = _fetch_and_store(release, origin, record, progress)
        except Missing as error:
            if type in DNF_TYPES:
                raise Missing(f"repomd.xml lists {type}, which is absent: {error}") from None
            absent.append(type)
            continue
        folders[type] = folder.id
        packages = folder.records if type == "primary" else packages

    blobs = {name: release.write_blob(content) for name, content in beside.items()}
    tree_id = release.write_snapshot_tree(repomd.raw, folders, signature, blobs)
    return Ingested(tree_id, packages, bool(signature), tuple(absent))


def _check_loadable(repomd: Repomd) -> None:
    """What dnf would not load is not mirrored."""
    if "primary" not in repomd.records:
        listed = ", ".join(repomd.records) or "nothing"
        raise BadData(f"repomd.xml lists no primary, which dnf needs; it lists {listed}")
    for type, record in repomd.wanted(DNF_TYPES).items():
        if record.base and ":/" not in record.base:
            raise BadData(f"repomd.xml gives {type} the xml:base {record.base!r}, which is no URL")


def _same_file(old: Record, new: Record) -> bool:
    vouchers = ((r.checksum, r.open_checksum, r.open_size) for r in (old, new))
    return len(set(vouchers)) == 1


class _NotAsStated(Exception):
    """The file decompresses to something other than repomd.xml says."""


def _fetch_and_store(
    release: Release, origin: Origin, record: Record, progress: Progress
) -> _Folder:
    """Store a file. If it cannot be had, another compression of it will do, as it does for dnf."""
    try:
        path = origin.file(record)
    except (BadData, DownloadError):
        for copy in origin.repomd.copies(record.type):
            with contextlib.suppress(BadData, DownloadError, _NotAsStated):
                return _store_copy(release, record, origin.file(copy), progress)
        raise
    return _store_file(release, record, path, progress)


def _watched(
    release: Release, record: Record, content: Iterable[bytes], progress: Progress
) -> Iterator[bytes]:
    """Pass on a file's decompressed content, within the limit and with progress."""
    what, done = f"{record.type}, decompressed,", 0
    for chunk in capped(content, release.limits.open_bytes, what):
        done += len(chunk)
        progress(f"store {record.type}", done, record.open_size)
        yield chunk


def _store_copy(release: Release, record: Record, path: Path, progress: Progress) -> _Folder:
    """Store the content of another compression of a file, if the file's own record vouches."""
    encoding, expected = layout.VERBATIM, record.checksum
    if record.open_checksum and record.open_checksum != expected and layout.can_open(record):
        encoding, expected = layout.OPEN, record.open_checksum
    bound = layout.open_size_bound(record, release.limits)
    chunks = _as_stated(_watched(release, record, decompressed(path), progress), expected, bound)
    return _store_shards(release, record.type, encoding, chunks)


def _store_file(release: Release, record: Record, path: Path, progress: Progress) -> _Folder:
    def opened() -> Iterator[bytes]:
        return _watched(release, record, decompressed(path, record.href), progress)

    if not is_compressed(first_bytes(path)):
        return _store_shards(release, record.type, layout.VERBATIM, opened())
    if record.open_checksum and layout.can_open(record):
        with contextlib.suppress(_NotAsStated):
            bound = layout.open_size_bound(record, release.limits)
            chunks = _as_stated(opened(), record.open_checksum, bound)
            return _store_shards(release, record.type, layout.OPEN, chunks)
    # Only the checksum of the compressed file vouches for it, so that is the form to keep.
    records = sum(shard.records for shard in split(record.type, opened()))
    folder = _store_shards(release, record.type, layout.VERBATIM, files.read_chunks(path))
    return _Folder(folder.id, records)


def _as_stated(chunks: Iterable[bytes], expected: Checksum, bound: int) -> Iterator[bytes]:
    digest = Digest(expected.kind)
    for chunk in digest.watch(chunks):
        if digest.size > bound:
            raise _NotAsStated
        yield chunk
    if digest.checksum != expected:
        raise _NotAsStated


def _store_shards(release: Release, type: str, encoding: str, chunks: Iterable[bytes]) -> _Folder:
    blobs: dict[str, str] = {}
    records = 0
    for shard in split(type, chunks):
        if len(blobs) == _MOST_SHARDS:
            raise BadData(f"{type} has more than the limit of {_MOST_SHARDS:,} shards")
        blobs[shard.name] = release.write_blob(shard.data)
        records += shard.records
    order = release.write_blob(layout.render_order(encoding, blobs))
    return _Folder(release.write_tree({layout.ORDER_FILE: order, **blobs}, {}), records)

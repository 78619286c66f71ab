"""Joining a snapshot's shards into an ordinary repodata folder, verified against its repomd.xml."""

import collections
import contextlib
import os
import re
import zlib
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import BinaryIO, Deque, Dict, Iterable, Iterator, List, Optional, Set, Tuple

from gitmeta_format import files, frames
from gitmeta_format.checksum import Checksum, Digest
from gitmeta_format.errors import BadData
from gitmeta_format.limits import capped, check_size
from gitmeta_format.repomd import Record, render_repomd
from gitmeta_format.tree import OPEN, REPOMD_FILE, SnapshotTree, can_open, open_size_bound

_THREADS = 2
_SHARDS_AHEAD = 4
_SUFFIX = re.compile(r"(\.(xml|yaml|json|tar|sqlite))?(\.(gz|xz|bz2|zst|zck|lzma))?$")


def _voucher(tree: SnapshotTree, record: Record, encoding: str) -> Tuple[Checksum, int]:
    """The checksum that the joined shards must have, and the size at which to give up."""
    if encoding != OPEN:
        return record.checksum, tree.limits.download_bytes
    if record.open_checksum is None or not can_open(record):
        raise BadData(f"{record.type} is stored decompressed, but no open-checksum vouches for it")
    return record.open_checksum, open_size_bound(record, tree.limits)


def joined(tree: SnapshotTree, type: str) -> Iterator[bytes]:
    """The shards of a type in order. The last step raises if they do not match repomd.xml."""
    stored = tree.file(type)
    expected, bound = _voucher(tree, tree.repomd.records[type], stored.encoding)
    digest = Digest(expected.kind)
    shards = (tree.read(blob_id, "blob") for _, blob_id in stored.shards)
    yield from digest.watch(capped(shards, bound, type))
    digest.expect(expected, f"{type} in the snapshot")


class RepodataWriter:
    """Replaces the content of a repodata folder, all at once or not at all.

    Files are named after their content and repomd.xml is replaced last, so a reader sees either
    the old repository or the new one. Use it in a `with` block, and call `finish` to switch.
    """

    def __init__(self, folder: Path, tree: SnapshotTree, level: int = 1) -> None:
        self._folder = folder
        self._tree = tree
        self._level = level
        self._records: List[Record] = []
        self._drafts: Dict[str, Path] = {}
        self._cleanup = contextlib.ExitStack()

    def __enter__(self) -> "RepodataWriter":
        return self

    def __exit__(self, *_error: object) -> None:
        self._cleanup.close()

    def add(self, types: Iterable[str]) -> None:
        for type in types:
            self._records.append(self._write(self._tree.repomd.records[type]))

    def attach(self, name: str, data: bytes) -> None:
        """Add a file that repomd.xml does not list."""
        self._drafts[name] = self._draft()
        self._drafts[name].write_bytes(data)

    @property
    def repomd(self) -> bytes:
        return render_repomd(self._records, like=self._tree.repomd)

    def finish(self) -> None:
        for name, draft in self._drafts.items():
            draft.replace(self._folder / name)
        files.write_file(self._folder / REPOMD_FILE, self.repomd)
        keep: Set[str] = {REPOMD_FILE, *self._drafts}
        for path in self._folder.iterdir():
            if path.name not in keep and not path.is_dir():
                files.remove(path)

    def _draft(self) -> Path:
        return self._cleanup.enter_context(files.temporary(self._folder))

    def _write(self, record: Record) -> Record:
        stored = self._tree.file(record.type)
        match = _SUFFIX.search(record.href)
        assert match  # every part of the pattern is optional
        draft, written = self._draft(), Digest("sha256")
        if stored.encoding == OPEN:
            suffix = (match.group(1) or "") + ".gz"
            opened = Digest(_voucher(self._tree, record, OPEN)[0].kind)
            chunks = self._members(record, [blob_id for _, blob_id in stored.shards], opened)
        else:
            suffix, opened, chunks = match.group(0), None, joined(self._tree, record.type)
        with draft.open("wb") as file:
            file.writelines(written.watch(chunks))
        name = f"{written.checksum.digest}-{record.type}{suffix}"
        self._drafts[name] = draft
        return record._replace(
            href=f"repodata/{name}",
            checksum=written.checksum,
            size=written.size,
            open_checksum=opened.checksum if opened else None,
            open_size=opened.size if opened else None,
        )

    def _members(self, record: Record, blob_ids: List[str], opened: Digest) -> Iterator[bytes]:
        """The gzip members of a file. What is hashed is what they hold, whatever git's ids say."""
        expected, bound = _voucher(self._tree, record, OPEN)
        pending: Deque[Tuple[str, "Future[Tuple[bytes, bytes]]"]] = collections.deque()

        def finish_oldest() -> bytes:
            blob_id, result = pending.popleft()
            try:
                member, data = result.result()
            except zlib.error:  # the old file is damaged here
                member, data = self._compress(blob_id, self._tree.read(blob_id, "blob"))
            opened.update(data)
            check_size(opened.size, bound, record.type)
            return member

        with ThreadPoolExecutor(_THREADS) as pool, self._previous(record.type) as old:
            reusable = frames.find_members(old)
            for blob_id in blob_ids:
                if blob_id in reusable:
                    offset, length = reusable[blob_id]
                    job = pool.submit(_reuse, os.pread(old.fileno(), length, offset))
                else:
                    job = pool.submit(self._compress, blob_id, self._tree.read(blob_id, "blob"))
                pending.append((blob_id, job))
                if len(pending) > _SHARDS_AHEAD:
                    yield finish_oldest()
            while pending:
                yield finish_oldest()
        opened.expect(expected, f"{record.type} in the snapshot")
        if not blob_ids:
            yield frames.make_member("0" * 40, b"", self._level)  # an empty file is not gzip

    def _compress(self, blob_id: str, data: bytes) -> Tuple[bytes, bytes]:
        return frames.make_member(blob_id, data, self._level), data

    def _previous(self, type: str) -> BinaryIO:
        """The file that was written for this type last time, or an empty one."""
        ours = re.compile(rf"[0-9a-f]{{64}}-{re.escape(type)}(\.[a-z]+)?\.gz")
        found: Optional[Path] = next(
            (
                path
                for path in self._folder.iterdir()
                if ours.fullmatch(path.name) and path.exists()
            ),
            None,
        )
        return open(str(found or os.devnull), "rb")


def _reuse(member: bytes) -> Tuple[bytes, bytes]:
    return member, frames.open_member(member)

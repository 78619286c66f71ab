"""Joining a snapshot's shards into an ordinary repodata folder, verified against its repomd.xml."""

import collections
import contextlib
import os
import re
import threading
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import (
    Callable,
    Deque,
    Dict,
    Iterable,
    Iterator,
    List,
    NamedTuple,
    Optional,
    Tuple,
    Union,
)

from gitmeta_format import files
from gitmeta_format.checksum import Checksum, Digest
from gitmeta_format.compression import frames, zstd
from gitmeta_format.errors import BadData
from gitmeta_format.limits import MAX_OBJECT_BYTES, capped, check_size
from gitmeta_format.repomd import Record, render_repomd
from gitmeta_format.tree import OPEN, REPOMD_FILE, SnapshotTree, can_open, open_size_bound

# Small shards go to a thread in batches, since handing one over takes as long as opening it.
_BATCH_BYTES, _MOST_IN_A_BATCH, _BATCHES_AHEAD = 500_000, 8, 1
_SUFFIX = re.compile(r"(\.(xml|yaml|json|tar|sqlite))?(\.(gz|xz|bz2|zst|zck|lzma))?$")

# The types that only libsolv reads.
_LIBSOLV_TYPES = ("primary", "filelists", "other", "updateinfo", "prestodelta")

_Codec = Union[frames.Gzip, frames.Zstd]


class VerifiedFile(NamedTuple):
    """A file whose content has matched upstream's checksum."""

    type: str
    draft: Path  # where it is until the writer finishes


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

    Files are gzip, unless `for_libsolv` says that this machine's libsolv is their reader.
    With `keep_zchunk`, the .zck files of dnf's own download stay: librepo makes deltas from them.
    `zstd_of` returns a blob as one zstd frame, or nothing, from a store that holds some so.
    """

    def __init__(
        self,
        folder: Path,
        tree: SnapshotTree,
        level: int = 1,
        for_libsolv: bool = False,
        keep_zchunk: bool = False,
        zstd_of: Callable[[str], bytes] = lambda blob_id: b"",
    ) -> None:
        self._folder = folder
        self._tree = tree
        self._level = level
        self._zstd_types = _LIBSOLV_TYPES if for_libsolv and frames.libsolv_reads_zstd() else ()
        self._keep_zchunk = keep_zchunk
        self._zstd_of = zstd_of
        self._records: List[Record] = []
        self._drafts: Dict[str, Path] = {}
        self._cleanup = contextlib.ExitStack()
        # One thread may write the smaller types, and wait for the shards that the other prepares.
        self._pool = ThreadPoolExecutor(2)
        self._reading = threading.Lock()

    def __enter__(self) -> "RepodataWriter":
        return self

    def __exit__(self, *_error: object) -> None:
        self._pool.shutdown()
        self._cleanup.close()

    def add(
        self, types: Iterable[str], on_verified: Optional[Callable[[VerifiedFile], None]] = None
    ) -> Dict[str, int]:
        """Write and verify these types, and return each file's size by its name.

        `on_verified` hears of each as soon as it is good. A file is hashed on one core, so for
        libsolv a thread writes the others beside the largest.
        """
        wanted, written = list(types), {}

        def write(types: List[str]) -> None:
            for type in types:
                record = written[type] = self._write(self._tree.repomd.records[type])
                name = record.href.rpartition("/")[2]
                if on_verified:
                    on_verified(VerifiedFile(type, self._drafts[name]))

        by_size = sorted(wanted, key=lambda type: self._tree.repomd.records[type].open_size or 0)
        if self._zstd_types:
            smaller = self._pool.submit(write, by_size[:-1])
            write(by_size[-1:])
            smaller.result()
        else:
            write(wanted)
        self._records += [written[type] for type in wanted]
        return {record.href.rpartition("/")[2]: record.size or 0 for record in written.values()}

    def list_without_files(self, types: Iterable[str]) -> None:
        """Have repomd.xml list these types as upstream does, like that of a partial download."""
        self._records += [self._tree.repomd.records[type] for type in types]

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
        for path in self._folder.iterdir():
            if not (self._keeps(path.name) or path.is_dir()):
                files.remove(path)

    def _keeps(self, name: str) -> bool:
        if name == REPOMD_FILE or name in self._drafts:
            return True
        is_superseded = any(new.partition("-")[2] == name.partition("-")[2] for new in self._drafts)
        return self._keep_zchunk and name.endswith(".zck") and not is_superseded

    def _draft(self) -> Path:
        return self._cleanup.enter_context(files.temporary(self._folder))

    def _write(self, record: Record) -> Record:
        type = record.type
        match = _SUFFIX.search(record.href)
        assert match  # every part of the pattern is optional
        if self._tree.file(type).encoding != OPEN:
            verbatim = record._replace(open_checksum=None, open_size=None)
            return self._save(verbatim, match.group(0), joined(self._tree, type))
        is_zstd = type in self._zstd_types
        codec = frames.Zstd(type, self._level) if is_zstd else frames.Gzip(self._level)
        suffix = (match.group(1) or "") + codec.suffix
        previous = self._previous(type, codec)
        if previous:
            # The old file may be damaged. If the snapshot is at fault, the second try fails too.
            with contextlib.suppress(BadData):
                return self._write_frames(record, suffix, codec, previous)
        return self._write_frames(record, suffix, codec, None)

    def _write_frames(
        self, record: Record, suffix: str, codec: _Codec, previous: Optional[Path]
    ) -> Record:
        """Write a frame for each shard. What they hold is hashed, whatever git's ids say."""
        expected, bound = _voucher(self._tree, record, OPEN)
        opened = Digest(expected.kind)

        def verified() -> Iterator[bytes]:
            for frame, content in self._frames(record.type, codec, previous):
                opened.update(content)
                check_size(opened.size, bound, record.type)
                del content  # before the next is opened
                yield frame
            opened.expect(expected, f"{record.type} in the snapshot")

        return self._save(record, suffix, verified())._replace(open_size=opened.size)

    def _save(self, record: Record, suffix: str, chunks: Iterable[bytes]) -> Record:
        draft, written = self._draft(), Digest("sha256")
        with draft.open("wb") as file:
            file.writelines(written.watch(chunks))
        name = f"{written.checksum.digest}-{record.type}{suffix}"
        self._drafts[name] = draft
        href = f"repodata/{name}"
        return record._replace(href=href, checksum=written.checksum, size=written.size)

    def _frames(
        self, type: str, codec: _Codec, previous: Optional[Path]
    ) -> Iterator[Tuple[bytes, bytes]]:
        """Yield each shard's frame and content, in order, while threads prepare the next few."""
        ids = [blob_id for _, blob_id in self._tree.file(type).shards]
        if not ids:
            yield codec.make("0" * 40, b""), b""  # an empty file is neither gzip nor zstd

        def reuse(offset: int, length: int) -> Tuple[bytes, bytes]:
            frame = os.pread(old.fileno(), length, offset)
            return frame, codec.open(frame)

        def compress(blob_id: str) -> Tuple[bytes, bytes]:
            body = self._zstd_of(blob_id) if isinstance(codec, frames.Zstd) else b""
            if body:
                content = zstd.decompress(body, MAX_OBJECT_BYTES)
                return frames.make_frame(type, blob_id, content, body), content
            with self._reading:  # the tree's reader may be a pipe to git
                content = self._tree.read(blob_id, "blob")
            return codec.make(blob_id, content), content

        def prepare(ids: List[str]) -> List[Tuple[bytes, bytes]]:
            return [reuse(*reusable[id]) if id in reusable else compress(id) for id in ids]

        pending: Deque["Future[List[Tuple[bytes, bytes]]]"] = collections.deque()
        size = self._tree.repomd.records[type].open_size or _BATCH_BYTES * len(ids)
        batch = 1 + min(_BATCH_BYTES * len(ids) // (size + 1), _MOST_IN_A_BATCH)
        with open(str(previous or os.devnull), "rb") as old:
            reusable = codec.find(old)
            for start in range(0, len(ids), batch):
                pending.append(self._pool.submit(prepare, ids[start : start + batch]))
                if len(pending) > _BATCHES_AHEAD:
                    yield from pending.popleft().result()
            while pending:
                yield from pending.popleft().result()

    def _previous(self, type: str, codec: _Codec) -> Optional[Path]:
        """Find the file that was written for this type last time."""
        ours = re.compile(rf"[0-9a-f]{{64}}-{re.escape(type)}(\.[a-z]+)?{re.escape(codec.suffix)}")
        paths = self._folder.iterdir() if self._folder.exists() else ()
        return next((path for path in paths if ours.fullmatch(path.name) and path.exists()), None)

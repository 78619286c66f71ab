"""The packs of the static transport: the net change between any two commits, compressed whole.

Objects are listed here because `pack-objects --revs` would add the commits between. They are
stored raw, since xz over the whole pack beats zlib over each object.
"""

import contextlib
import hashlib
import itertools
import lzma
import os
import shutil
import struct
import tempfile
import zlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO, NamedTuple

import pygit2

from gitmeta_format import files
from gitmeta_format.limits import CHUNK_BYTES, MIB
from gitmeta_format.tree import ORDER_FILE, REPOMD_FILE
from gitmeta_mirror.progress import Progress, no_progress
from gitmeta_mirror.store.gitcmd import git_output
from gitmeta_mirror.store.release import Release

_HEADER = struct.Struct(">4sII")  # of a git pack: "PACK", the version, the number of objects
_TRAILER_BYTES = 20
_RAW = "-q", "--stdout", "--compression=0", "--no-reuse-object", "--delta-base-offset"
_DOWNLOADED_BY_DNF = ("primary", "filelists", "other", "updateinfo")
_THOROUGH = {"id": lzma.FILTER_LZMA2, "preset": 6}
# Six to nine times as fast. Real filelists come out no larger, and primary a fifth larger.
_QUICK = {"id": lzma.FILTER_LZMA2, "preset": 1, "dict_size": 8 * MIB, "depth": 12, "nice_len": 273}
_SMALL_TYPE_BYTES = 4096  # compressed; a type up to this size rides in the root pack


class Leg(NamedTuple):
    """One view's part of the way between two snapshots, and the file that is to hold it."""

    start: str
    end: str
    target: Path


@dataclass(frozen=True)
class _Entries:
    """A git pack in a temporary file, whose entries can be copied into other packs."""

    file: IO[bytes]

    @property
    def count(self) -> int:
        self.file.seek(0)
        return int(_HEADER.unpack(self.file.read(_HEADER.size))[2])

    def chunks(self) -> Iterator[bytes]:
        end = self.file.seek(-_TRAILER_BYTES, os.SEEK_END)
        for at in range(self.file.seek(_HEADER.size), end, CHUNK_BYTES):
            yield self.file.read(min(CHUNK_BYTES, end - at))


def write_legs(release: Release, legs: Sequence[Leg]) -> None:
    """Write the packs between two snapshots for each view, from the narrowest to the widest.

    A view holds the one before it, so git looks for the deltas of each file only once.
    """
    with contextlib.ExitStack() as stack:

        def entries(start: str, lines: list[str]) -> _Entries:
            file = stack.enter_context(tempfile.TemporaryFile(dir=release.folder))
            with _pack_objects(release, [f"-{start}", *lines]) as pack:
                shutil.copyfileobj(pack, file)
            return _Entries(file)

        layers: list[_Entries] = []
        packed: set[str] = set()
        for start, end, target in legs:
            objects = _new_objects(release.commit(start).tree, release.commit(end).tree, "")
            own = [end, *itertools.islice(objects, 1)]  # the commit and its root tree
            if lines := [line for line in objects if line not in packed]:
                packed.update(lines)
                layers.append(entries(start, lines))
            _write(target, end, _joined([entries(start, own), *layers]))


def write_pack(release: Release, start: str, end: str, target: Path) -> None:
    """Write what a client that has the commit `start` needs in order to have `end`."""
    write_legs(release, [Leg(start, end, target)])


def write_layer(
    release: Release, below: str | None, end: str, target: Path, quick: bool, progress: Progress
) -> None:
    """Write, without deltas, all that the commit `end` has and the commit `below` lacks."""
    old = release.commit(below).tree if below else None
    lines = [end, *_new_objects(old, release.commit(end).tree, "")]
    with _pack_objects(release, lines, "--window=0") as pack:
        _write(target, end, iter(lambda: pack.read(CHUNK_BYTES), b""), quick, progress)


def write_root(release: Release, commit: str, target: Path) -> None:
    """Write what a client needs, beside the files that dnf downloads, to hold this commit."""
    tree = release.commit(commit).tree
    ids = [commit, str(tree.id)]
    for entry in tree:
        if not isinstance(entry, pygit2.Tree):
            ids += [] if entry.name == REPOMD_FILE else [str(entry.id)]
        elif entry.name not in _DOWNLOADED_BY_DNF and _is_small(entry):
            ids += [str(entry.id), *(str(shard.id) for shard in entry)]
    with _pack_objects(release, ids, "--window=0") as pack:
        _write(target, commit, [pack.read()])


def _is_small(folder: pygit2.Tree) -> bool:
    sizes = itertools.accumulate(len(zlib.compress(shard.read_raw())) for shard in folder)
    return all(size <= _SMALL_TYPE_BYTES for size in sizes)


def _pack_objects(
    release: Release, lines: Iterable[str], *options: str
) -> contextlib.AbstractContextManager[IO[bytes]]:
    request = "".join(f"{line}\n" for line in lines).encode()
    return git_output(release.git_dir, "pack-objects", *_RAW, *options, stdin=request)


def _joined(parts: Sequence[_Entries]) -> Iterator[bytes]:
    """One git pack with the entries of all parts. Offsets of deltas are relative, so they hold."""
    header = _HEADER.pack(b"PACK", 2, sum(part.count for part in parts))
    digest = hashlib.sha1(usedforsecurity=False)
    for chunk in itertools.chain([header], *(part.chunks() for part in parts)):
        digest.update(chunk)
        yield chunk
    yield digest.digest()


def _write(
    target: Path,
    end: str,
    pack: Iterable[bytes],
    quick: bool = False,
    progress: Progress = no_progress,
) -> None:
    with files.replacing(target) as file:
        with lzma.open(
            file, "wb", check=lzma.CHECK_CRC32, filters=[_QUICK if quick else _THOROUGH]
        ) as xz:
            xz.write(f"{end}\n".encode())
            for chunk in pack:
                xz.write(chunk)
                progress(f"pack {target.parent.parent.name}", xz.tell(), None)
        file.flush()
        os.fsync(file.fileno())  # a pack that exists is never made again


def _new_objects(old: pygit2.Tree | None, new: pygit2.Tree, path: str) -> Iterator[str]:
    """`ID PATH` for each object under `new` that is not under `old`. Git deltas it against PATH."""
    if old is not None and old.id == new.id:
        return
    yield f"{new.id} {path}"
    before = {entry.name: entry for entry in old or ()}
    known = {entry.id for entry in before.values()}
    prefix, neighbour = f"{path}/" if path else "", ""
    for entry in _in_file_order(new):
        twin = before.get(entry.name)
        if twin is not None or old is None or not path:
            neighbour = entry.name or ""
        if isinstance(entry, pygit2.Tree):
            old_folder = twin if isinstance(twin, pygit2.Tree) else None
            yield from _new_objects(old_folder, entry, f"{prefix}{entry.name}")
        elif entry.id not in known:
            # A shard under a new name was most likely cut from the one before it.
            yield f"{entry.id} {prefix}{neighbour}"


def _in_file_order(tree: pygit2.Tree) -> list[pygit2.Object]:
    if ORDER_FILE not in tree:
        return list(tree)
    _encoding, *names = tree[ORDER_FILE].read_raw().decode().split()
    entries = {entry.name: entry for entry in tree}
    return [entries[name] for name in (ORDER_FILE, *names)]

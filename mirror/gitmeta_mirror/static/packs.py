"""The packs of the static transport: the net change between any two commits, compressed whole."""

import lzma
import os
from collections.abc import Iterator
from pathlib import Path

import pygit2

from gitmeta_format import files
from gitmeta_format.limits import CHUNK_BYTES
from gitmeta_format.tree import ORDER_FILE
from gitmeta_mirror.progress import Progress, no_progress
from gitmeta_mirror.store.gitcmd import git_output
from gitmeta_mirror.store.release import Release


def write_pack(
    release: Release,
    start: str | None,
    end: str,
    target: Path,
    deltas: bool = True,
    progress: Progress = no_progress,
) -> None:
    """Write what a client that has the commit `start` needs in order to have `end`.

    The objects are listed here because `pack-objects --revs` would add the commits between.
    They are stored raw, since xz over the whole pack beats zlib over each object.
    """
    old = release.commit(start).tree if start else None
    lines = [f"-{start}"] if start and deltas else []
    lines += [end, *_new_objects(old, release.commit(end).tree, "")]
    options = ["-q", "--stdout", "--compression=0", "--no-reuse-object", "--delta-base-offset"]
    options += [] if deltas else ["--window=0"]
    request = "".join(f"{line}\n" for line in lines).encode()
    with files.replacing(target) as file:
        with (
            git_output(release.git_dir, "pack-objects", *options, stdin=request) as pack,
            lzma.open(file, "wb", check=lzma.CHECK_CRC32) as xz,
        ):
            xz.write(f"{end}\n".encode())
            while chunk := pack.read(CHUNK_BYTES):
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

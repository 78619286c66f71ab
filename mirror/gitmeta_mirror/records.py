"""The records of a stored file, and those by which two snapshots differ."""

import contextlib
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from gitmeta_format import shards
from gitmeta_format.tree import VERBATIM, SnapshotTree
from gitmeta_mirror.compression import decompressed, is_compressed


def _blob_ids(tree: SnapshotTree | None, type: str) -> list[str]:
    return [id for _, id in tree.file(type).shards] if tree and tree.folder_id(type) else []


@contextlib.contextmanager
def _reader(
    tree: SnapshotTree | None, type: str, ids: list[str], skip: set[str]
) -> Iterator[Callable[[], Iterator[bytes]]]:
    """A function that gives the records outside the shards in `skip`, as often as it is called."""
    if tree is None or set(ids) <= skip:
        yield lambda: iter(())
    elif tree.file(type).encoding == VERBATIM and is_compressed(tree.read(ids[0], "blob")):
        with tempfile.NamedTemporaryFile(prefix="gitmeta-") as file:
            file.writelines(tree.read(id, "blob") for id in ids)
            file.flush()
            yield lambda: (
                record
                for shard in shards.split(type, decompressed(Path(file.name), type))
                for record in shards.records(type, shard.data)
            )
    else:
        yield lambda: (
            record
            for id in ids
            if id not in skip
            for record in shards.records(type, tree.read(id, "blob"))
        )


def changed_records(
    old: SnapshotTree | None, new: SnapshotTree, type: str
) -> Iterator[tuple[bool, bytes]]:
    """Each record that only one side has, and whether that is the new side.

    Only shards that differ are read, and only a hash of each record is held.
    """
    old_ids, new_ids = _blob_ids(old, type), _blob_ids(new, type)
    with (
        _reader(old, type, old_ids, set(new_ids)) as old_records,
        _reader(new, type, new_ids, set(old_ids)) as new_records,
    ):
        before, after = set(map(hash, old_records())), set()
        for record in new_records():
            after.add(hash(record))
            if hash(record) not in before:
                yield True, record
        if before - after:
            yield from ((False, record) for record in old_records() if hash(record) not in after)

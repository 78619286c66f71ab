"""The records of a stored file, and those by which two snapshots differ."""

import contextlib
import itertools
import tempfile
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from gitmeta_format import shards
from gitmeta_format.compression.reading import decompressed, is_compressed
from gitmeta_format.limits import MIB
from gitmeta_format.tree import VERBATIM, SnapshotTree

_LONGEST_TAG = 16  # enough to hold a start tag's name that a piece ends in
_LONGEST_RECORD = 64 * MIB  # a longer one is cut short, and so counts as unparsable


def _blob_ids(tree: SnapshotTree | None, type: str) -> list[str]:
    return [id for _, id in tree.file(type).shards] if tree and tree.folder_id(type) else []


def whole_records(type: str, pieces: Iterable[bytes]) -> Iterator[bytes]:
    """The records of a file that comes in pieces, also those that run from one into the next."""
    unfinished = b""
    for piece in pieces:
        data = unfinished + piece
        *finished, unfinished = shards.records(type, data) or [data[-_LONGEST_TAG:]]
        yield from finished
        unfinished = unfinished[:_LONGEST_RECORD]
    yield from shards.records(type, unfinished)


def _splits_a_record(tree: SnapshotTree, ids: list[str], skip: set[str]) -> bool:
    """Whether a shard outside `skip` may start or end in a record; a full one ends anywhere."""
    near = {id for pair in itertools.pairwise(ids) if not skip.issuperset(pair) for id in pair}
    return any(len(tree.read(id, "blob")) == shards.MAX_SHARD_BYTES for id in near)


@contextlib.contextmanager
def _reader(
    tree: SnapshotTree | None, type: str, ids: list[str], skip: set[str]
) -> Iterator[Callable[[], Iterator[bytes]]]:
    """A function that gives the records outside the shards in `skip`, as often as it is called."""
    if tree is None or set(ids) <= skip:
        yield lambda: iter(())
    elif _is_compressed(tree, type, ids):
        with tempfile.NamedTemporaryFile(prefix="gitmeta-") as file:
            file.writelines(tree.read(id, "blob") for id in ids)
            file.flush()
            yield lambda: whole_records(type, decompressed(Path(file.name), type))
    else:
        yield lambda: whole_records(type, (tree.read(id, "blob") for id in ids if id not in skip))


def _is_compressed(tree: SnapshotTree, type: str, ids: list[str]) -> bool:
    return tree.file(type).encoding == VERBATIM and is_compressed(tree.read(ids[0], "blob"))


def record_start(record: bytes) -> str:
    """Enough of a record for a message."""
    return " ".join(record[:120].decode(errors="replace").split())


def changed_records(
    old: SnapshotTree | None, new: SnapshotTree, type: str, copies: bool = False
) -> Iterator[tuple[bool, bytes]]:
    """Each record that only one side has, and whether that is the new side. Those come first.

    With `copies`, a record that both have also counts, as often as one side has it more.
    Only shards that differ are read, and only a hash of each record is held.
    """
    old_ids, new_ids = _blob_ids(old, type), _blob_ids(new, type)
    # Equal shards can occur twice in a file, and must then do so on both sides to cancel out.
    shared = {id for id, _ in Counter(old_ids).items() & Counter(new_ids).items()}
    sides = (old, old_ids), (new, new_ids)
    if shared and any(tree and _splits_a_record(tree, ids, shared) for tree, ids in sides):
        shared = set()
    with (
        _reader(old, type, old_ids, shared) as old_records,
        _reader(new, type, new_ids, shared) as new_records,
    ):
        unmatched = Counter(map(hash, old_records()))
        matched = set()
        for record in new_records():
            if unmatched[key := hash(record)]:
                unmatched[key] -= 1
                matched.add(key)
            elif copies or key not in matched:
                yield True, record
        for record in old_records() if unmatched.total() else ():
            if unmatched[key := hash(record)] and (copies or key not in matched):
                unmatched[key] -= 1
                yield False, record

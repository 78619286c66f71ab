"""The record of blocks: globs of builds that no tag of a release may list.

refs/block-moves/ID     the commit ID, whose block.json adds globs, or lifts those of earlier ones

No such ref ever changes, so a server takes another's blocks by adding its refs to its own.
"""

import fnmatch
import uuid
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

import pygit2
from pydantic import BaseModel, ValidationError

from gitmeta_format.errors import Damaged
from gitmeta_format.text import printable
from gitmeta_mirror.rpm.changes import parse_nevra
from gitmeta_mirror.store.refs import REPAIR
from gitmeta_mirror.store.release import Release

BLOCK_REFS = "refs/block-moves/"  # the documented backup command matches this name

_FILE = "block.json"


class _StoredBlock(BaseModel, frozen=True):
    globs: tuple[str, ...]
    lifts: tuple[str, ...] = ()  # the entries whose blocks of these globs end; none if it blocks
    by: str = ""
    note: str = ""
    nonce: str = ""


@dataclass(frozen=True)
class Block:
    glob: str
    time: datetime
    by: str = ""
    note: str = ""
    id: str = ""  # of its entry
    lifted: "Block | None" = None  # when, by whom and why

    def __str__(self) -> str:
        return f"blocked by {self.glob}" + (f": {self.note}" if self.note else "")


# By a release's folder, its entries and their blocks. Each request for an RPM asks for those.
_last_read: dict[Path, tuple[tuple[str, ...], tuple[Block, ...]]] = {}


def block_of(blocks: Collection[Block], nevra: str) -> Block | None:
    """The first block that matches. A glob may give the epoch, or end before arch or release."""
    forms = _forms(nevra) if blocks else []
    return next((block for block in blocks if fnmatch.filter(forms, block.glob)), None)


def _forms(nevra: str) -> list[str]:
    p = parse_nevra(nevra)
    starts = f"{p.name}-{p.version}", f"{p.name}-{p.epoch}:{p.version}"
    return [s + end for s in starts for end in (f"-{p.release}.{p.arch}", f"-{p.release}", "")]


def read_blocks(release: Release, at: datetime | None = None) -> tuple[Block, ...]:
    """The blocks that hold now, or that held at some time, oldest first."""
    return tuple(
        block
        for block in all_blocks(release)
        if (block.time <= at if at else True)
        if not block.lifted or (at and block.lifted.time > at)
    )


def all_blocks(release: Release) -> tuple[Block, ...]:
    """Every block that there has been, oldest first."""
    if (ids := tuple(entry_ids(release))) != (known := _last_read.get(release.folder, ((), ())))[0]:
        known = _last_read[release.folder] = ids, _blocks_in(release, ids)
    return known[1]


def _blocks_in(release: Release, ids: Iterable[str]) -> tuple[Block, ...]:
    entries = {id: _read(release, id) for id in ids}
    lifted = {
        (id, glob): Block(glob, time, entry.by, entry.note)
        for entry, time in entries.values()
        for id in entry.lifts
        for glob in entry.globs
    }
    blocks = (
        Block(glob, time, entry.by, entry.note, id, lifted.get((id, glob)))
        for id, (entry, time) in entries.items()
        for glob in (() if entry.lifts else entry.globs)
    )
    return tuple(sorted(blocks, key=lambda block: block.time))


def entry_ids(release: Release) -> list[str]:
    return release.refs.names(BLOCK_REFS)


def write_entry(
    release: Release, globs: Sequence[str], by: str, note: str, lifts: Iterable[Block] = ()
) -> None:
    """Record that these globs are blocked or, with `lifts`, that those blocks end."""
    entry = _StoredBlock(
        globs=tuple(globs),
        lifts=tuple(sorted({block.id for block in lifts})),
        by=printable(by),
        note=printable(note),
        nonce=uuid.uuid4().hex,
    )
    text = entry.model_dump_json(indent=1, exclude_defaults=True) + "\n"
    message = f"{'Lift the block of' if entry.lifts else 'Block'} {' '.join(globs)}\n"
    with release.writing():
        tree = release.write_tree({_FILE: release.write_blob(text.encode())}, {})
        take_entries(release, [release.write_commit(tree, None, message, datetime.now(UTC))])


def take_entries(release: Release, ids: Iterable[str]) -> None:
    """Add entries whose commits are here already."""
    for id in set(ids).difference(entry_ids(release)):
        _read(release, id)
        release.refs.write(BLOCK_REFS + id, id)


def _read(release: Release, id: str) -> tuple[_StoredBlock, datetime]:
    try:
        commit = release.commit(id)
        entry = _StoredBlock.model_validate_json(commit.tree[_FILE].read_raw())
    except (Damaged, KeyError, OSError, pygit2.GitError, ValidationError):
        raise Damaged(f"the block {id} of {release.name} cannot be read; {REPAIR}") from None
    return entry, datetime.fromtimestamp(commit.commit_time, UTC)


def drop_unreadable(release: Release) -> list[str]:
    """Delete the refs of the entries that are lost, and return their ids."""
    lost = []
    for id in entry_ids(release):
        try:
            _read(release, id)
        except Damaged:
            release.refs.write(BLOCK_REFS + id, None)
            lost.append(id)
    return lost

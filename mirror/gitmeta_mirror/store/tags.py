"""Questions about tags, answered from the record of their moves."""

import contextlib
import itertools
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import datetime

from gitmeta_format import files
from gitmeta_format.errors import Damaged
from gitmeta_format.names import check_tag, is_hash, is_move
from gitmeta_format.static import pointer_path
from gitmeta_format.tree import VIEWS, tag_ref
from gitmeta_mirror.store.moves import Move
from gitmeta_mirror.store.release import Channel, Release, Snapshot
from gitmeta_mirror.store.taglog import lost_record, moves, tag_names

Tagged = dict[tuple[str, str], list[str]]  # the names of tags, by channel name and snapshot id


def tag_lock(release: Release, tag: str) -> contextlib.AbstractContextManager[None]:
    """Hold this from reading where a tag is until its move is served."""
    folder = release.folder / "tag-locks"
    folder.mkdir(exist_ok=True)
    return files.locked(folder / check_tag(tag))


def last_move(release: Release, tag: str) -> Move | None:
    """The move that put the tag where it is, or that deleted it."""
    return next(moves(release, tag), None)


def live_tags(release: Release) -> dict[str, Move]:
    """The last move of every tag that is not deleted."""
    found = (last_move(release, tag) for tag in tag_names(release))
    return {move.tag: move for move in found if move and move.ids}


def find_move(release: Release, selector: str) -> Move | None:
    """The move of any tag that has this selector. Clients ask for recent ones, so go by age."""
    chains = [moves(release, tag) for tag in tag_names(release)]
    by_age = itertools.chain.from_iterable(itertools.zip_longest(*chains))
    return next((move for move in by_age if move and move.selector == selector), None)


def with_previous(record: Iterable[Move]) -> Iterator[tuple[Move, Move | None]]:
    """Pair each move with the one before it."""
    pairs = itertools.pairwise(itertools.chain(record, [None]))
    return ((move, before) for move, before in pairs if move)


def changes(record: Iterable[Move], channel: str = "") -> Iterator[Move]:
    """The moves that changed the snapshot of this channel, or of any."""
    return (move for move, before in with_previous(record) if _differs(move, before, channel))


def places(release: Release, tag: str, channel: str = "", alone: bool = False) -> Iterator[Move]:
    """What `TAG`, `TAG~1`, `TAG~2` and so on name: the last move in each place.

    A move of the whole tag counts also where it left `channel` as it was, so that a number names
    the same move on every channel. It does not if the channel is looked at `alone`. A block makes
    no new place, since a rollback could not undo it.
    """
    later = None
    for move in moves(release, tag):
        looked_at = channel if alone or (later and later.channel) else ""
        if not later or (not later.by_block and _differs(later, move, looked_at)):
            yield move
        later = move


def _differs(move: Move, before: Move | None, channel: str) -> bool:
    earlier = before.ids if before else {}
    return move.ids.get(channel) != earlier.get(channel) if channel else move.ids != earlier


def find_tag(channel: Channel, tag: str) -> Snapshot | None:
    move = last_move(channel.release, tag)
    return move.on(channel) if move else None


def list_tags(channel: Channel) -> dict[str, Snapshot]:
    found = {tag: move.on(channel) for tag, move in live_tags(channel.release).items()}
    return {tag: snapshot for tag, snapshot in found.items() if snapshot}


def read_tagged(release: Release) -> Tagged:
    tagged: Tagged = defaultdict(list)
    for tag, move in live_tags(release).items():
        for place in move.ids.items():
            tagged[place].append(tag)
    return tagged


def named_since(channel: Channel, since: datetime) -> Iterator[Snapshot]:
    """The snapshots that any tag names, or named at some time from `since` on."""
    for tag in tag_names(channel.release):
        for move in moves(channel.release, tag):
            if snapshot := move.on(channel):
                yield snapshot
            if move.time < since:
                break


def served_tags(channel: Channel) -> set[str]:
    """The names for which the channel has a git tag or a pointer, whatever the record says."""
    name = channel.name.channel
    found = set(channel.release.refs.names(tag_ref(name, "")))
    with contextlib.suppress(FileNotFoundError):
        selectors = os.listdir(channel.release.static / pointer_path(name, VIEWS[0], ""))
        found.update(s for s in selectors if not (is_hash(s) or is_move(s) or s.startswith(".")))
    return found


def unrecorded_tags(channel: Channel) -> list[str]:
    """The tags that the channel serves, and that by their record were never on it."""

    def was_here(tag: str) -> bool:
        with contextlib.suppress(Damaged):  # a record that cannot be read is not an absent one
            return any(channel.name.channel in move.ids for move in moves(channel.release, tag))
        return True

    return sorted(tag for tag in served_tags(channel) if not was_here(tag))


def require_tags(release: Release) -> None:
    """Raise `Damaged` unless every tag's record is there and readable. Call it before deleting."""
    for channel in release.channels():
        for tag in unrecorded_tags(channel):
            raise lost_record(release, tag)
    for move in live_tags(release).values():
        _ = move.snapshots

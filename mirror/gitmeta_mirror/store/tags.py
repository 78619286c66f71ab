"""Tags: names for snapshots, which can be moved.

The record of a tag is a chain of commits under refs/moves/, one for each move. The ordinary git
tag is derived from it, so no crash can move a tag without a trace.
"""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime

from gitmeta_format.errors import NotFound
from gitmeta_format.names import check_tag
from gitmeta_format.text import printable
from gitmeta_format.tree import tag_ref, trailers
from gitmeta_mirror.store.release import Channel, Snapshot


@dataclass(frozen=True)
class Move:
    time: datetime
    snapshot: Snapshot | None  # None: the tag was deleted
    note: str


def moves_ref(channel: Channel, tag: str = "") -> str:
    return f"refs/moves/{channel.name.channel}/{tag}"


def tag_moves(channel: Channel, tag: str, most: int | None = None) -> list[Move]:
    """Newest first."""
    tip = channel.release.ref(moves_ref(channel, check_tag(tag)))
    moves = []
    for commit in itertools.islice(channel.release.ancestry(tip), most):
        id = trailers(commit.message)["Snapshot"]
        time = datetime.fromtimestamp(commit.commit_time, UTC)
        note = commit.message.split("\n")[1].removeprefix("note: ")
        moves.append(Move(time, None if id == "none" else channel.snapshot(id), note))
    return moves


def find_tag(channel: Channel, tag: str) -> Snapshot | None:
    return next((move.snapshot for move in tag_moves(channel, tag, 1)), None)


def list_tags(channel: Channel) -> dict[str, Snapshot]:
    found = {tag: find_tag(channel, tag) for tag in channel.release.refs(moves_ref(channel))}
    return {tag: snapshot for tag, snapshot in found.items() if snapshot}


def named_since(channel: Channel, since: datetime) -> Iterator[Snapshot]:
    """The snapshots that any tag names, or named at some time from `since` on."""
    for tag in channel.release.refs(moves_ref(channel)):
        for move in tag_moves(channel, tag):
            if move.snapshot:
                yield move.snapshot
            if move.time < since:
                break


def record_move(channel: Channel, tag: str, snapshot: Snapshot | None, note: str = "") -> None:
    """Point a tag at a snapshot, or delete it. Static clients see it after `update_site`."""
    release = channel.release
    with channel.lock("tags"), release.writing():
        current = find_tag(channel, tag)
        if current is None and snapshot is None:
            raise NotFound(f"{channel.name} has no tag {tag}")
        if current != snapshot:
            ref, id = moves_ref(channel, tag), snapshot.id if snapshot else "none"
            message = f"Move {tag}\nnote: {printable(note)}\n\nSnapshot: {id}\n"
            empty, now = release.write_tree({}, {}), datetime.now(UTC)
            release.set_ref(ref, release.write_commit(empty, release.ref(ref), message, now))
    repair_tags(channel)


def repair_tags(channel: Channel) -> None:
    release = channel.release
    with channel.lock("tags"):
        for tag in release.refs(moves_ref(channel)):
            ref, snapshot = tag_ref(channel.name.channel, tag), find_tag(channel, tag)
            if release.ref(ref) != (id := snapshot.id if snapshot else None):
                release.set_ref(ref, id)

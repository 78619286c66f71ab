"""Tags as one channel sees them: names for its snapshots, which can be moved.

The record of a channel's own tag is a chain of commits under refs/moves/, one for each move. Once
a name has been used release-wide, its record goes on in `release_tags`. The ordinary git tag is
derived from the record, so no crash can move a tag without a trace.
"""

import contextlib
import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime

from gitmeta_format import files
from gitmeta_format.errors import Damaged, NotFound, UsageError
from gitmeta_format.names import check_tag
from gitmeta_format.text import printable
from gitmeta_format.tree import tag_ref, trailers
from gitmeta_mirror.store import release_tags
from gitmeta_mirror.store.release import Channel, Release, Snapshot


@dataclass(frozen=True)
class Move:
    time: datetime
    snapshot: Snapshot | None  # None: the tag was deleted
    note: str
    by: str = ""
    id: str = ""  # of the commit that records it
    release_wide: bool = False


def moves_ref(channel: Channel, tag: str = "") -> str:
    return f"refs/moves/{channel.name.channel}/{tag}"


def tag_lock(release: Release, tag: str) -> contextlib.AbstractContextManager[None]:
    """Hold this from reading where a tag is until its move is recorded, on any channel."""
    folder = release.folder / "tag-locks"
    folder.mkdir(exist_ok=True)
    return files.locked(folder / check_tag(tag))


def tag_names(channel: Channel) -> list[str]:
    """Every name that may be, or have been, a tag of the channel."""
    own = channel.release.ref_names(moves_ref(channel))
    return sorted({*own, *release_tags.release_tag_names(channel.release)})


def unrecorded_tags(channel: Channel) -> list[str]:
    """The channel's git tags whose record of moves is gone."""
    derived = channel.release.ref_names(tag_ref(channel.name.channel, ""))
    return sorted(set(derived) - set(tag_names(channel)))


def require_tags(release: Release) -> None:
    """Raise `Damaged` unless every tag's record is there and readable. Call it before deleting."""
    for channel in release.channels():
        for tag in unrecorded_tags(channel):
            raise Damaged(
                f"the record of the tag {tag} of {channel.name} is gone; set the tag again, "
                "or restore the repository from a backup or a replica"
            )
        list_tags(channel)


def own_moves(channel: Channel, tag: str) -> Iterator[Move]:
    """The moves from before the name was used release-wide, newest first."""
    for commit in channel.release.ancestry(channel.release.ref(moves_ref(channel, check_tag(tag)))):
        if not (id := trailers(commit.message).get("Snapshot")):
            raise Damaged(f"commit {commit.id} of {channel.name} is not a readable move")
        lines = commit.message.partition("\n\n")[0].split("\n")[1:]
        fields = {key: value for key, _, value in (line.partition(": ") for line in lines)}
        time = datetime.fromtimestamp(commit.commit_time, UTC)
        snapshot = None if id == "none" else channel.snapshot(id)
        yield Move(time, snapshot, fields.get("note", ""), fields.get("by", ""), str(commit.id))


def _each_move(channel: Channel, tag: str) -> Iterator[Move]:
    """The moves that changed what the tag names on this channel, newest first."""

    def release_wide() -> Iterator[Move]:
        for move in release_tags.each_move(channel.release, tag):
            yield Move(move.time, move.on(channel), move.note, move.by, move.id, release_wide=True)

    moves = itertools.chain(release_wide(), own_moves(channel, tag), [None])
    for move, before in itertools.pairwise(moves):
        if move and move.snapshot != (before and before.snapshot):
            yield move


def tag_moves(channel: Channel, tag: str, most: int | None = None) -> list[Move]:
    """The moves that changed what the tag names on this channel, newest first."""
    return list(itertools.islice(_each_move(channel, tag), most))


def tag_places(channel: Channel, tag: str) -> Iterator[Snapshot | None]:
    """What `TAG`, `TAG~1`, `TAG~2` and so on name.

    A release-wide move counts also where it left this channel alone, so that the same number
    names the same move on every channel.
    """
    first = None
    for first in release_tags.each_place(channel.release, tag):
        yield first.on(channel)
    earlier = (move.snapshot for move in own_moves(channel, tag))
    if first and first.ids == _own_tags(channel.release, tag):
        next(earlier, None)  # the first release-wide move left every channel where it was
    yield from earlier


def _own_tags(release: Release, tag: str, only: str | None = None) -> dict[str, str]:
    channels = [release.channel(only)] if only else release.channels()
    moves = {channel.name.channel: next(own_moves(channel, tag), None) for channel in channels}
    return {name: move.snapshot.id for name, move in moves.items() if move and move.snapshot}


def tag_state(release: Release, tag: str, only: str | None = None) -> release_tags.TagState:
    """What a release-wide tag holds now, or else the own tags of all channels or of `only`."""
    for move in release_tags.each_move(release, tag):
        return move.state
    return release_tags.TagState(snapshots=_own_tags(release, tag, only))


def find_tag(channel: Channel, tag: str) -> Snapshot | None:
    return next(tag_places(channel, tag), None)


def list_tags(channel: Channel) -> dict[str, Snapshot]:
    found = {tag: find_tag(channel, tag) for tag in tag_names(channel)}
    return {tag: snapshot for tag, snapshot in found.items() if snapshot}


def named_since(channel: Channel, since: datetime) -> Iterator[Snapshot]:
    """The snapshots that any tag names, or named at some time from `since` on."""
    for tag in tag_names(channel):
        for move in _each_move(channel, tag):
            if move.snapshot:
                yield move.snapshot
            if move.time < since:
                break


def record_move(
    channel: Channel, tag: str, snapshot: Snapshot | None, note: str = "", by: str = ""
) -> None:
    """Point a channel's own tag at a snapshot, or delete it. The static files follow later."""
    release = channel.release
    with channel.lock("tags"), release.writing():
        if release_tags.release_moves(release, tag, 1):
            raise UsageError(f"{tag} is a tag of all of {release.name}")
        current = find_tag(channel, tag)
        if current is None and snapshot is None:
            raise NotFound(f"{channel.name} has no tag {tag}")
        if current != snapshot:
            ref, id = moves_ref(channel, tag), snapshot.id if snapshot else "none"
            message = (
                f"Move {tag}\nnote: {printable(note)}\nby: {printable(by)}\n\nSnapshot: {id}\n"
            )
            empty, now = release.write_tree({}, {}), datetime.now(UTC)
            release.set_ref(ref, release.write_commit(empty, release.ref(ref), message, now))
    repair_tags(channel)


def rename_in_tags(release: Release, old: str, new: str | None) -> None:
    """Have the release-wide tags follow a channel that is renamed or, without `new`, retired."""
    for tag in release_tags.release_tag_names(release):
        with tag_lock(release, tag):
            release_tags.record_rename(release, tag, old, new)


def repair_tags(channel: Channel) -> None:
    """Bring the channel's ordinary git tags level with the record of moves."""
    release = channel.release
    with channel.lock("tags"):
        for tag in tag_names(channel):
            try:
                snapshot = find_tag(channel, tag)
            except Damaged:  # `check` reports it, and the git tag stays as the last evidence
                continue
            ref, id = tag_ref(channel.name.channel, tag), snapshot.id if snapshot else None
            with contextlib.suppress(Damaged):
                if release.ref(ref) == id:
                    continue
            release.set_ref(ref, id)

"""Release-wide tags: one name for a snapshot of every channel, moved in a single step.

The record of such a tag is a chain of commits under refs/release-moves/, one for each move. Each
commit holds the tag's whole state in move.json, so changing that one ref moves every channel.
A copy of the ref under refs/release-tags/ shows when the record is lost, and brings it back.
"""

import itertools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cached_property
from typing import Annotated

import pygit2
from pydantic import BaseModel, Field, ValidationError

from gitmeta_format.errors import Damaged
from gitmeta_format.names import check_tag, move_selector
from gitmeta_format.text import printable
from gitmeta_mirror.store.release import Channel, Release, Snapshot

RELEASE_MOVES = "refs/release-moves/"
TIP_COPIES = "refs/release-tags/"

_STATE_FILE = "move.json"
_ChannelName = Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9._-]*$")]
_SnapshotId = Annotated[str, Field(pattern=r"^[0-9a-f]{40}$")]


class Pick(BaseModel, frozen=True):
    """A fix that a tag has ahead of the upstream snapshots that it is based on."""

    name: str  # the advisory, CVE or package, as it was asked for
    advisories: tuple[str, ...] = ()
    packages: tuple[str, ...] = ()  # NEVRAs, without what they need


class TagState(BaseModel, frozen=True):
    """What a release-wide tag holds after a move. Without snapshots, the tag is deleted."""

    snapshots: dict[_ChannelName, _SnapshotId] = {}
    holds: tuple[str, ...] = ()  # globs of package names
    picks: tuple[Pick, ...] = ()


class _Entry(TagState, frozen=True):
    by: str = ""
    note: str = ""
    # Channels that earlier moves know by another name. A retired channel has the new name "".
    renamed: dict[str, str] = {}


@dataclass(frozen=True)
class ReleaseMove:
    """One recorded move of a release-wide tag, with the state that it led to."""

    id: str
    tag: str
    time: datetime
    by: str
    note: str
    summary: str
    ids: Mapping[str, str]  # snapshot ids by channel name; none if the tag was deleted
    holds: tuple[str, ...]
    picks: tuple[Pick, ...]
    release: Release = field(compare=False, repr=False)

    @property
    def selector(self) -> str:
        """A name for this move that is valid on every channel, and never moves."""
        return move_selector(self.id)

    @property
    def state(self) -> TagState:
        return TagState(snapshots=dict(self.ids), holds=self.holds, picks=self.picks)

    def on(self, channel: Channel) -> Snapshot | None:
        """The channel's snapshot in this move, if it has one."""
        id = self.ids.get(channel.name.channel)
        return channel.snapshot(id) if id else None

    @cached_property
    def snapshots(self) -> dict[str, Snapshot]:
        return {name: self.release.channel(name).snapshot(id) for name, id in self.ids.items()}


def release_tag_names(release: Release) -> list[str]:
    """The names of all release-wide tags, deleted ones included."""
    return sorted({*release.ref_names(RELEASE_MOVES), *release.ref_names(TIP_COPIES)})


def set_tip(release: Release, tag: str, move: str) -> None:
    """Make `move` the tag's last one. The caller holds the tag's lock."""
    release.set_ref(RELEASE_MOVES + tag, move)
    release.set_ref(TIP_COPIES + tag, move)


def _tip(release: Release, tag: str) -> str | None:
    ref = RELEASE_MOVES + check_tag(tag)
    tip = release.ref(ref)
    if tip or not release.ref(TIP_COPIES + tag):
        return tip
    if tip := release.ref(ref):  # a first move may have written both by now
        return tip
    raise Damaged(
        f"the record of the tag {tag} of {release.name} is gone; run `gitmeta check --repair`"
    )


def moves_from(release: Release, tag: str, tip: str | None) -> Iterator[ReleaseMove]:
    """The move `tip` and those before it, with each channel under the name that it has at `tip`."""
    names: dict[str, str] = {}
    for commit in release.ancestry(tip):
        entry = _read_entry(release, commit)
        ids = {names.get(name, name): id for name, id in entry.snapshots.items()}
        ids = {release.channel(name).name.channel: id for name, id in ids.items() if name}
        names |= {old: names.get(new, new) for old, new in entry.renamed.items()}
        yield ReleaseMove(
            id=str(commit.id),
            tag=tag,
            time=datetime.fromtimestamp(commit.commit_time, UTC),
            by=entry.by,
            note=entry.note,
            summary=commit.message.partition("\n")[0],
            ids=ids,
            holds=entry.holds,
            picks=entry.picks,
            release=release,
        )


def _read_entry(release: Release, commit: pygit2.Commit) -> _Entry:
    try:
        return _Entry.model_validate_json(commit.tree[_STATE_FILE].read_raw())
    except (KeyError, OSError, pygit2.GitError, ValidationError):
        raise Damaged(f"commit {commit.id} of {release.name} is not a readable move") from None


def each_move(release: Release, tag: str) -> Iterator[ReleaseMove]:
    """The moves of a tag, newest first, read only as they are needed."""
    return moves_from(release, tag, _tip(release, tag))


def release_moves(release: Release, tag: str, most: int | None = None) -> list[ReleaseMove]:
    """The moves of a tag, newest first."""
    return list(itertools.islice(each_move(release, tag), most))


def each_place(release: Release, tag: str) -> Iterator[ReleaseMove]:
    """The moves of a tag, newest first, without those that the next one left in the same place."""
    return (next(same) for _, same in itertools.groupby(each_move(release, tag), lambda m: m.ids))


def find_release_tag(release: Release, tag: str) -> ReleaseMove | None:
    """The tag's last move, unless that deleted it."""
    return next((move for move in release_moves(release, tag, 1) if move.ids), None)


def list_release_tags(release: Release) -> dict[str, ReleaseMove]:
    found = {tag: find_release_tag(release, tag) for tag in release_tag_names(release)}
    return {tag: move for tag, move in found.items() if move}


def find_move(release: Release, selector: str) -> ReleaseMove | None:
    """The move of any tag that has this selector. Clients ask for recent ones, so go by age."""
    chains = [each_move(release, tag) for tag in release_tag_names(release)]
    moves = itertools.chain.from_iterable(itertools.zip_longest(*chains))
    return next((move for move in moves if move and move.selector == selector), None)


def record_release_move(
    release: Release, tag: str, state: TagState, summary: str, by: str = "", note: str = ""
) -> ReleaseMove:
    """Move every channel's tag at once. The caller holds the tag's lock."""
    return _append(
        release, tag, _Entry(**dict(state), by=printable(by), note=printable(note)), summary
    )


def record_rename(release: Release, tag: str, old: str, new: str | None) -> None:
    """Note that a channel is renamed or, without `new`, retired. The caller holds the lock."""
    if any(old in move.ids or new in move.ids for move in each_move(release, tag)):
        state = next(each_move(release, tag)).state
        ids = {new if name == old else name: id for name, id in state.snapshots.items()}
        kept = {name: id for name, id in ids.items() if name}
        entry = _Entry(
            snapshots=kept, holds=state.holds, picks=state.picks, renamed={old: new or ""}
        )
        _append(release, tag, entry, f"Rename {old} to {new}" if new else f"Retire {old}")


def _append(release: Release, tag: str, entry: _Entry, summary: str) -> ReleaseMove:
    with release.writing():
        text = entry.model_dump_json(indent=1, exclude_defaults=True) + "\n"
        tree = release.write_tree({_STATE_FILE: release.write_blob(text.encode())}, {})
        message = f"{printable(summary)}\n\nTag: {tag}\n"
        id = release.write_commit(tree, _tip(release, tag), message, datetime.now(UTC))
        set_tip(release, tag, id)
    return next(moves_from(release, tag, id))

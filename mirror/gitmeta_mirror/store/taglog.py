"""The record of tags in git. No other module reads or writes it, or knows that it has two forms.

refs/release-moves/TAG     a commit for each move, with the tag's whole state in move.json
refs/moves/CHANNEL/TAG     the older form: a commit for each move of one channel

A tag's moves are those of the first form, and before them those of the second. The second form is
still written as an echo, since replicas and backup scripts of the first release know no other.
"""

import functools
import heapq
import uuid
from collections.abc import Iterable, Iterator, Mapping
from datetime import UTC, datetime
from typing import NamedTuple

import pygit2
from pydantic import Field, ValidationError

from gitmeta_format.errors import Damaged
from gitmeta_format.names import check_tag
from gitmeta_format.text import printable
from gitmeta_format.tree import trailers
from gitmeta_mirror.store.moves import Move, TagState
from gitmeta_mirror.store.refs import REPAIR
from gitmeta_mirror.store.release import Channel, Release

_MOVES = "refs/release-moves/"
_OLDER_MOVES = "refs/moves/"
_OLDER_COPIES = "refs/release-tags/"  # where the second release kept a copy of the last move
_STATE_FILE = "move.json"
_ECHO_OF = "Move"  # the trailer by which an echo names its move

REF_FOLDERS = (_MOVES.rstrip("/"), _OLDER_MOVES.rstrip("/"))  # what replicas and bundles take

Record = Mapping[str, str]  # commits by ref: all that makes up one tag's record


class _StoredMove(TagState, frozen=True):
    by: str = ""
    note: str = ""
    channel: str = ""
    # Channels that earlier moves know by another name. A retired channel has the new name "".
    renamed: dict[str, str] = Field(default={})
    by_block: bool = False
    nonce: str = ""  # so that equal moves on two servers never share an id


def tag_names(release: Release) -> list[str]:
    """The name of every tag that has a record, deleted ones included."""
    older = (ref.partition("/")[2] for ref in release.refs.names(_OLDER_MOVES))
    return sorted({*release.refs.names(_MOVES), *release.refs.names(_OLDER_COPIES), *older})


def chain_name(tag: str) -> str:
    """The key under which a webhook remembers how far it has followed the tag."""
    return _MOVES + tag


def read_record(release: Release, tag: str) -> Record:
    tip = _tip(release, tag)
    older = _older_tips(release, tag, skip_echoes=bool(tip))
    return older | ({_MOVES + tag: tip} if tip else {})


def records_among(release: Release, refs: Mapping[str, str]) -> dict[str, Record]:
    """Sort another server's refs by tag. Channels have the names that they have here."""
    records: dict[str, dict[str, str]] = {}
    for ref, id in refs.items():
        tag = ref.rpartition("/")[2]
        if ref.startswith(_MOVES):
            records.setdefault(tag, {})[ref] = id
        elif ref.startswith(_OLDER_MOVES):
            channel = release.channel(ref.split("/")[2])
            tip = _without_echoes(release, id) if _MOVES + tag in refs else id
            if tip and channel.exists:
                records.setdefault(tag, {})[_older_ref(channel.name.channel, tag)] = tip
    return dict(records)


def moves(release: Release, tag: str, record: Record | None = None) -> Iterator[Move]:
    """The tag's moves, newest first, read only as they are needed. `record` replaces the stored."""
    tip = _tip(release, tag) if record is None else record.get(_MOVES + tag)
    for commit, entry, renamed in _entries(release, tip):
        ids = {renamed.get(name, name): id for name, id in entry.snapshots.items()}
        entry = entry.model_copy(update={"channel": renamed.get(entry.channel) or entry.channel})
        yield _move(release, tag, commit, entry, ids, is_last=str(commit.id) == tip)
    older = _older_tips(release, tag, bool(tip)) if record is None else record
    yield from _older_moves(release, tag, older, is_last=not tip)


def listed_moves(release: Release, tag: str) -> Iterator[Move]:
    """The moves for a listing of the whole tag.

    Where the second release took a tag from one form to the other, its listing began there, and
    scripts may count on that. Each channel's listing has the earlier moves.
    """
    first = None
    for move in moves(release, tag):
        commit = release.commit(move.id)
        if _STATE_FILE in commit.tree:
            first = _read_entry(release, commit)
        elif first and not first.nonce:
            return
        yield move


def write_move(
    release: Release,
    tag: str,
    state: TagState,
    summary: str,
    by: str = "",
    note: str = "",
    channel: str = "",
    renamed: Mapping[str, str] | None = None,
    by_block: bool = False,
) -> Record:
    """Commit a move, which counts once its record is stored. Hold the tag's lock and `writing`."""
    entry = _StoredMove(
        **dict(state),
        by=printable(by),
        note=printable(note),
        channel=channel,
        renamed=dict(renamed or {}),
        by_block=by_block,
        nonce=uuid.uuid4().hex,
    )
    text = entry.model_dump_json(indent=1, exclude_defaults=True) + "\n"
    tree = release.write_tree({_STATE_FILE: release.write_blob(text.encode())}, {})
    message = f"{printable(summary)}\n\nTag: {tag}\n"
    id = release.write_commit(tree, _tip(release, tag), message, datetime.now(UTC))
    return {**_older_tips(release, tag, skip_echoes=True), _MOVES + tag: id}


def store_record(release: Release, tag: str, record: Record) -> None:
    """Make this the tag's record. The ref that decides where the tag is changes last."""
    tip, old_tip = record.get(_MOVES + tag), release.refs.read(_MOVES + tag)
    continues = tip and (not old_tip or old_tip in (str(c.id) for c in release.ancestry(tip)))
    ours = _older_tips(release, tag, skip_echoes=bool(continues))
    for ref in sorted({*ours, *record} - {_MOVES + tag}):
        if ours.get(ref) != record.get(ref):
            release.refs.write(ref, record.get(ref))
    if not tip:
        release.refs.write(_OLDER_COPIES + tag, None)
    if tip != old_tip:
        release.refs.write(_MOVES + tag, tip)


def followed_record(release: Release, tag: str, theirs: Record) -> Record:
    """The record that the tag has once it follows another server's."""
    ours = read_record(release, tag)
    return {**{ref: id for ref, id in ours.items() if ref != _MOVES + tag}, **theirs}


def dropped_move(release: Release, tag: str, record: Record, redo_blocks: bool) -> datetime | None:
    """The time of a move that the tag has, and that `record` lacks.

    A note of a renamed or retired channel does not count, since this server's names apply anyway.
    Nor does a move that a block has made, if this server is to `redo_blocks` afterwards.
    """
    for ref, id in read_record(release, tag).items():
        if id != record.get(ref):
            known = {commit.id for commit in release.ancestry(record.get(ref))}
            for commit in release.ancestry(_without_echoes(release, id)):
                if commit.id in known:
                    break
                entry = _read_entry(release, commit) if ref == _MOVES + tag else _StoredMove()
                if not (entry.renamed or (entry.by_block and redo_blocks)):
                    return _time(commit)
    return None


def recorded_channels(release: Release, tag: str) -> set[str]:
    """The names by which the record knows channels whose renaming or end it has yet to note."""
    entries = _entries(release, _tip(release, tag))
    return {renamed.get(name, name) for _, entry, renamed in entries for name in entry.snapshots}


def write_echo(move: Move, channel: Channel) -> None:
    """Repeat a move in the older form, as long as the tag's channels move one by one."""
    release, ref = channel.release, _older_ref(channel.name.channel, move.tag)
    tip, id = release.refs.read(ref), move.ids.get(channel.name.channel, "none")
    shown = trailers(release.commit(tip).message).get("Snapshot") if tip else "none"
    if move.channel and shown != id:
        message = f"Move {move.tag}\nnote: {move.note}\nby: {move.by}\n\n"
        message += f"Snapshot: {id}\n{_ECHO_OF}: {move.id}\n"
        empty = release.write_tree({}, {})
        release.refs.write(ref, release.write_commit(empty, tip, message, move.time))


def drop_unreadable(release: Release, tag: str) -> bool:
    """Delete the tag's refs that lead to no move. Returns whether its record needs recovering."""
    older = (_OLDER_MOVES + ref for ref in release.refs.names(_OLDER_MOVES))
    refs = [ref for ref in older if ref.endswith(f"/{tag}")]
    refs += [start + tag for start in (_MOVES, _OLDER_COPIES) if tag in release.refs.names(start)]
    unreadable = [ref for ref in refs if not release.refs.names_a_commit(ref)]
    for ref in unreadable:
        release.refs.write(ref, None)
    return bool(unreadable) or (_OLDER_COPIES + tag in refs and _MOVES + tag not in refs)


def recover_record(release: Release, tag: str, selectors: Iterable[str]) -> Record | None:
    """Find a lost record by its old copy, or by the selector of a move that clients were given."""
    if release.refs.read(_MOVES + tag):
        return None
    starts = [each.removeprefix("move-") for each in selectors if each]
    for start in filter(None, [*starts, release.refs.read(_OLDER_COPIES + tag)]):
        if commit := release.repo.get(start):
            return {**_older_tips(release, tag, skip_echoes=True), _MOVES + tag: str(commit.id)}
    return None


def lost_record(release: Release, tag: str) -> Damaged:
    return Damaged(f"the record of the tag {tag} of {release.name} is gone; {REPAIR}")


def _tip(release: Release, tag: str) -> str | None:
    tip = release.refs.read(_MOVES + check_tag(tag))
    if not tip and release.refs.read(_OLDER_COPIES + tag):
        raise lost_record(release, tag)
    return tip


def _entries(
    release: Release, tip: str | None
) -> Iterator[tuple[pygit2.Commit, _StoredMove, dict[str, str]]]:
    """Each entry from `tip` back, with what later ones say its channels are called now."""
    renamed: dict[str, str] = {}
    for commit in release.ancestry(tip):
        entry = _read_entry(release, commit)
        yield commit, entry, renamed
        renamed = renamed | {old: renamed.get(new, new) for old, new in entry.renamed.items()}


def _read_entry(release: Release, commit: pygit2.Commit) -> _StoredMove:
    try:
        return _parse_entry(commit.tree[_STATE_FILE].read_raw())
    except (KeyError, OSError, pygit2.GitError, ValidationError):
        raise Damaged(f"commit {commit.id} of {release.name} is not a readable move") from None


_parse_entry = functools.lru_cache(maxsize=1024)(_StoredMove.model_validate_json)


def _move(
    release: Release,
    tag: str,
    commit: pygit2.Commit,
    entry: _StoredMove,
    ids: Mapping[str, str],
    is_last: bool,
    summary: str = "",
) -> Move:
    return Move(
        id=str(commit.id),
        tag=tag,
        time=_time(commit),
        by=entry.by,
        note=entry.note,
        summary=summary or commit.message.partition("\n")[0],
        channel=entry.channel and release.current_name(entry.channel),
        ids={release.current_name(name): id for name, id in ids.items() if name},
        holds=entry.holds,
        picks=entry.picks,
        expires=entry.expires,
        by_block=entry.by_block,
        is_last=is_last,
        release=release,
    )


def _time(commit: pygit2.Commit) -> datetime:
    return datetime.fromtimestamp(commit.commit_time, UTC)


# The older form.


class _OlderMove(NamedTuple):
    commit: pygit2.Commit
    channel: str
    snapshot: str | None


def _older_ref(channel: str, tag: str) -> str:
    return f"{_OLDER_MOVES}{channel}/{tag}"


def _older_tips(release: Release, tag: str, skip_echoes: bool) -> dict[str, str]:
    refs = (ref for ref in release.refs.names(_OLDER_MOVES) if ref.endswith(f"/{tag}"))
    tips = {_OLDER_MOVES + ref: release.refs.read(_OLDER_MOVES + ref) for ref in refs}
    tips = {ref: _without_echoes(release, id) if skip_echoes else id for ref, id in tips.items()}
    return {ref: id for ref, id in tips.items() if id}


def _without_echoes(release: Release, tip: str | None) -> str | None:
    """Drop the copies of moves that `write_echo` made.

    An echo whose move is not here is all that is left of it, and so counts as a move.
    """
    for commit in release.ancestry(tip):
        move = trailers(commit.message).get(_ECHO_OF)
        if not (move and move in release.repo.odb):
            return str(commit.id)
    return None


def _older_moves(release: Release, tag: str, record: Record, is_last: bool) -> Iterator[Move]:
    """Merge the channels' chains by time, and give each move the state of all of them."""

    def read(channel: str, tip: str | None) -> Iterator[_OlderMove]:
        for commit in release.ancestry(tip):
            if not (id := trailers(commit.message).get("Snapshot")):
                raise Damaged(f"commit {commit.id} of {release.name} is not a readable move")
            yield _OlderMove(commit, channel, None if id == "none" else id)

    tips = {ref.split("/")[2]: id for ref, id in record.items() if ref.startswith(_OLDER_MOVES)}
    state = {channel: next(read(channel, tip)).snapshot for channel, tip in tips.items()}
    chains = (read(channel, tip) for channel, tip in sorted(tips.items(), reverse=True))
    for commit, channel, id in heapq.merge(*chains, key=lambda move: -move.commit.commit_time):
        lines = commit.message.partition("\n\n")[0].split("\n")[1:]
        fields = {key: value for key, _, value in (line.partition(": ") for line in lines)}
        entry = _StoredMove(by=fields.get("by", ""), note=fields.get("note", ""), channel=channel)
        summary = f"Move {channel} to {id[:12]}" if id else f"Delete on {channel}"
        ids = {name: id for name, id in state.items() if id}
        yield _move(release, tag, commit, entry, ids, is_last, summary)
        before = read(channel, next(map(str, commit.parent_ids), None))
        state[channel], is_last = next((move.snapshot for move in before), None), False

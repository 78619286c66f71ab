"""Finding the snapshot that a user names, on one channel or on all of a release."""

import contextlib
import itertools
import sqlite3
from collections.abc import Callable, Collection, Iterable, Iterator
from datetime import UTC, datetime, timedelta

from gitmeta_format.errors import NotFound, UsageError
from gitmeta_format.names import LATEST, is_date, is_hash, is_move, is_plain_tag, split_earlier
from gitmeta_mirror.dates import parse_time
from gitmeta_mirror.history.index import Entry, Index, connect
from gitmeta_mirror.store.curated import curated_snapshots
from gitmeta_mirror.store.moves import Move
from gitmeta_mirror.store.release import Channel, Release, Snapshot
from gitmeta_mirror.store.tags import find_move, places

RECENT_MOVES = 8  # how far back a selector is followed for a client that has older metadata
_METADATA_LIFE = timedelta(days=2)  # how long dnf goes on using what it has, by default


def resolve(channel: Channel, selector: str = LATEST) -> Snapshot:
    """Find a snapshot by `latest`, a tag, its id or the start of it, a SHA-256, a date or a move.

    The SHA-256 is that of repomd.xml. A date means the last snapshot at or before it; one without
    a time includes that whole day. `TAG~N` is where a tag was N moves ago, and `latest~N` is N
    snapshots before the newest.
    """
    if selector == LATEST:
        return channel.latest
    for found in _matches(channel, selector):
        if found:
            return found
    raise NotFound(f"{channel.name} has no snapshot for {selector}")


def resolve_release(release: Release, selector: str = LATEST) -> dict[str, Snapshot]:
    """Each channel's snapshot, by channel name. A tag may lack some channels."""
    return snapshots_named(release, selector, resolve_move(release, selector))


def snapshots_named(release: Release, selector: str, move: Move | None) -> dict[str, Snapshot]:
    """As `resolve_release`, for a caller that has the selector's move already."""
    if move and move.channel and split_earlier(selector)[1]:  # each channel goes back by itself
        channels = [release.channel(each) for each in move.snapshots]
    elif move and move.snapshots:
        return move.snapshots
    else:
        channels = []
    channels = channels or release.channels()
    if not channels:
        raise NotFound(f"{release.name} has no snapshot yet")
    if is_hash(selector) and len(channels) > 1:
        raise UsageError(
            f"{selector} names a snapshot of one channel; for all of {release.name}, "
            f"give a tag, a date or {LATEST}"
        )
    return {channel.name.channel: resolve(channel, selector) for channel in channels}


def recent_states(release: Release, selector: str) -> Iterator[dict[str, Snapshot]]:
    """What the selector names now, and then what it named before each of its last changes."""
    yield (state := resolve_release(release, selector))
    if is_moving_time(selector):
        for _ in range(RECENT_MOVES):
            earlier = [name for name, snapshot in state.items() if snapshot.parent]
            if name := max(earlier, key=lambda name: state[name].time, default=None):
                state = state | {name: release.channel(name).snapshot(state[name].parent or "")}
                yield state
    elif is_plain_tag(selector) and split_earlier(selector)[0] != LATEST:
        name, back = split_earlier(selector)
        moves = itertools.islice(places(release, name), back + 1, back + 1 + RECENT_MOVES)
        yield from (move.snapshots for move in moves if move.snapshots)


def is_moving_time(selector: str) -> bool:
    """Whether it is `latest`, or a date so recent that a client may know an earlier snapshot."""
    if is_date(selector):
        return parse_time(selector, end_of_day=True) > datetime.now(UTC) - _METADATA_LIFE
    return selector == LATEST


def resolve_move(
    release: Release, selector: str, channel: str = "", alone: bool = False
) -> Move | None:
    """The move of a tag that the selector names, if it names one. See `places` for the options."""
    name, back = split_earlier(selector)
    if is_move(selector):
        return find_move(release, selector)
    if name == LATEST or is_date(name) or is_hash(name):
        return None
    return next(itertools.islice(places(release, name, channel, alone), back, None), None)


def known_repomds(channel: Channel, sha256s: Collection[str]) -> set[str]:
    """Return those of the SHA-256s of repomd.xml that one of the channel's snapshots has."""
    if not sha256s:
        return set()
    upstream = _search(
        channel, lambda s: s.repomd in sha256s, lambda i: map(i.with_repomd, sha256s)
    )
    snapshots = itertools.chain(upstream, curated_snapshots(channel))
    return {snapshot.repomd for snapshot in snapshots}.intersection(sha256s)


def _matches(channel: Channel, selector: str) -> Iterable[Snapshot | None]:
    if is_date(selector):
        moment = parse_time(selector, end_of_day=True)
        return _search(channel, lambda s: s.time <= moment, lambda i: [i.last_by(moment)])
    if is_hash(selector):
        return _by_repomd(channel, selector) if len(selector) == 64 else _by_id(channel, selector)
    name, back = split_earlier(selector)
    if name == LATEST:
        return itertools.islice(channel.history(), back, back + 1)
    move = resolve_move(channel.release, selector, channel.name.channel)
    return [move.on(channel)] if move else []


def _by_repomd(channel: Channel, sha256: str) -> Iterable[Snapshot]:
    yield from _search(channel, lambda s: s.repomd == sha256, lambda i: [i.with_repomd(sha256)])
    yield from (snapshot for snapshot in curated_snapshots(channel) if snapshot.repomd == sha256)


def _by_id(channel: Channel, start: str) -> list[Snapshot]:
    upstream = _search(channel, lambda s: s.id.startswith(start), lambda i: i.with_id(start))
    matches = list(dict.fromkeys([*upstream, *curated_snapshots(channel, start)]))
    if len(matches) > 1:
        raise UsageError(f"{start} starts the id of more than one snapshot")
    return matches


def _search(
    channel: Channel,
    fits: Callable[[Snapshot], bool],
    ask: Callable[[Index], Iterable[Entry | None]],
) -> Iterable[Snapshot]:
    """The snapshots that fit, newest first. Those that the index lacks are read from git."""
    with contextlib.suppress(sqlite3.Error), connect(channel) as index:
        if (newer := index.lacks(channel)) is not None:
            indexed = [channel.snapshot(entry.id) for entry in ask(index) if entry]
            return dict.fromkeys([*filter(fits, newer), *indexed])
    return filter(fits, channel.history())

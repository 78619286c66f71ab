"""The static files of tags: their pointers, and the packs that lead straight to them.

The pointer of a release-wide tag names its move, and a client asks its other channels by that
name. So the move's pointers are written on every channel before the tag's own changes on any.
"""

import contextlib
import itertools
from collections.abc import Iterable, Sequence

from gitmeta_format import files, static
from gitmeta_format.errors import Damaged
from gitmeta_mirror.data import Data
from gitmeta_mirror.static.bases import current_base
from gitmeta_mirror.static.shape import has_packs
from gitmeta_mirror.static.writer import SiteWriter, pointer_files
from gitmeta_mirror.store.curated import is_curated, upstream_of
from gitmeta_mirror.store.release import Channel, Snapshot
from gitmeta_mirror.store.release_tags import ReleaseMove, release_moves, release_tag_names
from gitmeta_mirror.store.tags import repair_tags, tag_moves, tag_names, unrecorded_tags

KEPT_MOVES = 32  # of each release-wide tag; these keep their pointers
_EARLIER_PLACES = 3  # a tag has direct packs from the snapshots that it named last


def serve_tag(data: Data, channels: Sequence[Channel], tag: str) -> None:
    """Let static clients see a move at once. Packs that few of them need wait for the next sync."""
    for _ in range(2 if len(channels) > 1 else 1):  # the first round cannot switch the tag yet
        for channel in channels:
            with channel.lock("static"), channel.release.writing():
                writer = SiteWriter(data, channel, has_packs(channel))
                TagFiles(writer, in_a_hurry=True).write(tag)
                writer.flush()
    for channel in channels:
        repair_tags(channel)


def finish_moves(data: Data, channel: Channel) -> None:
    """Serve each release-wide move that the channel does not show yet, on all channels.

    Such a move has just reached a replica, or its command was killed.
    """
    release = channel.release
    for tag in release_tag_names(release):
        with contextlib.suppress(Damaged):  # `check` reports that, and the pointers stay
            if not all(_shows(channel, move) for move in release_moves(release, tag, 1)):
                serve_tag(data, release.readable_channels(), tag)


def _shows(channel: Channel, move: ReleaseMove) -> bool:
    texts = map(files.read_file, pointer_files(channel, move.tag))
    if channel.name.channel not in move.ids:
        return not any(texts)
    return all(move.selector.encode() in text for text in texts)


class TagFiles:
    """Writes the files of one channel's tags. In a hurry, it makes only the most needed packs."""

    def __init__(self, writer: SiteWriter, in_a_hurry: bool = False) -> None:
        self._writer = writer
        self._channel = writer.channel
        self._hurry = in_a_hurry
        base = None if writer.shape.lean else current_base(self._channel)
        history = self._channel.history() if base else ()
        self._base = next((s for s in history if base and s.sequence == base.sequence), None)

    def write_all(self) -> bool:
        """Returns False if some tag cannot be read, so that its files must not be removed."""
        whole = not unrecorded_tags(self._channel)
        for tag in tag_names(self._channel):
            try:
                self.write(tag)
            except Damaged:
                whole = False
        return whole

    def write(self, tag: str) -> None:
        writer, channel = self._writer, self._channel
        named = [move.snapshot for move in tag_moves(channel, tag, 2 * _EARLIER_PLACES + 1)]
        moves = release_moves(channel.release, tag, 1 if self._hurry else KEPT_MOVES)
        current = moves[0].on(channel) if moves else next(iter(named), None)
        if current and not writer.can_show(current):
            writer.wanted.update(pointer_files(channel, tag))  # a sync is about to show it
            return
        direct = self._write_packs(named if named[:1] == [current] else [current, *named])
        for move in moves:
            if (snapshot := move.on(channel)) and writer.can_show(snapshot):
                starts = direct.get(snapshot, ())
                writer.point(snapshot, move.selector, direct=starts, step=move.selector)
        if current:
            writer.point(current, current.id, current.repomd, direct=direct[current])
        if moves:
            writer.flush()
            if not _is_ready(moves[0]):
                writer.wanted.update(pointer_files(channel, tag))
                return
        if current:
            step = moves[0].selector if moves else ""
            writer.point(current, tag, direct=direct[current], step=step)
        else:
            for path in pointer_files(channel, tag):
                files.remove(path)

    def _write_packs(self, named: list[Snapshot | None]) -> dict[Snapshot, list[Snapshot]]:
        """Returns the snapshots that have direct packs, for each place that the tag last had.

        The packs into earlier places are kept for clients in the middle of a run, but not made.
        """
        direct: dict[Snapshot, list[Snapshot]] = {}
        for age, end in enumerate(named[: 1 if self._hurry else _EARLIER_PLACES + 1]):
            if end and end not in direct:
                earlier = list(filter(None, named[age + 1 : age + 1 + _EARLIER_PLACES]))
                origin = upstream_of(self._channel, end)
                starts = dict.fromkeys(filter(None, [*earlier, origin, self._base]))
                starts.pop(end, None)
                made = () if age else self._urgent(earlier, origin) if self._hurry else starts
                direct[end] = [s for s in starts if self._writer.direct(s, end, s in made)]
                if not age:
                    self._writer.roots(end)
        return direct

    def _urgent(self, earlier: list[Snapshot], origin: Snapshot) -> Iterable[Snapshot | None]:
        """The starts of the packs that most clients need, or that no steps can stand in for."""
        has_steps = self._base and static.route(self._base.sequence, origin.sequence) is not None
        curated = filter(is_curated, earlier)
        return list(
            itertools.chain(earlier[:1], curated, [origin], [] if has_steps else [self._base])
        )


def _is_ready(move: ReleaseMove) -> bool:
    """Whether every channel in the move has its pointer for it."""
    channels = map(move.release.channel, move.ids)
    return all(pointer_files(channel, move.selector)[-1].exists() for channel in channels)

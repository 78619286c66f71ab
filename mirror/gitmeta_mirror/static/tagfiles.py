"""A tag's static files: its pointers, and the packs that lead straight to them."""

import contextlib
import itertools
from collections.abc import Iterable

from gitmeta_format import files, static
from gitmeta_format.errors import BadData, Damaged
from gitmeta_format.tree import tag_ref
from gitmeta_mirror.static.bases import current_base
from gitmeta_mirror.static.writer import SiteWriter, pointer_files
from gitmeta_mirror.store import taglog
from gitmeta_mirror.store.curated import is_curated, upstream_of
from gitmeta_mirror.store.moves import Move
from gitmeta_mirror.store.release import Channel, Snapshot
from gitmeta_mirror.store.tags import changes, unrecorded_tags

KEPT_MOVES = 32  # of each tag; these keep their pointers
_EARLIER_PLACES = 3  # a tag has direct packs from the snapshots that it named last
_MOST_MOVES_READ = 256  # in search of those places


def says(pointer: bytes, snapshot: Snapshot, move: str) -> bool:
    """Whether the text of a pointer leads to this snapshot and names this move."""
    with contextlib.suppress(BadData):
        found = static.parse_pointer(pointer)
        is_there = found.sequence == snapshot.sequence and found.repomd == snapshot.repomd
        return is_there and found.move == move
    return False


def shows(channel: Channel, tag: str, move: Move | None) -> bool:
    """Whether the channel's pointers for a tag lead to where this move has put it."""
    texts = map(files.read_file, pointer_files(channel, tag))
    if move and (snapshot := move.on(channel)):
        return all(says(text, snapshot, move.joint_selector) for text in texts)
    return not any(texts)


def withdraw(channel: Channel, tag: str) -> None:
    """Remove a tag's pointers. The service then answers for them from the record."""
    for path in pointer_files(channel, tag):
        files.remove(path)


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
        lost = unrecorded_tags(self._channel)
        whole = not lost
        for tag in sorted({*taglog.tag_names(self._channel.release)} - {*lost}):
            try:
                self.write(tag)
            except Damaged:
                whole = False
        return whole

    def write(self, tag: str) -> None:
        """Have the tag's pointers and its git tag say what its record says."""
        channel = self._channel
        recent, direct = self.stage(tag)
        current = recent[0].on(channel) if recent else None
        if current and current not in direct:
            self._writer.wanted.update(pointer_files(channel, tag))  # a sync is about to show it
            return
        if recent:
            taglog.write_echo(recent[0], channel)
        refs, ref = channel.release.refs, tag_ref(channel.name.channel, tag)
        if not (current and refs.names_a_commit(ref) and refs.read(ref) == current.id):
            refs.write(ref, current.id if current else None)
        if current:
            self._writer.point(current, tag, direct=direct[current], move=recent[0].joint_selector)
        else:
            withdraw(channel, tag)

    def stage(
        self, tag: str, record: taglog.Record | None = None
    ) -> tuple[list[Move], dict[Snapshot, list[Snapshot]]]:
        """Write all of a tag's files but its own pointers, so that no client sees a change yet.

        Returns its recent moves, and the starts of the direct packs into its recent places.
        """
        writer, channel = self._writer, self._channel
        every_move = taglog.moves(channel.release, tag, record)
        moves, again = itertools.tee(itertools.islice(every_move, _MOST_MOVES_READ))
        recent = list(itertools.islice(moves, 1 if self._hurry else KEPT_MOVES))
        places = itertools.chain(recent[:1], changes(again, channel.name.channel))
        named = (snapshot for snapshot, _ in itertools.groupby(m.on(channel) for m in places))
        shown = (s if s and writer.can_show(s) else None for s in named)
        direct = self._write_packs(list(itertools.islice(shown, 2 * _EARLIER_PLACES + 1)))
        for move in recent:
            if (snapshot := move.on(channel)) and writer.can_show(snapshot):
                names = [move.joint_selector] if move.joint_selector else []
                writer.point(
                    snapshot, *names, direct=direct.get(snapshot, ()), move=move.joint_selector
                )
                if move is recent[0]:
                    writer.point(snapshot, snapshot.id, snapshot.repomd, direct=direct[snapshot])
        return recent, direct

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
                self._writer.roots(end)
        return direct

    def _urgent(self, earlier: list[Snapshot], origin: Snapshot) -> Iterable[Snapshot | None]:
        """The starts of the packs that most clients need, or that no deltas can stand in for."""
        has_deltas = self._base and static.route(self._base.sequence, origin.sequence) is not None
        curated = filter(is_curated, earlier)
        return list(
            itertools.chain(earlier[:1], curated, [origin], [] if has_deltas else [self._base])
        )

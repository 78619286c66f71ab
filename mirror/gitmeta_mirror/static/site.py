"""A channel's static files: work out which should exist, make those, and remove the rest."""

import contextlib
import itertools
from pathlib import Path

from gitmeta_format import files, static
from gitmeta_format.errors import BadData
from gitmeta_format.static import Pointer
from gitmeta_format.tree import VIEWS
from gitmeta_mirror.data import Data
from gitmeta_mirror.static.bases import LONGEST_CHAIN, current_base
from gitmeta_mirror.static.shape import LEAN_WINDOW, offers_packages
from gitmeta_mirror.static.tagfiles import TagFiles
from gitmeta_mirror.static.writer import SiteWriter, pointer_files
from gitmeta_mirror.store.release import Channel, Snapshot
from gitmeta_mirror.store.status import read_status
from gitmeta_mirror.store.views import view_commit

WINDOW = LONGEST_CHAIN + static.LONGEST_DELTA  # snapshots that keep their deltas and pointers


def find_pointer(data: Data, channel: Channel, view: str, snapshot: Snapshot) -> Pointer:
    """A pointer to any snapshot, also one that has no file."""
    commit, packages = view_commit(channel, view, snapshot), offers_packages(data, channel)
    return Pointer(commit, snapshot.sequence, snapshot.repomd, packages=packages)


def update_site(data: Data, channel: Channel, packs: bool = True) -> None:
    """Make all that is missing. Clients wait for the newest delta, so it is served first."""
    with channel.lock("static"), channel.release.writing():
        writer = SiteWriter(data, channel, packs)
        window = _RecentSnapshots(writer)
        window.serve_newest()
        window.write()
        all_tags_known = TagFiles(writer).write_all()
        writer.flush()
        if all_tags_known:
            _remove_unwanted(writer)


class _RecentSnapshots:
    """The recent snapshots, which have deltas between them and pointers to them."""

    def __init__(self, writer: SiteWriter) -> None:
        self._writer = writer
        self._channel = writer.channel
        self._lean = writer.shape.lean
        recent = itertools.islice(self._channel.history(), LEAN_WINDOW if self._lean else WINDOW)
        self._snapshots = {s.sequence: s for s in recent if writer.can_show(s)}  # newest first
        if self._lean:
            self._start_at(self._oldest_served())

    def serve_newest(self) -> None:
        for number, newest in itertools.islice(self._snapshots.items(), 1):
            if not all(path.exists() for path in pointer_files(self._channel, newest.repomd)):
                if before := self._snapshots.get(number - 1):
                    self._writer.delta(before, newest)
                self._writer.point(newest, newest.repomd)
                self._point_head()
                self._writer.flush()

    def write(self) -> None:
        room = self._room_for_deltas()
        for number, start in self._snapshots.items():
            spans = [*static.spans_from(number), *([] if self._lean else [-1])]
            ends = filter(None, (self._snapshots.get(number + span) for span in spans))
            deltas = [path for end in ends for path in self._writer.delta(start, end)]
            if room is not None and (room := room - _size(deltas)) < 0:
                self._writer.wanted.difference_update(deltas)
                self._start_at(number + 1)
                break
            self._writer.roots(start)
        for snapshot in reversed(self._snapshots.values()):  # upstream may repeat a repomd.xml
            self._writer.point(snapshot, snapshot.repomd, *([] if self._lean else [snapshot.id]))
        self._point_head()

    def _point_head(self) -> None:
        for newest in itertools.islice(self._snapshots.values(), 1):
            checked, oldest = int(read_status(self._channel).checked), min(self._snapshots)
            base = None if self._lean else current_base(self._channel)
            self._writer.point_head(newest, checked, oldest if oldest > 1 else 0, base)

    def _room_for_deltas(self) -> int | None:
        """The bytes that a lean channel's deltas may take, which is what its repodata takes."""
        if not self._lean:
            return None
        records = self._channel.tree(self._channel.latest).repomd.records.values()
        return sum(record.size or 0 for record in records) or None

    def _oldest_served(self) -> int:
        """The deltas before this snapshot were dropped for lack of room, and are not made again."""
        head = self._channel.release.static / static.head_path(self._channel.name.channel, VIEWS[0])
        with contextlib.suppress(BadData):
            oldest = static.parse_pointer(files.read_file(head)).oldest
            return oldest if oldest in self._snapshots else 0
        return 0

    def _start_at(self, oldest: int) -> None:
        self._snapshots = {n: snapshot for n, snapshot in self._snapshots.items() if n >= oldest}


def _size(paths: list[Path]) -> int:
    return sum(path.stat().st_size for path in paths if path.exists())


def _remove_unwanted(writer: SiteWriter) -> None:
    folder = writer.channel.release.static / writer.channel.name.channel
    for path in {*folder.glob("*/*/[!.]*"), *folder.glob("*/head")} - writer.wanted:
        is_base = path.parent.name == "packs" and path.name.startswith("base-")
        if writer.shape.lean or not is_base:
            files.remove(path)

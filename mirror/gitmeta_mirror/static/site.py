"""A channel's static files: work out which should exist, make those, and remove the rest."""

import contextlib
import itertools
from collections.abc import Iterator
from pathlib import Path

from gitmeta_format import files, static
from gitmeta_format.errors import BadData
from gitmeta_format.static import Pointer
from gitmeta_format.tree import VIEWS
from gitmeta_mirror.data import Data
from gitmeta_mirror.static.bases import LONGEST_CHAIN, current_base
from gitmeta_mirror.static.packs import Leg, write_legs, write_root
from gitmeta_mirror.static.shape import LEAN_WINDOW, shape_of
from gitmeta_mirror.store.release import Channel, Snapshot
from gitmeta_mirror.store.status import read_status
from gitmeta_mirror.store.tags import list_tags, tag_moves
from gitmeta_mirror.store.views import ViewCommits, view_commit

WINDOW = LONGEST_CHAIN + static.LONGEST_STEP  # snapshots that keep their steps and pointers
_TAG_MOVES = 4  # a tag has direct packs from the snapshots that it last named


def pointer_to(data: Data, channel: Channel, snapshot: Snapshot, commit: str) -> Pointer:
    settings = data.settings.channel(channel.name)
    keeps_packages = bool(settings and settings.keep_packages)
    return Pointer(commit, snapshot.sequence, snapshot.repomd, packages=keeps_packages)


def find_pointer(data: Data, channel: Channel, view: str, snapshot: Snapshot) -> Pointer:
    """A pointer to any snapshot, also one that has no file."""
    return pointer_to(data, channel, snapshot, view_commit(channel, view, snapshot))


def update_site(data: Data, channel: Channel, packs: bool = True) -> None:
    """Make all that is missing. Clients wait for the newest step, so it is served first."""
    with channel.lock("static"), channel.release.writing():
        site = _Site(data, channel, packs)
        site.serve_newest()
        site.serve_window()
        site.serve_tags()
        site.write_heads()
        site.remove_the_rest()


class _Site:
    """Writes a channel's files, packs before the pointers to them, and notes which are wanted."""

    def __init__(self, data: Data, channel: Channel, packs: bool) -> None:
        self._data = data
        self._channel = channel
        self._name = channel.name.channel
        self._root = channel.release.static
        self._packs = packs
        self._shape = shape_of(channel)
        self._commits = {view: ViewCommits(channel, view) for view in self._shape.views}
        self._base = None if self._shape.lean else current_base(channel)
        self._wanted: set[Path] = set()
        self._pointers: dict[Path, Pointer] = {}
        history = itertools.islice(channel.history(), LEAN_WINDOW if self._shape.lean else WINDOW)
        shown = (s for s in history if all(view.has(s) for view in self._commits.values()))
        self._window = {snapshot.sequence: snapshot for snapshot in shown}  # newest first
        if self._shape.lean:
            self._cut_window(self._oldest_served())

    def serve_newest(self) -> None:
        for number, snapshot in itertools.islice(self._window.items(), 1):
            if number - 1 in self._window:
                self._step(number - 1, 1)
            paths = (static.pointer_path(self._name, v, snapshot.repomd) for v in self._commits)
            if not all((self._root / path).exists() for path in paths):
                self._point(snapshot, snapshot.repomd)
                self.write_heads()

    def serve_window(self) -> None:
        room = self._room_for_steps()
        for number, snapshot in list(self._window.items()):
            spans = [span for span in self._spans_from(number) if number + span in self._window]
            steps = [path for span in spans for path in self._step(number, span)]
            if room is not None and (room := room - _size(steps)) < 0:
                self._wanted.difference_update(steps)
                self._cut_window(number + 1)
                break
            self._write_roots(snapshot)
        for snapshot in reversed(self._window.values()):  # upstream may repeat a repomd.xml
            self._point(snapshot, snapshot.repomd, *([] if self._shape.lean else [snapshot.id]))

    def serve_tags(self) -> None:
        for tag, snapshot in list_tags(self._channel).items():
            earlier = [move.snapshot for move in tag_moves(self._channel, tag, _TAG_MOVES)]
            base = self._window.get(self._base.sequence) if self._base else None
            starts = [start for start in dict.fromkeys([*earlier, base]) if start]
            starts = [start for start in starts if start != snapshot]
            for start in starts:
                self._direct(start, snapshot)
            self._write_roots(snapshot)
            self._point(snapshot, tag, snapshot.id, snapshot.repomd, starts=starts)

    def write_heads(self) -> None:
        self._flush()
        checked, oldest = int(read_status(self._channel).checked), min(self._window, default=0)
        for snapshot in itertools.islice(self._window.values(), 1):
            for view, commits in self._commits.items():
                base = self._base
                head = pointer_to(self._data, self._channel, snapshot, commits[snapshot])._replace(
                    checked=checked,
                    oldest=oldest if oldest > 1 else 0,
                    base=base and base._replace(layers=base.layers[: VIEWS.index(view) + 1]),
                )
                self._pointers[self._root / static.head_path(self._name, view)] = head
        self._flush()

    def remove_the_rest(self) -> None:
        folder = self._root / self._name
        for path in {*folder.glob("*/*/[!.]*"), *folder.glob("*/head")} - self._wanted:
            is_base = path.parent.name == "packs" and path.name.startswith("base-")
            if self._shape.lean or not is_base:
                files.remove(path)

    def _spans_from(self, number: int) -> Iterator[int]:
        yield from static.spans_from(number)
        if not self._shape.lean:
            yield -1

    def _room_for_steps(self) -> int | None:
        """The bytes that a lean channel's steps may take, which is what its repodata takes."""
        if not self._shape.lean:
            return None
        records = self._channel.tree(self._channel.latest).repomd.records.values()
        return sum(record.size or 0 for record in records) or None

    def _oldest_served(self) -> int:
        """Steps before this snapshot were dropped for lack of room, and are not made again."""
        with contextlib.suppress(BadData):
            path = self._root / static.head_path(self._name, VIEWS[0])
            oldest = static.parse_pointer(files.read_file(path)).oldest
            return oldest if oldest in self._window else 0
        return 0

    def _cut_window(self, oldest: int) -> None:
        self._window = {number: s for number, s in self._window.items() if number >= oldest}

    def _step(self, number: int, span: int) -> list[Path]:
        start, end = self._window[number], self._window[number + span]
        legs = [
            Leg(
                of[start], of[end], self._root / static.step_path(self._name, view, of[start], span)
            )
            for view, of in self._commits.items()
        ]
        return self._write_legs(legs)

    def _direct(self, start: Snapshot, end: Snapshot) -> None:
        legs = [
            Leg(of[start], of[end], self._direct_path(view, start, end))
            for view, of in self._commits.items()
        ]
        self._write_legs(legs)

    def _direct_path(self, view: str, start: Snapshot, end: Snapshot) -> Path:
        commits = self._commits[view]
        return self._root / static.direct_path(self._name, view, commits[start], commits[end])

    def _write_legs(self, legs: list[Leg]) -> list[Path]:
        self._wanted.update(leg.target for leg in legs)
        if self._packs:
            write_legs(self._channel.release, [leg for leg in legs if not leg.target.exists()])
        return [leg.target for leg in legs]

    def _write_roots(self, snapshot: Snapshot) -> None:
        for view, commits in self._commits.items():
            path = self._root / static.root_path(self._name, view, commits[snapshot])
            self._wanted.add(path)
            if self._packs and not path.exists():
                write_root(self._channel.release, commits[snapshot], path)

    def _point(self, to: Snapshot, *selectors: str, starts: list[Snapshot] | None = None) -> None:
        for view, commits in self._commits.items():
            ready = (s for s in starts or () if self._direct_path(view, s, to).exists())
            direct = tuple(sorted(static.short(commits[start]) for start in ready))
            pointer = pointer_to(self._data, self._channel, to, commits[to])._replace(direct=direct)
            for selector in selectors:
                self._pointers[self._root / static.pointer_path(self._name, view, selector)] = (
                    pointer
                )

    def _flush(self) -> None:
        for path, pointer in self._pointers.items():
            files.write_file(path, static.render_pointer(pointer))
        self._wanted.update(self._pointers)
        self._pointers.clear()


def _size(paths: list[Path]) -> int:
    return sum(path.stat().st_size for path in paths if path.exists())

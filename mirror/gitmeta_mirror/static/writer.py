"""Writing a channel's packs and pointers in all of its views, and noting which are wanted."""

from collections.abc import Iterable
from pathlib import Path

from gitmeta_format import files, static
from gitmeta_format.names import is_hash
from gitmeta_format.static import Base, Pointer
from gitmeta_format.tree import VIEWS
from gitmeta_mirror.data import Data
from gitmeta_mirror.static.packs import Leg, write_legs, write_root
from gitmeta_mirror.static.shape import offers_packages, shape_of
from gitmeta_mirror.store.release import Channel, Snapshot
from gitmeta_mirror.store.views import ViewCommits


class SiteWriter:
    """Packs are written at once, unless they exist. Pointers wait for `flush`, and so follow them.

    The caller holds the channel's static lock, and the release's `writing`.
    """

    def __init__(self, data: Data, channel: Channel, packs: bool) -> None:
        self.channel = channel
        self.shape = shape_of(channel)
        self.wanted: set[Path] = set()
        self._name = channel.name.channel
        self._root = channel.release.static
        self._packs = packs
        self._packages = offers_packages(data, channel)
        self._views = {view: ViewCommits(channel, view) for view in self.shape.views}
        self._pointers: dict[Path, Pointer] = {}

    def can_show(self, snapshot: Snapshot) -> bool:
        """Whether every view has reached the snapshot."""
        return all(commits.find(snapshot) for commits in self._views.values())

    def delta(self, start: Snapshot, end: Snapshot) -> list[Path]:
        span = end.sequence - start.sequence
        paths = [static.delta_path(self._name, v, of[start], span) for v, of in self._views.items()]
        return self._legs(start, end, [self._root / path for path in paths], make=True)

    def direct(self, start: Snapshot, end: Snapshot, make: bool) -> bool:
        """Keep or make the packs straight from one snapshot to another. True if they exist."""
        paths = [
            self._root / static.direct_path(self._name, view, commits[start], commits[end])
            for view, commits in self._views.items()
        ]
        return all(path.exists() for path in self._legs(start, end, paths, make))

    def roots(self, snapshot: Snapshot) -> None:
        for view, commits in self._views.items():
            path = self._root / static.root_path(self._name, view, commits[snapshot])
            self.wanted.add(path)
            if self._packs and not path.exists():
                write_root(self.channel.release, commits[snapshot], path)

    def point(
        self, to: Snapshot, *selectors: str, direct: Iterable[Snapshot] = (), move: str = ""
    ) -> None:
        starts = list(direct)
        for view, commits in self._views.items():
            shorts = tuple(sorted(static.short(commits[start]) for start in starts))
            pointer = self._pointer(view, to)._replace(direct=shorts, move=move)
            for selector in selectors:
                path = self._root / static.pointer_path(self._name, view, selector)
                origin = "" if is_hash(selector) else self.channel.origin
                self._pointers[path] = pointer._replace(origin=origin)

    def point_head(self, to: Snapshot, checked: int, oldest: int, base: Base | None) -> None:
        for view in self._views:
            layers = base and base._replace(layers=base.layers[: VIEWS.index(view) + 1])
            head = self._pointer(view, to)._replace(checked=checked, oldest=oldest, base=layers)
            self._pointers[self._root / static.head_path(self._name, view)] = head

    def flush(self) -> None:
        """Write the pointers that are waiting, heads last."""
        for path in sorted(self._pointers, key=lambda path: path.name == "head"):
            files.write_file(path, static.render_pointer(self._pointers[path]))
        self.wanted.update(self._pointers)
        self._pointers.clear()

    def _pointer(self, view: str, to: Snapshot) -> Pointer:
        return Pointer(self._views[view][to], to.sequence, to.repomd, packages=self._packages)

    def _legs(self, start: Snapshot, end: Snapshot, paths: list[Path], make: bool) -> list[Path]:
        self.wanted.update(paths)
        if make and self._packs:
            views = zip(self._views.values(), paths, strict=True)
            legs = [Leg(of[start], of[end], path) for of, path in views if not path.exists()]
            write_legs(self.channel.release, legs)
        return paths


def pointer_files(channel: Channel, selector: str) -> list[Path]:
    """Where the channel's pointers for a selector are, or would be, in each of its views."""
    paths = (
        static.pointer_path(channel.name.channel, v, selector) for v in shape_of(channel).views
    )
    return [channel.release.static / path for path in paths]

"""Which module streams a package belongs to. A fix concerns only those of its own streams."""

import itertools
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

from gitmeta_format.tree import SnapshotTree
from gitmeta_mirror.rpm.changes import Package, parse_nevra
from gitmeta_mirror.rpm.modules import Module, read_modules


class Stream(NamedTuple):
    id: str  # NAME:STREAM
    requires: Mapping[str, list[str]] = {}  # the streams that a build is for; empty if unknown

    @property
    def module(self) -> str:
        return self.id.partition(":")[0]

    def goes_with(self, other: "Stream") -> bool:
        """Whether both are one stream, and not built for different streams of another module."""
        both = ((self.requires[name], other.requires.get(name)) for name in self.requires)
        return self.id == other.id and not any(a and b and {*a}.isdisjoint(b) for a, b in both)


def share_a_stream(ours: Collection[Stream], theirs: Collection[Stream]) -> bool:
    """Whether two packages have a stream in common.

    Two packages of no module count as being in one stream.
    """
    return any(a.goes_with(b) for a in ours for b in theirs) or not (ours or theirs)


class Streams:
    """What some snapshots' modules.yaml files say. None is read until it is needed."""

    def __init__(self, trees: Iterable[SnapshotTree]) -> None:
        self._unread, self._seen = list(trees), set[str | None]([None])
        self._by_name: dict[str, dict[str, list[Module]]] = defaultdict(lambda: defaultdict(list))
        self._defaults: dict[str, str] = {}

    def add(self, tree: SnapshotTree) -> None:
        self._unread.append(tree)

    def is_modular(self, name: str) -> bool:
        return bool(self._named(name))

    def is_unlisted(self, package: Package) -> bool:
        """Whether some module has a package of this name, and none has this one."""
        return bool(named := self._named(package.name)) and package.nevra not in named

    def of(self, package: Package, stated: Collection[str] = ()) -> list[Stream]:
        """Return the streams that a package belongs to.

        `stated` has the streams for which an advisory lists the package.
        """
        named = self._named(package.name)
        builds = [b for b in named.get(package.nevra, ()) if not stated or b.stream_id in stated]
        if builds or stated or ".module" not in package.release:
            return [Stream(b.stream_id, b.requires) for b in builds] or list(map(Stream, stated))
        # Nothing lists it, so it is taken to be of the streams with the closest version.
        closeness = {n: _shared_parts(package.version, parse_nevra(n).version) for n in named}
        closest = (n for n in named if closeness[n] == max(closeness.values()))
        return [Stream(id) for id in sorted({b.stream_id for n in closest for b in named[n]})]

    def enabled(self, installed: Iterable[Collection[Stream]]) -> set[str]:
        """The streams that a machine with packages of these streams may have enabled."""
        by_module: dict[str, list[set[str]]] = defaultdict(list)
        for streams in installed:
            for module in {stream.module for stream in streams}:
                by_module[module].append({s.id for s in streams if s.module == module})
        self._read()
        found = {id for module, id in self._defaults.items() if module not in by_module}
        for choices in by_module.values():
            found |= choices[0].intersection(*choices) or set().union(*choices)
        return found

    def companions(self, package: Package) -> set[str]:
        """The names of the packages in the module builds that list this one."""
        builds = self._named(package.name).get(package.nevra, ())
        return {name for build in builds for name in build.names}

    def _named(self, name: str) -> Mapping[str, list[Module]]:
        self._read()
        return self._by_name.get(name, {})

    def _read(self) -> None:
        while self._unread:
            tree = self._unread.pop(0)
            if tree.folder_id("modules") not in self._seen:
                self._seen.add(tree.folder_id("modules"))
                for module in read_modules("a channel", tree):
                    if module.is_defaults and module.stream:
                        self._defaults.setdefault(module.name, module.stream_id)
                    for nevra in (nevra for nevra in module.nevras if nevra.count("-") > 1):
                        self._by_name[nevra.rsplit("-", 2)[0]][nevra].append(module)


def _shared_parts(one: str, other: str) -> int:
    """How many leading parts two versions have in common."""
    pairs = zip(one.split("."), other.split("."), strict=False)
    return len(list(itertools.takewhile(lambda pair: pair[0] == pair[1], pairs)))

"""Which module builds a machine sees, given the streams that it has enabled."""

import itertools
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence

from gitmeta_mirror.rpm.modules import Module

# What a machine has chosen: a stream for some modules, or "" for one that it has disabled.
Streams = tuple[tuple[str, str], ...]

_MOST_COMBINATIONS = 64


class Modules:
    """The documents that one machine finds in the modules.yaml of its channels."""

    def __init__(self, documents: Sequence[Module]) -> None:
        self.builds = sorted((m for m in documents if m.is_build), key=lambda build: build.order)
        self.defaults = {m.name: m.stream for m in documents if m.is_defaults and m.stream}
        self._by_name: dict[str, list[Module]] = {}
        for build in self.builds:
            self._by_name.setdefault(build.name, []).append(build)

    def active(self, chosen: Streams) -> list[Module]:
        """The builds whose packages dnf shows, oldest first."""
        enabled = dict(chosen)
        for name, _ in chosen:
            self._enable_required(name, enabled)
        by_default = [name for name in self.defaults if name not in enabled]
        enabled = self.defaults | enabled
        for name in by_default:
            self._enable_required(name, enabled)
        return [b for b in self.builds if enabled.get(b.name) == b.stream and _fits(b, enabled)]

    def showing(self, build: Module) -> Streams:
        """Return the streams that a machine usually has enabled if it uses this build."""
        chosen = dict(self._required(build, {}))
        return tuple(sorted((chosen | {build.name: build.stream}).items()))

    def choices(self, builds: Iterable[Module]) -> set[Streams]:
        """What machines may have chosen of these builds' modules, and of those that they require.

        That is every combination, or where those are too many, each build's usual choice.
        """
        builds = list(builds)
        names = {name for build in builds for name in (build.name, *build.requires)}
        options = [
            [(name, stream) for stream in {"", *(build.stream for build in self._by_name[name])}]
            for name in sorted(names & self._by_name.keys())
        ]
        if math.prod(map(len, options)) > _MOST_COMBINATIONS:
            return set(map(self.showing, builds))
        return {chosen for chosen in itertools.product(*options) if self._is_possible(chosen)}

    def lacking(self, build: Module, others: "Modules") -> Iterator[Module]:
        """For each module that the build requires and cannot have here, a build of `others`."""
        enabled = dict(others.showing(build))
        for name in build.requires:
            ours, theirs = (
                [b for b in side._by_name.get(name, ()) if _go_together(build, b, enabled)]
                for side in (self, others)
            )
            if theirs and not ours:
                yield max(reversed(theirs), key=lambda each: each.stream == enabled.get(name))

    def _enable_required(self, name: str, enabled: dict[str, str]) -> None:
        """Enable what a stream's newest build requires, as dnf does without being asked."""
        builds = (b for b in self._by_name.get(name, ()) if b.stream == enabled[name])
        fitting = [build for build in builds if _fits(build, enabled)]
        usual = self.defaults | enabled
        for build in sorted(fitting, key=lambda build: _fits(build, usual))[-1:]:
            required = dict(self._required(build, enabled))
            enabled |= required
            for other in required:
                self._enable_required(other, enabled)

    def _required(self, build: Module, enabled: Mapping[str, str]) -> Iterator[tuple[str, str]]:
        """A stream for each module that the build requires and that is not yet decided."""
        for name in (name for name in build.requires if name not in enabled):
            streams = [
                self.defaults.get(name, ""),
                *(b.stream for b in self._by_name.get(name, ())),
            ]
            allowed = (stream for stream in streams if build.allows(name, stream))
            yield from ((name, stream) for stream in itertools.islice(allowed, 1))

    def _is_possible(self, chosen: Streams) -> bool:
        active = {(build.name, build.stream) for build in self.active(chosen)}
        return all(choice in active for choice in chosen if choice[1])


def _fits(build: Module, enabled: Mapping[str, str]) -> bool:
    return all(build.allows(name, enabled[name]) for name in build.requires if name in enabled)


def _go_together(build: Module, required: Module, enabled: Mapping[str, str]) -> bool:
    return build.allows(required.name, required.stream) and _fits(required, enabled)

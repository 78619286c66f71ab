"""The packages and advisories of a release, as the history index has them."""

import contextlib
import functools
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from datetime import datetime

from gitmeta_mirror.audit.streams import Stream, Streams, share_a_stream
from gitmeta_mirror.fetch.variables import basearch_of
from gitmeta_mirror.history.indexer import current_index
from gitmeta_mirror.history.schema import PACKAGES
from gitmeta_mirror.rpm.advisories import Advisory
from gitmeta_mirror.rpm.changes import Package
from gitmeta_mirror.rpm.evr import version_key
from gitmeta_mirror.store.release import Release, Snapshot


@dataclass(frozen=True)
class Listed:
    """A package in a channel, or on a machine."""

    package: Package
    streams: list[Stream]
    channel: str = ""
    basearch: str = ""  # of the machines that see it; empty for all

    def can_replace(self, other: "Listed") -> bool:
        """Whether an upgrade could replace `other` with this package, if this one were newer."""
        arches = {self.package.arch, other.package.arch}
        is_seen = self.basearch == other.basearch or not (self.basearch and other.basearch)
        # An advisory may give no architecture.
        fits = len(arches) == 1 or not arches.isdisjoint(["noarch", ""])
        return is_seen and fits and share_a_stream(self.streams, other.streams)


@dataclass(frozen=True)
class Stretch:
    """The sequence numbers of the snapshots in which a channel listed something."""

    channel: str
    numbers: range


class Lists(contextlib.ExitStack):
    """What a tag lists, what upstream lists, and what upstream has listed before that."""

    def __init__(
        self, release: Release, tag: Mapping[str, Snapshot], upstream: Mapping[str, Snapshot]
    ) -> None:
        super().__init__()
        self._release, self._tag, self._upstream = release, tag, upstream
        self._indexes = {
            name: self.enter_context(current_index(release.channel(name)))
            for name in sorted({*tag, *upstream})
        }
        sides = (*upstream.items(), *tag.items())
        self.streams = Streams(release.channel(name).tree(snapshot) for name, snapshot in sides)
        self.in_tag = functools.cache(functools.partial(self._named, tag))
        self.in_upstream = functools.cache(functools.partial(self._named, upstream))
        self.known = functools.cache(self._known)
        self.history, self.time = functools.cache(self._history), functools.cache(self._time)

    def _known(self, channel: str) -> set[tuple[str, str]]:
        """The name and architecture of every package that the channel has listed."""
        snapshot = self._upstream.get(channel)
        return self._indexes[channel].names(snapshot.sequence) if snapshot else set()

    def differing_names(self) -> set[str]:
        """Return the package names for which the tag and upstream may list different builds."""
        names = set()
        for channel, index in self._indexes.items():
            old, new = (index.number(side.get(channel)) for side in (self._tag, self._upstream))
            names |= {name for name, *_ in index.listings.differing(PACKAGES, "name", old, new, "")}
        return names

    def advisories(self) -> Iterator[tuple[Advisory, Stretch, bool]]:
        """Each security advisory that stands, and whether upstream still lists it."""
        for channel, snapshot in self._upstream.items():
            for advisory, numbers in self._indexes[channel].standing_advisories(snapshot.sequence):
                if not advisory.is_retracted:
                    yield advisory, Stretch(channel, numbers), snapshot.sequence in numbers

    def is_in(self, listed: Listed, snapshot: Snapshot) -> bool:
        """Whether another of upstream's snapshots of its channel has the package."""
        stretches = (
            stretch
            for package, stretch in self.history(listed.package.name)
            if package == listed.package
        )
        return any(
            stretch.channel == listed.channel and snapshot.sequence in stretch.numbers
            for stretch in stretches
        )

    def has_advisories(self, channel: str) -> bool:
        snapshot = self._upstream.get(channel)
        return bool(snapshot and self._indexes[channel].has_advisories(snapshot.sequence))

    def unreadable_advisories(self, channel: str) -> int:
        snapshot = self._upstream.get(channel)
        return self._indexes[channel].unreadable_advisories(snapshot.sequence) if snapshot else 0

    def with_epoch(self, package: Package, is_stated: bool) -> Package:
        """Give a package of an advisory or a machine the epoch with which upstream has listed it.

        If upstream never has, and none is stated, it gets the lowest that its name has had.
        """
        known = [other for other, _ in self.history(package.name)]
        same = [p for p in known if p.version == package.version]
        builds = {p.epoch for p in same if p.release == package.release}
        if package.epoch in builds or (is_stated and (package.epoch != "0" or not builds)):
            return package
        epochs = builds or {p.epoch for p in same or known} or {"0"}
        return replace(package, epoch=min(epochs, key=version_key))

    def installed(self, package: Package, basearch: str) -> Listed:
        """A machine's package, with the epoch and the streams that `rpm -qa` does not show."""
        package = self.with_epoch(package, is_stated=bool(package.epoch))
        return Listed(package, self.streams_of(package), basearch=basearch)

    def streams_of(self, package: Package, stated: Collection[str] = ()) -> list[Stream]:
        """As `Streams.of`, also for a package whose module build upstream has since dropped."""
        if self.streams.is_unlisted(package):
            stretches = (
                stretch for p, stretch in self.history(package.name) if p.nevra == package.nevra
            )
            if stretch := next(stretches, None):
                channel = self._release.channel(stretch.channel)
                entry = self._indexes[stretch.channel].entry(stretch.numbers.start)
                self.streams.add(channel.tree(channel.snapshot(entry.id)))
        return self.streams.of(package, stated)

    def _named(self, snapshots: Mapping[str, Snapshot], name: str) -> list[Listed]:
        return [
            Listed(package, self.streams.of(package), channel, basearch_of(channel))
            for channel, snapshot in snapshots.items()
            for package in self._indexes[channel].named(
                self._indexes[channel].number(snapshot), name
            )
            if package.arch not in ("src", "nosrc")
        ]

    def _history(self, name: str) -> list[tuple[Package, Stretch]]:
        return [
            (package, Stretch(channel, numbers))
            for channel, snapshot in self._upstream.items()
            for package, numbers in self._indexes[channel].runs_of(name)
            if numbers.start <= snapshot.sequence
        ]

    def _time(self, channel: str, sequence: int) -> datetime:
        return self._indexes[channel].entry(sequence).time

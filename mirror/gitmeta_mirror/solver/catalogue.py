"""The packages of two states of a release, loaded into one libsolv pool.

The base is the state that is edited, and the donor is the one that records are taken from. A
package that both have is parsed once. The releases that this one builds on are in both.
"""

import itertools
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import solv

from gitmeta_format.errors import BadData
from gitmeta_format.tree import SnapshotTree
from gitmeta_mirror.data import Data
from gitmeta_mirror.rpm.evr import VersionKey, evr_key
from gitmeta_mirror.rpm.modules import Module, read_modules
from gitmeta_mirror.rpm.pieces import bare_record, record_key
from gitmeta_mirror.rpm.records import changed_records
from gitmeta_mirror.solver.loading import Loader, parse_records
from gitmeta_mirror.store.release import Channel, Release, Snapshot

SOURCE_ARCHES = ("src", "nosrc")


@dataclass(eq=False, slots=True)
class Rpm:
    """One package of one channel."""

    channel: str  # RELEASE/CHANNEL if it is another release's
    name: str
    evr: str
    arch: str
    pkgid: str
    id: int  # in the pool
    solvable: Any
    in_base: bool
    in_donor: bool = True
    modules: list[Module] = field(default_factory=list)  # the builds that list it

    def __str__(self) -> str:
        return f"{self.name}-{self.evr}.{self.arch}"

    def __lt__(self, other: "Rpm") -> bool:
        """Sort in the order of loading, so that equal requests give equal plans."""
        return self.id < other.id

    @property
    def order(self) -> tuple[VersionKey, ...]:
        """The keys of its epoch, version and release."""
        epoch, _, rest = self.evr.rpartition(":")
        version, _, release = rest.partition("-")
        return evr_key(epoch, version, release)

    def is_newer(self, other: "Rpm") -> bool:
        return bool(self.solvable.evrcmp(other.solvable) > 0)

    def fits(self, arch: str) -> bool:
        """Whether it can take the place of a package of this architecture."""
        both = {self.arch, arch}
        return len(both) == 1 or ("noarch" in both and both.isdisjoint(SOURCE_ARCHES))

    def replaces(self, other: "Rpm") -> bool:
        return self.name == other.name and self.fits(other.arch) and self.is_newer(other)


Item = Rpm | Module  # what a tag can list


class Catalogue:
    def __init__(
        self,
        data: Data,
        release: Release,
        base: Mapping[str, Snapshot],
        donor: Mapping[str, Snapshot],
        beneath: Iterable[tuple[Channel, Snapshot]] = (),
    ) -> None:
        """Load the packages.

        `beneath` has the snapshots of the releases that this one builds on.
        """
        self.base = {name: release.channel(name).tree(base[name]) for name in sorted(base)}
        self.donor = {n: release.channel(n).tree(donor[n]) for n in self.base if n in donor}
        self.latest = [channel.tree(channel.latest) for channel in map(release.channel, self.base)]
        self.beneath = {str(channel.name): channel.tree(snapshot) for channel, snapshot in beneath}
        self._private = {n for n in self.beneath if data.may_be_private(n.partition("/")[0])}
        self._trees = {n: (tree, self.donor.get(n)) for n, tree in self.base.items()}
        self._trees |= {name: (tree, tree) for name, tree in self.beneath.items()}
        self._loader = Loader(data, release)
        self.pool = solv.Pool()
        self.pool.setdisttype(solv.Pool.DISTTYPE_RPM)
        self.rpms: list[Rpm] = []
        self.base_modules: list[Module] = []
        self.donor_modules: list[Module] = []
        self.artifacts: dict[Module, list[Rpm]] = {}  # for every document of either state
        for channel in self._trees:
            try:
                rpms = self._load_packages(channel)
                self._load_modules(channel, rpms)
            except BadData:
                if channel not in self._private:
                    raise
                raise BadData(f"{channel.partition('/')[0]} has unreadable metadata") from None
            self.rpms += rpms
        self._by_name: dict[str, list[Rpm]] = defaultdict(list)
        for rpm in self.rpms:
            self._by_name[rpm.name].append(rpm)
        self.in_base = frozenset[Item]([*(r for r in self.rpms if r.in_base), *self.base_modules])
        self.in_donor = frozenset[Item](
            [*(r for r in self.rpms if r.in_donor), *self.donor_modules]
        )
        # By a machine's architecture: the channels that it uses, and what it can install of them.
        self.channels = self._channels_by_arch()
        self.usable = {arch: self._usable(arch) for arch in self.channels}

    def named(self, name: str) -> list[Rpm]:
        return self._by_name.get(name, [])

    def is_private(self, rpm: Rpm) -> bool:
        """Whether it is of another release, which this one's readers may be unable to see."""
        return rpm.channel in self._private

    def owners(self, paths: Collection[str]) -> Iterator[tuple[Rpm, str]]:
        """Each package whose entry in filelists has one of the paths, with that path."""
        by_pkgid = {(rpm.channel, rpm.pkgid): rpm for rpm in self.rpms}
        for channel, (tree, donor) in self._trees.items():
            for pkgid, _, path in sorted(self._loader.owners(tree, donor, paths)):
                if rpm := by_pkgid.get((channel, pkgid)):
                    yield rpm, path

    def _load_packages(self, channel: str) -> list[Rpm]:
        tree, donor = self._trees[channel]
        ours, theirs = self.pool.add_repo(channel), self.pool.add_repo(channel)
        self._loader.load_primary(ours, tree)
        rpms = _packages(ours, in_base=True)
        gone, come = _differences(tree, donor) if donor else ({r.pkgid for r in rpms}, {})
        for rpm in rpms:
            rpm.in_donor = rpm.pkgid not in gone
            come.pop(rpm.pkgid, None)
        parse_records(theirs, come.values())
        return rpms + _packages(theirs, in_base=False)

    def _load_modules(self, channel: str, rpms: list[Rpm]) -> None:
        tree, donor = self._trees[channel]
        ours = list(read_modules(channel, tree))
        same = donor and donor.folder_id("modules") == tree.folder_id("modules")
        theirs = ours if same else list(read_modules(channel, donor)) if donor else []
        self.base_modules += ours
        self.donor_modules += theirs
        builds = defaultdict(list)
        for module in dict.fromkeys(itertools.chain(ours, theirs)):
            self.artifacts[module] = []
            for nevra in module.nevras:
                builds[nevra].append(module)
        for rpm in rpms if builds else ():
            rpm.modules = builds.get(str(rpm), [])
            for module in rpm.modules:
                self.artifacts[module].append(rpm)

    def _channels_by_arch(self) -> dict[str, set[str]]:
        """Group the channels by the architecture of their machines.

        A channel serves the widest of its architectures. One that is all noarch serves all.
        """
        arches: dict[str, set[str]] = {channel: set() for channel in self._trees}
        for rpm in self.rpms:
            if rpm.arch not in ("noarch", *SOURCE_ARCHES):
                arches[rpm.channel].add(rpm.arch)
        widest = {
            channel: found.difference(*(self._run_by(arch, found) - {arch} for arch in found))
            for channel, found in arches.items()
        }
        return {
            arch: {channel for channel, found in widest.items() if arch in found or not found}
            for arch in sorted(set().union(*widest.values())) or ["noarch"]
        }

    def _usable(self, arch: str) -> frozenset[Rpm]:
        arches = self._run_by(arch, {rpm.arch for rpm in self.rpms}).difference(SOURCE_ARCHES)
        channels = self.channels[arch]
        return frozenset(r for r in self.rpms if r.arch in arches and r.channel in channels)

    def _run_by(self, arch: str, arches: set[str]) -> set[str]:
        """Keep the architectures whose packages the machine installs, as x86_64 does i686's."""
        self.pool.setarch(arch)
        return {each for each in arches if self.pool.isknownarch(self.pool.str2id(each))}


def _packages(repo: Any, in_base: bool) -> list[Rpm]:
    channel = repo.name
    return [
        Rpm(channel, s.name, s.evr, s.arch, pkgid_of(s), s.id, s, in_base) for s in repo.solvables
    ]


def pkgid_of(solvable: Any) -> str:
    checksum = solvable.lookup_checksum(solv.SOLVABLE_CHECKSUM)
    return str(checksum.hex()) if checksum else ""


def _differences(base: SnapshotTree, donor: SnapshotTree) -> tuple[set[str], dict[str, bytes]]:
    """The pkgids that only the base has, and by pkgid the donor's records that differ from its."""
    gone, come = set(), {}
    for in_donor, record in changed_records(base, donor, "primary"):
        if in_donor:
            come[record_key("primary", record)] = bare_record("primary", record)
        else:
            gone.add(record_key("primary", record))
    return gone - come.keys(), come

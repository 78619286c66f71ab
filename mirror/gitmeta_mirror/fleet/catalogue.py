"""The packages of two states of a release, loaded into one libsolv pool.

The base is the state that is edited, and the donor is the one that records are taken from. A
package that both have is parsed once.
"""

import itertools
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import solv

from gitmeta_format.errors import BadData
from gitmeta_format.tree import SnapshotTree
from gitmeta_mirror.fleet.modules import Module, read_modules
from gitmeta_mirror.fleet.pieces import bare_record, read_pieces, record_key
from gitmeta_mirror.rpm.records import changed_records
from gitmeta_mirror.store.release import Release, Snapshot

SOURCE_ARCHES = ("src", "nosrc")

_PRIMARY_START = b'<metadata xmlns:rpm="http://linux.duke.edu/metadata/rpm">'


@dataclass(eq=False, slots=True)
class Rpm:
    """One package of one channel."""

    channel: str
    name: str
    evr: str
    arch: str
    pkgid: str
    solvable: Any
    in_base: bool
    in_donor: bool = True
    modules: list[Module] = field(default_factory=list)  # the builds that list it

    def __str__(self) -> str:
        return f"{self.name}-{self.evr}.{self.arch}"

    @property
    def line(self) -> tuple[str, str, str]:
        """What it has in common with the versions that replace it, or that it replaces."""
        return self.name, self.arch, self.modules[0].stream if self.modules else ""

    def is_newer(self, other: "Rpm") -> bool:
        return bool(self.solvable.evrcmp(other.solvable) > 0)


class Catalogue:
    def __init__(
        self, release: Release, base: Mapping[str, Snapshot], donor: Mapping[str, Snapshot]
    ) -> None:
        self.base = {name: release.channel(name).tree(s) for name, s in base.items()}
        self.donor = {name: release.channel(name).tree(donor[name]) for name in base & donor.keys()}
        self.pool = solv.Pool()
        self.pool.setdisttype(solv.Pool.DISTTYPE_RPM)
        # As in dnf, a package can be installed for both x86_64 and i686.
        self.pool.set_flag(solv.Pool.POOL_FLAG_IMPLICITOBSOLETEUSESCOLORS, 1)
        self.rpms: list[Rpm] = []
        self.base_modules: list[Module] = []
        self.donor_modules: list[Module] = []
        for channel in self.base:
            rpms = self._load_packages(channel)
            self._load_modules(channel, rpms)
            self.rpms += rpms
        self._by_name: dict[str, list[Rpm]] = defaultdict(list)
        for rpm in self.rpms:
            self._by_name[rpm.name].append(rpm)
        self.machines = self._machines()

    def named(self, name: str) -> list[Rpm]:
        return self._by_name.get(name, [])

    def versions(self, rpm: Rpm) -> list[Rpm]:
        """The package's other versions, in all channels that one machine would use together."""
        together = {c for used in self.machines.values() if rpm.channel in used for c in used}
        others = (other for other in self.named(rpm.name) if other is not rpm)
        return [other for other in others if other.line == rpm.line and other.channel in together]

    def artifacts(self, module: Module) -> list[Rpm]:
        names = {artifact.rsplit("-", 2)[0] for artifact in module.artifacts}
        return [rpm for name in sorted(names) for rpm in self.named(name) if module in rpm.modules]

    def _load_packages(self, channel: str) -> list[Rpm]:
        tree, donor = self.base[channel], self.donor.get(channel)
        rpms = self._parse(channel, (piece.data for piece in read_pieces(tree, "primary")), True)
        gone, come = _differences(tree, donor) if donor else ({r.pkgid for r in rpms}, {})
        for rpm in rpms:
            rpm.in_donor = rpm.pkgid not in gone
            come.pop(rpm.pkgid, None)
        return rpms + self._parse(channel, [_PRIMARY_START, *come.values(), b"</metadata>"], False)

    def _parse(self, channel: str, chunks: Iterable[bytes], in_base: bool) -> list[Rpm]:
        repo = self.pool.add_repo(channel)
        repo.priority = int(in_base)  # the solver takes from the donor only what it must
        with tempfile.TemporaryFile() as file:
            file.writelines(chunks)
            file.seek(0)
            stream = solv.xfopen_fd(None, file.fileno())
            try:
                if not repo.add_rpmmd(stream, None):
                    raise BadData(f"libsolv cannot read primary of {channel}: {self.pool.errstr}")
            finally:
                stream.close()
        return [Rpm(channel, s.name, s.evr, s.arch, _pkgid(s), s, in_base) for s in repo.solvables]

    def _load_modules(self, channel: str, rpms: list[Rpm]) -> None:
        tree, donor = self.base[channel], self.donor.get(channel)
        ours = list(read_modules(channel, tree))
        same = donor and donor.folder_id("modules") == tree.folder_id("modules")
        theirs = ours if same else list(read_modules(channel, donor)) if donor else []
        self.base_modules += ours
        self.donor_modules += theirs
        builds = defaultdict(list)
        for module in dict.fromkeys(itertools.chain(ours, theirs)):
            for artifact in module.artifacts:
                builds[artifact.replace("-0:", "-")].append(module)
        for rpm in rpms if builds else ():
            rpm.modules = builds.get(str(rpm), [])

    def _machines(self) -> dict[str, set[str]]:
        """The channels that a machine uses, by its architecture. All use those that are noarch."""
        arches: dict[str, set[str]] = {channel: set() for channel in self.base}
        for rpm in self.rpms:
            if rpm.arch not in ("noarch", *SOURCE_ARCHES):
                arches[rpm.channel].add(rpm.arch)
        widest = {channel: self._widest(found) for channel, found in arches.items()}
        return {
            arch: {channel for channel, found in widest.items() if arch in found or not found}
            for arch in sorted(set().union(*widest.values())) or ["noarch"]
        }

    def _widest(self, arches: set[str]) -> set[str]:
        """Leave out those that another can run, as x86_64 runs i686."""
        runs = set()
        for arch in arches:
            self.pool.setarch(arch)
            runs |= {a for a in arches - {arch} if self.pool.isknownarch(self.pool.str2id(a))}
        return arches - runs


def _pkgid(solvable: Any) -> str:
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

"""What a pick is about: the donor's packages that an advisory, a CVE or a name stands for."""

from collections.abc import Callable, Collection, Iterable, Iterator
from functools import cached_property

from gitmeta_format.errors import NotFound, UsageError
from gitmeta_format.tree import SnapshotTree
from gitmeta_mirror.fleet.curation import Curation
from gitmeta_mirror.rpm.advisories import Advisory, parse_advisory
from gitmeta_mirror.rpm.changes import Package, parse_nevra
from gitmeta_mirror.rpm.modules import Module
from gitmeta_mirror.rpm.pieces import bare_record, find_records
from gitmeta_mirror.solver.catalogue import SOURCE_ARCHES, Item, Rpm
from gitmeta_mirror.store.blocks import Block, block_of
from gitmeta_mirror.store.moves import Pick

_StreamSet = set[str]  # each as NAME:STREAM


class Fixes:
    """Collects the picks of one move. Their advisories go into the curation at once."""

    def __init__(self, curation: Curation, blocks: Collection[Block] = ()) -> None:
        self.curation, self._catalogue, self._blocks = curation, curation.catalogue, blocks
        self.rpms: dict[Rpm, str] = {}  # each with the reason for it; the base may have some
        self.by_name: set[Rpm] = set()  # those that machines may install, and not only upgrade
        self.gaps: list[str] = []  # what an advisory is about, and the donor has no fix for
        self._streams: dict[Rpm, _StreamSet] = {}  # for which advisories list a package

    def advisory(self, name: str, source: str) -> Pick:
        """Pick the advisory with this id, or all that name this CVE."""
        records = self._take_advisories(name)
        if not records:
            raise NotFound(f"no advisory in {source} has the id or the CVE {name}")
        withdrawn = {advisory.id for advisory in self._retractions}
        standing = [advisory for advisory in records.values() if advisory.id not in withdrawn]
        if not standing:
            raise UsageError(f"upstream has retracted {name}")
        found: set[Rpm] = set()
        affected: set[Rpm] = set()
        for nevra, streams in ((n, {*a.streams.get(n, ())}) for a in standing for n in a.packages):
            for fixes, older in self._meant(wanted := parse_nevra(nevra), streams):
                for rpm in () if fixes else _later(wanted, self._blocked_rivals(older)):
                    raise UsageError(f"the fix for {name} is {rpm}, which is {self.block(rpm)}")
                found |= fixes
                affected |= set() if fixes else older
                self._streams |= {rpm: self._streams.get(rpm, set()) | streams for rpm in fixes}
        if not found:
            raise NotFound(f"{source} has the advisory {name}, but none of its packages")
        unfixed = (old for old in sorted(affected) if not any(r.replaces(old) for r in found))
        self.gaps += [f"{source} has no fix for {old}, which {name} is about" for old in unfixed]
        ids = tuple(sorted({advisory.id for advisory in standing}))
        return Pick(name=name, advisories=ids, packages=self._take(found, f"for {name}"))

    def package(self, name: str, source: str) -> Pick:
        """Pick the donor's newest packages of this name, in each channel and module context."""
        offered = list(filter(self._is_offered, self._catalogue.named(name)))
        rpms = [rpm for rpm in offered if rpm.arch not in SOURCE_ARCHES] or offered
        newest = _unrivalled(rpms, lambda a, b: a.channel == b.channel and b.replaces(a))
        for rpm in sorted(self._blocked_rivals(self._catalogue.named(name))):
            if not any(other.replaces(rpm) for other in newest):
                if not newest:
                    raise UsageError(f"{source} has only {rpm}, which is {self.block(rpm)}")
                self.gaps.append(f"the newest is {rpm}, which is {self.block(rpm)}")
        if not newest:
            raise NotFound(f"{source} has no package named {name}")
        self.by_name |= newest
        return Pick(name=name, packages=self._take(newest, "picked"))

    def again(self, pick: Pick, unmoved: Collection[str]) -> bool:
        """Carry an earlier pick into the base. Returns False if the base needs it no more.

        The channels in `unmoved` keep their curated snapshot, so they may owe its packages to the
        pick itself.
        """
        names = {parse_nevra(nevra).name for nevra in pick.packages}
        named = (rpm for name in names for rpm in self._catalogue.named(name))
        rpms = {rpm for rpm in named if self._is_donors(rpm) and str(rpm) in pick.packages}
        rpms = {rpm for rpm in rpms if not self.block(rpm)}
        in_base = self._catalogue.in_base.__contains__
        if not any(rpm.channel in unmoved or self._missing(rpm, in_base) for rpm in rpms):
            return False
        self.by_name |= set() if pick.advisories else rpms
        self._take(rpms, f"picked for {pick.name}")
        for id in pick.advisories:
            self._take_advisories(id, only_for=pick.packages)
        return True

    def lacking(self) -> dict[Item, str]:
        """The packages and module builds that the base must be given in order to list the fixes."""
        found: dict[Item, str] = {}

        def has(item: Item) -> bool:
            return item in found or self.curation.has(item)

        # Newest first: a later package, or a later build, may make an earlier one unnecessary.
        order = sorted(self.rpms, key=lambda r: ([b.order for b in r.modules[:1]], r.order, r))
        for rpm in reversed(order):
            for item in self._missing(rpm, has):
                found[item] = self.rpms[rpm] if item is rpm else f"lists {rpm.name}"
        return found

    def block(self, item: Item) -> Block | None:
        """Find the block that keeps a package or a module build out, if any.

        A modular package is kept out only if all of its builds are.
        """
        if not self._blocks:
            return None
        if isinstance(item, Module):
            return next(filter(None, (block_of(self._blocks, n) for n in item.nevras)), None)
        of_builds = list(map(self.block, item.modules)) or [None]
        return block_of(self._blocks, str(item)) or (of_builds[0] if all(of_builds) else None)

    def _blocked_rivals(self, rpms: Iterable[Rpm]) -> set[Rpm]:
        """The donor's blocked packages that could take the place of one of these."""
        named = ((old, new) for old in rpms for new in self._catalogue.named(old.name))
        rivals = (new for old, new in named if new.fits(old.arch) and self._is_donors(new))
        return set(filter(self.block, rivals))

    @cached_property
    def retracted(self) -> set[Rpm]:
        """The packages that upstream has withdrawn by an advisory, and may still list."""
        packages = (parse_nevra(n) for advisory in self._retractions for n in advisory.packages)
        return {rpm for p in packages for rpm in self._catalogue.named(p.name) if _is(rpm, p)}

    @cached_property
    def _retractions(self) -> list[Advisory]:
        """Collect the retracted advisories.

        The donor may be older than upstream's retraction, so the newest snapshots count too.
        """
        return retractions([*self._catalogue.donor.values(), *self._catalogue.latest])

    def _is_donors(self, rpm: Rpm) -> bool:
        return rpm.in_donor and rpm.channel in self._catalogue.donor

    def _is_offered(self, rpm: Rpm) -> bool:
        return self._is_donors(rpm) and rpm not in self.retracted and not self.block(rpm)

    def _take(self, rpms: Collection[Rpm], reason: str) -> tuple[str, ...]:
        self.rpms = dict.fromkeys(rpms, reason) | self.rpms
        return tuple(sorted({str(rpm) for rpm in rpms}))

    def _meant(self, wanted: Package, streams: _StreamSet) -> Iterator[tuple[set[Rpm], set[Rpm]]]:
        """For each architecture, the fix that an advisory means and the base's packages before it.

        If upstream has dropped the build that it names, the fix is the next one, or else what
        obsoletes the package.
        """
        catalogue, obsoleters = self._catalogue, self.curation.dependencies.obsoleters
        named = {
            rpm
            for rpm in catalogue.named(wanted.name)
            if self._is_offered(rpm) or (rpm.in_base and rpm.channel in catalogue.base)
            if rpm.fits(wanted.arch) and rpm not in self.retracted
        }
        for usable in [named] if wanted.arch in SOURCE_ARCHES else catalogue.usable.values():
            if exact := {rpm for rpm in named & usable if rpm.in_donor and _is(rpm, wanted)}:
                yield exact, set()
                continue
            line = {rpm for rpm in named & usable if _is_in_line(rpm, wanted, streams)}
            if any(rpm.arch == wanted.arch for rpm in line):
                later, older = _later(wanted, line), {rpm for rpm in line if rpm.in_base}
                heirs = set().union(*(obsoleters[rpm] for rpm in older)) & usable
                fixes = later or set(filter(self._is_offered, heirs))
                yield _unrivalled(fixes, Rpm.replaces), older

    def _missing(self, rpm: Rpm, has: Callable[[Item], bool]) -> list[Item]:
        """What a listing needs so that machines see this package, or a later version."""
        named = (other for other in self._catalogue.named(rpm.name) if has(other))
        later = [
            other
            for other in named
            if other.channel == rpm.channel and other.fits(rpm.arch) and not rpm.is_newer(other)
        ]
        if not (builds := self._builds_for(rpm)):
            return [] if any(str(r) == str(rpm) or not r.modules for r in later) else [rpm]
        reached = {build for other in (rpm, *later) for build in other.modules if has(build)}
        in_base = self._catalogue.in_base
        contexts = {build.context for build in self._catalogue.base_modules}

        def is_missing(build: Module) -> bool:
            if build.context in contexts or reached.isdisjoint(in_base):
                return build.context not in {other.context for other in reached}
            return build.stream_id not in _stream_ids(reached)  # the base is past that context

        missing: list[Item] = [build for build in builds if is_missing(build)]
        return [*missing, rpm] if missing or not later else []

    def _builds_for(self, rpm: Rpm) -> list[Module]:
        """The donor's oldest build that lists the package, for each context that should get it.

        Streams may share a package. Those count that an advisory names, or else that the base has.
        """
        builds = [b for b in rpm.modules if b in self._catalogue.in_donor and not self.block(b)]
        in_base = _stream_ids(self._catalogue.base_modules) if builds else set()
        for streams in (self._streams.get(rpm, ()), in_base, _stream_ids(builds[-1:])):
            if found := [build for build in builds if build.stream_id in streams]:
                newest_first = sorted(found, key=lambda build: build.order, reverse=True)
                return list({build.context: build for build in newest_first}.values())
        return []

    def _take_advisories(self, name: str, only_for: Collection[str] = ()) -> dict[bytes, Advisory]:
        """Add the donor's matching records to the channels that lack them in that form.

        With `only_for`, a record of the base stays unless the donor's names more of those packages.
        """
        found: dict[bytes, Advisory] = {}

        def matching(records: Iterable[bytes]) -> dict[bytes, Advisory]:
            parsed = ((bare_record("updateinfo", r), parse_advisory(r)) for r in records)
            return {r: a for r, a in parsed if a and name.upper() in (a.id.upper(), *a.cves)}

        for channel, donor in self._catalogue.donor.items():
            theirs = matching(find_records(donor, "updateinfo", name))
            base = self._catalogue.base[channel]
            ours = matching(find_records(base, "updateinfo", name)) if theirs else {}
            known = {advisory.digest for advisory in ours.values()}
            new_ids = {advisory.id for advisory in theirs.values() if advisory.digest not in known}
            taken = self.curation.advisories[channel]
            named, named_here = (
                {nevra for a in side.values() for nevra in a.packages if nevra in only_for}
                for side in (theirs, ours)
            )
            if not (only_for and ours) or named - named_here:
                taken += [r for r, a in theirs.items() if a.id in new_ids and r not in taken]
            found |= theirs
        return found


def retractions(trees: Iterable[SnapshotTree]) -> list[Advisory]:
    """The advisories that these snapshots list as withdrawn."""
    distinct = {tree.folder_id("updateinfo"): tree for tree in trees}.values()
    records = (r for tree in distinct for r in find_records(tree, "updateinfo", "retracted"))
    return [each for each in map(parse_advisory, records) if each and each.is_retracted]


def _is(rpm: Rpm, package: Package) -> bool:
    """Whether an advisory's package is this one. Advisories often leave the epoch out."""
    version = rpm.evr.split(":")[-1]
    return (rpm.arch, version) == (package.arch, f"{package.version}-{package.release}")


def _is_in_line(rpm: Rpm, package: Package, streams: _StreamSet) -> bool:
    """Whether it is a version of an advisory's package. A modular one needs a known stream."""
    if streams or ".module" in package.release:
        return not streams.isdisjoint(_stream_ids(rpm.modules))
    return not rpm.modules


def _later(package: Package, rpms: Collection[Rpm]) -> set[Rpm]:
    """List the versions at or above an advisory's package.

    If the advisory gives no epoch, take the highest epoch that has such a version.
    """
    stated, *version = package.order
    epochs = {rpm.order[0] for rpm in rpms} if package.epoch == "0" else {stated}
    for epoch in sorted(epochs, reverse=True):
        if later := {rpm for rpm in rpms if rpm.order >= (epoch, *version)}:
            return later
    return set()


def _unrivalled(rpms: Collection[Rpm], loses_to: Callable[[Rpm, Rpm], bool]) -> set[Rpm]:
    """Keep each package that is the newest in at least one of its module contexts."""

    def contexts(rpm: Rpm) -> set[object]:
        return {build.context for build in rpm.modules} or {None}

    return {
        a for a in rpms if contexts(a).difference(*(contexts(b) for b in rpms if loses_to(a, b)))
    }


def _stream_ids(builds: Iterable[Module]) -> _StreamSet:
    return {build.stream_id for build in builds}

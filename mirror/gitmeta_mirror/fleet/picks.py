"""Picks: one fix taken from the donor into the base, with what it needs and nothing else."""

import re
from collections.abc import Collection, Iterable

import solv

from gitmeta_format.errors import NotFound
from gitmeta_mirror.fleet.catalogue import SOURCE_ARCHES, Rpm
from gitmeta_mirror.fleet.curation import Curation
from gitmeta_mirror.fleet.modules import Module
from gitmeta_mirror.fleet.pieces import bare_record, find_records
from gitmeta_mirror.rpm.advisories import Advisory, parse_advisory
from gitmeta_mirror.rpm.evr import VersionKey, evr_key
from gitmeta_mirror.store.moves import Pick

_SIDE_BY_SIDE = re.compile(r"installonlypkg\(.*|kernel|multiversion\(kernel\)")  # as provided


class Picker:
    """Adds picks to a curation. Call `complete` after the last one."""

    def __init__(self, curation: Curation) -> None:
        self._curation = curation
        self._catalogue = curation.catalogue

    def advisory(self, name: str, source: str) -> Pick:
        """Pick the advisory with this id, or all that name this CVE."""
        advisories = self._take_advisories(name)
        if not advisories:
            raise NotFound(f"no advisory in {source} has the id or the CVE {name}")
        nevras = sorted({nevra for advisory in advisories for nevra in advisory.packages})
        fixes = [rpm for nevra in nevras for rpm in self._fixes(nevra)]
        if not fixes:
            raise NotFound(f"{source} has the advisory {name}, but none of its packages")
        ids = tuple(sorted({advisory.id for advisory in advisories}))
        return Pick(name=name, advisories=ids, packages=self._take(fixes, f"for {name}"))

    def package(self, name: str, source: str) -> Pick:
        """Pick the donor's newest packages of this name."""
        offered = [r for r in self._catalogue.named(name) if r.in_donor]
        binaries = [rpm for rpm in offered if rpm.arch not in SOURCE_ARCHES] or offered
        newest = [a for a in binaries if not any(_replaces(b, a) for b in binaries)]
        if not newest:
            raise NotFound(f"{source} has no package named {name}")
        return Pick(name=name, packages=self._take(newest, "picked"))

    def again(self, pick: Pick, unmoved: Collection[str] = ()) -> bool:
        """Carry an earlier pick into the base. Returns False if the base needs it no more.

        The channels in `unmoved` keep their curated snapshot, so they may owe its packages to the
        pick itself.
        """
        names = {nevra.rsplit("-", 2)[0] for nevra in pick.packages}
        named = (rpm for name in sorted(names) for rpm in self._catalogue.named(name))
        rpms = [rpm for rpm in named if rpm.in_donor and str(rpm) in pick.packages]
        staying = [rpm for rpm in rpms if rpm.channel in unmoved]
        if not staying and all(rpm.in_base or self._has_newer(rpm, in_base=True) for rpm in rpms):
            return False
        self._bring_needs(staying)
        self._take(rpms, f"picked for {pick.name}")
        for id in pick.advisories:
            self._take_advisories(id, only_for=pick.packages)
        return True

    def complete(self) -> dict[Rpm, str]:
        """Bring what the picks need and what must move with them. Returns what stays broken."""
        curation = self._curation
        while True:
            count = len(curation.added)
            self._bring_past_conflicts()
            broken = curation.broken()
            broken |= self._bring_needs([rpm for rpm in broken if rpm in curation.added])
            if len(curation.added) == count:
                for rpm in sorted(broken.keys() - curation.added.keys(), key=str):
                    self._upgrade(rpm, "its old version needs what is replaced")
            if len(curation.added) == count:
                return broken

    def _bring_needs(self, rpms: list[Rpm]) -> dict[Rpm, str]:
        """Bring what these packages need. Returns those for which the donor is not enough."""
        if not rpms:
            return {}
        curation = self._curation
        among = curation.usable() | self._offered()
        solutions = curation.dependencies.solve(rpms, among, favoured=curation.added)
        for rpm, solution in solutions.items():
            for needed in solution.rpms:
                self._bring(needed, f"needed by {rpm.name}")
        return {rpm: solution.problem for rpm, solution in solutions.items() if solution.problem}

    def _take_advisories(self, name: str, only_for: Collection[str] = ()) -> list[Advisory]:
        """Add the donor's matching records to the channels that lack them in that form.

        With `only_for`, a record of the base stays unless the donor's names more of those packages.
        """
        found: list[Advisory] = []

        def matching(records: Iterable[bytes]) -> dict[bytes, Advisory]:
            parsed = ((bare_record("updateinfo", r), parse_advisory(r)) for r in records)
            return {r: a for r, a in parsed if a and name.upper() in (a.id.upper(), *a.cves)}

        for channel, donor in self._catalogue.donor.items():
            theirs = matching(find_records(donor, "updateinfo", name))
            base = self._catalogue.base[channel]
            ours = matching(find_records(base, "updateinfo", name)) if theirs else {}
            known = {advisory.digest for advisory in ours.values()}
            new_ids = {advisory.id for advisory in theirs.values() if advisory.digest not in known}
            taken = self._curation.advisories[channel]
            named, named_here = (
                {nevra for a in side.values() for nevra in a.packages if nevra in only_for}
                for side in (theirs, ours)
            )
            if not (only_for and ours) or named - named_here:
                taken += [r for r, a in theirs.items() if a.id in new_ids and r not in taken]
            found += theirs.values()
        return found

    def _fixes(self, nevra: str) -> list[Rpm]:
        """The donor's packages that an advisory means; if upstream has dropped those, the next."""
        name, version, rest = nevra.rsplit("-", 2)
        release, _, arch = rest.rpartition(".")
        offered = [r for r in self._catalogue.named(name) if r.in_donor and r.arch == arch]
        # Advisories often leave the epoch out.
        exact = [
            r for r in offered if r.evr.split(":")[-1] == f"{version.split(':')[-1]}-{release}"
        ]
        later = [
            r for r in offered if not r.modules and _order(r.evr) > _order(f"{version}-{release}")
        ]
        if exact or ".module" in release:  # a later build may well belong to another stream
            return exact
        return [a for a in later if not any(_replaces(a, b) for b in later)]

    def _take(self, rpms: list[Rpm], reason: str) -> tuple[str, ...]:
        for rpm in sorted(rpms, key=lambda rpm: _order(rpm.evr), reverse=True):
            if not self._has_newer(rpm):
                self._bring(rpm, reason)
        return tuple(sorted({str(rpm) for rpm in rpms}))

    def _has_newer(self, rpm: Rpm, in_base: bool = False) -> bool:
        newer = (other for other in self._catalogue.named(rpm.name) if _replaces(other, rpm))
        return any(other.in_base if in_base else self._curation.has(other) for other in newer)

    def _bring(self, rpm: Rpm, reason: str) -> None:
        curation = self._curation
        if curation.has(rpm):
            return
        curation.added[rpm] = reason
        provides = map(str, rpm.solvable.lookup_deparray(solv.SOLVABLE_PROVIDES))
        if not any(_SIDE_BY_SIDE.fullmatch(text.split()[0]) for text in provides):
            for old in filter(rpm.is_newer, filter(curation.has, self._catalogue.versions(rpm))):
                curation.outdated.add(old)
                if not (old.in_donor or old.modules):  # as upstream did when it took the new one
                    curation.removed[old] = f"replaced by {rpm.evr}"
        if not any(map(curation.has_module, rpm.modules)):
            for module in rpm.modules[-1:]:
                self._bring_module(module, f"lists {rpm.name}")

    def _bring_module(self, module: Module, reason: str) -> None:
        """Bring a build whole, with the streams that it needs and the defaults of a new module."""
        curation, catalogue = self._curation, self._catalogue
        curation.added_modules[module] = reason
        for rpm in catalogue.artifacts(module):
            self._bring(rpm, f"part of {module}")
        if not any(other.name == module.name for other in catalogue.base_modules):
            defaults = (m for m in catalogue.donor_modules if m.is_defaults)
            for other in (
                m for m in defaults if (m.channel, m.name) == (module.channel, module.name)
            ):
                curation.added_modules[other] = "of a new module"
        for name, streams in module.requires.items():
            builds = [
                build
                for build in (*catalogue.base_modules, *catalogue.donor_modules)
                if build.artifacts
                and build.name == name
                and build.stream in (streams or [build.stream])
            ]
            if builds and not any(map(curation.has_module, builds)):
                newest = max(builds, key=lambda build: _order(build.build.partition(":")[0]))
                self._bring_module(newest, f"needed by {module}")

    def _bring_past_conflicts(self) -> None:
        """Upgrade what a picked package conflicts with, if the donor's version is acceptable."""
        curation, everything = self._curation, self._catalogue.rpms
        pairs = set(
            curation.dependencies.targets(solv.SOLVABLE_CONFLICTS, curation.added, everything)
        )
        for rpm, other in sorted(pairs, key=lambda pair: tuple(map(str, pair))):
            versions = self._catalogue.versions(other)
            acceptable = [version for version in versions if (rpm, version) not in pairs]
            if curation.has(other) and not any(map(curation.has, acceptable)):
                self._upgrade(other, f"its old version conflicts with {rpm.name}", acceptable)

    def _upgrade(self, rpm: Rpm, reason: str, choices: list[Rpm] | None = None) -> None:
        """Bring the oldest newer version that can be installed beside the picks, if any."""
        curation = self._curation
        choices = self._catalogue.versions(rpm) if choices is None else choices
        newer = [other for other in choices if other.in_donor and other.is_newer(rpm)]
        rivals = {other for added in curation.added for other in self._catalogue.versions(added)}
        among = curation.usable() | (self._offered() - rivals)
        solutions = curation.dependencies.solve(newer, among)
        if fitting := [other for other in newer if other in among and not solutions[other].problem]:
            self._bring(min(fitting, key=lambda other: _order(other.evr)), reason)

    def _offered(self) -> set[Rpm]:
        return {rpm for rpm in self._catalogue.rpms if not rpm.in_base} - self._curation.outdated


def _replaces(new: Rpm, old: Rpm) -> bool:
    return (new.channel, new.line) == (old.channel, old.line) and new.is_newer(old)


def _order(evr: str) -> tuple[VersionKey, ...]:
    epoch, _, rest = evr.rpartition(":")
    version, _, release = rest.partition("-")
    return evr_key(epoch, version, release)

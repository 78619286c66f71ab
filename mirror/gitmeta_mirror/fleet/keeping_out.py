"""Taking blocked builds out of a plan's snapshots, and putting the last good ones in their place.

What is tied to a blocked build by an exact version goes back with it, and so does a module's whole
build. Anything else that needs it stays, and is named by the check.
"""

import functools
import itertools
from collections import defaultdict
from collections.abc import Collection, Iterator

from gitmeta_format.errors import UsageError
from gitmeta_format.names import is_lock
from gitmeta_mirror.fleet.bringing import with_items
from gitmeta_mirror.fleet.checking import newly_broken
from gitmeta_mirror.fleet.curation import Curation
from gitmeta_mirror.fleet.fixes import retractions
from gitmeta_mirror.fleet.holds import keep_advisories
from gitmeta_mirror.fleet.last_good import last_good_build, last_good_package
from gitmeta_mirror.fleet.picked import list_picks, place_picks
from gitmeta_mirror.fleet.plan import Plan
from gitmeta_mirror.history.blocked import Blocked, blocked_packages, nevras_of
from gitmeta_mirror.history.indexer import current_index
from gitmeta_mirror.repos.kept_packages import keeps_packages, name_some
from gitmeta_mirror.rpm.changes import Package, parse_nevra
from gitmeta_mirror.rpm.modules import Module
from gitmeta_mirror.solver.catalogue import Catalogue, Item, Rpm
from gitmeta_mirror.solver.dependencies import Dependencies
from gitmeta_mirror.store.blocks import block_of
from gitmeta_mirror.store.moves import is_held
from gitmeta_mirror.store.release import Snapshot

_Key = tuple[str, str] | Module  # what names an item in any catalogue: channel and pkgid, or itself
_RESTORED = "the last good build"
_MOST_ROUNDS = 10


def settle_blocks(plan: Plan) -> None:
    """Take blocked builds out of a plan's result, unless it is a lock.

    Every plan ends with this.
    """
    if not (blocked := blocked_packages(plan.release, plan.after, plan.blocks)):
        return
    if is_lock(plan.tag):
        names = name_some(nevras_of(blocked))
        plan.warnings.append(f"{plan.tag} lists {names}, which the server refuses as blocked")
        return
    placed = place_picks(plan.release, plan.picks, plan.after)
    picked = {nevra for pick in plan.picks for nevra in pick.packages}
    keep_out(plan, [pick.name for pick in plan.picks], picked)
    list_picks(plan, placed)
    plan.doubt(newly_broken(plan))


def keep_out(plan: Plan, picks: Collection[str], picked: Collection[str] = ()) -> bool:
    """Take blocked builds out of the plan's snapshots, and return whether that changed them.

    A `picked` NEVRA may come back although it is newer than the snapshots.
    """
    blocks = () if is_lock(plan.tag) else plan.blocks
    for rounds in range(_MOST_ROUNDS):  # a module that comes back may bring one that it needs
        if not (blocked := blocked_packages(plan.release, plan.after, blocks)):
            return rounds > 0
        _Removal(plan, blocked, picked).apply(picks)
    raise UsageError(f"{name_some(nevras_of(blocked))} cannot be taken out of {plan.tag}")


class _Removal:
    def __init__(self, plan: Plan, blocked: Blocked, picked: Collection[str]) -> None:
        self._plan, self._blocked, self._picked = plan, blocked, picked
        self._catalogue = catalogue = Catalogue(plan.data, plan.release, plan.after, {})
        self._dependencies = Dependencies(catalogue, accepted=catalogue.in_base)
        self._bad_versions = set(self._blocked_versions())
        self._leaving: dict[Item, str] = {}
        self._coming: dict[str, dict[Snapshot, set[_Key]]] = defaultdict(lambda: defaultdict(set))
        for (channel, package), block in blocked.items():
            for rpm in catalogue.named(package.name):
                if (rpm.channel, str(rpm)) == (channel, package.nevra):
                    self._leaving[rpm] = f"blocked by {block.glob}"
        causes = [rpm for rpm in self._leaving if isinstance(rpm, Rpm)]
        self._take_out_builds([rpm for rpm in causes if rpm.modules])
        self._take_out_packages([rpm for rpm in causes if not rpm.modules])
        self._name_siblings(causes)

    def apply(self, picks: Collection[str]) -> None:
        """Apply the changes to the plan.

        A catalogue has one donor for each channel, so this may take several curations.
        """
        plan, leaving = self._plan, {_key(item): why for item, why in self._leaving.items()}
        plan.kept_out |= {item.name for item in self._leaving if isinstance(item, Rpm)}
        plan.blocked_by |= dict.fromkeys(block.glob for block in self._blocked.values())
        channels = {item.channel for item in self._leaving}
        turns = ([(name, at) for at in self._coming[name]] for name in sorted(channels))
        for turn in list(itertools.zip_longest(*turns)) or [()]:
            donors = dict(filter(None, turn))
            base = {name: plan.after[name] for name in channels}
            catalogue = Catalogue(plan.data, plan.release, base, donors)
            curation = Curation(Dependencies(catalogue, accepted=set(catalogue.rpms)))
            ours: list[Item] = [*catalogue.rpms, *catalogue.base_modules]
            removed = {item: why for item in ours if (why := leaving.get(_key(item)))}
            wanted = set().union(*(self._coming[name][at] for name, at in donors.items()))
            builds = [build for build in catalogue.donor_modules if build in wanted]
            curation.removed = dict(removed)
            curation = with_items(curation, dict.fromkeys(builds, _RESTORED))
            curation.added |= {rpm: _RESTORED for rpm in catalogue.rpms if _key(rpm) in wanted}
            curation.removed = removed  # what comes back replaces nothing else
            keep_advisories(curation)
            plan.curate(curation, picks, (), "")
        for channel in (plan.release.channel(name) for name in channels if self._coming[name]):
            if not keeps_packages(plan.data, channel):
                plan.warnings.append(
                    f"upstream may have deleted the RPMs that come back, and {channel.name} keeps "
                    "none; set keep_packages for it"
                )

    def _take_out_builds(self, causes: list[Rpm]) -> None:
        catalogue, plan = self._catalogue, self._plan
        bad = {build: rpm for rpm in causes for build in rpm.modules}
        staying = [build for build in catalogue.base_modules if build.is_build and build not in bad]

        def is_good(build: Module) -> bool:
            return not any(map(self._is_barred, build.nevras))

        for build, cause in bad.items():
            self._leaving[build] = f"lists {cause}"
            if all(other.context != build.context for other in staying):
                channel, place = plan.release.channel(build.channel), plan.after[build.channel]
                if found := last_good_build(channel, place, build, cause, is_good):
                    self._coming[build.channel][found[1]].add(found[0])
                    staying.append(found[0])
                else:
                    plan.warnings.append(f"{plan.tag} loses {build}, and no earlier one is known")
        for build in bad:
            needed = {
                n for other in staying if other.channel == build.channel for n in other.nevras
            }
            for rpm in (rpm for rpm in catalogue.artifacts[build] if str(rpm) not in needed):
                self._leaving.setdefault(rpm, f"part of {build}")

    def _take_out_packages(self, rpms: list[Rpm]) -> None:
        for rpm in rpms:  # the list grows
            for other in sorted(self._tied_to(rpm)):
                if not (other in self._leaving or other.modules):
                    self._leaving[other] = f"tied to {rpm}"
                    rpms.append(other)
        for rpm in (rpm for rpm in rpms if not self._others(rpm)):
            if found := self._last_good(rpm):
                self._coming[rpm.channel][found[1]].add((rpm.channel, found[0].pkgid.lower()))
            elif not self._elsewhere(rpm):
                tag, is_stuck = self._plan.tag, is_held(rpm.name, self._plan.holds)
                self._plan.warnings.append(
                    f"{tag} loses {rpm.name}.{rpm.arch} in {rpm.channel}, since no earlier build "
                    f"of it is known{'; no later one comes while it is held' * is_stuck}"
                )

    def _name_siblings(self, causes: list[Rpm]) -> None:
        sources = {rpm.solvable.lookup_sourcepkg() for rpm in causes} - {None}
        rpms = (rpm for rpm in self._catalogue.rpms if rpm not in self._leaving)
        if same := sorted({str(r) for r in rpms if r.solvable.lookup_sourcepkg() in sources}):
            self._plan.warnings.append(
                f"{self._plan.tag} keeps {name_some(same)}, of the same source as a blocked build"
            )

    def _tied_to(self, rpm: Rpm) -> Iterator[Rpm]:
        """Find the packages that must go back together with a blocked one.

        They need exactly its version, or it needs theirs while the build that replaces it does not.
        """
        dependencies, own = self._dependencies, parse_nevra(str(rpm))
        others = [parse_nevra(str(other)) for other in self._others(rpm)]
        others = others or [package for package, _ in filter(None, [self._last_good(rpm)])]
        others = others or [parse_nevra(str(other)) for other in self._elsewhere(rpm)]
        stand_in = max(others, key=lambda package: package.order, default=None)

        def is_only_this(version: str) -> bool:
            is_unmet = version == own.version and not (stand_in and stand_in.version == version)
            return is_unmet or version.startswith(_version(own))

        for usable in (each for each in self._catalogue.usable.values() if rpm in each):
            for other in dependencies.let_down(rpm) & usable:
                for version, providers in dependencies.exact_needs(other):
                    are_gone = providers & usable <= self._leaving.keys()
                    if rpm in providers and are_gone and is_only_this(version):
                        yield other
            if stand_in and stand_in.order < own.order:
                for version, providers in dependencies.exact_needs(rpm):
                    if is_only_this(version):
                        twins = (p for p in providers & usable if p.order[1:] == rpm.order[1:])
                        yield from twins

    def _others(self, rpm: Rpm) -> list[Rpm]:
        """The builds that the channel goes on listing in this one's place."""
        return [other for other in self._elsewhere(rpm) if other.channel == rpm.channel]

    def _elsewhere(self, rpm: Rpm) -> list[Rpm]:
        """Do as `_others`, for all the channels that the package's machines use."""
        machines = [usable for usable in self._catalogue.usable.values() if rpm in usable]
        return [
            other
            for other in self._catalogue.named(rpm.name)
            if other.channel == rpm.channel or any(other in usable for usable in machines)
            if other.fits(rpm.arch) and not (other.modules or other in self._leaving)
        ]

    def _is_barred(self, nevra: str) -> bool:
        p = parse_nevra(nevra)
        return bool(block_of(self._plan.blocks, nevra)) or (p.name, _version(p)) in self._retracted

    @functools.cached_property
    def _retracted(self) -> set[tuple[str, str]]:
        """The name and VERSION-RELEASE of each package that upstream has withdrawn."""
        found = retractions(self._catalogue.latest)
        packages = (parse_nevra(nevra) for advisory in found for nevra in advisory.packages)
        return {(package.name, _version(package)) for package in packages}

    def _last_good(self, rpm: Rpm) -> tuple[Package, Snapshot] | None:
        """Find the build that comes back in a package's place.

        A package that was built with a blocked one goes back past all the blocked versions.
        """
        plan, own = self._plan, _version(parse_nevra(str(rpm)))
        is_sibling = own in self._bad_versions and not block_of(plan.blocks, str(rpm))
        gone = {str(other) for other in self._catalogue.named(rpm.name) if other in self._leaving}

        def is_good(package: Package) -> bool:
            is_bad = package.nevra in gone or self._is_barred(package.nevra)
            return not (is_bad or (is_sibling and _version(package) in self._bad_versions))

        channel, place = plan.release.channel(rpm.channel), plan.after[rpm.channel]
        return last_good_package(channel, place, rpm, is_good, self._picked)

    def _blocked_versions(self) -> Iterator[str]:
        """Each VERSION-RELEASE that is blocked of these names, also in the past."""
        for channel, name in {(channel, package.name) for channel, package in self._blocked}:
            with current_index(self._plan.release.channel(channel)) as index:
                known = [package for package, _ in index.runs_of(name)]
            yield from (_version(p) for p in known if block_of(self._plan.blocks, p.nevra))


def _version(package: Package) -> str:
    return f"{package.version}-{package.release}"


def _key(item: Item) -> _Key:
    return (item.channel, item.pkgid) if isinstance(item, Rpm) else item

"""What a machine sees of a tag, and what libsolv makes of an upgrade there."""

from collections.abc import Collection, Iterable, Sequence, Set
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

import solv

from gitmeta_mirror.rpm.modules import Module
from gitmeta_mirror.solver.catalogue import Item, Rpm
from gitmeta_mirror.solver.dependencies import SIDE_BY_SIDE, Dependencies
from gitmeta_mirror.solver.problems import explain
from gitmeta_mirror.solver.streams import Modules, Streams

_INSTALL_ONE = solv.Job.SOLVER_INSTALL | solv.Job.SOLVER_SOLVABLE_ONE_OF
_IF_POSSIBLE = _INSTALL_ONE | solv.Job.SOLVER_WEAK
_AVOID = solv.Job.SOLVER_DISFAVOR | solv.Job.SOLVER_SOLVABLE
_DO_WITHOUT = solv.Job.SOLVER_ERASE | solv.Job.SOLVER_SOLVABLE | solv.Job.SOLVER_WEAK
_KEEP_EARLIER = solv.Job.SOLVER_MULTIVERSION | solv.Job.SOLVER_SOLVABLE_PROVIDES


@dataclass(frozen=True, order=True)
class MachineType:
    """All that decides which packages a machine sees. It has all its channels enabled."""

    arch: str
    streams: Streams = ()


class Listing:
    """The packages and module documents that a tag lists, or would list."""

    def __init__(self, dependencies: Dependencies, items: frozenset[Item]) -> None:
        self.dependencies, self.items = dependencies, items
        self._catalogue = dependencies.catalogue
        self._modules: dict[str, Modules] = {}
        self._views: dict[MachineType, View] = {}

    def modules(self, arch: str) -> Modules:
        if arch not in self._modules:
            channels = self._catalogue.channels[arch]
            listed = (m for m in self._catalogue.artifacts if m in self.items)
            self._modules[arch] = Modules([m for m in listed if m.channel in channels])
        return self._modules[arch]

    def view(self, machine: MachineType) -> "View":
        if machine not in self._views:
            modules, artifacts = self.modules(machine.arch), self._catalogue.artifacts
            active = modules.active(machine.streams)
            hidden = {rpm for build in modules.builds for rpm in artifacts[build]}
            hidden.update(*map(self._masked_by, active))
            hidden.difference_update(*(artifacts[build] for build in active))
            rpms = self._catalogue.usable[machine.arch] & self.items
            self._views[machine] = View(self.dependencies, rpms - hidden)
        return self._views[machine]

    def usual_machines(self, rpm: Rpm, arch: str) -> set[MachineType]:
        """The machines that a package is meant for: one for each module context that has it."""
        modules = self.modules(arch)
        if builds := [build for build in rpm.modules if build in self.items]:
            return {MachineType(arch, modules.showing(build)) for build in builds}
        if rpm in self.view(MachineType(arch)).rpms:
            return {MachineType(arch)}
        in_the_way = {b.name for b in modules.active(()) if rpm in self._masked_by(b)}
        return {MachineType(arch, tuple((name, "") for name in sorted(in_the_way)))}

    def _masked_by(self, build: Module) -> set[Rpm]:
        """Find what an active build hides: every other package that provides one of its names."""
        return set().union(*map(self.dependencies.providing, build.names))


class View:
    """The packages that one type of machine sees.

    A machine is given by some packages that it has `installed`. libsolv adds what those need.
    """

    def __init__(self, dependencies: Dependencies, rpms: frozenset[Rpm]) -> None:
        self.dependencies, self.rpms = dependencies, rpms
        self.best = cache(lambda rpm: best_of(dependencies, self.updates(rpm)))
        self.is_newest, self.stands_for = cache(self._is_newest), cache(self._stands_for)

    def versions(self, rpm: Rpm) -> list[Rpm]:
        """The packages of its name and architecture, itself included."""
        named = self.dependencies.catalogue.named(rpm.name)
        return [other for other in named if other in self.rpms and other.fits(rpm.arch)]

    def _is_newest(self, rpm: Rpm) -> bool:
        return rpm in self.rpms and not any(other.is_newer(rpm) for other in self.versions(rpm))

    def _stands_for(self, rpm: Rpm) -> list[Rpm]:
        """Choose the version that stands for a package in a solve.

        An upgrade ends the same from any version of a package, unless that version stays.
        """
        if rpm in self.dependencies.side_by_side and rpm in self.rpms:
            return [rpm]
        return list(filter(self.is_newest, self.versions(rpm)))

    def updates(self, rpm: Rpm) -> list[Rpm]:
        """What an installed package can stay or become in an upgrade."""
        obsoleters = sorted(self.dependencies.obsoleters[rpm] & self.rpms)
        later = (other for other in self.versions(rpm) if not rpm.is_newer(other))
        return [*later, *(other for other in obsoleters if other.fits(rpm.arch))]

    def staying(self, rpm: Rpm) -> list[list[Rpm]]:
        """Return what must stay of this package in an upgrade, as choices for a solve.

        An upgrade leaves an earlier kernel, or the like, installed unless it is obsoleted.
        """
        if rpm in self.dependencies.side_by_side and rpm in self.rpms:
            return [[rpm, *(other for other in self.updates(rpm) if other.name != rpm.name)]]
        return []

    def heirs(self, rpm: Rpm) -> list[Rpm]:
        """The packages that it is split into, if it is. dnf installs all, unless they clash."""
        best, rivals = self.best(rpm), self.dependencies.rivals
        names = {other.name for other in best}
        is_split = len(names) > 1 and rpm.name not in names
        return best if is_split and all(rivals[other].isdisjoint(best) for other in best) else []

    @cached_property
    def lone(self) -> set[Rpm]:
        """The i686 packages, or the like, whose x86_64 twin is here only in other versions."""
        twins = self.dependencies.twins
        versions = ((r, {t.evr for t in twins[r] if t in self.rpms}) for r in self.rpms & {*twins})
        return {rpm for rpm, evrs in versions if evrs and rpm.evr not in evrs}

    def within_reach(self, rpms: Iterable[Rpm]) -> set[Rpm]:
        """These packages, and all that installing one of them may draw in."""
        found, new = set[Rpm](), frozenset(rpms)
        while new:
            found |= new
            new = self.rpms.intersection(set().union(*map(self.dependencies.may_need, new))) - found
        return found

    def without(self, rpms: Set[Rpm]) -> "View":
        return View(self.dependencies, self.rpms - rpms) if rpms else self

    def for_installing(self, asked: Collection[Rpm]) -> "View":
        """Return the view without the lone packages that dnf would not install.

        dnf takes a lone package only on request, or where its twin meets no need at all.
        """
        dependencies = self.dependencies
        result = (self.lone and self.install(map(self.best, asked))) or set()
        useful = self.rpms & set().union(*map(dependencies.may_need, result))
        taken = (self.lone & result).difference(asked)
        return self.without({rpm for rpm in taken if useful.intersection(dependencies.twins[rpm])})

    def problem(self, installed: Collection[Rpm]) -> str:
        """Why `dnf --best upgrade` fails on such a machine, if it does."""
        _, problems = self._solve(self._jobs(_INSTALL_ONE, self._upgrade(sorted(installed))))
        return explain(self.dependencies, self.rpms, problems[0]) if problems else ""

    def left_out(self, installed: Collection[Rpm], others: Sequence[Rpm] = ()) -> set[Rpm] | None:
        """Give the machine as many of the others as it can upgrade with, and return the rest.

        Returns None if it cannot upgrade even without them.
        """
        jobs = self._jobs(_INSTALL_ONE, self._upgrade(sorted(installed)))
        if installed and self._solve(jobs)[1]:  # far quicker to find out without the others
            return None
        if not others:
            return set()
        result = self._outcome(jobs + self._jobs(_IF_POSSIBLE, self._upgrade(others))) or set()
        return {rpm for rpm in others if any(map(result.isdisjoint, self._upgrade([rpm])))}

    def machine(self, rpms: Collection[Rpm], avoided: Collection[Rpm]) -> set[Rpm] | None:
        """Return all that a machine has after it has installed some version of each of these."""
        pool = self.dependencies.pool
        unwanted = [pool.Job(_DO_WITHOUT, v.id) for rpm in avoided for v in self.versions(rpm)]
        exact = self.dependencies.side_by_side
        choices = ([r] if r in exact and r in self.rpms else self.versions(r) for r in sorted(rpms))
        return self._outcome(self._jobs(_INSTALL_ONE, choices) + unwanted)

    def install(
        self, choices: Iterable[Collection[Rpm]], avoided: Sequence[Rpm] = ()
    ) -> set[Rpm] | None:
        """Install one of each choice, or return None. Of `avoided`, the last is avoided most."""
        avoid = [self.dependencies.pool.Job(_AVOID, rpm.id) for rpm in avoided]
        return self._outcome(self._jobs(_INSTALL_ONE, choices) + avoid)

    @cached_property
    def _ids(self) -> list[int]:
        return [rpm.id for rpm in self.rpms]

    def _upgrade(self, installed: Iterable[Rpm]) -> list[list[Rpm]]:
        """The choices of which an upgraded machine has one each."""
        choices = []
        for rpm in installed:
            choices += [self.best(rpm), *self.staying(rpm), *map(self.versions, self.heirs(rpm))]
        return list(filter(None, choices))

    def _jobs(self, how: int, choices: Iterable[Collection[Rpm]]) -> list[Any]:
        pool = self.dependencies.pool
        ids = ([rpm.id for rpm in choice] for choice in choices if choice)
        return [pool.Job(how, pool.towhatprovides(each)) for each in ids]

    def _solve(self, jobs: list[Any]) -> tuple[Any, list[Any]]:
        """libsolv's solver and its problems. Weak dependencies never make dnf fail."""
        pool = self.dependencies.pool
        pool.set_considered_list(self._ids)
        solver = pool.Solver()
        solver.set_flag(solv.Solver.SOLVER_FLAG_IGNORE_RECOMMENDED, 1)
        solver.set_flag(solv.Solver.SOLVER_FLAG_NO_INFARCHCHECK, 1)  # i686 may be alone
        kernels = [pool.Job(_KEEP_EARLIER, pool.str2id(name)) for name in SIDE_BY_SIDE]
        return solver, solver.solve(jobs + kernels)

    def _outcome(self, jobs: list[Any]) -> set[Rpm] | None:
        solver, problems = self._solve(jobs)
        by_id = self.dependencies.by_id
        return None if problems else {by_id[id] for id in solver.raw_decisions(1) if id in by_id}


def best_of(dependencies: Dependencies, updates: Collection[Rpm]) -> list[Rpm]:
    """Keep the packages that `--best` accepts: the newest of each name, unless it is obsoleted."""
    newest = [a for a in updates if not any(b.name == a.name and b.is_newer(a) for b in updates)]
    return [rpm for rpm in newest if dependencies.obsoleters[rpm].isdisjoint(newest)] or newest

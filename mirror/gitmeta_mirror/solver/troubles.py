"""Finding what a change of a tag's listing breaks: packages, and the upgrades of machines.

libsolv judges every case. This module only chooses which machines are worth asking about.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence, Set
from dataclasses import dataclass, field

from gitmeta_mirror.solver.catalogue import Rpm
from gitmeta_mirror.solver.views import Listing, MachineType, View

_BATCH = 500  # packages that are tried in one solve
_MOST_SETS = 200  # of one size that are all tried; see `_failing_sets`
_LARGEST_SET = 6
_MOST_BLOCKED = 50  # with more, the pairs of them that fail alike run into thousands


@dataclass(frozen=True)
class Trouble:
    """A machine with these packages, and what they need, cannot install or upgrade them."""

    machine: MachineType
    installed: frozenset[Rpm]
    problem: str = field(compare=False)
    is_upgrade: bool = True  # or else the one package is to be installed
    needed: frozenset[Rpm] = field(default=frozenset(), compare=False)  # what else it has, if known

    def occurs_in(self, listing: Listing) -> bool:
        view = listing.view(self.machine)
        if self.is_upgrade:
            return view.left_out(self.installed | self.needed) is None
        return view.for_installing(self.installed).install(map(view.best, self.installed)) is None

    def is_case_of(self, other: "Trouble") -> bool:
        same_kind = (self.machine, self.is_upgrade) == (other.machine, other.is_upgrade)
        return same_kind and other.installed <= self.installed | self.needed


class Transition:
    """The change from one listing to another, and the machines that it troubles.

    The `fixes` must work afterwards even if they did not before. What needs one of the `blockers`
    is looked at too, though the change does not touch it.
    """

    def __init__(
        self,
        before: Listing,
        after: Listing,
        fixes: Collection[Rpm] = (),
        blockers: Collection[Rpm] = (),
    ) -> None:
        self._before, self._after, self._fixes = before, after, set(fixes)
        self._blocked = after.dependencies.dependents(blockers)
        self._dependencies = after.dependencies
        self._catalogue = after.dependencies.catalogue
        come = after.items - before.items
        builds = (rpms for build, rpms in self._catalogue.artifacts.items() if build in come)
        self._come = {rpm for rpm in come.union(*builds, fixes) if isinstance(rpm, Rpm)}

    def uninstallable(self) -> Iterator[Trouble]:
        """Each package that is new or could be installed, and cannot be installed afterwards."""
        for machine, rpms in self._by_machine(self._at_risk()):
            before, after = self._before.view(machine), self._after.view(machine)
            newest = [rpm for rpm in rpms if rpm in after.best(rpm)]
            for rpm in _not_cleared(after, newest):
                is_new = rpm in self._fixes or rpm not in before.rpms
                problem = after.for_installing([rpm]).problem([rpm])
                if problem and (is_new or not before.for_installing([rpm]).problem([rpm])):
                    yield Trouble(machine, frozenset([rpm]), problem, is_upgrade=False)

    def stranded_pairs(self) -> Iterator[Trouble]:
        """Each machine that can upgrade no longer, since a new package clashes with another.

        This is quick enough for thousands of changes, but misses what takes a third package.
        """
        for machine, rpms in self._by_machine(self._come):
            before, after = self._before.view(machine), self._after.view(machine)
            pairs = {
                frozenset([old, other])
                for new in {rpm.pkgid: rpm for rpm in rpms if after.is_newest(rpm)}.values()
                for old in self._replaced(new, before)
                for neighbour in self._neighbours(old, new, after)
                for other in before.stands_for(neighbour)
                if other is not old
            }
            left_out = after.left_out((), sorted(set().union(*pairs))) or set()
            for pair in sorted((pair for pair in pairs if pair & left_out), key=sorted):
                if (problem := after.problem(pair)) and not before.problem(pair):
                    yield Trouble(machine, pair, problem)

    def stranded(self, wanted: Collection[Rpm] = ()) -> Iterator[Trouble]:
        """Each smallest set of packages near the change with which a machine cannot upgrade.

        Some sets will never have gone together. The `wanted` packages are new, and are installed.
        """
        for arch, usable in self._catalogue.usable.items():
            near = set(self._come & usable)
            usual = self._existing(m for rpm in near for m in self._after.usual_machines(rpm, arch))
            involved = {machine: self._involved(machine, near) for machine in usual}
            builds = {b for rpm in near & usable for b in rpm.modules if b in self._before.items}
            choices = self._before.modules(arch).choices(builds) | {()} if builds else ()
            for machine in sorted(usual.union(MachineType(arch, each) for each in choices)):
                after = self._after.view(machine)
                rpms = involved.get(machine) or self._involved(machine, set())
                for installed in _failing_sets(
                    after, sorted(rpms | after.rpms.intersection(wanted))
                ):
                    yield Trouble(machine, installed, after.problem(installed))

    def _existing(self, machines: Iterable[MachineType]) -> set[MachineType]:
        """The same, without the streams that are new, which no machine has chosen."""
        found = set()
        for machine in set(machines):
            streams = {(b.name, b.stream) for b in self._before.modules(machine.arch).builds}
            chosen = (choice for choice in machine.streams if choice in streams or not choice[1])
            found.add(MachineType(machine.arch, tuple(chosen)))
        return found

    def _by_machine(self, rpms: Set[Rpm]) -> list[tuple[MachineType, list[Rpm]]]:
        found = defaultdict(list)
        for arch, usable in self._catalogue.usable.items():
            if not usable.isdisjoint(self._before.items) or self._fixes:  # else there is no machine
                for rpm in sorted(usable & rpms & self._after.items):
                    for machine in self._after.usual_machines(rpm, arch):
                        found[machine].append(rpm)
        return sorted(found.items())

    def _at_risk(self) -> set[Rpm]:
        """The new packages, and those that lose a provider."""
        found = self._come | self._blocked
        for arch, usable in self._catalogue.usable.items():
            before, after = (each.view(MachineType(arch)) for each in (self._before, self._after))
            gone = ((usable & self._before.items) - self._after.items) | (before.rpms - after.rpms)
            for old in gone:
                named = self._catalogue.named(old.name)
                stream = [build.context for build in old.modules[:1]]
                successors = (
                    new
                    for new in named
                    if new in usable and new in self._after.items and new not in gone
                    and [build.context for build in new.modules[:1]] == stream
                )  # fmt: skip
                found |= self._dependencies.let_down(old, successors)
        return self._with_those_tied(found)

    def _with_those_tied(self, rpms: Set[Rpm]) -> set[Rpm]:
        """Add the packages that are tied to these.

        No machine asks for what is outdated or obsolete, but a package may be tied to that.
        """
        found = set(rpms)
        todo, listed = list(found), self._after.items
        while todo:
            rpm = todo.pop()
            newer = [o for o in self._catalogue.named(rpm.name) if o in listed and o.replaces(rpm)]
            if newer or not listed.isdisjoint(self._dependencies.obsoleters[rpm]):
                more = self._dependencies.let_down(rpm, newer) - found
                found |= more
                todo += more
        return found

    def _replaced(self, new: Rpm, before: View) -> list[Rpm]:
        """What an up-to-date machine has where it will have `new`."""
        others = (*before.versions(new), *self._dependencies.obsoleted[new])
        return [old for old in others if before.is_newest(old)]

    def _neighbours(self, old: Rpm, new: Rpm, after: View) -> set[Rpm]:
        """The packages that may be upset when `new` takes the place of `old`."""
        dependencies = self._dependencies
        tied = dependencies.let_down(old, after.best(old))
        others = tied.union(dependencies.rivals[new], self._catalogue.named(new.name))
        found = {rpm for rpm in others if rpm in after.best(rpm)}
        for providers in map(dependencies.providers, dependencies.wanted_by(new)):
            if not any(rpm in after.best(rpm) for rpm in providers):
                found |= providers  # it needs a version that an upgrade replaces
        return found

    def _involved(self, machine: MachineType, near: set[Rpm]) -> set[Rpm]:
        """The packages whose presence on a machine can decide whether its upgrade works.

        Those are all that the upgrade may touch or install, and their rivals. What was looked at on
        the way, also in other streams, is added to `near`.
        """
        dependencies = self._dependencies
        before, after = self._before.view(machine), self._after.view(machine)
        touched: set[Rpm] = set()
        todo = self._come | (after.rpms - before.rpms)
        while todo := {rpm for rpm in todo - touched if rpm in after.rpms or rpm in before.rpms}:
            touched |= todo
            needed = set().union(*map(dependencies.may_need, todo))
            upset = set().union(*(dependencies.conditional_on[rpm] for rpm in todo))
            for new in filter(after.is_newest, todo):
                for old in {*before.versions(new), *dependencies.obsoleted[new]} - {new}:
                    upset |= dependencies.let_down(old, after.best(old))
                    needed |= {old} if before.is_newest(old) else set()
            upset = self._with_those_tied(upset)
            near |= needed | upset
            todo = needed | set(filter(after.is_newest, upset))
        rivals = set().union(*(dependencies.rivals[rpm] for rpm in touched))
        rivals |= self._blocked if len(self._blocked) <= _MOST_BLOCKED else set()
        names = {rpm.name for rpm in touched | rivals}
        named = set().union(*map(self._catalogue.named, names))
        near |= rivals | self._hidden_needs({rpm for rpm in named if not rpm.modules}, after)
        return {rpm for rpm in named if rpm in before.stands_for(rpm)}

    def _hidden_needs(self, rpms: Set[Rpm], view: View) -> set[Rpm]:
        """What these need, directly or not, and only a machine with other streams would see."""
        dependencies, seen, found = self._dependencies, set(rpms), set[Rpm]()
        while rpms and self._catalogue.artifacts:
            terms = {term for rpm in rpms for term in dependencies.wanted_by(rpm)}
            providers = list(map(dependencies.providers, terms))
            found.update(*filter(view.rpms.isdisjoint, providers))
            rpms = {rpm for rpm in set().union(*providers) - seen if not rpm.modules}
            seen |= rpms
        return found


def _not_cleared(view: View, rpms: Sequence[Rpm]) -> Iterator[Rpm]:
    """Install the packages hundreds at a time, and return those that this does not prove sound."""
    yield from (rpm for rpm in rpms if rpm in view.lone)
    others, usual = [rpm for rpm in rpms if rpm not in view.lone], view.without(view.lone)
    for at in range(0, len(others), _BATCH):
        yield from sorted(usual.left_out((), others[at : at + _BATCH]) or ())


def _failing_sets(view: View, rpms: Sequence[Rpm]) -> Iterator[frozenset[Rpm]]:
    """The smallest sets of these packages with which an upgrade fails.

    One solve gives a machine as many of them as it can upgrade with, which clears all of its
    subsets. A failing set must then have one that was left out, so each of those is added in turn.
    Where that leads to too many sets, only those are followed whose last package pushed the next
    one out.
    """
    left_out = view.left_out((), rpms) or set()
    alone = {rpm for rpm in left_out if view.left_out([rpm]) is None}
    yield from (frozenset([rpm]) for rpm in sorted(alone))
    rpms = [rpm for rpm in rpms if rpm not in alone]
    solved = [left_out - alone]
    failed: list[frozenset[Rpm]] = []
    sets = {frozenset([rpm]): solved[0] for rpm in solved[0]}  # with what was left out before
    for _ in range(_LARGEST_SET):
        every: dict[frozenset[Rpm], set[Rpm]] = {}
        likely = every.copy()
        for installed in sorted(sets, key=sorted):
            known = next(filter(installed.isdisjoint, solved), None)
            rest = view.left_out(installed, rpms) if known is None else known
            if rest is None:
                failed.append(installed)
                yield installed
                continue
            solved += [rest] if known is None else []
            every |= {installed | {rpm}: rest for rpm in rest}
            likely |= {installed | {rpm}: rest for rpm in rest - sets[installed]}
        chosen = every if len(every) <= _MOST_SETS else likely
        sets = {each: rest for each, rest in chosen.items() if not _has_any(each, failed)}


def _has_any(installed: frozenset[Rpm], subsets: Iterable[frozenset[Rpm]]) -> bool:
    return any(subset <= installed for subset in subsets)

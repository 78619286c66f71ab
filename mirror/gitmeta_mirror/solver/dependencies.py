"""Which of a catalogue's packages need, obsolete or clash with which, whatever lists them."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from functools import cache
from typing import Any, NamedTuple

import solv

from gitmeta_mirror.solver import rich
from gitmeta_mirror.solver.catalogue import SOURCE_ARCHES, Catalogue, Rpm

# What dnf installs beside its earlier versions, by what such packages provide.
SIDE_BY_SIDE = (
    "kernel",
    "kernel-PAE",
    "installonlypkg(kernel)",
    "installonlypkg(kernel-module)",
    "installonlypkg(vm)",
    "multiversion(kernel)",
)
SAME_VERSION = "same-version-of:"  # starts a capability that keeps multilib twins in step

IN_PRIMARY = re.compile(r"^/etc/|bin/|^/usr/lib/sendmail$")  # the files that primary lists


class TermIds(NamedTuple):
    """The ids of `rich.Terms`."""

    wanted: tuple[int, ...]
    conditions: tuple[int, ...] = ()


class Dependencies:
    """Answers questions on what packages need of each other.

    Dependencies are libsolv's ids. Making this edits the pool, so a catalogue has only one.

    A release may rely on repositories that the server does not hold. So what an `accepted`
    package needs, and no package provides, counts as met.
    """

    def __init__(self, catalogue: Catalogue, accepted: Collection[object]) -> None:
        self.catalogue, self.pool = catalogue, catalogue.pool
        self.by_id = {rpm.id: rpm for rpm in catalogue.rpms}
        self.providers, self.terms = cache(self._providers), cache(self._terms)
        self.may_need = cache(self._may_need)
        self._required_by = self._by_dependency(solv.SOLVABLE_REQUIRES)
        conflicts = self._by_dependency(solv.SOLVABLE_CONFLICTS)
        obsoletes = self._by_dependency(solv.SOLVABLE_OBSOLETES)
        self._prepare_pool()
        self.side_by_side = frozenset().union(*map(self.providing, SIDE_BY_SIDE))
        self.twins = {  # for an i686 package, or the like: all x86_64 ones of its name
            rpm: [twin for twin in catalogue.named(rpm.name) if twin.arch == arch]
            for arch, usable in catalogue.usable.items()
            for rpm in usable
            if rpm.arch not in (arch, "noarch")
        }
        self._keep_twins_in_step()
        self._excuse_outside_needs(accepted)

        self._needers: dict[int, list[Rpm]] = defaultdict(list)  # by a wanted term
        self._meets: dict[Rpm, set[int]] = defaultdict(set)  # the wanted terms that it provides
        self.conditional_on: dict[Rpm, set[Rpm]] = defaultdict(set)  # those whose needs it changes
        self.rivals: dict[Rpm, set[Rpm]] = defaultdict(set)  # what may clash with it, either way
        self.obsoleters: dict[Rpm, set[Rpm]] = defaultdict(set)
        self.obsoleted: dict[Rpm, set[Rpm]] = defaultdict(set)
        self.splits: list[tuple[Rpm, list[Rpm]]] = []  # a package, and what is to share its files
        self._index_needs()
        self._index_clashes(conflicts, obsoletes)

    def text(self, dependency: int) -> str:
        return str(self.pool.dep2str(dependency))

    def providing(self, name: str) -> frozenset[Rpm]:
        return self.providers(self.pool.str2id(name))

    def wanted_by(self, rpm: Rpm) -> Iterator[int]:
        """The plain dependencies that can meet one of the package's needs."""
        return (term for need in _needs(rpm) for term in self.terms(need).wanted)

    def exact_needs(self, rpm: Rpm) -> Iterator[tuple[str, frozenset[Rpm]]]:
        """For each need of the form `NAME = VERSION`, that version and the providers."""
        for need in _needs(rpm):
            name, equals, version = self.text(need).partition(" = ")
            if equals and not name.startswith("("):
                yield version.rpartition(":")[2], self.providers(need)

    def let_down(self, old: Rpm, successors: Iterable[Rpm] = ()) -> set[Rpm]:
        """The packages that need something which `old` provides, and its successors do not."""
        lost = self._meets[old].difference(*(self._meets[new] for new in successors))
        return {rpm for term in lost for rpm in self._needers[term]}

    def dependents(self, rpms: Iterable[Rpm]) -> set[Rpm]:
        """These packages, and all that may need one of them, directly or not."""
        found, new = set[Rpm](), set(rpms)
        while new:
            found |= new
            new = set().union(*map(self.let_down, new)) - found
        return found

    def _may_need(self, rpm: Rpm) -> frozenset[Rpm]:
        """All the packages that can meet one of its needs."""
        return frozenset().union(*map(self.providers, self.wanted_by(rpm)))

    def _providers(self, dependency: int) -> frozenset[Rpm]:
        found = self.pool.whatprovides(dependency)
        return frozenset(self.by_id[each.id] for each in found if each.id in self.by_id)

    def _terms(self, dependency: int) -> TermIds:
        if not (text := self.text(dependency)).startswith("("):
            return TermIds((dependency,))
        parsed = (map(self.pool.parserpmrichdep, map("({})".format, p)) for p in rich.terms(text))
        return TermIds(*(tuple(term.id for term in part if term) for part in parsed))

    def _by_dependency(self, kind: int) -> dict[int, list[Rpm]]:
        found = defaultdict(list)
        for rpm in self.catalogue.rpms:
            for dependency in (
                () if rpm.arch in SOURCE_ARCHES else rpm.solvable.lookup_idarray(kind, 0)
            ):
                found[dependency].append(rpm)
        found.pop(solv.SOLVABLE_PREREQMARKER, None)
        return found

    def _prepare_pool(self) -> None:
        """Index the providers once, for every architecture. A solve then only hides packages."""
        pool, catalogue = self.pool, self.catalogue
        arches = {rpm.arch for rpm in catalogue.rpms}.difference(SOURCE_ARCHES, ["noarch"])
        pool.setarch(":".join(dict.fromkeys([*catalogue.usable, *sorted(arches)])))
        pool.set_flag(solv.Pool.POOL_FLAG_WHATPROVIDESWITHDISABLED, 1)
        # As in dnf, a package can be installed for both x86_64 and i686.
        pool.set_flag(solv.Pool.POOL_FLAG_IMPLICITOBSOLETEUSESCOLORS, 1)
        pool.addfileprovides()
        texts = (self.text(term) for need in self._required_by for term in self.terms(need).wanted)
        paths = {text for text in texts if text.startswith("/") and not IN_PRIMARY.search(text)}
        for rpm, path in catalogue.owners(paths) if paths else ():
            rpm.solvable.add_provides(pool.Dep(path))
        pool.createwhatprovides()

    def _keep_twins_in_step(self) -> None:
        """Tie multilib twins to one version.

        dnf moves the x86_64 and i686 packages of one name together, or not at all.

        libsolv has that rule only for installed packages, so here it is stated as a conflict.
        """
        catalogue = self.catalogue
        for name in sorted({rpm.name for rpm in self.twins}):
            capability = self.pool.Dep(SAME_VERSION + name)
            for rpm in (rpm for rpm in catalogue.named(name) if rpm not in self.side_by_side):
                version = self.pool.Dep(rpm.evr)
                rpm.solvable.add_provides(capability.Rel(solv.REL_EQ, version))
                rpm.solvable.add_conflicts(capability.Rel(solv.REL_LT | solv.REL_GT, version))
        self.pool.createwhatprovides()

    def _excuse_outside_needs(self, accepted: Collection[object]) -> None:
        """Remove the needs that other repositories meet, on which libsolv would otherwise insist.

        A name that nothing provides is excused for all, unless the release says what it builds on.
        Anything else is excused only for the packages of the name that asked for it.
        """
        excused: dict[Rpm, set[int]] = defaultdict(set)
        is_open = not self.catalogue.beneath
        for usable in self.catalogue.usable.values():
            unmet = {
                need: usable.intersection(rpms)
                for need, rpms in self._required_by.items()
                if any(self.providers(part).isdisjoint(usable) for part in self._parts(need))
            }
            asking = {n: {r.name for r in rpms if r in accepted} for n, rpms in unmet.items()}
            names = {_name(self.text(need)) for need in unmet if asking[need] and is_open}
            outside = {name for name in names if self.providing(name).isdisjoint(usable)}
            for need, rpms in unmet.items():
                is_outside = _name(self.text(need)) in outside
                for rpm in (rpm for rpm in rpms if is_outside or rpm.name in asking[need]):
                    excused[rpm].add(need)
        for rpm, needs in excused.items():
            kept = [need for need in _needs(rpm) if need not in needs]
            rpm.solvable.unset(solv.SOLVABLE_REQUIRES)
            for need in kept:
                rpm.solvable.add_requires(need)

    def _parts(self, need: int) -> tuple[int, ...]:
        """The terms of `(a and b)`, each of which must be met, or else the need itself."""
        wanted = self.terms(need).wanted
        is_list = len(wanted) > 1 and rich.split(self.text(need))[0] == ["and"] * (len(wanted) - 1)
        return wanted if is_list else (need,)

    def _index_needs(self) -> None:
        for need, rpms in self._required_by.items():
            wanted, conditions = self.terms(need)
            for term in wanted:
                self._needers[term] += rpms
            for trigger in (rpm for term in conditions for rpm in self.providers(term)):
                self.conditional_on[trigger].update(rpms)
                self._note_rivals(rpms, trigger)
        for term in self._needers:
            for rpm in self.providers(term):
                self._meets[rpm].add(term)

    def _index_clashes(
        self, conflicts: dict[int, list[Rpm]], obsoletes: dict[int, list[Rpm]]
    ) -> None:
        for conflict, rpms in conflicts.items():
            terms = {term for part in self.terms(conflict) for term in part}
            others = {other for term in terms for other in self.providers(term)}
            for other in others:  # `Conflicts: (a and b)` sets a against b too
                self._note_rivals([*rpms, *others] if len(terms) > 1 else rpms, other)
        for dependency, rpms in obsoletes.items():
            name = _name(self.text(dependency))
            for old in (old for old in self.providers(dependency) if old.name == name):
                for new in (new for new in rpms if new.name != name):
                    self.obsoleters[old].add(new)
                    self.obsoleted[new].add(old)
                self._note_rivals(rpms, old)
                if len({new.name for new in rpms}) > 1:
                    self.splits.append((old, [new for new in rpms if new.fits(old.arch)]))

    def _note_rivals(self, rpms: Collection[Rpm], other: Rpm) -> None:
        self.rivals[other].update(rpms)
        for rpm in rpms:
            self.rivals[rpm].add(other)


def _needs(rpm: Rpm) -> list[int]:
    needs: Any = rpm.solvable.lookup_idarray(solv.SOLVABLE_REQUIRES, 0)
    return [need for need in needs if need != solv.SOLVABLE_PREREQMARKER]


def _name(dependency: str) -> str:
    """The first name in a dependency, plain or rich."""
    return dependency.lstrip("(").partition(" ")[0]

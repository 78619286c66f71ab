"""Which names a transaction can come to touch, from the names that it starts with.

Every version of a name counts, and every way to meet a need. libsolv then has the same choices in
the slice as in the whole.
"""

import functools
from collections.abc import Callable, Collection, Iterable, Set

import solv

from gitmeta_format.errors import UsageError
from gitmeta_mirror.slices.packages import PackagePool, library_of, source_of
from gitmeta_mirror.solver import rich
from gitmeta_mirror.solver.dependencies import SIDE_BY_SIDE

_MOST_NAMES = 8000
# What base images rarely have, though it is tied to what they do have.
_NOT_IN_IMAGES = ("-devel", "-static", "-doc", "-docs", "-javadoc", "-manual", "-debug", "-tests")


class Reach:
    def __init__(self, packages: PackagePool) -> None:
        self._packages = packages
        self._next, self._ties = functools.cache(self._next_to), functools.cache(self._ties_of)

    def of(self, start: Iterable[str], installed: Set[str]) -> set[str]:
        """These names, what they may need, what obsoletes one, and what supplements them.

        The `installed` names count for supplements, also if no channel has them.
        """
        packages, names = self._packages, set[str]()
        waiting = packages.supplements()

        def is_there(term: str) -> bool:
            is_listed = not names.isdisjoint(packages.providers(term))
            is_installed = term.partition(" ")[0] in installed
            return is_listed or is_installed or packages.is_provided_in_the_past(term)

        while True:
            _follow(start, self._next, names)
            if not (met := {text for text in waiting if rich.may_hold(text, is_there)}):
                return names
            waiting -= met
            start = [name for text in met for name in packages.look_up("supplementers", text)]

    def from_installed(self, installed: Collection[tuple[str, str]]) -> tuple[set[str], int]:
        """The names that an image's packages lead to, and how many of those have no known record.

        Such a one needs only what the others provide. So whatever else provides that comes too.
        """
        packages, past = self._packages, list(self._packages.past.solvables)
        names = {name for name, _ in installed if packages.versions(name)}
        names |= packages.needed_by(past)
        known = {(each.name, f"{each.evr.rpartition(':')[2]}.{each.arch}") for each in past}
        for name, _ in installed:
            names |= packages.providers(name) | packages.look_up("obsoleters", name)
        if unknown := len(set(installed) - known):
            moving = [each for name, _ in installed for each in packages.versions(name)]
            for provide in packages.dependencies([*past, *moving], solv.SOLVABLE_PROVIDES):
                names |= packages.providers(provide.partition(" ")[0])
                names |= packages.look_up("libraries", library_of(provide))
        return names, unknown

    def roots(self, names: Set[str], asked: Set[str]) -> list[str]:
        """Choose a few names that, beside those that are `asked` for, lead to all of these."""
        covered, roots = _follow(asked, self._next, set()), []
        needed = set().union(*map(self._next, names))
        for name in sorted(names, key=lambda name: (name in needed, name)):
            if name not in covered:
                roots.append(name)
                _follow([name], self._next, covered)
        return sorted(roots)

    def with_neighbours(self, names: Set[str]) -> set[str]:
        """Add what an unknown image may have, and would have to upgrade along with these.

        That is what is built with one of them and tied to its version, and what one conflicts with
        in earlier versions. An image that has such a package has what it needs, so that stays out.
        What supplements one of them together with some other package comes with all it needs.
        """
        packages, start = self._packages, set(names)
        for text in packages.supplements():
            if any(names & packages.providers(term) for term in rich.terms(text).wanted):
                start |= packages.look_up("supplementers", text)
        names = _follow(start, self._next, set())
        tied = _follow(names, self._tied_to, set())
        versions = (each for name in names for each in packages.versions(name))
        conflicts = packages.dependencies(versions, solv.SOLVABLE_CONFLICTS)
        outdated = {text.partition(" <")[0] for text in conflicts if " <" in text}
        outdated.difference_update(*map(packages.providers, SIDE_BY_SIDE))  # no image has a kernel
        return _follow([*tied, *filter(packages.versions, outdated)], self._ties, set())

    def _next_to(self, name: str) -> set[str]:
        packages = self._packages
        return packages.needed_by(packages.versions(name)) | packages.look_up("obsoleters", name)

    def _siblings(self, name: str) -> set[str]:
        sources = set(map(source_of, self._packages.versions(name)))
        return set().union(*(self._packages.look_up("siblings", each) for each in sources))

    def _tied_to(self, name: str) -> set[str]:
        usual = (other for other in self._siblings(name) if not other.endswith(_NOT_IN_IMAGES))
        return {other for other in usual if name in self._ties(other)}

    def _ties_of(self, name: str) -> set[str]:
        """Find the packages of the same source RPM that this one needs in an exact version."""
        packages = self._packages
        needs = packages.dependencies(packages.versions(name), solv.SOLVABLE_REQUIRES)
        terms = (term for need in needs for term in rich.terms(need).wanted if " = " in term)
        return packages.providers_of_any(terms) & self._siblings(name)


def _follow(start: Iterable[str], step: Callable[[str], set[str]], found: set[str]) -> set[str]:
    """Add to `found` the names in `start`, and all that steps lead to from those."""
    new = set(start) - found
    while new:
        found |= new
        if len(found) > _MOST_NAMES:
            raise UsageError(f"that reaches more than {_MOST_NAMES:,} names; use the whole release")
        new = set().union(*map(step, new)) - found
    return found

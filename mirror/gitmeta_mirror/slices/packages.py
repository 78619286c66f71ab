"""A release's packages in one libsolv pool, for questions about names and what they need.

Nothing here looks at every package in Python, except to make a table that is then kept.
"""

import functools
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from typing import Any

import solv

from gitmeta_format.tree import SnapshotTree
from gitmeta_mirror.solver import rich
from gitmeta_mirror.solver.catalogue import pkgid_of
from gitmeta_mirror.solver.dependencies import IN_PRIMARY
from gitmeta_mirror.solver.loading import Loader, parse_records

_SONAME = re.compile(r"(.+?)(?:[-.][0-9][0-9.]*)?\.so\b")


class PackagePool:
    """The packages of some channels, loaded into libsolv.

    `past` has records of installed packages, which count for what they need and provide.
    """

    def __init__(
        self, loader: Loader, trees: Mapping[str, SnapshotTree], arch: str, past: Iterable[bytes]
    ) -> None:
        self._loader, self._trees = loader, trees
        self.pool = pool = solv.Pool()
        pool.setdisttype(solv.Pool.DISTTYPE_RPM)
        if arch:
            pool.setarch(arch)
        self._repos = {name: pool.add_repo(name) for name in trees}
        for name, tree in trees.items():
            loader.load_primary(self._repos[name], tree)
        self.past = pool.add_repo("@System")
        parse_records(self.past, past)
        self._needed_files = pool.addfileprovides_queue()
        pool.createwhatprovides()
        self.providers = functools.cache(self._providers)
        self.versions = functools.cache(self._versions)
        self._needed_owners = functools.cache(self._find_needed_owners)
        self._tables = functools.cache(self._load_tables)

    def close(self) -> None:
        """Give the memory back now. Nothing that came from the pool may be used afterwards."""
        self.pool.free()

    def look_up(self, table: str, key: str) -> set[str]:
        """The names under a key of one of the `_TABLES`, in all channels."""
        return {n for each in self._tables(table) for n in each.get(key, ()) if self.versions(n)}

    def supplements(self) -> set[str]:
        return {text for table in self._tables("supplementers") for text in table}

    def dependencies(self, solvables: Iterable[Any], *kinds: int) -> set[str]:
        ids = {id for s in solvables for kind in kinds for id in s.lookup_idarray(kind, 0)}
        markers = {solv.SOLVABLE_PREREQMARKER, solv.SOLVABLE_FILEMARKER}
        return set(map(self.pool.dep2str, ids - markers))

    def needed_by(self, solvables: Collection[Any]) -> set[str]:
        """The names that libsolv may install for these, whichever way it meets each need."""
        needs = self.dependencies(solvables, solv.SOLVABLE_REQUIRES, solv.SOLVABLE_RECOMMENDS)
        terms = [term for need in needs for term in rich.terms(need).wanted]
        for conflict in self.dependencies(solvables, solv.SOLVABLE_CONFLICTS):
            terms += rich.terms(conflict).conditions  # as b avoids `(a unless b)`
        return self.providers_of_any(terms)

    def providers_of_any(self, terms: Iterable[str]) -> set[str]:
        return set().union(*map(self.providers, terms))

    def is_provided_in_the_past(self, term: str) -> bool:
        return any(solvable.repo == self.past for solvable in self._providing(term))

    def select(self, text: str, flags: int) -> set[str]:
        solvables = self.pool.select(text, flags).solvables()
        return {solvable.name for solvable in solvables if solvable.repo != self.past}

    def owners(self, paths: Collection[str]) -> dict[str, set[str]]:
        """The names that have each path. The first time, this reads all of filelists."""
        found: dict[str, set[str]] = defaultdict(set)
        for tree in self._trees.values() if paths else ():
            for owner in self._loader.owners(tree, None, paths):
                found[owner.path] |= {owner.name} if self.versions(owner.name) else set()
        return found

    def all_names(self) -> set[str]:
        return {solvable.name for solvable in self.pool.solvables if solvable.repo != self.past}

    def pkgids(self, names: Iterable[str], channel: str) -> set[str]:
        return {
            pkgid_of(s) for name in names for s in self.versions(name) if s.repo.name == channel
        }

    def _versions(self, name: str) -> list[Any]:
        """The packages of this name that a machine can install, which source packages are not."""
        found = self.pool.whatprovides(self.pool.str2id(name))
        return [each for each in found if each.name == name and each.repo != self.past]

    def _providers(self, term: str) -> set[str]:
        """The names of the packages that provide a plain dependency."""
        names = self._in_primary(term)
        if not term.startswith("/") or (names and IN_PRIMARY.search(term)):
            return names
        return names | self._needed_owners().get(term, set())

    def _in_primary(self, term: str) -> set[str]:
        return {each.name for each in self._providing(term) if each.repo != self.past}

    def _providing(self, term: str) -> Any:
        dependency = self.pool.parserpmrichdep(f"({term})") if " " in term else None
        return self.pool.whatprovides(dependency or self.pool.str2id(term))

    def _find_needed_owners(self) -> dict[str, set[str]]:
        """Find the owners of all needed paths at once, so that the answer serves every slice."""
        paths = map(self.pool.id2str, self._needed_files)
        return self.owners([p for p in paths if not (IN_PRIMARY.search(p) and self._in_primary(p))])

    def _load_tables(self, table: str) -> list[dict[str, list[str]]]:
        return [
            self._loader.table(
                f"{table}-{tree.folder_id('primary')}",
                functools.partial(_make_table, table, self._repos[name]),
            )
            for name, tree in self._trees.items()
        ]


def source_of(solvable: Any) -> str:
    return str(solvable.lookup_sourcepkg() or "").rsplit("-", 2)[0]


def library_of(provide: str) -> str:
    """`libssl` for libssl.so.3()(64bit), and nothing for what is no library."""
    return match[1] if (match := _SONAME.match(provide)) else ""


def _stating(repo: Any, kind: int, glob: str = "") -> Iterator[tuple[str, str]]:
    """Each dependency of a kind, with the name of its package."""
    for found in repo.Dataiterator(kind, glob or None, solv.Dataiterator.SEARCH_GLOB * bool(glob)):
        yield repo.pool.dep2str(found.id), found.solvable.name


# What libsolv has no index for. Each gives pairs of a key and a package's name.
_TABLES: dict[str, Callable[[Any], Iterable[tuple[str, str]]]] = {
    "obsoleters": lambda repo: (
        (text.partition(" ")[0], name) for text, name in _stating(repo, solv.SOLVABLE_OBSOLETES)
    ),
    "supplementers": lambda repo: _stating(repo, solv.SOLVABLE_SUPPLEMENTS),
    "siblings": lambda repo: ((source_of(each), each.name) for each in repo.solvables_iter()),
    "libraries": lambda repo: (
        (library_of(text), name) for text, name in _stating(repo, solv.SOLVABLE_PROVIDES, "*.so*")
    ),
}


def _make_table(table: str, repo: Any) -> dict[str, list[str]]:
    groups = defaultdict(set)
    for key, name in _TABLES[table](repo):
        groups[key].add(name)
    return {key: sorted(names) for key, names in groups.items() if key}

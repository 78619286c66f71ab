"""What the arguments of `dnf install` stand for: names, globs, provides, paths and `@` sets."""

import difflib
from collections.abc import Sequence

import solv

from gitmeta_format.errors import NotFound, UsageError
from gitmeta_mirror.repos.kept_packages import name_some
from gitmeta_mirror.slices.groups import Groups
from gitmeta_mirror.slices.modules import SliceModules
from gitmeta_mirror.slices.packages import PackagePool
from gitmeta_mirror.solver import rich
from gitmeta_mirror.solver.dependencies import IN_PRIMARY

_Flags = solv.Selection
_BY_NAME = _Flags.SELECTION_NAME | _Flags.SELECTION_CANON | _Flags.SELECTION_DOTARCH
_GLOB, _VERSIONED = _Flags.SELECTION_GLOB, _Flags.SELECTION_REL
_MOST_SEARCHES = 100  # each reads all packages
_MOST_UNKNOWN = 10
_MOST_EXPLAINED = 3  # finding near names takes long


class NoMatch(NotFound):
    """An argument of `dnf install` matches no package."""


class Naming:
    def __init__(self, packages: PackagePool, groups: Groups, modules: SliceModules) -> None:
        self._packages, self._groups, self._modules = packages, groups, modules
        self._searches = 0

    def names(self, arguments: Sequence[str], where: str) -> set[str]:
        """The names of all packages that the arguments may mean. Raises if one means none."""
        found: dict[str, set[str] | None] = {}
        for text in arguments:
            found[text] = self._any_reading(text)
            if sum(names is None and "/" not in t for t, names in found.items()) == _MOST_UNKNOWN:
                break
        paths = {text: text.strip() for text in found if text.strip().startswith("/")}
        deep = {
            path for text, path in paths.items() if not (found[text] and IN_PRIMARY.search(path))
        }
        owners = self._packages.owners(deep)
        for text in (text for text, path in paths.items() if owners.get(path)):
            found[text] = owners[paths[text]].union(found[text] or ())
        if unknown := [text.strip() for text, names in found.items() if names is None]:
            lines = [*map(self._with_near_names, unknown[:_MOST_EXPLAINED])]
            listed = name_some([*lines, *unknown[_MOST_EXPLAINED:]], 20, "; ")
            raise NoMatch(f"nothing in {where} matches {listed}")
        return set().union(*filter(None, found.values()))

    def _any_reading(self, text: str) -> set[str] | None:
        """Look an argument up, also with plus signs for its spaces.

        In a URL a plus sign means a space, and few who type gcc-c++ think of that.
        """
        for reading in dict.fromkeys([text.replace(" ", "+"), text.strip()]):
            if (names := self._meant(reading)) is not None:
                return names
        return None

    def _meant(self, text: str) -> set[str] | None:
        packages = self._packages
        if text.startswith("@"):
            sets = [self._modules.take(text[1:]), self._groups.take(text[1:])]
            members = set().union(*filter(None, sets))
            return None if sets == [None, None] else packages.providers_of_any(members)
        if text.startswith("("):
            return packages.providers_of_any(rich.terms(text).wanted) or None
        if text.startswith("/"):
            flags = _Flags.SELECTION_FILELIST | _GLOB
            return self._select(text, flags) | packages.providers(text) or None
        # A module may hide the package of that name, and dnf then takes what provides the name.
        named = self._select(text, _BY_NAME | _GLOB | _VERSIONED)
        flags = _Flags.SELECTION_PROVIDES | _VERSIONED | (0 if named else _GLOB)
        programs = (f"{folder}/{text}" for folder in ("/usr/bin", "/usr/sbin"))  # as dnf5 does
        return (
            named | self._select(text, flags)
            or (packages.providers(text) if " " not in text else None)  # as in font(:lang=ja)
            or set().union(*(self._select(path, _Flags.SELECTION_FILELIST) for path in programs))
            or None
        )

    def _select(self, text: str, flags: int) -> set[str]:
        is_glob = flags & _GLOB and not {*text}.isdisjoint("*?[")
        self._searches += bool(is_glob or flags & _Flags.SELECTION_FILELIST)
        if self._searches > _MOST_SEARCHES:
            raise UsageError("that has too many globs and paths for a slice; give packages' names")
        return self._packages.select(text, flags)

    def _with_near_names(self, text: str) -> str:
        known = {f"@{m['name']}:{m['stream']}" for m in self._modules.all if m["packages"]}
        if text.startswith("@"):
            known |= {f"@{group.id}" for group in self._groups.all()}
        else:
            known |= {n for n in self._packages.all_names() if abs(len(n) - len(text)) < 6}
        near = difflib.get_close_matches(text.lower(), sorted(known), cutoff=0.65)
        if not near and " " in text and {*text}.isdisjoint("<=>"):
            return f"{text} (put commas between names)"
        return f"{text} (did you mean {' or '.join(near)}?)" if near else text

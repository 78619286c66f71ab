"""The repositories in a machine's .repo files. dnf5 does not pass on the keys it does not know."""

import fnmatch
from pathlib import Path
from typing import Dict, Iterable, Iterator, List, Mapping, NamedTuple, Tuple

from gitmeta_client.source import may_be_pinned
from gitmeta_format.errors import UsageError
from gitmeta_format.repofile import read_ini, substitute

DNF_CONF = "/etc/dnf/dnf.conf"
PLUGIN_CONF_DIR = "/etc/dnf/plugins"
_OVERRIDE_DIRS = ("/usr/share/dnf5/repos.override.d", "/etc/dnf/repos.override.d")


class Section(NamedTuple):
    file: Path
    options: Dict[str, str]


class RepoFiles(NamedTuple):
    dnf_conf: Path
    reposdirs: List[Path]
    root: Path  # under which dnf5's overrides are

    @property
    def paths(self) -> List[Path]:
        """Every file and folder whose change could change the result of `read`."""
        return [*self.reposdirs, *self._override_dirs(), *self._definitions(), *self._overrides()]

    def read(self, variables: Mapping[str, str]) -> Dict[str, Section]:
        """By id. As in dnf, the first definition holds, and an override's section is a glob."""
        repos: Dict[str, Section] = {}
        for name, section in _sections(self._definitions()):
            repos.setdefault(substitute(name, variables), section)
        for pattern, override in _sections(self._overrides()):
            for id in fnmatch.filter(repos, substitute(pattern, variables)):
                repos[id].options.update(override.options)
        return repos

    def _definitions(self) -> List[Path]:
        found = (path for folder in self.reposdirs for path in sorted(folder.glob("*.repo")))
        return [self.dnf_conf, *found]

    def _override_dirs(self) -> List[Path]:
        return [under(self.root, folder) for folder in _OVERRIDE_DIRS]

    def _overrides(self) -> List[Path]:
        named = {p.name: p for folder in self._override_dirs() for p in folder.glob("*.repo")}
        return [named[name] for name in sorted(named)]


def under(root: Path, path: str) -> Path:
    return root / path.lstrip("/")


def read_sections(path: Path) -> Dict[str, Dict[str, str]]:
    """A file that cannot be read is dnf's to complain of, unless a pin may be in it."""
    try:
        text = path.read_text(encoding="utf-8-sig", errors="surrogateescape")
    except (FileNotFoundError, IsADirectoryError, PermissionError):
        return {}
    try:
        ini = read_ini(text, str(path))
    except UsageError:
        if "gitmeta" in text:
            raise
        return {}
    return {name: dict(ini[name]) for name in ini.sections()}


def may_hold_a_pin(path: Path) -> bool:
    """Whether any gitmeta= line of a .repo file has a pin, or cannot be read."""
    try:
        return any(
            may_be_pinned(options.get("gitmeta", "")) for options in read_sections(path).values()
        )
    except UsageError:
        return True


def _sections(paths: Iterable[Path]) -> Iterator[Tuple[str, Section]]:
    for path in paths:
        for name, options in read_sections(path).items():
            if name != "main":
                yield name, Section(path, options)

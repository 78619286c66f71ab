"""A machine's dnf settings and caches, as far as they can be found without running dnf."""

import glob
import re
from pathlib import Path
from typing import Dict, List, NamedTuple

from gitmeta_client.cache.output import Output
from gitmeta_client.host.bindings import BINDING_FILE
from gitmeta_client.host.repo import STORES, SWITCH, PinError, Repo
from gitmeta_client.host.repofiles import DNF_CONF, PLUGIN_CONF_DIR, RepoFiles, read_sections, under
from gitmeta_client.host.settings import SETTINGS_FILE, Settings, read_settings
from gitmeta_client.request import UpstreamConfig
from gitmeta_format.errors import UsageError
from gitmeta_format.repofile import parse_flag, split_list, substitute
from gitmeta_format.text import parse_seconds

_REPOSDIRS = "/etc/yum.repos.d /etc/yum/repos.d /etc/distro.repos.d /usr/share/dnf5/repos.d"
_CACHEDIRS = ("/var/cache/dnf", "/var/cache/libdnf5")
_PERSISTDIR = "/var/lib/dnf"
_VARIABLE = re.compile(r"\$\{?(\w+)")


class Configured(NamedTuple):
    """A section of a .repo file."""

    name: str  # as it is written, which may hold variables
    repo: Repo
    is_enabled: bool


class Machine(NamedTuple):
    root: Path
    settings: Settings
    mistakes: List[str]  # in gitmeta.conf
    loads_plugins: bool
    repos: List[Configured]  # those that are enabled or have a gitmeta= line
    has_repos: bool
    stopped_by: str = ""  # a mistake in gitmeta.conf for which dnf stops


def read_machine(root: Path) -> Machine:
    if not root.is_dir():
        raise UsageError(f"{root} is not a folder")
    dnf_conf = under(root, DNF_CONF)
    main = read_sections(dnf_conf).get("main", {})
    reposdirs = [under(root, path) for path in split_list(main.get("reposdir", _REPOSDIRS))]
    mistakes: List[str] = []
    settings, stopped_by = Settings(), ""
    try:
        settings = read_settings([under(root, PLUGIN_CONF_DIR) / SETTINGS_FILE], mistakes.append)
    except PinError as error:
        stopped_by = str(error)
        mistakes.append(stopped_by)
    sections = RepoFiles(dnf_conf, reposdirs, root).read({})
    switch = sections.pop(SWITCH, None)
    if switch and is_set(switch.options, "enabled"):
        settings = settings._replace(always=True)
    repos = [
        Configured(name, _repo(root, name, options, main), is_set(options, "enabled"))
        for name, (_, options) in sorted(sections.items())
        if "gitmeta" in options or is_set(options, "enabled")
    ]
    loads_plugins = is_set(main, "plugins")
    return Machine(root, settings, mistakes, loads_plugins, repos, bool(sections), stopped_by)


def is_set(options: Dict[str, str], key: str) -> bool:
    try:
        return parse_flag(options.get(key, "1"))
    except UsageError:  # dnf keeps the default
        return True


def _repo(root: Path, name: str, options: Dict[str, str], main: Dict[str, str]) -> Repo:
    """Describe one repository.

    A cache's name depends on dnf's variables, so take the one of this id that was used last.
    """
    chosen = [main[key] for key in ("cachedir", "system_cachedir") if key in main]
    cachedirs = [under(root, path) for path in chosen or _CACHEDIRS]
    persisted = under(root, main.get("persistdir", _PERSISTDIR)) / "repos"
    pattern = f"{with_variables(glob.escape(name), '*')}-{'[0-9a-f]' * 16}"
    caches = [
        cachedir / path.name
        for cachedir in cachedirs
        for folder in (cachedir, cachedir / STORES, persisted)
        for path in folder.glob(pattern)
    ]
    cache = max(caches, key=lambda path: _last_use(path, persisted), default=cachedirs[0] / "none")
    upstream = UpstreamConfig(
        tuple(split_list(with_variables(options.get("baseurl", "")))),
        options.get("mirrorlist", ""),
        options.get("metalink", ""),
    )
    return Repo(
        id=cache.name.rpartition("-")[0] or name,
        cache=cache,
        upstream=upstream,
        types=None,
        gitmeta=options.get("gitmeta", ""),
        metadata_expire=_seconds({**main, **options}.get("metadata_expire", "")),
        persistdir=persisted / cache.name,
    )


def with_variables(text: str, value: str = "") -> str:
    """Put `value` for each variable, or else the variable's name."""
    return substitute(text, {name: value or name for name in _VARIABLE.findall(text)})


def _seconds(metadata_expire: str) -> float:
    """Return a negative number for "never", and for dnf's default, which is long."""
    try:
        return parse_seconds(metadata_expire)
    except UsageError:
        return -1


def _last_use(cache: Path, persisted: Path) -> float:
    paths = cache.parent / STORES / cache.name, persisted / cache.name / BINDING_FILE
    return max([Output(cache).checked, *(path.stat().st_mtime for path in paths if path.exists())])

"""zypper's settings. It tells a plugin no more than a repository's alias."""

import os
import re
import shlex
from pathlib import Path
from typing import Dict, List

from gitmeta_client.host.repofiles import PLUGIN_CONF_DIR, under
from gitmeta_client.host.settings import SETTINGS_FILE
from gitmeta_format import files
from gitmeta_format.errors import UsageError
from gitmeta_format.repofile import read_ini

PLUGIN = "/usr/lib/zypp/plugins/repoverification/gitmeta"
STORES = ".gitmeta"  # in the raw cache, where zypper removes every unknown folder but a hidden one

Options = Dict[str, str]

_FURTHER_URL = re.compile(r"[a-z][a-z0-9+]*:/")
_BASE_ARCHES = {"i486": "i386", "i586": "i386", "i686": "i386", "armv7l": "armv7hl"}


class ZypperConfig:
    """The configuration of the system under `root`."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._main: Options = {}
        own = [Path(os.environ["ZYPP_CONF"])] if "ZYPP_CONF" in os.environ else []
        overlays = sorted(under(root, "/etc/zypp/zypp.conf.d").glob("*.conf"))
        for path in own or [under(root, "/etc/zypp/zypp.conf"), *overlays]:
            self._main.update(_read_sections(path).get("main", {}))

    @property
    def settings_files(self) -> List[Path]:
        """List gitmeta's settings files. The one for zypper alone comes last, and wins."""
        folders = PLUGIN_CONF_DIR, "/etc/zypp"
        return [under(self._root, folder) / SETTINGS_FILE for folder in folders]

    @property
    def raw_cache(self) -> Path:
        return self._folder("metadatadir", "cachedir", "/var/cache/zypp", "raw")

    def repos(self) -> Dict[str, Options]:
        """Return each repository's options, by alias. Variables are not expanded."""
        repos: Dict[str, Options] = {}
        folder = self._folder("reposdir", "configdir", "/etc/zypp", "repos.d")
        for path in sorted(folder.glob("*.repo")):
            for alias, options in _read_sections(path).items():
                repos.setdefault(alias, options)
        return repos

    def variables(self) -> Dict[str, str]:
        """Return the values of $releasever, $basearch and the others that a URL may use."""
        arch = self._main.get("arch") or os.uname().machine
        variables = {"arch": arch, "basearch": _BASE_ARCHES.get(arch, arch)}
        for path in self._folder("varsdir", "configdir", "/etc/zypp", "vars.d").glob("[!.]*"):
            variables[path.name] = _read(path).partition("\n")[0]
        product = _read(under(self._root, "/etc/products.d/baseproduct"))
        installed = "".join(re.findall(r"<version>\s*([^<\s]+)", product)[:1])
        release = os.environ.get("ZYPP_REPO_RELEASEVER") or variables.get("releasever", installed)
        major, _, minor = release.partition(".")
        derived = {"releasever_major": major, "releasever_minor": minor}
        return {**derived, **variables, "releasever": release}

    def proxy_environment(self) -> Dict[str, str]:
        """Return the system's proxy, which zypper uses even where no login shell exported it."""
        words = shlex.split(_read(under(self._root, "/etc/sysconfig/proxy")), comments=True)
        values = dict(word.lower().partition("=")[:1] + word.partition("=")[2:] for word in words)
        names = ("http_proxy", "https_proxy", "no_proxy") * (values.get("proxy_enabled") == "yes")
        return {name: values[name] for name in names if values.get(name)}

    def _folder(self, key: str, parent_key: str, default_parent: str, name: str) -> Path:
        default = f"{self._main.get(parent_key, default_parent)}/{name}"
        return under(self._root, self._main.get(key, default))


def folder_name(alias: str) -> str:
    """Return what zypper calls a repository's folder in its caches."""
    return alias.replace("/", "_")


def _read(path: Path) -> str:
    is_readable = path.is_file() and os.access(str(path), os.R_OK)
    return files.read_file(path).decode("utf-8-sig", "surrogateescape") if is_readable else ""


def _read_sections(path: Path) -> Dict[str, Options]:
    """Read an INI file as zypper does: a bare URL continues a list, and indentation does not."""
    lines = (line.strip() for line in _read(path).splitlines())
    text = "\n".join(f" {line}" if _FURTHER_URL.match(line) else line for line in lines)
    try:
        ini = read_ini(f"[ ]\n{text}", str(path))  # zypper allows keys before the first section
    except UsageError:  # zypper cannot read it either, and says so itself
        return {}
    return {name: dict(ini[name]) for name in ini.sections()[1:]}

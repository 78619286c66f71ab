"""What the plugin says of a run and its repositories, in the terms that a Session takes.

dnf5/question.cpp writes it: one record for the run, then one for each enabled repository. Most
fields are dnf5's options, under their own names.
"""

from pathlib import Path
from typing import Iterable, Optional, Sequence, Tuple

from gitmeta_client.dnf5.command import parse_command
from gitmeta_client.dnf5.records import Fields
from gitmeta_client.host.repo import Repo
from gitmeta_client.host.repofiles import DNF_CONF, PLUGIN_CONF_DIR, RepoFiles, under
from gitmeta_client.host.settings import SETTINGS_FILE
from gitmeta_client.keys import Keys
from gitmeta_client.network import Network, read_network
from gitmeta_client.request import SolvFiles, UpstreamConfig
from gitmeta_client.trust import Need
from gitmeta_format.repofile import substitute

SETTINGS_PATH = Path(PLUGIN_CONF_DIR, SETTINGS_FILE)
EXPIRED = "attrs/expired"  # in a cache: dnf5's mark for --refresh and `clean expire-cache`

_SYNC_LAZY, _SYNC_ONLY_CACHE = "1", "2"  # libdnf5's Repo::SyncStrategy
_ICONS = (f"-icons-{size}x{size}{scale}" for size in (48, 64, 128) for scale in ("", "@2"))
_TYPES = {
    "comps": ["group", "group_gz"],
    "presto": ["prestodelta"],
    "appstream": [
        name + part for part in ("", "-icons", *_ICONS) for name in ("appstream", "appdata")
    ],
}


def wanted_types(optional: Iterable[str]) -> Optional[Tuple[str, ...]]:
    """Return the types in repomd.xml that optional_metadata_types stands for, or None for all."""
    types = [type for name in optional for type in _TYPES.get(name, [name])]
    return None if "all" in types else ("primary", "modules", *types)


class Invocation:
    def __init__(self, run: Fields, repos: Sequence[Fields]) -> None:
        self.command = parse_command(run["argument"])
        self.switched_on = "switch" in run["wants"]
        self.optional_types = [want[5:] for want in run["wants"] if want.startswith("type:")]
        self.system_cachedir = _system_cachedir(run)
        self.repo_files = _repo_files(run, repos)
        self._run = run
        self._variables = dict(variable.partition("=")[::2] for variable in run["variable"])
        self._sections = self.repo_files.read(self._variables)

    def need(self, record: Fields) -> Need:
        strategy = record.text("sync_strategy")
        if strategy == _SYNC_ONLY_CACHE:
            return Need.CACHE_ONLY
        if strategy == _SYNC_LAZY:
            return Need.ANY
        # --refresh marks the caches before dnf5 has read where they are, so it misses some.
        cache = Path(record.text("cachedir"))
        asked = (self.command.refreshes and cache.exists()) or "--refresh" in record["wants"]
        return Need.NOW if asked or (cache / EXPIRED).exists() else Need.FRESH

    def repo(self, record: Fields) -> Repo:
        run, id, cache = self._run, record.text("id"), Path(record.text("cachedir"))
        section = self._sections.get(id) if record.text("file") else None
        custom = {**(section.options if section else {}), **self.command.gitmeta_options(id)}
        assume_yes = run.flag("assumeyes") and not run.flag("assumeno")
        keys = Keys(tuple(record["gpgkey"]), assume_yes, cache / "pubring")
        has_age = run.flag("check_config_file_age")
        return Repo(
            id=id,
            cache=cache,
            upstream=UpstreamConfig(
                tuple(record["baseurl"]),
                record.text("mirrorlist"),
                record.text("metalink"),
                _network(record),
                tuple(self._variables.items()),
                Path(record.text("persistdir"), "countme") if record.flag("countme") else None,
            ),
            types=wanted_types(self.optional_types),
            gitmeta=substitute(custom.get("gitmeta", ""), self._variables),
            gitmeta_trust=custom.get("gitmeta_trust", ""),
            keys=keys if record.flag("repo_gpgcheck") else None,
            metadata_expire=int(record.text("metadata_expire")),
            changed=section.file.stat().st_mtime if section and has_age else 0,
            solv=SolvFiles.of_dnf5(cache, id),
            persistdir=Path(record.text("persistdir")),
        )


def _system_cachedir(run: Fields) -> Optional[Path]:
    """Return it if this run has another cache, as dnf5daemon and users other than root do."""
    system, own = (Path(run.text(name)).resolve() for name in ("system_cachedir", "cachedir"))
    return None if system == own else system


def _repo_files(run: Fields, repos: Sequence[Fields]) -> RepoFiles:
    root = Path("/" if run.flag("use_host_config") else run.text("installroot"))
    named = run.text("config_file_path")
    conf = under(root, named) if named == DNF_CONF else Path(named)
    reposdirs = [Path(folder) for folder in run["reposdir"]]
    # A program may have libdnf5 read .repo files from anywhere.
    used = {Path(repo.text("file")).parent for repo in repos if repo.text("file").endswith(".repo")}
    return RepoFiles(conf, reposdirs + sorted(used - set(reposdirs)), root)


def _network(record: Fields) -> Network:
    def option(name: str) -> object:
        if name in ("timeout", "minrate"):
            return int(record.text(name))
        return record.flag(name) if "sslverify" in name else record.text(name)

    # dnf5 takes a list of methods, and curl picks one of them.
    methods = record.text("proxy_auth_method").replace(",", " ").split()
    network = read_network(option, record["header"])
    return network._replace(proxy_auth_method=methods[0] if len(methods) == 1 else "any")

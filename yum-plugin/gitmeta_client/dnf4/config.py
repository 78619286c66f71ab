"""dnf 4's settings for a repository, in the client's terms."""

import contextlib
import fnmatch
import os
from pathlib import Path
from typing import Any, Dict, Iterator, List, Optional

from gitmeta_client.host.repo import Repo
from gitmeta_client.keys import Keys
from gitmeta_client.network import NO_PROXY, Network, read_network
from gitmeta_client.request import SolvFiles, UpstreamConfig
from gitmeta_format.repofile import substitute

KEYS = ("gitmeta", "gitmeta_trust")  # the keys of a repository that dnf does not know

_USUAL_TYPES = "primary", "updateinfo", "modules", "prestodelta", "group", "group_gz", "productid"
_ADDED_TYPES = "_gitmeta_added_types"

# What --setopt gave: the values by key, by glob of repository ids.
Setopts = Dict[str, Dict[str, List[str]]]


def describe(repo: Any, conf: Any, setopts: Setopts) -> Repo:
    """Return the client's view of a dnf.repo.Repo under dnf's main configuration."""
    variables = {name: value for name, value in conf.substitutions.items() if value is not None}
    custom = _custom_keys(repo, variables, setopts)
    optional = getattr(conf, "optional_metadata_types", ["filelists"])  # new in dnf 4.19
    types = [*_USUAL_TYPES, *optional, *(["other"] if repo.load_metadata_other else [])]
    types += vars(repo).get(_ADDED_TYPES, [])
    keys = Keys(tuple(repo.gpgkey), conf.assumeyes and not conf.assumeno, Path(repo._pubring_dir))
    has_age = conf.check_config_file_age and repo.repofile and os.path.exists(repo.repofile)
    cache = Path(repo._repo.getCachedir())
    persistdir = Path(conf.persistdir, "repos", cache.name)
    return Repo(
        id=repo.id,
        cache=cache,
        upstream=UpstreamConfig(
            tuple(repo.baseurl),
            repo.mirrorlist or "",
            repo.metalink or "",
            _network(repo),
            tuple(variables.items()),
            persistdir / "countme" if getattr(repo, "countme", False) else None,
        ),
        types=tuple(types),
        gitmeta=substitute(custom.get("gitmeta", ""), variables),
        gitmeta_trust=custom.get("gitmeta_trust", ""),
        keys=keys if repo.repo_gpgcheck else None,
        metadata_expire=repo.metadata_expire,
        changed=os.path.getmtime(repo.repofile) if has_age else 0,
        solv=SolvFiles.of_dnf4(Path(conf.cachedir), repo.id),
        persistdir=persistdir,
    )


def note_added_types(repo_class: Any) -> None:
    """Learn which further types other plugins want of a repository. libdnf does not tell."""

    def noting(repo: Any, metadata_type: str) -> None:
        vars(repo).setdefault(_ADDED_TYPES, []).append(metadata_type)
        repo._repo.addMetadataTypeToDownload(metadata_type)

    repo_class.add_metadata_type_to_download = noting


@contextlib.contextmanager
def with_options(repo: Any, options: Dict[str, Any]) -> Iterator[None]:
    """Change those of a repository's options that this dnf has, until the block ends."""
    before = {name: getattr(repo, name) for name in options if hasattr(repo, name)}
    before = {name: list(old) if name == "baseurl" else old for name, old in before.items()}
    try:
        for name in before:
            setattr(repo, name, options[name])
        yield
    finally:
        for name, old in before.items():
            setattr(repo, name, "" if old is None else old)


def _custom_keys(repo: Any, variables: Dict[str, str], setopts: Setopts) -> Dict[str, str]:
    """Return gitmeta's own keys, which dnf reads but does not pass on."""
    found: Dict[str, str] = {}
    section = _section(repo, variables)
    for key in KEYS:
        if section and repo.cfg.hasOption(section, key):
            found[key] = str(repo.cfg.getValue(section, key))
        for pattern, options in setopts.items():
            if key in options and fnmatch.fnmatch(repo.id, pattern):
                found[key] = options[key][-1]
    return found


def _section(repo: Any, variables: Dict[str, str]) -> Optional[str]:
    """Return the name of the repository's section as it is written, which may hold variables."""
    if getattr(repo, "cfg", None) is None:  # a program made it, or --repofrompath
        return None
    if repo.cfg.hasSection(repo.id):
        return str(repo.id)
    names = map(str, repo.cfg.getData())
    return next((name for name in names if substitute(name, variables) == repo.id), None)


def _network(repo: Any) -> Network:
    network = read_network(lambda name: getattr(repo, name, None), repo.get_http_headers())
    return network._replace(proxy="") if repo.proxy == NO_PROXY else network

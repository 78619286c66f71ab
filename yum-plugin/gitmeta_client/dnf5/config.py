"""dnf5's settings, in the terms that a Session takes."""

import os
from pathlib import Path
from typing import List, Optional, Tuple

from gitmeta_client.dnf5.actions import Actions, split_items
from gitmeta_client.host.repofiles import DNF_CONF, RepoFiles, under
from gitmeta_client.host.session import Repo
from gitmeta_client.keys import Keys
from gitmeta_client.network import Network
from gitmeta_client.request import UpstreamConfig
from gitmeta_format.checksum import sha256
from gitmeta_format.repofile import substitute
from gitmeta_format.urls import with_login

URL_OPTIONS = ("metalink", "mirrorlist", "baseurl")  # the first that is set names the cache

_ICONS = (f"-icons-{size}x{size}{scale}" for size in (48, 64, 128) for scale in ("", "@2"))
_TYPES = {
    "comps": ["group", "group_gz"],
    "presto": ["prestodelta"],
    "appstream": [
        name + part for part in ("", "-icons", *_ICONS) for name in ("appstream", "appdata")
    ],
}


def wanted_types(optional: List[str]) -> Optional[Tuple[str, ...]]:
    """The types in repomd.xml that optional_metadata_types stands for; None for all."""
    if "all" in optional:
        return None
    return ("primary", "modules", *(type for name in optional for type in _TYPES.get(name, [name])))


def repo_files(dnf: Actions) -> RepoFiles:
    root = Path("/" if dnf.get("use_host_config") == "1" else dnf.get("installroot"))
    conf = dnf.get("config_file_path")
    reposdirs = [Path(folder) for folder in split_items(dnf.get("reposdir"))]
    return RepoFiles(under(root, conf) if conf == DNF_CONF else Path(conf), reposdirs, root)


class Config:
    def __init__(self, dnf: Actions, files: RepoFiles) -> None:
        self._dnf = dnf
        self._variables = dnf.variables()
        self._sections = files.read(self._variables)
        self._types = wanted_types(split_items(dnf.get("optional_metadata_types")))
        self._assume_yes = (dnf.get("assumeyes"), dnf.get("assumeno")) == ("1", "0")
        self._checks_age = dnf.get("check_config_file_age") == "1"

    def repo(self, id: str) -> Repo:
        dnf = self._dnf
        metalink, mirrorlist, baseurl = (dnf.get_if_set(f"{id}.{key}") or "" for key in URL_OPTIONS)
        baseurls = tuple(split_items(baseurl))
        named_after = metalink or mirrorlist or next(iter(baseurls), id)
        cache = Path(dnf.get(f"{id}.cachedir"), f"{id}-{sha256(os.fsencode(named_after))[:16]}")
        keys = Keys(
            tuple(split_items(dnf.get(f"{id}.gpgkey"))), self._assume_yes, cache / "pubring"
        )
        section = self._sections.get(id)  # none for --repofrompath
        custom = section.options if section else {}
        return Repo(
            id=id,
            cache=cache,
            upstream=UpstreamConfig(
                baseurls, mirrorlist, metalink, self._network(id), tuple(self._variables.items())
            ),
            types=self._types,
            gitmeta=substitute(custom.get("gitmeta", ""), self._variables),
            gitmeta_trust=custom.get("gitmeta_trust", ""),
            keys=keys if dnf.get(f"{id}.repo_gpgcheck") == "1" else None,
            metadata_expire=int(dnf.get(f"{id}.metadata_expire")),
            changed=section.file.stat().st_mtime if section and self._checks_age else 0,
        )

    def _network(self, id: str) -> Network:
        def get(key: str) -> str:
            return self._dnf.get_if_set(f"{id}.{key}") or ""

        username = get("username")
        return Network(
            proxy=with_login(get("proxy"), get("proxy_username"), get("proxy_password")),
            sslcacert=get("sslcacert"),
            sslclientcert=get("sslclientcert"),
            sslclientkey=get("sslclientkey"),
            sslverify=get("sslverify") != "0",
            timeout=max(int(get("timeout")), 0) or 30,
            minrate=int(get("minrate")),
            login=(username, get("password")) if username else None,
        )

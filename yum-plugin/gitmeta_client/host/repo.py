"""What a package manager's adapter and the session say to each other."""

import os
from pathlib import Path
from typing import NamedTuple, Optional, Tuple

from gitmeta_client.keys import Keys
from gitmeta_client.request import SolvFiles, UpstreamConfig
from gitmeta_client.source import may_be_pinned
from gitmeta_format.errors import GitmetaError, UsageError

SWITCH = "gitmeta"  # the id of the repository that turns gitmeta on
STORES = "gitmeta"  # the folder in dnf's cachedir; `dnf clean all` leaves it


class Repo(NamedTuple):
    """A repository as dnf is configured for it, with variables expanded."""

    id: str
    cache: Path  # CACHEDIR/ID-HASH
    upstream: UpstreamConfig
    types: Optional[Tuple[str, ...]]  # None: all
    gitmeta: str = ""
    gitmeta_trust: str = ""
    keys: Optional[Keys] = None  # set if repo_gpgcheck is on
    metadata_expire: float = -1  # negative: never
    changed: float = 0  # the mtime of its .repo file; a cache from before that has expired
    solv: Optional[SolvFiles] = None
    persistdir: Optional[Path] = None  # dnf's folder for what it keeps of this repository for good

    @property
    def is_pinned(self) -> bool:
        """Whether its own gitmeta= line has a pin, or a mistake that may be meant as one."""
        return may_be_pinned(self.gitmeta)

    @property
    def served_selector(self) -> str:
        """The tag, date or id in its baseurl, if that has the form of a gitmeta server's."""
        selectors = {source.pin for source in self.upstream.served}
        return selectors.pop() if len(selectors) == 1 else ""

    @property
    def store(self) -> Path:
        """While this folder exists, gitmeta looks after the repository in every run.

        dnf starts a new cache when a baseurl gets another date or id. The store goes on.
        """
        own = self.cache.parent / STORES / self.cache.name
        is_served = self.upstream.served and not (self.gitmeta or os.path.isdir(str(own)))
        return own.with_name(f"{self.id}-baseurl") if is_served else own

    def nearest_store(self, system_cachedir: Optional[Path]) -> Path:
        """Return this user's store or, if there is none yet, root's."""
        if system_cachedir is None or os.path.isdir(str(self.store)):
            return self.store
        return self._replace(cache=system_cachedir / self.cache.name).store


class Verdict(NamedTuple):
    """What the adapter must tell dnf. With no field set: nothing, and dnf goes its usual way."""

    ready: bool = False  # load the cache as it is, and ask no mirror
    verified: bool = False  # and skip repo_gpgcheck, which was made here on upstream's repomd.xml
    stale: bool = False  # do not take the cache for fresh
    packages: str = ""  # a baseurl, without a login, to ask for packages before the mirrors
    # If set, `packages` is the only baseurl to use, with this user and password; both may be empty.
    packages_login: Optional[Tuple[str, str]] = None
    pinned: bool = False  # dnf must not download the metadata, even if it cannot load the cache
    outdated: bool = False  # `on_miss` kept it, so the next run must try again
    warning: str = ""  # to show in every run, also under -q
    stamps: Tuple[str, ...] = ()  # of the solv caches that dnf may now parse, for `seal_parsed`


class PinError(GitmetaError):
    """A pinned repository could not be had. dnf must not download the newest in its place."""


class Unbound(UsageError):
    """The machine's pin covers a repository, and it is not known which channel that is."""

    def __init__(self, cause: str, suggestion: str = "RELEASE/CHANNEL") -> None:
        super().__init__(cause)
        self.suggestion = suggestion  # for a bind= line; empty if none would help

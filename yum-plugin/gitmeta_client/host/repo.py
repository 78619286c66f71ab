"""What a package manager's adapter and the session say to each other."""

import enum
from pathlib import Path
from typing import NamedTuple, Optional, Tuple

from gitmeta_client.keys import Keys
from gitmeta_client.request import SolvFiles, UpstreamConfig
from gitmeta_client.source import may_be_pinned
from gitmeta_format.errors import GitmetaError

SWITCH = "gitmeta"  # the id of the repository that turns gitmeta on
STORES = "gitmeta"  # the folder in dnf's cachedir; `dnf clean all` leaves it


class Need(enum.Enum):
    """How recent the command wants its metadata."""

    CACHE_ONLY = enum.auto()  # -C
    ANY = enum.auto()  # search: what is there, however old
    FRESH = enum.auto()  # within metadata_expire
    NOW = enum.auto()  # --refresh, makecache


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
    may_crash: bool = False  # as in Request

    @property
    def is_pinned(self) -> bool:
        """Whether its own gitmeta= line has a pin, or a mistake that may be meant as one."""
        return may_be_pinned(self.gitmeta)

    @property
    def store(self) -> Path:
        """While this folder exists, gitmeta looks after the repository in every run."""
        return self.cache.parent / STORES / self.cache.name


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


class PinError(GitmetaError):
    """A pinned repository could not be had. dnf must not download the newest in its place."""

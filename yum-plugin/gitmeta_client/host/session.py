"""One run of dnf 4 or dnf5: for each repository, use the cache, pull, or leave it to dnf."""

import contextlib
import enum
import re
import shutil
import time
from pathlib import Path
from typing import Any, Callable, Dict, List, NamedTuple, Optional, Tuple

from gitmeta_client.cache.borrow import borrow
from gitmeta_client.cache.output import Output
from gitmeta_client.host.settings import Settings
from gitmeta_client.keys import Keys
from gitmeta_client.report import describe, staleness
from gitmeta_client.request import Request, UpstreamConfig
from gitmeta_client.source import parse_source
from gitmeta_format import files
from gitmeta_format.errors import GitmetaError, UsageError
from gitmeta_format.names import LATEST
from gitmeta_format.repofile import parse_flag, split_list
from gitmeta_format.text import printable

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
    unsupported: str = ""  # a setting of it that the client could not honour

    @property
    def is_pinned(self) -> bool:
        """Also if the URL is malformed: a typing error must not lift a pin."""
        return bool(re.search(rf"#[^\s,]*@(?!{LATEST}([\s,]|$))", self.gitmeta))

    @property
    def store(self) -> Path:
        return self.cache.parent / STORES / self.cache.name


class Verdict(NamedTuple):
    """What the adapter must tell dnf. With no field set: nothing, and dnf goes its usual way."""

    ready: bool = False  # load the cache as it is, and ask no mirror
    verified: bool = False  # and skip repo_gpgcheck, which was made here on upstream's repomd.xml
    stale: bool = False  # do not take the cache for fresh
    packages: str = ""  # one more baseurl for packages


class PinError(GitmetaError):
    """A pinned repository could not be had. dnf must not download the newest in its place."""


class Session:
    def __init__(
        self,
        settings: Settings,
        switched_on: bool,
        info: Callable[[str], None],
        warn: Callable[[str], None],
        system_cachedir: Optional[Path] = None,
    ) -> None:
        """Give `system_cachedir` for a user other than root, who may then read root's copy."""
        self._settings = settings
        self._on = switched_on or settings.always
        self._info = info
        self._warn = warn
        self._system_cachedir = system_cachedir
        self._down: Dict[Any, Any] = {}
        self._warned: List[BaseException] = []

    def prepare(self, repo: Repo, need: Need) -> Verdict:
        try:
            return self._prepare(repo, need)
        except Exception as error:  # not even a fault of gitmeta's own may stop an update
            cause = printable(error if isinstance(error, (GitmetaError, OSError)) else repr(error))
            if repo.is_pinned:
                raise PinError(
                    f"gitmeta: {repo.id} is pinned, and cannot be had: {cause}"
                ) from None
            if error not in self._warned and self._on:
                self._warned.append(error)
                self._warn(f"gitmeta: {repo.id}: {cause}; dnf downloads the metadata as usual")
            return Verdict(stale=True)

    def _prepare(self, repo: Repo, need: Need) -> Verdict:
        # A pin holds without the switch too, or a plain `dnf upgrade` would leave it silently.
        active = (self._on or repo.is_pinned) and self.may_have_source(repo)
        opted_in = active or repo.gitmeta or self._settings.server
        if opted_in and self._system_cachedir and need is not Need.CACHE_ONLY:
            borrow(self._system_cachedir / repo.cache.name, repo.cache, repo.id, bool(repo.keys))
        output = Output(repo.cache)
        if not (active or output.receipt):
            return Verdict()
        request = self.request(repo)
        receipt, terms = output.receipt, request.terms
        if receipt:
            whole = receipt.covers(repo.types) or need is Need.CACHE_ONLY
            usable = whole and receipt.terms == terms and output.is_whole()
        else:
            usable = output.checked > 0 and not terms.pin
        if usable and not _has_expired(repo, output, need):
            return _verdict(request, output) if receipt else Verdict()
        if terms.pin and need is Need.CACHE_ONLY:
            raise UsageError("the cache does not hold it, and -C forbids a download")
        if need is Need.CACHE_ONLY or not active:
            return Verdict(stale=True)
        if repo.unsupported:
            raise UsageError(f"gitmeta cannot honour {repo.unsupported}")
        return self._pull(repo, request)

    def may_have_source(self, repo: Repo) -> bool:
        if repo.gitmeta or (self._settings.server and repo.upstream.is_remote):
            return True
        if not repo.upstream.list_url:
            return False
        # dnf's copy of the mirror list shows whether asking for a new one is worth a request.
        copy = files.read_file(repo.cache / repo.upstream.list_file)
        return not copy or b"gitmeta" in copy

    def request(self, repo: Repo) -> Request:
        settings = self._settings
        # The repository's login and headers are for its own mirrors.
        network = repo.upstream.network._replace(
            login=None, headers=(), timeout=settings.timeout, minrate=settings.minrate
        )
        return Request(
            folder=repo.cache,
            store=repo.store,
            sources=tuple(map(parse_source, split_list(repo.gitmeta))),
            types=repo.types,
            upstream=repo.upstream,
            trust=parse_flag(repo.gitmeta_trust or "0"),
            keys=repo.keys,
            server=settings.server,
            network=network,
            is_dnf_cache=True,
        )

    def _pull(self, repo: Repo, request: Request) -> Verdict:
        from gitmeta_client.pull import NotMirrored, pull  # most runs need none of this

        try:
            result = pull(request, self._down)
        except NotMirrored:
            return Verdict(stale=True)
        drop_unused_stores(repo.store.parent, self._settings.keep_unused)
        self._info(f"gitmeta: {repo.id}: {describe(result)}")
        warning = request.terms.trust and staleness(result, self._settings.max_age)
        if warning:
            self._warn(f"gitmeta: {repo.id}: {warning}")
        return _verdict(request, Output(repo.cache))


def _has_expired(repo: Repo, output: Output, need: Need) -> bool:
    if need is not Need.FRESH or repo.metadata_expire < 0:
        return need is Need.NOW
    checked = output.checked
    return time.time() - checked > repo.metadata_expire or int(repo.changed) > int(checked)


def _verdict(request: Request, output: Output) -> Verdict:
    receipt = output.receipt
    if receipt is None:
        return Verdict(ready=True)
    keepers = [
        s for s in request.sources if s.pin and receipt.packages and str(s) == receipt.source
    ]
    packages = keepers[0].baseurl(receipt.snapshot) if keepers else ""
    return Verdict(ready=True, verified=True, packages=packages)


def drop_unused_stores(stores: Path, seconds: float) -> None:
    """After a system upgrade, nothing asks for the old release's repositories any more."""
    for store in stores.iterdir():
        with contextlib.suppress(OSError):
            if store.is_dir() and time.time() - store.stat().st_mtime > seconds:
                with files.locked(store, wait=False):
                    shutil.rmtree(str(store))

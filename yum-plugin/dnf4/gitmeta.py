"""The dnf 4 plugin: fills dnf's metadata cache from a gitmeta server. See dnf-gitmeta(8).

All use of dnf's private API (the names with an underscore) is in this file.
"""

import contextlib
import logging
import os
from pathlib import Path
from typing import Any, Callable, Iterator, Set

import dnf
import dnf.exceptions
import dnf.repo

from gitmeta_client.host.session import SWITCH, Need, PinError, Repo, Session, Verdict
from gitmeta_client.host.settings import SETTINGS_FILE, Settings, read_settings
from gitmeta_client.keys import Keys
from gitmeta_client.network import Network
from gitmeta_client.request import UpstreamConfig
from gitmeta_format.errors import UsageError
from gitmeta_format.repofile import substitute
from gitmeta_format.urls import with_login

logger = logging.getLogger("dnf.plugin")

_ALWAYS_LOADED = (
    "primary",
    "updateinfo",
    "modules",
    "prestodelta",
    "group",
    "group_gz",
    "productid",
)


class Gitmeta(dnf.Plugin):  # type: ignore[misc]
    name = "gitmeta"

    def config(self) -> None:
        base = self.base
        switch = base.repos.get(SWITCH)
        switched_on = bool(switch and switch.enabled)
        if switched_on:
            switch.disable()
        try:
            settings = read_settings(Path(path, SETTINGS_FILE) for path in base.conf.pluginconfpath)
        except UsageError as error:
            logger.warning("gitmeta: %s; using the default settings", error)
            settings = Settings()
        system = Path(base.conf.system_cachedir) if os.geteuid() else None
        self._session = Session(
            settings, switched_on, _say(logging.INFO), _say(logging.WARNING), system
        )
        self._refreshed: Set[str] = set()
        # Wrapping `load` puts the work after dnf's root check, inside its metadata lock, and only
        # in commands that need metadata.
        for repo in base.repos.values():
            if repo is not switch:
                _wrap(repo, "load", self._load, repo)
                _wrap(repo, "_metadata_expire_in", self._peek, repo)
        _wrap(base, "fill_sack_from_repos_in_cache", self._fill_from_cache)
        _wrap(base._repo_persistor, "save", self._save_expired)

    def _load(self, load: Callable[[], bool], repo: Any) -> bool:
        for _ in range(2):
            verdict = self._prepare(repo, _need(repo))
            if not verdict.ready:
                break
            with _as_verified(repo, verdict):
                if repo._repo.loadCache(False):
                    return self._load_cache(load, repo, verdict)
            if not verdict.verified:
                break
            repo._repo.expire()  # a file is damaged; the next pull finds out which
        if verdict.stale or verdict.ready:
            if self._describe(repo).is_pinned:
                raise dnf.exceptions.RepoError(f"gitmeta: dnf cannot load the pinned {repo.id}")
            repo._repo.expire()
        return load()

    def _load_cache(self, load: Callable[[], bool], repo: Any, verdict: Verdict) -> bool:
        strategy = repo._repo.getSyncStrategy()
        if _need(repo) is Need.NOW:
            self._refreshed.add(repo.id)
        if verdict.packages and verdict.packages not in repo.baseurl:
            repo.baseurl = [*repo.baseurl, verdict.packages]
        repo._repo.setSyncStrategy(dnf.repo.SYNC_ONLY_CACHE)
        try:
            return load()
        finally:
            repo._repo.setSyncStrategy(strategy)

    def _peek(self, peek: Callable[[], Any], repo: Any) -> Any:
        """makecache looks at the cache first, and deletes one whose signature it cannot verify."""
        verdict = Verdict()
        with contextlib.suppress(PinError):  # `load` comes next, and may fetch the pin
            verdict = self._session.prepare(self._describe(repo), Need.CACHE_ONLY)
        with _as_verified(repo, verdict):
            return peek()

    def _fill_from_cache(self, fill: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        """Offline upgrades load the cache without calling `load`."""
        with contextlib.ExitStack() as stack:
            for repo in self.base.repos.iter_enabled():
                stack.enter_context(_as_verified(repo, self._prepare(repo, Need.CACHE_ONLY)))
            return fill(*args, **kwargs)

    def _save_expired(self, save: Callable[[], Any]) -> Any:
        """dnf cannot tell that these were refreshed, and would list them as expired for good."""
        self.base._repo_persistor.expired_to_add -= self._refreshed
        return save()

    def _prepare(self, repo: Any, need: Need) -> Verdict:
        try:
            return self._session.prepare(self._describe(repo), need)
        except PinError as error:
            raise dnf.exceptions.RepoError(str(error)) from None

    def _describe(self, repo: Any) -> Repo:
        conf = self.base.conf
        variables = {name: value for name, value in conf.substitutions.items() if value}
        optional = getattr(conf, "optional_metadata_types", ["filelists"])  # new in dnf 4.19
        types = [*_ALWAYS_LOADED, *optional, *(["other"] if repo.load_metadata_other else [])]
        keys = Keys(
            tuple(repo.gpgkey), conf.assumeyes and not conf.assumeno, Path(repo._pubring_dir)
        )
        has_age = conf.check_config_file_age and repo.repofile and os.path.exists(repo.repofile)
        return Repo(
            id=repo.id,
            cache=Path(repo._repo.getCachedir()),
            upstream=UpstreamConfig(
                tuple(repo.baseurl),
                repo.mirrorlist or "",
                repo.metalink or "",
                _network(repo),
                tuple(variables.items()),
            ),
            types=tuple(types),
            gitmeta=substitute(_custom(repo, "gitmeta"), variables),
            gitmeta_trust=_custom(repo, "gitmeta_trust"),
            keys=keys if repo.repo_gpgcheck else None,
            metadata_expire=repo.metadata_expire,
            changed=os.path.getmtime(repo.repofile) if has_age else 0,
            unsupported="sslverifystatus" if getattr(repo, "sslverifystatus", False) else "",
        )


def _say(level: int) -> Callable[[str], None]:
    return lambda message: logger.log(level, "%s", message)


def _wrap(owner: Any, name: str, wrapper: Callable[..., Any], *extra: Any) -> None:
    """Have owner.name(...) call wrapper(original, *extra, ...), if this dnf has that method."""
    original = getattr(owner, name, None)
    if original:
        setattr(owner, name, lambda *args, **kwargs: wrapper(original, *extra, *args, **kwargs))


def _need(repo: Any) -> Need:
    strategy = repo._repo.getSyncStrategy()
    if strategy == dnf.repo.SYNC_ONLY_CACHE:
        return Need.CACHE_ONLY
    if strategy == dnf.repo.SYNC_LAZY:
        return Need.ANY
    return Need.NOW if repo._repo.getTimestamp() == 0 else Need.FRESH  # expire() sets it to 0


def _custom(repo: Any, key: str) -> str:
    """A key of the .repo file that dnf does not know."""
    parser = getattr(repo, "cfg", None)
    section = getattr(repo, "_section", repo.id)
    return str(parser.getValue(section, key)) if parser and parser.hasOption(section, key) else ""


def _network(repo: Any) -> Network:
    proxy = "" if repo.proxy in (None, "_none_") else repo.proxy
    headers = (header.partition(":") for header in repo.get_http_headers())
    return Network(
        proxy=with_login(proxy, repo.proxy_username, repo.proxy_password),
        sslcacert=repo.sslcacert or "",
        sslclientcert=repo.sslclientcert or "",
        sslclientkey=repo.sslclientkey or "",
        sslverify=repo.sslverify,
        timeout=repo.timeout or 30,
        minrate=repo.minrate,
        login=(repo.username, repo.password or "") if repo.username else None,
        headers=tuple((name, value.strip()) for name, _, value in headers),
    )


@contextlib.contextmanager
def _as_verified(repo: Any, verdict: Verdict) -> Iterator[None]:
    """Upstream's signature does not fit the local repomd.xml. It is off only while that loads."""
    checked = repo.repo_gpgcheck
    repo.repo_gpgcheck = checked and not verdict.verified
    try:
        yield
    finally:
        repo.repo_gpgcheck = checked

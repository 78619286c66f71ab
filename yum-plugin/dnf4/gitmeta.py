"""The dnf 4 plugin: fills dnf's metadata cache from a gitmeta server. See dnf-gitmeta(8).

dnf's private API (the names with an underscore) is used here and in gitmeta_client/dnf4.
"""

import contextlib
import functools
import logging
import operator
import os
from pathlib import Path
from typing import Any, Callable, Dict, Iterator, List, Set

import dnf
import dnf.exceptions
import dnf.repo

from gitmeta_client.cache.aside import put_back, set_aside
from gitmeta_client.cache.output import Output
from gitmeta_client.dnf4.config import KEYS, Setopts, describe, note_added_types, with_options
from gitmeta_client.host.repo import SWITCH, PinError, Repo, Verdict
from gitmeta_client.host.repofiles import may_hold_a_pin
from gitmeta_client.host.session import Answer, Session
from gitmeta_client.host.settings import SETTINGS_FILE, Settings, read_settings
from gitmeta_client.solv.seals import seal_parsed
from gitmeta_client.trust import Need
from gitmeta_format.errors import GitmetaError

logger = logging.getLogger("dnf.plugin")

# Without one of these, the plugin could not hold a pin.
_BASE_HOOKS = ("_download_remote_payloads",)
_REPO_HOOKS = (
    *("load", "remote_location", "_metadata_expire_in", "_pubring_dir", "_repo.downloadMetadata"),
    *("_repo.loadCache", "_repo.expire", "_repo.getCachedir", "_repo.getTimestamp"),
    *("_repo.getSyncStrategy", "_repo.setSyncStrategy", "_repo.isLocal", "_repo.downloadUrl"),
)


class Gitmeta(dnf.Plugin):  # type: ignore[misc]
    name = "gitmeta"

    def pre_config(self) -> None:
        logging.getLogger("dnf").addFilter(_is_not_about_our_keys)
        note_added_types(dnf.repo.Repo)

    def config(self) -> None:
        base = self.base
        switch = base.repos.get(SWITCH)
        switched_on = bool(switch and switch.enabled)
        if switched_on:
            switch.disable()
        repos = [repo for repo in base.repos.values() if repo is not switch]
        options = getattr(self.cli and self.cli.command, "opts", None)
        self._setopts: Setopts = getattr(options, "repo_setopts", {})
        with _as_error(dnf.exceptions.Error):
            paths = (Path(path, SETTINGS_FILE) for path in base.conf.pluginconfpath)
            settings = read_settings(paths, _say(logging.ERROR))  # -q hides anything less
        if not self._has_hooks(repos, settings):
            return
        system = Path(base.conf.system_cachedir) if os.geteuid() else None
        is_timer = bool(getattr(options, "timer", None) or getattr(options, "timer_opt", None))
        info, warn = _say(logging.INFO), _say(logging.WARNING)
        self._session = Session(settings, switched_on, info, warn, system, is_timer)
        self._prepared: Dict[str, Answer] = {}  # for repositories that dnf has yet to load
        self._loaded: Set[str] = set()  # since dnf last began to fill its sack
        self._refreshed: Set[str] = set()
        self._stamps: List[str] = []
        self._packages: Dict[str, Any] = {}  # for repositories that do not follow upstream
        self._adopted: Set[Any] = {switch}
        self._adopt_repos()
        _wrap(base, "fill_sack", self._fill)
        _wrap(base, "_download_remote_payloads", self._download)
        if hasattr(base, "fill_sack_from_repos_in_cache"):  # new in dnf 4.6
            _wrap(base, "fill_sack_from_repos_in_cache", self._fill_from_cache)
        if getattr(base, "_repo_persistor", None):
            _wrap(base._repo_persistor, "save", self._save_expired)

    def _has_hooks(self, repos: List[Any], settings: Settings) -> bool:
        """With a dnf that lacks something, stand aside, or fail if that would lift a pin."""
        try:
            operator.attrgetter(*_BASE_HOOKS)(self.base)
            for repo in repos[:1]:
                operator.attrgetter(*_REPO_HOOKS, *["cfg"] * bool(repo.repofile))(repo)
        except AttributeError as error:
            cause = f"gitmeta: the plugin cannot work with this dnf: {error}"
            repofiles = {Path(repo.repofile) for repo in repos if repo.enabled and repo.repofile}
            has_setopt = any("gitmeta" in options for options in self._setopts.values())
            if settings.pin or has_setopt or any(map(may_hold_a_pin, repofiles)):
                hint = "a repository is pinned, and --disableplugin=gitmeta would lift its pin"
                raise dnf.exceptions.Error(f"{cause}; {hint}") from None
            logger.warning("%s", cause)
            return False
        return True

    def _adopt_repos(self) -> None:
        # Wrapping `load` puts the work after dnf's root check, inside its metadata lock, and only
        # in commands that need metadata.
        for repo in set(self.base.repos.values()) - self._adopted:
            self._adopted.add(repo)
            _wrap(repo, "load", self._load, repo)
            _wrap(repo, "_metadata_expire_in", self._peek, repo)

    def _fill(self, fill: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        """A program may add repositories, and may fill the sack more than once."""
        self._adopt_repos()
        self._prepared, self._loaded, self._stamps = {}, set(), []
        sack = fill(*args, **kwargs)
        seal_parsed(self._stamps)
        return sack

    def _load(self, load: Callable[[], bool], repo: Any) -> bool:
        for _ in range(2):
            verdict = self._verdict(repo)
            self._stamps += verdict.stamps
            if not verdict.ready:
                break
            with _as_verified(repo, verdict):
                if repo._repo.loadCache(False):
                    return self._load_cache(load, repo, verdict)
            if not verdict.verified:
                break
            repo._repo.expire()  # a file is damaged; the next pull finds out which
        if verdict.pinned:
            raise _refusal(repo, f"gitmeta: dnf cannot load the pinned {repo.id}")
        if verdict.stale or verdict.ready:
            repo._repo.expire()
        cache = Path(repo._repo.getCachedir())
        if repo.repo_gpgcheck and Output(cache).receipt:
            set_aside(cache)  # dnf would delete what it cannot verify, and only then download
        try:
            return load()
        finally:
            put_back(cache)

    def _verdict(self, repo: Any) -> Verdict:
        """When dnf loads the first repository, prepare all that it will load, side by side."""
        if repo.id not in self._prepared:
            enabled = self.base.repos.iter_enabled() if repo.id not in self._loaded else ()
            waiting = [r for r in enabled if r is not repo and r.id not in self._loaded]
            self._prepared = self._prepare_all([repo, *waiting], _need)
        self._loaded.add(repo.id)
        return self._heed(repo, self._prepared.pop(repo.id))

    def _heed(self, repo: Any, answer: Answer) -> Verdict:
        """Raise a pin's error, or note where the packages are if upstream may have moved on."""
        if isinstance(answer, PinError):
            raise _refusal(repo, str(answer))
        if answer.warning:
            logger.error("%s", answer.warning)  # -q hides anything less
        request = self._session.request(self._describe(repo)) if answer.verified else None
        if request and not request.terms.follows_upstream:
            from gitmeta_client.dnf4.packages import PackageDownloads

            if repo.id not in self._packages:
                _wrap(repo, "remote_location", self._locate, repo)
                _wrap(repo._repo, "downloadMetadata", self._copy_metadata, repo)
                _wrap(repo._repo, "isLocal", self._is_local, repo)
                _wrap(repo._repo, "downloadUrl", self._download_key, repo)
            self._packages[repo.id] = PackageDownloads(repo, request, answer)
        return answer

    def _prepare_all(self, repos: List[Any], need: Callable[[Any], Need]) -> Dict[str, Answer]:
        answers = self._session.prepare_all([(self._describe(r), need(r)) for r in repos])
        return {repo.id: answer for repo, answer in zip(repos, answers)}

    def _load_cache(self, load: Callable[[], bool], repo: Any, verdict: Verdict) -> bool:
        strategy = repo._repo.getSyncStrategy()
        if _need(repo) is Need.NOW and not verdict.outdated:
            self._refreshed.add(repo.id)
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
        repos = list(self.base.repos.iter_enabled())
        answers = self._prepare_all(repos, lambda _: Need.CACHE_ONLY)
        with contextlib.ExitStack() as stack:
            for repo in repos:
                stack.enter_context(_as_verified(repo, self._heed(repo, answers[repo.id])))
            return fill(*args, **kwargs)

    def _download(self, download: Callable[..., Any], payloads: Any, *args: Any, **kw: Any) -> Any:
        packages = [payload.pkg for payload in payloads if hasattr(payload, "pkg")]
        with contextlib.ExitStack() as stack:
            for id in {package.reponame for package in packages} & set(self._packages):
                own = [package for package in packages if package.reponame == id]
                stack.enter_context(self._packages[id].downloading(own))
            return download(payloads, *args, **kw)

    def _locate(self, locate: Callable[..., Any], repo: Any, *args: Any, **kwargs: Any) -> Any:
        location = args[0] if args else kwargs["location"]
        with _as_error(dnf.exceptions.RepoError):
            return self._packages[repo.id].locate(location, lambda: locate(*args, **kwargs))

    def _is_local(self, is_local: Callable[[], bool], repo: Any) -> bool:
        """Call a repository remote if its packages are kept.

        dnf downloads nothing for a file:// baseurl, and would never ask for kept packages.
        """
        return is_local() and not self._packages[repo.id].are_kept

    def _download_key(
        self, by_dnf: Callable[[str, int], None], repo: Any, url: str, fd: int
    ) -> None:
        with _as_error(RuntimeError):  # which is what dnf expects here
            self._packages[repo.id].download_key(url, fd, by_dnf)

    def _copy_metadata(self, _from_upstream: object, repo: Any, folder: str) -> None:
        """reposync must get the metadata of the snapshot whose packages it copies."""
        with _as_error(dnf.exceptions.RepoError):
            self._session.export(self._describe(repo), Path(folder))

    def _save_expired(self, save: Callable[[], Any]) -> Any:
        """dnf cannot tell that these were refreshed, and would list them as expired for good."""
        self.base._repo_persistor.expired_to_add -= self._refreshed
        return save()

    def _describe(self, repo: Any) -> Repo:
        return describe(repo, self.base.conf, self._setopts)


def _is_not_about_our_keys(record: logging.LogRecord) -> bool:
    """dnf logs each repository key that it does not know with its value, which may hold a token."""
    is_of_config = record.module == "config" and isinstance(record.args, tuple)
    return not (is_of_config and any(arg in KEYS for arg in record.args or ()))


def _refusal(repo: Any, message: str) -> Exception:
    """Return the error for a pin that cannot be had. dnf must stop, and not go on without it."""
    repo.skip_if_unavailable = False
    error: Exception = dnf.exceptions.RepoError(message)
    return error


def _say(level: int) -> Callable[[str], None]:
    return lambda message: logger.log(level, "%s", message)


def _wrap(owner: Any, name: str, wrapper: Callable[..., Any], *extra: Any) -> None:
    """Have owner.name(...) call wrapper(original, *extra, ...). It keeps its signature."""
    original = getattr(owner, name)
    wrapped = functools.wraps(original)(lambda *args, **kw: wrapper(original, *extra, *args, **kw))
    object.__setattr__(owner, name, wrapped)


def _need(repo: Any) -> Need:
    strategy = repo._repo.getSyncStrategy()
    if strategy == dnf.repo.SYNC_ONLY_CACHE:
        return Need.CACHE_ONLY
    if strategy == dnf.repo.SYNC_LAZY:
        return Need.ANY
    return Need.NOW if repo._repo.getTimestamp() == 0 else Need.FRESH  # expire() sets it to 0


@contextlib.contextmanager
def _as_error(kind: Callable[[str], Exception]) -> Iterator[None]:
    """dnf stops for its own errors, and only logs any other that a plugin raises."""
    try:
        yield
    except (GitmetaError, OSError) as error:
        raise kind(str(error)) from None


def _as_verified(repo: Any, verdict: Verdict) -> Any:
    """Upstream's signature does not fit the local repomd.xml. It is off only while that loads."""
    return with_options(repo, {"repo_gpgcheck": False} if verdict.verified else {})

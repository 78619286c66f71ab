"""One run of dnf 4 or dnf5: for each repository, use the cache, pull, or leave it to dnf."""

import contextlib
import os
import shutil
import time
from pathlib import Path
from typing import TYPE_CHECKING, Callable, Dict, List, Optional, Sequence, Set, Tuple, Union

from gitmeta_client.cache.borrow import borrow
from gitmeta_client.cache.output import Output
from gitmeta_client.cache.state import read_state
from gitmeta_client.host import steps
from gitmeta_client.host.repo import STORES, Need, PinError, Repo, Verdict
from gitmeta_client.host.requests import machine_pin, request_for
from gitmeta_client.host.settings import Settings
from gitmeta_client.host.verdicts import cache_verdict, is_usable
from gitmeta_client.report import describe, staleness
from gitmeta_client.request import Request
from gitmeta_format import files
from gitmeta_format.errors import GitmetaError, UsageError
from gitmeta_format.text import printable

if TYPE_CHECKING:
    from gitmeta_client.host.pulls import Ending

TIMER_VARIABLE = "GITMETA_TIMER"  # set by gitmeta-refresh.service
_MIXED = "the caches hold different moves of its tag, and -C forbids a download"

Answer = Union[Verdict, PinError]


class Session:
    def __init__(
        self,
        settings: Settings,
        switched_on: bool,
        info: Callable[[str], None],
        warn: Callable[[str], None],
        system_cachedir: Optional[Path] = None,
        is_timer: bool = False,
    ) -> None:
        """Give `system_cachedir` for a user other than root, who may then read root's copy.

        Nobody waits for a timer's run, so that is where dnf rebuilds much-patched caches.
        """
        self._is_timer = is_timer or bool(os.environ.get(TIMER_VARIABLE))
        self._settings = settings
        self._switched_on = switched_on or settings.always
        self._info = info
        self._warn = warn
        self._system_cachedir = system_cachedir
        self._warned: Set[str] = set()

    def prepare(self, repo: Repo, need: Need) -> Verdict:
        """Do as `prepare_all` for one repository, but raise its PinError."""
        (answer,) = self.prepare_all([(repo, need)])
        if isinstance(answer, PinError):
            raise answer
        return answer

    def prepare_all(self, needs: Sequence[Tuple[Repo, Need]]) -> List[Answer]:
        """Bring the caches up to date, side by side, and say for each what dnf must do."""
        answers: Dict[Repo, Answer] = {}
        due: Dict[Repo, Request] = {}
        for repo, need in needs:
            try:
                plan = self._plan(repo, need)
            except Exception as error:  # not even a fault of gitmeta's own may stop an update
                plan = self._failed(repo, error)
            if isinstance(plan, Request):
                due[repo] = plan
            else:
                answers[repo] = plan
        answers.update(self._pull(due))

        def pull_steps(wanted: Dict[Repo, str]) -> None:
            requests = {r: self.request(r)._replace(step=step) for r, step in wanted.items()}
            answers.update(self._pull(requests))

        pinned = [repo for repo, it in answers.items() if isinstance(it, Verdict) and it.pinned]
        for group in steps.tag_groups(pinned):
            if all(need is not Need.CACHE_ONLY for repo, need in needs if repo in group):
                steps.align(group, set(due), pull_steps)
            elif steps.is_mixed(group):
                answers.update({repo: self._failed(repo, UsageError(_MIXED)) for repo in group})
        return [answers[repo] for repo, _ in needs]

    def is_pinned(self, repo: Repo) -> bool:
        """Whether a pin holds for the repository, be it its own or the machine's."""
        if repo.is_pinned or not machine_pin(repo, self._settings):
            return repo.is_pinned
        return bool(repo.gitmeta) or not read_state(self._nearest_store(repo)).server_lacks

    def request(self, repo: Repo) -> Request:
        return request_for(repo, self._settings)

    def export(self, repo: Repo, folder: Path) -> None:
        """Write every type of the snapshot that the repository's cache holds to FOLDER/repodata."""
        from gitmeta_client.host.pulls import pull_all

        receipt = Output(repo.cache).receipt
        assert receipt
        request = self.request(repo)._replace(
            folder=folder, types=None, is_dnf_cache=False, solv=None
        )
        (ending,) = pull_all([request._replace(step=receipt.snapshot, on_miss="download")])
        if isinstance(ending, Exception):
            raise ending

    def may_have_source(self, repo: Repo) -> bool:
        """Whether looking for a source is worth a request, judged from files alone."""
        settings, upstream = self._settings, repo.upstream
        if repo.gitmeta or not upstream.is_remote:
            return bool(repo.gitmeta)
        if settings.server or (settings.discover and read_state(repo.store).may_discover):
            return True
        saved_list = files.read_file(repo.cache / upstream.list_file)
        return bool(upstream.list_url) and (not saved_list or b"gitmeta" in saved_list)

    def _nearest_store(self, repo: Repo) -> Path:
        """Return this user's store or, if there is none yet, root's."""
        if self._system_cachedir is None or os.path.isdir(str(repo.store)):
            return repo.store
        return self._system_cachedir / STORES / repo.cache.name

    def is_on(self, repo: Repo) -> bool:
        """Whether gitmeta looks after the repository in this run. A pin needs no switch."""
        if self._switched_on or repo.is_pinned or machine_pin(repo, self._settings):
            return True
        was_on = os.path.isdir(str(self._nearest_store(repo))) or Output(repo.cache).receipt
        return self._settings.stay_on and bool(was_on)

    def _plan(self, repo: Repo, need: Need) -> Union[Answer, Request]:
        """Return the verdict, or the request if a pull must come first."""
        is_on = self.is_on(repo)
        is_set_up = is_on or repo.gitmeta or self._settings.server
        if self._system_cachedir and is_set_up and need is not Need.CACHE_ONLY:
            borrow(self._system_cachedir / repo.cache.name, repo.cache, repo.id, bool(repo.keys))
        output = Output(repo.cache)
        if not (is_on or output.receipt):
            return Verdict()
        if self._switched_on and need is not Need.CACHE_ONLY and repo.upstream.is_remote:
            repo.store.mkdir(parents=True, exist_ok=True)  # so that gitmeta stays on
        request, is_pinned = self.request(repo), self.is_pinned(repo)
        if is_pinned and not request.terms.pin:
            raise UsageError("a pin goes after the channel, as in URL#CHANNEL@PIN")
        if output.receipt and output.receipt.terms.trust and not request.terms.trust:
            files.remove(output.repodata / "repomd.xml")  # or dnf would load it under -C
            output = Output(repo.cache)
        if is_usable(repo, request, output, need, is_pinned):
            return cache_verdict(request, output) if output.receipt else Verdict()
        if is_pinned and need is Need.CACHE_ONLY:
            raise UsageError("the cache does not hold it, and -C forbids a download")
        is_uncovered = self._settings.pin and not (self._settings.server or repo.gitmeta)
        if is_uncovered and repo.upstream.is_remote and need is not Need.CACHE_ONLY:
            self._warn(f"gitmeta: {repo.id}: without server=, the pin does not cover it")
        if need is not Need.CACHE_ONLY and is_on and self.may_have_source(repo):
            return request
        if is_on and need is not Need.CACHE_ONLY:
            with contextlib.suppress(OSError):
                os.utime(str(repo.store))  # what it remembers is still in use
        return Verdict(stale=output.receipt is not None)

    def _pull(self, requests: Dict[Repo, Request]) -> Dict[Repo, Answer]:
        if not requests:
            return {}
        from gitmeta_client.host.pulls import pull_all  # most runs need none of this

        endings = pull_all(list(requests.values()))
        for stores in {repo.store.parent for repo in requests}:
            drop_unused_stores(stores, self._settings.keep_unused)
        return {
            repo: self._answer(repo, request, ending)
            for (repo, request), ending in zip(requests.items(), endings)
        }

    def _answer(self, repo: Repo, request: Request, ending: "Ending") -> Answer:
        from gitmeta_client.pull import KeptOutdated, LeftToDnf
        from gitmeta_client.solv.state import discard_untidy

        if isinstance(ending, LeftToDnf) and not self.is_pinned(repo):
            if request.server_pin:
                self._warn(f"gitmeta: {repo.id} is not on the server, so the pin does not cover it")
            return Verdict(stale=True)
        if isinstance(ending, KeptOutdated):
            self._warn(f"gitmeta: {repo.id}: {printable(ending)}")
            return cache_verdict(request, Output(repo.cache))._replace(outdated=True)
        if isinstance(ending, Exception):
            return self._failed(repo, ending)
        self._info(f"gitmeta: {repo.id}: {describe(ending)}")
        if self._is_timer and repo.solv:
            discard_untidy(repo.solv)
        warning = request.terms.trust and staleness(ending, self._settings.max_age)
        if warning:
            self._warn(f"gitmeta: {repo.id}: {warning}")
        return cache_verdict(request, Output(repo.cache))

    def _failed(self, repo: Repo, error: Exception) -> Answer:
        cause = printable(error if isinstance(error, (GitmetaError, OSError)) else repr(error))
        if self.is_pinned(repo):
            return PinError(f"gitmeta: {repo.id} is pinned, and cannot be had: {cause}")
        if cause not in self._warned and self.is_on(repo):
            self._warned.add(cause)
            self._warn(f"gitmeta: {repo.id}: {cause}; dnf downloads the metadata as usual")
        return Verdict(stale=True)


def drop_unused_stores(stores: Path, seconds: float) -> None:
    """After a system upgrade, nothing asks for the old release's repositories any more."""
    for store in stores.glob("*"):
        with contextlib.suppress(OSError):
            if store.is_dir() and time.time() - store.stat().st_mtime > seconds:
                with files.locked(store, wait=False):
                    shutil.rmtree(str(store))

"""One run of dnf 4 or dnf5: for each repository, use the cache, pull, or leave it to dnf."""

import contextlib
import os
import shutil
import time
from pathlib import Path
from typing import TYPE_CHECKING, Callable, Dict, List, Optional, Sequence, Set, Tuple, Union

from gitmeta_client.cache.borrow import borrow, end_loan
from gitmeta_client.cache.output import Output
from gitmeta_client.cache.state import read_state
from gitmeta_client.host import moves
from gitmeta_client.host.pins import Pins
from gitmeta_client.host.repo import PinError, Repo, Unbound, Verdict
from gitmeta_client.host.settings import Settings
from gitmeta_client.host.verdicts import cache_facts, cache_verdict
from gitmeta_client.request import Request
from gitmeta_client.solv import seals
from gitmeta_client.trust import Action, Need, decide_unasked, need_with_roots_copy
from gitmeta_format import files
from gitmeta_format.errors import GitmetaError, Missing, UsageError
from gitmeta_format.text import printable

if TYPE_CHECKING:
    from gitmeta_client.outcome import Outcome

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
        is_dnf5: bool = False,
    ) -> None:
        """Give `system_cachedir` for a user other than root, who may then read root's copy.

        Nobody waits for a timer's run, so that is where dnf rebuilds much-patched caches.
        """
        self._is_dnf5 = is_dnf5
        self._is_timer = is_timer or bool(os.environ.get(TIMER_VARIABLE))
        self._settings = settings
        self._switched_on = switched_on or settings.always
        self._info = info
        self._warn = warn
        self._system_cachedir = system_cachedir
        self._warned: Set[str] = set()
        self._loans: Dict[Repo, bool] = {}  # copies of root's cache; whether a pull must confirm it
        self._pins = Pins(settings, system_cachedir)

    def prepare(self, repo: Repo, need: Need) -> Verdict:
        """Do as `prepare_all` for one repository, but raise its PinError."""
        (answer,) = self.prepare_all([(repo, need)])
        if isinstance(answer, PinError):
            raise answer
        return answer

    def prepare_all(self, needs: Sequence[Tuple[Repo, Need]]) -> List[Answer]:
        """Bring the caches up to date, side by side, and say for each what dnf must do."""
        needs = [(repo, self._borrow(repo, need)) for repo, need in needs]
        failures = self._pins.settle(needs)
        answers: Dict[Repo, Answer] = {}
        due: Dict[Repo, Request] = {}
        for repo, need in [each for each in needs if each[0] not in failures]:
            try:
                plan = self._plan(repo, need)
            except Exception as error:  # not even a fault of gitmeta's own may stop an update
                failures[repo] = error
                continue
            if isinstance(plan, Request):
                due[repo] = plan
            else:
                answers[repo] = plan
        answers.update(self._all_failed(failures))
        pulled: Dict[Repo, bool] = {}

        def pull(requests: Dict[Repo, Request]) -> None:
            answers.update(self._pull(requests))
            pulled.update({repo: _is_current(answers[repo]) for repo in requests})

        def pull_moves(wanted: Dict[Repo, str]) -> None:
            pull({repo: self.request(repo)._replace(step=move) for repo, move in wanted.items()})

        pull(due)
        for group in moves.tag_groups(self._tags(answers)):
            if all(need is not Need.CACHE_ONLY for repo, need in needs if repo in group):
                moves.align(group, pulled, pull_moves)
            elif moves.is_mixed(group):
                answers.update({repo: _pin_error(repo, _MIXED) for repo in group})
        while self._loans:
            repo, is_on_trial = self._loans.popitem()
            answer = answers[repo]
            end_loan(repo.cache, not is_on_trial or (isinstance(answer, Verdict) and answer.ready))
        return [self._completed(repo, answers[repo]) for repo, _ in needs]

    def is_pinned(self, repo: Repo) -> bool:
        """Whether a pin holds for the repository, be it its own or the machine's."""
        return self._pins.holds(repo)

    def request(self, repo: Repo) -> Request:
        return self._pins.request(repo)

    def _tags(self, answers: Dict[Repo, Answer]) -> Dict[Repo, Set[str]]:
        """Return the tags that each usable repository follows."""
        tags = {}
        for repo, answer in answers.items():
            is_served = repo.served_selector and self._is_served(repo) and self.is_on(repo)
            if isinstance(answer, Verdict) and (answer.pinned or is_served):
                with contextlib.suppress(UsageError):  # its plan has named the mistake
                    tags[repo] = moves.tags_of(self.request(repo))
        return tags

    def _completed(self, repo: Repo, answer: Answer) -> Answer:
        """Give dnf the keys, the pin's warning, and what it takes to seal the caches it parses."""
        if isinstance(answer, PinError):
            return answer
        warning = self._pins.warning(repo)
        answer = answer._replace(warning=warning and printable(f"gitmeta: {warning}"))
        if repo.keys and answer.verified:
            repo.keys.hand_to_dnf(repo.store / "keys")
        if not (repo.solv and self._settings.patch_solv and self.is_on(repo)):
            return answer
        current = seals.stamp_for(Output(repo.cache).repomd) if answer.ready else None
        stamps = {cache: seals.stamp_of(cache) for cache in repo.solv}
        return answer._replace(stamps=tuple(f"{s}:{c}" for c, s in stamps.items() if s != current))

    def export(self, repo: Repo, folder: Path) -> None:
        """Write every type of the snapshot that the repository's cache holds to FOLDER/repodata."""
        from gitmeta_client.pull import pull

        receipt = Output(repo.cache).receipt
        assert receipt
        request = self.request(repo)._replace(
            folder=folder, types=None, is_dnf_cache=False, solv=None
        )
        pull(request._replace(step=receipt.snapshot, on_miss="download"))

    def may_have_source(self, repo: Repo) -> bool:
        """Whether looking for a source is worth a request, judged from files alone."""
        settings, upstream = self._settings, repo.upstream
        if repo.gitmeta or self.is_pinned(repo) or self._is_served(repo):
            return True
        if not upstream.is_remote:
            return False
        if settings.server or (settings.discover and read_state(repo.store).may_discover):
            return True
        saved_list = files.read_file(repo.cache / upstream.list_file)
        return bool(upstream.list_url) and (not saved_list or b"gitmeta" in saved_list)

    def _is_served(self, repo: Repo) -> bool:
        """Whether its baseurl is a gitmeta server's, as far as its form and its cache tell."""
        if not repo.upstream.served:
            return False
        cached = Output(repo.cache).upstream_repomd
        if repo.gitmeta and not cached:  # that line may lead elsewhere, and needs the switch
            return False
        return not cached or bool(repo.upstream.note_in(cached))

    def is_on(self, repo: Repo) -> bool:
        """Whether gitmeta looks after the repository in this run.

        A pin needs no switch, and nor does a server's own baseurl.
        """
        if self._switched_on or self.is_pinned(repo):
            return True
        has_store = os.path.isdir(str(repo.nearest_store(self._system_cachedir)))
        return self._settings.stay_on and bool(
            has_store or self._is_served(repo) or Output(repo.cache).receipt
        )

    def _borrow(self, repo: Repo, need: Need) -> Need:
        """Let a user start from root's cache where that helps, and return the need that is left."""
        system = self._system_cachedir
        if not (system and (repo.gitmeta or self._settings.server or self.is_on(repo))):
            return need
        with contextlib.suppress(OSError):  # root's cache may be unreadable, or change meanwhile
            own, roots = Output(repo.cache), Output(system / repo.cache.name)
            facts = cache_facts(repo, own), cache_facts(repo, roots)
            is_pinned = self.is_pinned(repo)
            left = need_with_roots_copy(*facts, need, is_pinned, self._is_dnf5, bool(repo.keys))
            if left is None:
                return need
            is_on_trial = left is Need.NOW and not is_pinned
            if borrow(roots, own, None if is_pinned or self._is_dnf5 else repo.types):
                self._loans[repo] = is_on_trial
                for cache in repo.solv or ():
                    seals.copy_sealed(system / cache.relative_to(repo.cache.parent), cache)
            if not is_on_trial:  # dnf5 takes its own copy of root's for new
                is_new = self._is_dnf5 and not is_pinned
                Output(repo.cache).mark_checked(time.time() if is_new else facts[1].checked)
            return left
        return need

    def _plan(self, repo: Repo, need: Need) -> Union[Answer, Request]:
        """Return the verdict, or the request if a pull must come first."""
        if self._pins.needs_binding(repo) and self._pins.binding(repo) is None:
            raise UsageError("its channel is not known yet; run dnf once without -C")
        is_on = self.is_on(repo)
        output = Output(repo.cache)
        if not (is_on or output.receipt):
            return Verdict()
        if self._switched_on and need is not Need.CACHE_ONLY and repo.upstream.is_remote:
            repo.store.mkdir(parents=True, exist_ok=True)  # so that gitmeta stays on
        request, is_pinned = self.request(repo), self.is_pinned(repo)
        if is_pinned and not request.terms.pin:
            raise UsageError("a pin goes after the channel, as in URL#CHANNEL@PIN")
        # dnf5 cannot mend a damaged cache that it loads cache-only, but a pull can, from the store.
        cache = cache_facts(repo, output, request, self._is_dnf5 and need is not Need.NOW)
        action = decide_unasked(request.terms, cache, need)
        if action is Action.DISCARD:
            files.remove(output.repodata / "repomd.xml")
        if action is Action.KEEP:
            return cache_verdict(request, output) if output.receipt else Verdict()
        if is_pinned and need is Need.CACHE_ONLY:
            raise UsageError("the cache does not hold it, and -C forbids a download")
        if need is not Need.CACHE_ONLY and is_on and self.may_have_source(repo):
            return request
        if is_on and need is not Need.CACHE_ONLY:
            with contextlib.suppress(OSError):
                os.utime(str(repo.store))  # what it remembers is still in use
        return Verdict(stale=output.receipt is not None)

    def _pull(self, requests: Dict[Repo, Request], rebinds: bool = True) -> Dict[Repo, Answer]:
        if not requests:
            return {}
        from gitmeta_client.host.pulls import pull_all  # most runs need none of this

        ended = dict(zip(requests, pull_all(list(requests.values()))))
        for stores in {repo.store.parent for repo in requests}:
            drop_unused_stores(stores, self._settings.keep_unused)
        lost = [r for r in ended if isinstance(ended[r].problem, Missing) and self._pins.binding(r)]
        answers = self._pull_rebound({repo: requests[repo] for repo in lost}) if rebinds else {}
        for repo in (repo for repo in requests if repo not in answers):
            answers[repo] = self._answer(repo, requests[repo], ended[repo])
        return answers

    def _pull_rebound(self, lost: Dict[Repo, Request]) -> Dict[Repo, Answer]:
        """Follow the channels that are no longer at their names, or say why that cannot be done."""
        lost = {repo: request for repo, request in lost.items() if self.is_pinned(repo)}
        errors = self._pins.look_up(dict.fromkeys(lost, True)) if lost else {}
        anew = {r: self.request(r)._replace(step=lost[r].step) for r in lost if r not in errors}
        moved = {repo: request for repo, request in anew.items() if request != lost[repo]}
        return {**self._all_failed(errors), **self._pull(moved, rebinds=False)}

    def _answer(self, repo: Repo, request: Request, outcome: "Outcome") -> Answer:
        from gitmeta_client.outcome import KeptOutdated, LeftToDnf, describe, staleness

        if isinstance(outcome.problem, LeftToDnf) and not self.is_pinned(repo):
            return Verdict(stale=True)
        if isinstance(outcome.problem, KeptOutdated):
            self._warn(f"gitmeta: {repo.id}: {printable(outcome.problem)}")
            return cache_verdict(request, Output(repo.cache))._replace(outdated=True)
        if outcome.problem:
            return self._failed(repo, outcome.problem)
        self._info(f"gitmeta: {repo.id}: {describe(outcome.result)}")
        if self._is_timer and outcome.is_untidy and repo.solv:
            files.remove(repo.solv.filelists)
        checked = outcome.result.server_checked
        warning = request.terms.trust and staleness(checked, self._settings.max_age)
        if warning:
            self._warn(f"gitmeta: {repo.id}: {warning}")
        return cache_verdict(request, Output(repo.cache))

    def _all_failed(self, errors: Dict[Repo, Exception]) -> Dict[Repo, Answer]:
        unbound = [repo.id for repo, error in errors.items() if isinstance(error, Unbound)]
        return {repo: self._failed(repo, error, unbound) for repo, error in errors.items()}

    def _failed(self, repo: Repo, error: Exception, unbound: Sequence[str] = ()) -> Answer:
        cause = printable(error if isinstance(error, (GitmetaError, OSError)) else repr(error))
        if isinstance(error, Unbound):
            return _pin_error(repo, f"{cause}; {self._pins.advice(repo, error, unbound)}")
        if self.is_pinned(repo):
            return _pin_error(repo, cause)
        if cause not in self._warned and self.is_on(repo):
            self._warned.add(cause)
            self._warn(f"gitmeta: {repo.id}: {cause}; dnf downloads the metadata as usual")
        return Verdict(stale=True)


def _pin_error(repo: Repo, cause: str) -> PinError:
    return PinError(printable(f"gitmeta: {repo.id} is pinned, and cannot be had: {cause}"))


def _is_current(answer: Answer) -> bool:
    return isinstance(answer, Verdict) and answer.ready and not answer.outdated


def drop_unused_stores(stores: Path, seconds: float) -> None:
    """After a system upgrade, nothing asks for the old release's repositories any more."""
    for store in stores.glob("*"):
        with contextlib.suppress(OSError):
            if store.is_dir() and time.time() - store.stat().st_mtime > seconds:
                with files.locked(store, wait=False):
                    shutil.rmtree(str(store))

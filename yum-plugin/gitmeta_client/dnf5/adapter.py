"""Answering the plugin's question: what dnf5 must do with each repository of a run."""

import contextlib
import sys
from typing import List, Sequence

from gitmeta_client.cache.output import Output
from gitmeta_client.dnf5 import answer, memo
from gitmeta_client.dnf5.question import EXPIRED, SETTINGS_PATH, Invocation
from gitmeta_client.dnf5.records import Fields
from gitmeta_client.host.repo import PinError, Repo, Verdict
from gitmeta_client.host.session import Answer, Session
from gitmeta_client.host.settings import read_settings
from gitmeta_client.trust import Need
from gitmeta_format.errors import UsageError


class Adapter:
    def __init__(self, run: Invocation) -> None:
        self.log: List[str] = []  # for dnf5's log
        self._run = run
        self._settings = read_settings([SETTINGS_PATH], self._warn)
        self._may_remember = not self.log  # a mistake in the settings is named in every run
        arguments = self._settings, run.switched_on, self._info, self._warn, run.system_cachedir
        self._session = Session(*arguments, is_dnf5=True)

    def answers(self, records: Sequence[Fields]) -> List[Fields]:
        run, usual = self._run, Fields(load=["usual"])
        repos = [run.repo(record) for record in records]
        if not self._settings.enabled:
            return [Fields(usual, **memo.idle_memo(run, repo, True)) for repo in repos]
        if not run.command.loads_repos:  # should it load them after all, no pin is passed over
            return [answer.refusal() if self._session.is_pinned(r) else usual for r in repos]
        needs = [(repo, run.need(record)) for repo, record in zip(repos, records)]
        if run.command.copies_metadata:
            outcomes = list(map(self._left_to_dnf, repos))
        else:
            outcomes = self._session.prepare_all(needs)
        return [self._answer(repo, need, outcome) for (repo, need), outcome in zip(needs, outcomes)]

    def _left_to_dnf(self, repo: Repo) -> Answer:
        cause = "this command copies upstream's newest metadata"
        if self._session.is_pinned(repo):
            return PinError(f"gitmeta: {repo.id} is pinned, and cannot be had: {cause}")
        return Verdict(stale=True)

    def _answer(self, repo: Repo, need: Need, outcome: Answer) -> Fields:
        if isinstance(outcome, PinError):
            self._warn(str(outcome))
            return answer.refusal()
        record, command = answer.load_fields(repo, outcome), self._run.command
        may_ask = need is not Need.CACHE_ONLY
        if outcome.warning:
            self._warn(outcome.warning)
        if outcome.packages:
            record.update(answer.kept_package_fields(self._session.request(repo), outcome, may_ask))
        elif may_ask and command.prints_urls and answer.lacks_mirrors(repo, outcome):
            record["baseurl"] = answer.listed_mirrors(self._session.request(repo))
        if need in (Need.FRESH, Need.NOW):
            if outcome.ready:
                with contextlib.suppress(OSError):  # the cache may be read-only
                    (repo.cache / EXPIRED).unlink()
            if self._may_remember and not (command.copies_metadata or outcome.warning):
                record.update(self._memo(repo, outcome))
        return record

    def _memo(self, repo: Repo, verdict: Verdict) -> Fields:
        run = self._run
        may_be_used = bool(repo.gitmeta) or repo.upstream.is_remote or self._session.is_pinned(repo)
        may_borrow = run.system_cachedir and (repo.gitmeta or self._settings.server)
        is_in_use = may_be_used and (self._session.is_on(repo) or may_borrow)
        if not (is_in_use or Output(repo.cache).receipt):
            return memo.idle_memo(run, repo, covers_switch=not may_be_used)
        try:
            return memo.cache_memo(run, repo, self._session.request(repo), verdict)
        except UsageError:  # a mistake in its gitmeta keys, which the next run names again
            return Fields()

    def _info(self, message: str) -> None:
        if self._run.command.is_quiet:
            self.log.append(message)
        else:
            self._warn(message)

    def _warn(self, message: str) -> None:
        self.log.append(message)
        if not self._run.command.is_completion:
            print(message, file=sys.stderr)

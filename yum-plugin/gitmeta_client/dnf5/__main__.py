"""The program that the dnf5 plugin runs: its question comes on stdin, the answer goes to stdout."""

import sys
from pathlib import Path
from typing import List, Sequence, Union

from gitmeta_client.cache.cached import read_cached
from gitmeta_client.dnf5.answer import answer, refusal
from gitmeta_client.dnf5.memo import memo_fields
from gitmeta_client.dnf5.question import EXPIRED, Run
from gitmeta_client.dnf5.records import Record, parse_records, render_records
from gitmeta_client.host.repofiles import PLUGIN_CONF_DIR
from gitmeta_client.host.session import Need, PinError, Repo, Session, Verdict
from gitmeta_client.host.settings import SETTINGS_FILE, Settings, read_settings
from gitmeta_format import files
from gitmeta_format.errors import GitmetaError, UsageError
from gitmeta_format.text import printable

Outcome = Union[Verdict, PinError]


class Adapter:
    def __init__(self, run: Run, settings_file: Path) -> None:
        self.log: List[str] = []  # for dnf5's log
        self._run = run
        self._settings_file = settings_file
        self._settings_are_good = True
        try:
            self._settings = read_settings([settings_file])
        except UsageError as error:
            self._warn(f"gitmeta: {printable(error)}; using the default settings")
            self._settings = Settings()
            self._settings_are_good = False
        self._session = Session(
            self._settings, run.switched_on, self._info, self._warn, run.system_cachedir
        )

    def answers(self, records: Sequence[Record]) -> List[Record]:
        run = self._run
        repos = [run.repo(record) for record in records]
        if not self._settings.enabled:
            return [Record(load=["usual"]) for _ in repos]
        if not run.command.loads_repos:  # should it load them after all, no pin is passed over
            return [refusal() if repo.is_pinned else Record(load=["usual"]) for repo in repos]
        needs = [run.need(record) for record in records]
        return [
            self._answer(repo, need, self._prepare(repo, need)) for repo, need in zip(repos, needs)
        ]

    def _prepare(self, repo: Repo, need: Need) -> Outcome:
        if self._run.command.copies_metadata:
            return _left_to_dnf(repo, "this command copies upstream's newest metadata")
        try:
            verdict = self._session.prepare(repo, need)
            if need is Need.NOW or not (verdict.verified and self._is_damaged(repo)):
                return verdict
            if need is Need.CACHE_ONLY:
                return _left_to_dnf(repo, "its cache is damaged, and -C forbids a download")
            return self._session.prepare(repo, Need.NOW)
        except PinError as error:
            return error

    def _is_damaged(self, repo: Repo) -> bool:
        """dnf5 cannot mend a cache that it loads cache-only, but a pull can, from the store."""
        request = self._session.request(repo)._replace(types=())
        cached = read_cached(request)
        return not (cached and cached.serves(request))

    def _answer(self, repo: Repo, need: Need, outcome: Outcome) -> Record:
        if isinstance(outcome, PinError):
            self._warn(str(outcome))
            return refusal()
        record = answer(repo, outcome)
        if need in (Need.FRESH, Need.NOW):
            if outcome.ready:
                files.remove(repo.cache / EXPIRED)
            if self._settings_are_good and not self._run.command.copies_metadata:
                record.update(memo_fields(self._run, self._settings, self._settings_file, repo))
        return record

    def _info(self, message: str) -> None:
        if self._run.command.is_quiet:
            self.log.append(message)
        else:
            self._warn(message)

    def _warn(self, message: str) -> None:
        self.log.append(message)
        if not self._run.command.is_completion:
            print(message, file=sys.stderr)


def _left_to_dnf(repo: Repo, cause: str) -> Outcome:
    if repo.is_pinned:
        return PinError(f"gitmeta: {repo.id} is pinned, and cannot be had: {cause}")
    return Verdict(stale=True)


def main() -> None:
    run, *repos = parse_records(sys.stdin.buffer.read())
    try:
        adapter = Adapter(Run(run, repos), Path(PLUGIN_CONF_DIR, SETTINGS_FILE))
        answers = adapter.answers(repos)
    except (GitmetaError, OSError) as error:  # with no answer, the plugin refuses to load anything
        sys.exit(f"gitmeta: {printable(error)}")
    except KeyboardInterrupt:
        sys.exit(130)
    sys.stdout.buffer.write(render_records([Record(log=adapter.log), *answers]))


if __name__ == "__main__":
    main()

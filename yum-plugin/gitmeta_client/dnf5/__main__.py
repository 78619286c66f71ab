"""The dnf5 adapter, run by dnf5/before-load as: python3 -m gitmeta_client.dnf5 PID MEMO KEY..."""

import contextlib
import os
import sys
from pathlib import Path
from typing import List, Optional

from gitmeta_client.cache.cached import read_cached
from gitmeta_client.cache.output import Output
from gitmeta_client.dnf5 import seal
from gitmeta_client.dnf5.actions import GET_VARIABLES, Actions, get_option
from gitmeta_client.dnf5.command import Command, read_command
from gitmeta_client.dnf5.config import URL_OPTIONS, Config, repo_files
from gitmeta_client.dnf5.memo import Memo
from gitmeta_client.host.repofiles import PLUGIN_CONF_DIR
from gitmeta_client.host.session import SWITCH, Need, PinError, Repo, Session, Verdict
from gitmeta_client.host.settings import SETTINGS_FILE, Settings, read_settings
from gitmeta_format import files
from gitmeta_format.errors import GitmetaError, UsageError
from gitmeta_format.text import printable

_EXPIRED = "attrs/expired"  # in a cache: dnf5's mark for --refresh and `clean expire-cache`


class Adapter:
    def __init__(self, dnf: Actions, command: Command, memo: Memo) -> None:
        self._dnf = dnf
        self._command = command
        self._memo = memo
        self._plans: List[seal.Plan] = []
        self._questions = [GET_VARIABLES]  # what a memo must ask again
        self._had_work = False
        self._cache_only = dnf.get("cacheonly") != "none"
        self._system = Path(dnf.get("system_cachedir")) if os.geteuid() else None

    def run(self, settings_file: Path, memo_file: Optional[Path]) -> None:
        dnf, repo_sources = self._dnf, repo_files(self._dnf)
        self._memo.watch([Path(__file__), settings_file, *repo_sources.paths])
        try:
            settings = read_settings([settings_file])
        except UsageError as error:
            self._warn(f"gitmeta: {printable(error)}; using the default settings")
            settings = Settings()
        ids = dnf.enabled_repos() if settings.enabled else []
        if ids:
            config = Config(dnf, repo_sources)
            session = Session(settings, SWITCH in ids, self._info, self._warn, self._system)
            for id in sorted(set(ids) - {SWITCH}):  # dnf5 loads the switch, which is empty
                self._prepare(session, config.repo(id))
        dnf.call(seal.handover(self._plans))
        if memo_file and not self._had_work:
            replies = {line: dnf.heard[line] for line in self._questions if line in dnf.heard}
            self._memo.save(memo_file, replies, seal.replay(self._plans))

    def _prepare(self, session: Session, repo: Repo) -> None:
        if self._command.always_downloads:
            _refuse_if_pinned(repo, "this command downloads upstream's newest metadata")
            return
        self._watch(repo)
        verdict = session.prepare(repo, self._need(repo))
        if _is_damaged(session, repo, verdict):
            verdict = Verdict(stale=True) if self._cache_only else session.prepare(repo, Need.NOW)
        if verdict.ready:
            verdict = self._load_as_it_is(repo, verdict)
        if verdict.stale:
            _refuse_if_pinned(repo, "its cache is damaged, and -C forbids a download")
            self._had_work = True
            if repo.cache.is_dir() and not self._cache_only:
                files.write_file(repo.cache / _EXPIRED, b"")

    def _need(self, repo: Repo) -> Need:
        if self._cache_only:
            return Need.CACHE_ONLY
        expired = self._command.refreshes or (repo.cache / _EXPIRED).exists()
        return Need.NOW if expired else Need.FRESH

    def _load_as_it_is(self, repo: Repo, verdict: Verdict) -> Verdict:
        plan = seal.plan_load(self._dnf, repo, verdict)
        outranked = seal.apply(self._dnf, plan)
        if outranked and plan.receipt:
            cause = f"the command line sets {outranked}"
            _refuse_if_pinned(repo, cause)
            self._warn(f"gitmeta: {repo.id}: {cause}; dnf downloads the metadata as usual")
            return Verdict(stale=True)
        if not self._cache_only:
            files.remove(repo.cache / _EXPIRED)
        self._plans.append(plan)
        if plan.receipt:
            self._questions += [get_option(f"{repo.id}.{name}") for name in URL_OPTIONS]
        return verdict

    def _watch(self, repo: Repo) -> None:
        for cache in (repo.cache, *([self._system / repo.cache.name] if self._system else [])):
            repodata = cache / "repodata"
            self._memo.watch([repodata, cache / _EXPIRED, cache / repo.upstream.list_file])
            with contextlib.suppress(OSError):
                self._memo.watch(repodata.iterdir())
        self._memo.watch(repo.keys.local_paths if repo.keys else ())
        if repo.metadata_expire >= 0:
            self._memo.expire_at(Output(repo.cache).checked + repo.metadata_expire)

    def _info(self, message: str) -> None:
        self._had_work = True
        if not self._command.is_quiet:
            print(message, file=sys.stderr)

    def _warn(self, message: str) -> None:
        self._had_work = True
        print(message, file=sys.stderr)


def _is_damaged(session: Session, repo: Repo, verdict: Verdict) -> bool:
    """dnf5 cannot mend a sealed cache, so it is checked here, where a pull still can."""
    if not seal.needs_seal(repo, verdict):
        return False
    request = session.request(repo)._replace(types=())
    held = read_cached(request)
    return not (held and held.serves(request))


def _refuse_if_pinned(repo: Repo, cause: str) -> None:
    if repo.is_pinned:
        raise PinError(f"gitmeta: {repo.id} is pinned, and cannot be had: {cause}")


def main(pid: str, memo_file: str, *key: str) -> None:
    dnf, command = Actions(sys.stdin.buffer, sys.stdout.buffer), read_command(pid)
    try:
        if command.loads_repos:
            adapter = Adapter(dnf, command, Memo(list(key)))
            adapter.run(
                Path(PLUGIN_CONF_DIR, SETTINGS_FILE), Path(memo_file) if memo_file else None
            )
        else:
            dnf.call(seal.handover([]))
    except PinError as error:
        dnf.stop(str(error))
    except (GitmetaError, OSError) as error:  # going on could pass over a pin
        dnf.stop(f"gitmeta: {printable(error)}")
    except KeyboardInterrupt:
        sys.exit(130)


if __name__ == "__main__":
    main(*sys.argv[1:])

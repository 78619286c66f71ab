"""What the pin of gitmeta.conf means for each repository of one run."""

import contextlib
from pathlib import Path
from typing import Dict, Mapping, Optional, Sequence, Tuple

from gitmeta_client.cache.output import Output
from gitmeta_client.host.bindings import (
    ITS_ID,
    OWN_BASEURL,
    UNMIRRORED,
    Binding,
    read_binding,
    write_binding,
)
from gitmeta_client.host.repo import Repo, Unbound
from gitmeta_client.host.requests import is_covered, request_for
from gitmeta_client.host.settings import SETTINGS_FILE, Settings
from gitmeta_client.host.verdicts import cache_facts
from gitmeta_client.request import Request
from gitmeta_client.trust import Action, Need, decide_unasked
from gitmeta_format.errors import DownloadError, GitmetaError


class Pins:
    def __init__(self, settings: Settings, system_cachedir: Optional[Path] = None) -> None:
        self._settings = settings
        self._system_cachedir = system_cachedir
        self._bindings: Dict[Path, Optional[Binding]] = {}  # by cache folder

    def needs_binding(self, repo: Repo) -> bool:
        """Whether the pin covers the repository, and only a lookup can tell its channel."""
        return not repo.gitmeta and is_covered(repo, self._settings)

    def binding(self, repo: Repo) -> Optional[Binding]:
        """Return the repository's binding, if it has one that today's settings allow."""
        if not self.needs_binding(repo):
            return None
        if repo.cache not in self._bindings:
            kept = read_binding(repo, repo.nearest_store(self._system_cachedir))
            self._bindings[repo.cache] = kept if kept and self._allows(repo, kept) else None
        return self._bindings[repo.cache]

    def _allows(self, repo: Repo, binding: Binding) -> bool:
        settings = self._settings
        if binding.line != settings.line_for(repo.id):
            return False
        if binding.channel:
            return bool(settings.server and settings.tag_for(binding.release))
        return binding == OWN_BASEURL or not settings.is_closed

    def holds(self, repo: Repo) -> bool:
        """Whether dnf may get the repository only from gitmeta, by its own pin or the machine's."""
        if self.needs_binding(repo):
            binding = self.binding(repo)
            return binding is None or bool(binding.channel)
        return repo.is_pinned or bool(repo.gitmeta and is_covered(repo, self._settings))

    def warning(self, repo: Repo) -> str:
        """Return what to say in every run of a repository that escapes the machine's pin."""
        settings = self._settings
        if self.holds(repo) or not is_covered(repo, settings) or self.binding(repo) == OWN_BASEURL:
            return ""
        if not settings.server:
            return f"{repo.id}: without server=, the pin does not cover it"
        advice = self._unpinned_line([repo.id])
        return f"{repo.id} is not on the server, so the pin does not cover it; to agree, {advice}"

    def advice(self, repo: Repo, error: Unbound, all_ids: Sequence[str]) -> str:
        """Say which line binds a repository, and which lets it and its like follow upstream."""
        unpin = f"to let it follow upstream, {self._unpinned_line(all_ids)}"
        if not error.suggestion:
            return unpin
        pairs = {**dict(self._settings.bind), repo.id: error.suggestion}
        line = ",".join(f"{id}={channel}" for id, channel in pairs.items())
        return f"to name its channel, set bind={line} in {SETTINGS_FILE}; {unpin}"

    def _unpinned_line(self, ids: Sequence[str]) -> str:
        listed = ",".join(dict.fromkeys([*self._settings.unpinned, *ids]))
        return f"set this in {SETTINGS_FILE}: unpinned={listed}"

    def request(self, repo: Repo) -> Request:
        return request_for(repo, self._settings, self.binding(repo))

    def settle(self, needs: Sequence[Tuple[Repo, Need]]) -> Dict[Repo, Exception]:
        """Look up each repository whose binding is absent or in doubt, and return the errors."""
        due = {repo: self._is_due(repo, need) for repo, need in needs if self._doubts(repo, need)}
        errors = self.look_up(due, [repo for repo, _ in needs]) if due else {}
        for repo, error in list(errors.items()):
            # While the server is down, a fresh cache serves this one as it does the others.
            is_excused = not due[repo] and isinstance(error, DownloadError)
            if is_excused and self.binding(repo) == UNMIRRORED:
                del errors[repo]
            elif not self.holds(repo):
                self._bindings[repo.cache] = None
        return errors

    def _doubts(self, repo: Repo, need: Need) -> bool:
        binding = self.binding(repo)
        if need is Need.CACHE_ONLY or not self.needs_binding(repo):
            return False
        if binding is None or binding == OWN_BASEURL or (binding.origin and binding.by != ITS_ID):
            return binding is None
        # At any time, the server may catch up with a repository whose URL it did not know.
        return self._is_due(repo, need) or not (binding.channel or need is Need.ANY)

    def _is_due(self, repo: Repo, need: Need) -> bool:
        """Whether the run would ask for this repository's metadata in any case."""
        with contextlib.suppress(GitmetaError, OSError):  # the session then names the cause
            if self.binding(repo):
                request = self.request(repo)
                cache = cache_facts(repo, Output(repo.cache), request)
                return decide_unasked(request.terms, cache, need) is not Action.KEEP
        return True

    def look_up(
        self, asks_upstream: Mapping[Repo, bool], company: Sequence[Repo] = ()
    ) -> Dict[Repo, Exception]:
        """Bind these repositories anew, side by side, and return the errors.

        `company` is the rest of the run.
        """
        from gitmeta_client.cache.store import Store  # most runs need none of this
        from gitmeta_client.host.binder import Binder, NoDirectory
        from gitmeta_client.host.pulls import side_by_side

        known = {repo: self.binding(repo) for repo in asks_upstream}
        endings = side_by_side(
            list(known),
            lambda r, shared: Binder(r, self._settings, known[r], shared, asks_upstream[r]).bind(),
        )
        errors = {}
        for repo, ending in zip(known, endings):
            if isinstance(ending, Exception):
                errors[repo] = ending
            else:
                self._keep(repo, ending)
        if self._settings.server:
            pin_works = any(each and each.channel for each in map(self.binding, [*known, *company]))
        else:
            pin_works = any(repo.gitmeta and self.holds(repo) for repo in company)
        for repo, error in list(errors.items()):
            if pin_works and isinstance(error, NoDirectory):
                self._keep(repo, UNMIRRORED)
                del errors[repo]
            else:
                with contextlib.suppress(OSError), Store(repo.store).opened() as store:
                    store.state.error = str(error)
        return errors

    def _keep(self, repo: Repo, binding: Binding) -> None:
        self._bindings[repo.cache] = binding
        write_binding(repo, binding)

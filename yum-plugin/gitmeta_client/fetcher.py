"""Getting the wanted snapshot into the store: ask upstream, try each source, let trust decide."""

import contextlib
import threading
from typing import Callable, Iterator, List, NamedTuple, Optional, Sequence, Tuple

from gitmeta_client import trust
from gitmeta_client.cache.cached import CachedSnapshot, Seed
from gitmeta_client.cache.state import State
from gitmeta_client.cache.store import Store
from gitmeta_client.request import Request, UpstreamConfig
from gitmeta_client.source import Source
from gitmeta_client.transport.connections import Connections
from gitmeta_client.transport.finder import Down, Finder, Found
from gitmeta_client.transport.remote import Remote
from gitmeta_client.transport.upstream import Upstream
from gitmeta_client.transport.web import Unreachable, Web
from gitmeta_client.trust import Action, Candidate, Holdings, UpstreamClaim
from gitmeta_format import files
from gitmeta_format.errors import BadData, DownloadError, GitmetaError, Missing
from gitmeta_format.repomd import Repomd
from gitmeta_format.servedtree import ServedTree
from gitmeta_format.static import Pointer
from gitmeta_format.tree import VIEWS, Commit, SnapshotTree, read_commit, view_for

# Pulls wait for the network side by side, but only a few at a time hold a snapshot's data.
_working = threading.BoundedSemaphore(2)


class LeftToDnf(GitmetaError):
    """Nothing went wrong, but an ordinary download is the best way to get this metadata."""


class NotMirrored(LeftToDnf):
    """No source was given for the repository, and none was found."""


class Fetched(NamedTuple):
    """A snapshot that trust has accepted. Its shards are checked only as they are joined."""

    tree: SnapshotTree
    commit: Commit
    source: Source
    pointer: Pointer
    before: Optional[Commit]  # where the store started from; its objects are still there


class Outcome(NamedTuple):
    changed: bool  # False if the cached snapshot stays
    repomd: Repomd
    source: Optional[Source] = None  # None if no source had to be asked
    pointer: Optional[Pointer] = None


class Fetcher:
    """One attempt for one repository. The caller holds the store's lock.

    `cached` is the snapshot that may stay, and `seed` what the store can be cut from. A caller
    that has upstream's current repomd.xml gives it as `current`.
    """

    def __init__(
        self,
        request: Request,
        state: State,
        down: Down,
        connections: Connections,
        cached: Optional[CachedSnapshot] = None,
        seed: Optional[Seed] = None,
        current: Optional[Repomd] = None,
    ) -> None:
        self._request = request
        self._policy = request.terms._replace(trust=False) if current else request.terms
        self._state = state
        self._cached = cached
        self._seed = seed
        self._store = Store(request.store)
        self._config = request.upstream or UpstreamConfig()
        self.claim = None
        if current:
            self.claim = UpstreamClaim(None, current, self._config.note_in(current.raw))
        config = request.upstream
        if config and config.served and request.step and self._policy.follows_upstream:
            config = config.at(request.step)
        self._web = Web(config.network if config else request.network, request.limits, connections)
        self.upstream: Optional[Upstream] = None
        if config:
            saved_list = files.read_file(request.folder / config.list_file)
            self.upstream = Upstream(config, self._web, cached and cached.repomd, state, saved_list)
        self.finder = Finder(request, state, self.upstream, down, connections)

    def run(self, use: Callable[[Fetched], None]) -> Outcome:
        """Call `use` with a new snapshot, unless the cached one stays.

        If `use` raises BadData, the next source is tried.
        """
        trust.check_policy(self._policy)
        is_cold = not (self._seed or self._store.current)
        served = self._served_sources()
        if not (served or self.finder.may_find_one(can_start_from_cache=not is_cold)):
            raise NotMirrored("neither its mirror list nor its mirror names a gitmeta source")
        if self._policy.follows_upstream:
            self._ask_upstream()
        if self._cached and self._may_keep_unasked(self._cached):
            return Outcome(False, self._cached.repomd)
        keys = self._request.keys
        if served and keys and keys.needs_consent(self._request.store / "keys"):
            raise LeftToDnf("dnf has yet to ask the user about the server's key")
        if is_cold and not served and self._is_too_large_to_clone():
            raise LeftToDnf("the first download is dnf's own; the store is made from it later")
        errors = self.finder.errors
        for found in self.finder.sources(self._known_repomds(), served):
            try:
                with self.finder.reaching(found.source.url, found.web):
                    return self._fetch_from(found, use)
            except (DownloadError, BadData) as error:
                errors.append(error)
        if len(set(map(str, errors))) > 1:
            raise DownloadError("; ".join(dict.fromkeys(map(str, errors))))
        raise errors[0] if errors else NotMirrored("no gitmeta source has this repository")

    def why_cache_stays(self, on_miss: str) -> str:
        """After a failed run, return the reason to go on with the outdated cache, if any."""
        if on_miss == "download" or not self._cached:
            return ""
        is_served = self._config.note_in(self._cached.repomd.raw) or (
            self.claim and self.claim.note
        )
        if is_served and any(source.pin for source in self._config.served):
            return ""  # a baseurl's pin holds or fails, like any other
        decision = trust.decide_on_miss(
            self._policy, self.claim, self._checked(self._cached), on_miss
        )
        return decision.reason if decision.action is Action.KEEP else ""

    def _ask_upstream(self) -> Optional[UpstreamClaim]:
        with _not_the_sources_fault():
            self.claim = self.claim or (self.upstream.claim() if self.upstream else None)
        return self.claim

    def _served_sources(self) -> Sequence[Source]:
        """Return the sources behind the baseurls, if repomd.xml shows those to be gitmeta's."""
        config, cached = self._config, self._cached
        may_be = config.served and (not cached or config.note_in(cached.repomd.raw))
        claim = self._ask_upstream() if may_be and self._policy.follows_upstream else None
        return config.served if claim and claim.note else ()

    def _known_repomds(self) -> Iterator[str]:
        """Yield the SHA-256s that the repository is known by, those that cost no request first."""
        claimed = self.claim and self.claim.snapshot_sha256
        known = [claimed, self._seed and self._sha256(self._seed.repomd)]
        yield from dict.fromkeys(filter(None, known))
        claim = self._ask_upstream()
        if claim and claim.snapshot_sha256 and claim.snapshot_sha256 not in known:
            yield claim.snapshot_sha256

    def _sha256(self, repomd: Repomd) -> str:
        return self._config.snapshot_sha256(repomd.raw)

    def _is_too_large_to_clone(self) -> bool:
        """A clone is slower than dnf's own download, which serves just as well as a start."""
        limit = self._request.clone_below
        if limit is None or not (self.upstream and self._policy.follows_upstream):
            return False
        repomd = self.upstream.current_repomd()
        return repomd is not None and repomd.download_bytes(self._request.types) >= limit

    def _may_keep_unasked(self, cached: CachedSnapshot) -> bool:
        """A pin's receipt also says where its packages are, so a new source must be asked."""
        receipt = cached.output.receipt
        if self._policy.pin and not (receipt and self._request.source_named(receipt.source)):
            return False
        return self._may_keep(cached, is_offered=False)

    def _may_keep(self, cached: CachedSnapshot, is_offered: bool) -> bool:
        """Reading the files and checking the signature take time, so they come last."""

        def keeps(held: Holdings) -> bool:
            offered = held.cached if is_offered else None
            return trust.decide(self._policy, self.claim, held, offered).action is Action.KEEP

        return keeps(_unchecked(cached)) and keeps(self._checked(cached))

    def _checked(self, cached: CachedSnapshot) -> Holdings:
        held = _unchecked(cached)
        if not cached.serves(self._request):
            return held._replace(cached=None)
        if cached.output.receipt is None:  # dnf checks the signature of its own download
            return held
        snapshot = cached.output.receipt.snapshot
        return held._replace(cached=self._candidate(cached.repomd, cached.signature, snapshot))

    def _candidate(self, repomd: Repomd, signature: Optional[bytes], snapshot: str) -> Candidate:
        return Candidate(repomd, snapshot, self._signature_fault(repomd, signature))

    def _signature_fault(self, repomd: Repomd, signature: Optional[bytes]) -> str:
        keys = self._request.keys
        if not keys:
            return ""

        def download(url: str) -> bytes:
            """A key that gitmeta.conf names must not get the mirrors' login."""
            assert keys
            return (self.finder.server_web if url in keys.accepted else self._web).read(url)

        with _not_the_sources_fault():
            fault = keys.fault(repomd.raw, signature, self._request.store / "keys", download)
        if fault and signature and self._policy.pin and self._request.is_dnf_cache:
            fault += "; a tag with holds or picks needs the server's key as gpgkey= in gitmeta.conf"
        return fault

    def _fetch_from(self, found: Found, use: Callable[[Fetched], None]) -> Outcome:
        request, cached = self._request, self._cached
        stored, stored_repomd = self._stored()
        # Having paid for a wider view, following it costs less than paying again later.
        view = max(view_for(request.types), stored.view if stored else "core", key=VIEWS.index)
        remote = Remote(found.web, found.source, view, found.transport)
        pointer = self._find(remote)
        is_shown = cached and _shows(pointer, cached, self._sha256(cached.repomd), stored)
        if cached and is_shown and self._may_keep(cached, is_offered=True):
            return Outcome(False, cached.repomd, found.source, pointer)

        newest_seen = self._newest_seen(stored_repomd)
        is_level = self._is_level(stored, stored_repomd, pointer)

        def take(have: Optional[Commit], seed: Optional[Seed]) -> Fetched:
            if seed:
                sha256 = self._sha256(seed.repomd)
                have = remote.start_from(seed, sha256, self._store, request.types) or have
            remote.fetch(self._store, pointer, have, request.types)
            commit = read_commit(self._store.objects.read, pointer.commit)
            tree = self._tree(commit)
            self._accept(self._candidate(tree.repomd, tree.signature, commit.snapshot), newest_seen)
            fetched = Fetched(tree, commit, found.source, pointer, have)
            use(fetched)
            return fetched

        with _working, self._tidying_after_failure():
            try:
                fetched = take(stored, None if is_level else self._seed)
            except (DownloadError, BadData) as error:
                if isinstance(error, Unreachable) or not self._store.is_damaged():
                    raise
                self._store.wipe()
                fetched = take(None, self._seed)
        self._store.keep(fetched.commit.id)
        self._state.channel, self._state.configured = str(found.source.name), self._configured()
        return Outcome(True, fetched.tree.repomd, found.source, pointer)

    def _find(self, remote: Remote) -> Pointer:
        request, claim = self._request, self.claim if self._policy.follows_upstream else None
        step = request.step or (claim.step if claim else "")
        pointer = remote.find(claim.snapshot_sha256 if claim else None, step, request.wait)
        if request.origin and pointer.origin not in ("", request.origin):
            raise Missing("the channel's name now belongs to another channel")
        return pointer._replace(step=pointer.step or step)

    def _tree(self, commit: Commit) -> SnapshotTree:
        """Open a snapshot under the repomd.xml that the repository's settings can vouch for."""
        request, upstream, claim = self._request, self.upstream, self.claim
        opened = self._store.objects.read, commit.tree, request.limits
        with _not_the_sources_fault():
            if self._policy.pin and request.keys and self._config.served:
                # The repository's keys are those of its baseurl, whichever selector that has.
                upstream = Upstream(self._config.at(commit.snapshot), self._web, None, State())
                with contextlib.suppress(DownloadError):  # it only looks like a server's baseurl
                    claim = upstream.claim()
            elif not self._policy.follows_upstream:
                claim = None
            if not (upstream and claim and claim.note and claim.mirrored):
                return SnapshotTree(*opened)
            signature = upstream.signature() if request.keys else None
        if self._policy.pin and self._signature_fault(claim.mirrored, signature):
            return SnapshotTree(*opened)  # the repository's keys may be upstream's
        return ServedTree(*opened, claim.mirrored, signature)

    def _stored(self) -> Tuple[Optional[Commit], Optional[Repomd]]:
        """Return the store's commit and its repomd.xml. A store that cannot say is emptied."""
        current, read = self._store.current, self._store.objects.read
        if current:
            with contextlib.suppress(BadData):
                commit = read_commit(read, current)
                return commit, SnapshotTree(read, commit.tree).repomd
        self._store.wipe()
        return None, None

    def _is_level(self, stored: Optional[Commit], repomd: Optional[Repomd], to: Pointer) -> bool:
        """Whether the store is as good a start as the seed, which dnf may have renewed since."""
        if not (stored and repomd and self._seed):
            return False
        return stored.id == to.commit or repomd.sha256 == self._sha256(self._seed.repomd)

    def _configured(self) -> List[str]:
        return [str(source.name) for source in self._request.sources]

    def _newest_seen(self, stored: Optional[Repomd]) -> Optional[Repomd]:
        earlier = filter(None, [self._state.channel, *self._state.configured])
        if self._request.allow_rollback or trust.is_another_channel(earlier, self._configured()):
            return None
        seen = filter(None, [stored, self._cached and self._cached.repomd])
        return max(seen, key=lambda repomd: repomd.timestamp, default=None)

    def _accept(self, offered: Candidate, newest_seen: Optional[Repomd]) -> None:
        held = Holdings(newest_seen=newest_seen)
        decision = trust.decide(self._policy, self.claim, held, offered)
        if decision.upstream_may_overrule:
            decision = trust.decide(self._policy, self._ask_upstream(), held, offered)
        if decision.action is not Action.TAKE:
            raise BadData(decision.reason)

    @contextlib.contextmanager
    def _tidying_after_failure(self) -> Iterator[None]:
        try:
            yield
        except GitmetaError as error:
            self._store.drop_unverified()
            if isinstance(error, BadData):
                self._store.drop_incoming()
            raise


@contextlib.contextmanager
def _not_the_sources_fault() -> Iterator[None]:
    """Keep the failure of another host from marking the source as down for the whole run."""
    try:
        yield
    except Unreachable as error:
        raise DownloadError(str(error)) from None


def _unchecked(cached: CachedSnapshot) -> Holdings:
    receipt = cached.output.receipt
    if receipt is None:
        return Holdings(Candidate(cached.repomd, ""))
    return Holdings(Candidate(cached.repomd, receipt.snapshot), receipt.terms)


def _shows(pointer: Pointer, cached: CachedSnapshot, sha256: str, stored: Optional[Commit]) -> bool:
    """Whether the pointer leads to what the folder holds, which sources know by `sha256`."""
    if pointer.repomd:
        return pointer.repomd == sha256
    receipt = cached.output.receipt
    return bool(
        stored and receipt and (stored.id, stored.snapshot) == (pointer.commit, receipt.snapshot)
    )

"""Gathering the evidence on which trust.py decides in a pull: files, signatures and history."""

import contextlib
from typing import Optional

from gitmeta_client import trust
from gitmeta_client.cache.output import Held
from gitmeta_client.cache.store import Store
from gitmeta_client.request import Request
from gitmeta_client.transport.finder import Finder
from gitmeta_client.transport.metered import is_metered
from gitmeta_client.transport.upstream import Upstream
from gitmeta_client.transport.web import of_another_host
from gitmeta_client.trust import Action, Candidate, Holdings, UpstreamClaim
from gitmeta_format.errors import BadData, DownloadError
from gitmeta_format.repomd import Repomd
from gitmeta_format.static import Pointer
from gitmeta_format.tree import Commit, SnapshotTree


class Checks:
    def __init__(
        self, request: Request, store: Store, finder: Finder, held: Optional[Held]
    ) -> None:
        self._request, self._policy = request, request.terms
        self._store, self._finder, self._held = store, finder, held
        self._upstream, self._config = finder.upstream, finder.upstream.config
        self._stored, stored_repomd = store.snapshot()
        seen = [] if request.allow_rollback else [stored_repomd, held.repomd if held else None]
        earlier = [store.state.channel, *store.state.configured]
        now = [str(source.name) for source in request.sources]
        self._newest_seen = trust.newest_seen(filter(None, seen), filter(None, earlier), now)

    def keeps_held(self, claim: Optional[UpstreamClaim], pointer: Optional[Pointer] = None) -> bool:
        """Whether the folder's snapshot stays, by upstream's claim or as a source's offer."""
        if not self._held or (pointer and not self._leads_to(pointer, self._held)):
            return False

        def keeps(held: Holdings) -> bool:
            offered = held.cached if pointer else None
            return trust.decide(self._policy, claim, held, offered).action is Action.KEEP

        # Reading the files and checking the signature take time, so they come last.
        return keeps(self._holdings(self._held)) and keeps(self._checked_holdings(self._held))

    def why_outdated_stays(self, claim: Optional[UpstreamClaim]) -> str:
        """After a failed pull, return the reason to go on with the folder's snapshot, if any."""
        held, on_miss = self._held, self._request.on_miss
        if on_miss == "auto":
            on_miss = "listed" if claim and claim.metalink and is_metered() else "download"
        if on_miss == "download" or not held:
            return ""
        is_served = self._config.note_in(held.repomd.raw) or (claim and claim.note)
        has_pin = bool(is_served) and any(source.pin for source in self._config.served)
        holdings = self._checked_holdings(held)._replace(baseurl_has_pin=has_pin)
        decision = trust.decide_on_miss(self._policy, claim, holdings, on_miss)
        return decision.reason if decision.action is Action.KEEP else ""

    def take(self, commit: Commit, claim: Optional[UpstreamClaim]) -> SnapshotTree:
        """Open a fetched snapshot, or raise BadData if it may not be taken."""
        with of_another_host():
            tree = self._open(commit, claim)
            fault = self._fault(tree.repomd, tree.signature)
            offered = Candidate(tree.repomd, commit.snapshot, fault)
            held = Holdings(newest_seen=self._newest_seen)
            decision = trust.decide(self._policy, claim, held, offered)
            if decision.upstream_may_overrule and self._request.upstream:
                decision = trust.decide(self._policy, self._upstream.claim(), held, offered)
        if decision.action is not Action.TAKE:
            raise BadData(decision.reason)
        return tree

    def _leads_to(self, pointer: Pointer, held: Held) -> bool:
        if pointer.repomd:
            return pointer.repomd == self._config.snapshot_sha256(held.repomd.raw)
        stored, receipt = self._stored, held.output.receipt  # a server with git alone says less
        is_held = stored and receipt and stored.snapshot == receipt.snapshot
        return bool(stored and is_held and stored.id == pointer.commit)

    def _holdings(self, held: Held) -> Holdings:
        receipt = held.output.receipt
        if receipt is None:
            return Holdings(Candidate(held.repomd, ""))
        is_named = self._request.source_named(receipt.source) is not None
        return Holdings(Candidate(held.repomd, receipt.snapshot), receipt.terms, None, is_named)

    def _checked_holdings(self, held: Held) -> Holdings:
        holdings, receipt = self._holdings(held), held.output.receipt
        if not held.has(self._request.types):
            return holdings._replace(cached=None)
        if receipt is None:  # dnf checks the signature of its own download
            return holdings
        signature = receipt.signature.encode("latin-1") if receipt.signature else None
        with of_another_host():
            fault = self._fault(held.repomd, signature)
        return holdings._replace(cached=Candidate(held.repomd, receipt.snapshot, fault))

    def _fault(self, repomd: Repomd, signature: Optional[bytes]) -> str:
        """Return why the demanded keys do not vouch for a repomd.xml; nothing if they do."""
        keys = self._request.keys
        if not keys:
            return ""

        def download(url: str) -> bytes:
            """Download a key. A key that gitmeta.conf names must not get the mirrors' login."""
            assert keys
            web = self._finder.server_web if url in keys.accepted else self._upstream.web
            return web.read(url)

        fault = keys.fault(repomd.raw, signature, self._request.store / "keys", download)
        if fault and signature and self._policy.pin and self._request.is_dnf_cache:
            fault += "; a tag with holds or picks needs the server's key as gpgkey= in gitmeta.conf"
        return fault

    def _open(self, commit: Commit, claim: Optional[UpstreamClaim]) -> SnapshotTree:
        """Open a snapshot under the repomd.xml that the repository's settings can vouch for."""
        request, upstream = self._request, self._upstream
        opened = self._store.objects.read, commit.tree, request.limits
        if self._policy.pin and request.keys and self._config.served:
            # The repository's keys are those of its baseurl, whichever selector that has.
            upstream = Upstream(self._config.at(commit.snapshot), upstream.web)
            with contextlib.suppress(DownloadError):  # it only looks like a server's baseurl
                claim = upstream.claim()
        if not (claim and claim.note and claim.mirrored):
            return SnapshotTree(*opened)
        signature = upstream.signature() if request.keys else None
        if self._policy.pin and self._fault(claim.mirrored, signature):
            return SnapshotTree(*opened)  # the repository's keys may be upstream's
        from gitmeta_format.servedtree import ServedTree  # most pulls need none of it

        return ServedTree(*opened, claim.mirrored, signature)

"""Finding which of upstream's mirrors has the newest repomd.xml."""

import contextlib
import queue
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from gitmeta_format.errors import BadData, DownloadError
from gitmeta_format.repomd import Repomd
from gitmeta_format.urls import redact
from gitmeta_mirror.fetch.failover import try_in_turn
from gitmeta_mirror.fetch.upstream import Offer, Upstream
from gitmeta_mirror.store.status import Conditional

_COMPARED_MIRRORS = 10
_STRAGGLER_SECONDS = 5  # how long the other mirrors are waited for once one has answered
_CLOCK_ERROR_SECONDS = 86400


@dataclass(frozen=True)
class Survey:
    """One poll's question to the mirrors."""

    upstream: Upstream
    head: bytes | None  # the newest snapshot's repomd.xml
    is_behind: Callable[[Offer], bool]  # whether an offer comes before the newest snapshot
    is_enough: Callable[[Offer], bool]  # whether the first answer makes further ones needless
    wanted: frozenset[str] = frozenset()  # SHA-256 of each repomd.xml that clients wait for
    known: tuple[Conditional, Repomd] | None = None  # for a conditional GET
    by_date: bool = False

    def offers(self) -> Iterator[Offer]:
        """Yield each distinct repomd.xml, best first. Mirrors are asked only as far as needed."""
        listing, tried = self.upstream.listing, set()
        answers: list[Offer] = []
        if self.wanted and len(listing.mirrors) > 1 and not listing.repomds:
            answers = self._ask_at_once(listing.mirrors[:_COMPARED_MIRRORS], [])
        if not answers:
            first = try_in_turn(listing.mirrors, self._ask)
            if self._is_current(first) if listing.repomds else self.is_enough(first):
                tried.add(first.repomd.raw)
                yield first
            later = listing.mirrors[listing.mirrors.index(first.mirror) + 1 :]
            answers = self._ask_at_once(later[: _COMPARED_MIRRORS - 1], [first])
        for offer in sorted(answers, key=self._merit, reverse=True):
            if offer.repomd.raw not in tried:
                tried.add(offer.repomd.raw)
                yield offer

    def _ask(self, mirror: str) -> Offer:
        offer = self.upstream.offer(mirror, self.known, self.by_date)
        listing = self.upstream.listing
        if listing.repomds and listing.rank(offer.repomd.raw) is None:
            raise BadData(f"{redact(mirror)} has a repomd.xml that is not in the metalink")
        return offer

    def _ask_at_once(self, mirrors: list[str], earlier: list[Offer]) -> list[Offer]:
        """Add these mirrors' offers to `earlier`, in the mirrors' order. Failures are left out."""
        arrivals: queue.SimpleQueue[Offer | None] = queue.SimpleQueue()

        def ask(mirror: str) -> None:
            offer = None
            try:
                with contextlib.suppress(BadData, DownloadError):
                    offer = self._ask(mirror)
            finally:
                arrivals.put(offer)

        for mirror in mirrors:
            threading.Thread(target=ask, args=(mirror,), daemon=True).start()
        answers, end = list(earlier), None
        with contextlib.suppress(queue.Empty):
            for _ in mirrors:
                if answers and not end:
                    end = time.monotonic() + _STRAGGLER_SECONDS
                if offer := arrivals.get(timeout=end and max(end - time.monotonic(), 0)):
                    answers.append(offer)
                    if self.wanted == {offer.repomd.sha256} and not self.is_behind(offer):
                        break
        return sorted(answers, key=lambda offer: self.upstream.listing.mirrors.index(offer.mirror))

    def _is_current(self, offer: Offer) -> bool:
        """Whether the metalink lists this as upstream's current repomd.xml, and is not stale."""
        return self.upstream.listing.rank(offer.repomd.raw) == 0 and not self.is_behind(offer)

    def _merit(self, offer: Offer) -> tuple[object, ...]:
        """Rank an offer. One dated in the future would make all honest ones look like rollbacks."""
        return (
            self._is_current(offer),
            not self.is_behind(offer),
            offer.repomd.timestamp < time.time() + _CLOCK_ERROR_SECONDS,
            offer.repomd.sha256 in self.wanted,
            offer.repomd.timestamp,
            len(offer.repomd.records),  # a removal counts once every mirror has it
            offer.repomd.raw != self.head,
        )

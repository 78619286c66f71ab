"""One view of one source: finding a snapshot there, and getting it into the store cheaply."""

import contextlib
import functools
import time
from typing import Callable, Dict, List, NamedTuple, Optional, Tuple

from gitmeta_client.cache.output import Held
from gitmeta_client.cache.store import Store
from gitmeta_client.request import Request, UpstreamConfig
from gitmeta_client.source import Source
from gitmeta_client.transport import smart
from gitmeta_client.transport.packs import apply_pack
from gitmeta_client.transport.web import NotYet, Web
from gitmeta_client.trust import UpstreamClaim
from gitmeta_format import static
from gitmeta_format.errors import (
    BadData,
    DownloadError,
    GitmetaError,
    Missing,
    NewerFormat,
    Unreachable,
)
from gitmeta_format.names import is_hash
from gitmeta_format.static import Pointer
from gitmeta_format.tree import REPOMD_FILE, VIEWS, Commit, read_commit, tag_ref, view_for, view_ref
from gitmeta_format.urls import join_url

TRANSPORTS = ("auto", "static", "git")

_FIRST_PAUSE_SECONDS = 0.25
_LONGEST_PAUSE_SECONDS = 3.0
_KEEP_BY_TAG = "a static mirror serves only recent snapshots, but a tag on the server would keep it"


def read_patiently(
    web: Web, url: str, seconds: float, headers: Optional[Dict[str, str]] = None
) -> bytes:
    """Return a small file, asking again for a time while the server says that it is on its way."""
    deadline, pause = time.monotonic() + seconds, _FIRST_PAUSE_SECONDS
    while True:
        try:
            return web.read(url, headers)
        except NotYet:
            left = deadline - time.monotonic()
            if left <= 0:
                raise
        time.sleep(min(pause, left))
        pause = min(1.5 * pause, _LONGEST_PAUSE_SECONDS)


class Found(NamedTuple):
    """A source, and how to talk to it."""

    source: Source
    web: Web
    transport: str


class Remote:
    def __init__(self, found: Found, request: Request, store: Store) -> None:
        self._web, self._source, self._channel = found.web, found.source, found.source.channel
        self._static, self._smart = found.transport != "git", found.transport != "static"
        self._request, self._store = request, store
        self._stored, self._stored_repomd = store.snapshot()
        # Having paid for a wider view, following it costs less than paying again later.
        views = view_for(request.types), self._stored.view if self._stored else VIEWS[0]
        self._view = max(views, key=VIEWS.index)
        self._head: Optional[Pointer] = None

    def find(self, claim: Optional[UpstreamClaim]) -> Pointer:
        """Return the pinned snapshot, or the one that upstream claims is current, or the newest.

        From a server with git alone, the pointer holds only a commit, and the claim is not heeded.
        """
        move, origin = self._request.step or (claim.move if claim else ""), self._request.origin
        pointer = self._find(move or self._source.pin, claim.snapshot_sha256 if claim else None)
        if origin and pointer.origin not in ("", origin):
            raise Missing("the channel's name now belongs to another channel")
        return pointer._replace(move=pointer.move or move)

    def fetch(self, target: Pointer, held: Optional[Held]) -> Tuple[Commit, Optional[Commit]]:
        """Get a snapshot's wanted types into the store. Return its commit, and the one before."""
        have = self._stored
        if held and not (have and have.id == target.commit):
            known_by = (self._request.upstream or UpstreamConfig()).snapshot_sha256(held.repomd.raw)
            if not (self._stored_repomd and self._stored_repomd.sha256 == known_by):
                have = self._start_from(held, known_by) or have  # dnf has downloaded it since
        self._fetch_commit(target, have)
        if have and not self._complete(target.commit):
            self._fetch_commit(target, None)
        return read_commit(self._store.objects.read, target.commit), have

    def _find(self, pin: str, repomd: Optional[str]) -> Pointer:
        wait = self._request.wait
        if not self._static:
            return self._find_by_git(pin, None)
        try:
            pointer = self._pointer(pin, wait) if pin else self._read_head()
        except (Missing, BadData) as error:
            if isinstance(error, Missing) and is_hash(pin):
                raise Missing(f"{error}; {_KEEP_BY_TAG}") from None
            if isinstance(error, NewerFormat) or not self._smart:
                raise
            return self._find_by_git(pin, error)
        if repomd is None or repomd == pointer.repomd:
            return pointer
        try:
            return self._pointer(repomd, wait, is_current=True)
        except Missing:
            raise Missing(
                f"{self._source} has no snapshot with upstream's repomd.xml "
                f"(expected sha256 {repomd:.12}, its newest is {pointer.repomd:.12})"
            ) from None

    def _find_by_git(self, pin: str, first_error: Optional[GitmetaError]) -> Pointer:
        self._static = False
        ref = tag_ref(self._channel, pin) if pin else view_ref(self._channel, self._view)
        try:
            return Pointer(smart.find_ref(self._web, self._source.url, ref), 0, "")
        except (DownloadError, BadData) as error:
            if pin and type(first_error) is Missing:
                absent = f"the server has no {self._source.name} at {pin}"
                raise Missing(f"{absent} ({first_error})") from None
            raise (first_error or error) from None

    def _url(self, path: str) -> str:
        return join_url(self._source.url, f"static/{path}")

    def _pointer(self, selector: str, wait: float = 0, is_current: bool = False) -> Pointer:
        url = self._url(static.pointer_path(self._channel, self._view, selector))
        headers = None if wait else {static.POLL_HEADER: "0"}
        if headers and is_current:
            headers[static.CURRENT_HEADER] = "1"
        return static.parse_pointer(read_patiently(self._web, url, wait, headers))

    def _read_head(self) -> Pointer:
        if self._head is None:
            path = static.head_path(self._channel, self._view)
            self._head = static.parse_pointer(self._web.read(self._url(path)))
        return self._head

    def _apply(self, path: str) -> str:
        return apply_pack(self._web, self._store, self._url(path))

    def _start_from(self, seed: Held, repomd: str) -> Optional[Commit]:
        """Put the seed's snapshot, which has this SHA-256, into the store. Else return None."""
        from gitmeta_client.cache.seed import plant  # slow to import, and seldom needed

        store = self._store
        try:
            id = self._pointer(repomd).commit
            self._apply(static.root_path(self._channel, self._view, id))
            commit = read_commit(store.objects.read, id)
            if repomd == seed.repomd.sha256:
                store.objects.write("blob", seed.repomd.raw)
            else:  # the seed came from a server's baseurl, which has a repomd.xml of its own
                blob, _ = store.objects.entries(commit.tree)[REPOMD_FILE]
                smart.fetch_objects(self._web, self._source.url, store, [blob])
            plant(seed, store.objects, store.lacking(id, self._request.types), self._web.limits)
        except Unreachable:
            raise
        except (DownloadError, BadData, KeyError):
            return None
        return commit

    def _complete(self, commit: str) -> bool:
        """Fetch the types that a seed or a damaged store lacked, and say whether that worked."""
        store, types = self._store, self._request.types
        with contextlib.suppress(DownloadError, BadData):
            lacking = store.lacking(commit, types)
            if lacking and self._smart:
                smart.fetch_objects(self._web, self._source.url, store, list(lacking.values()))
                lacking = store.lacking(commit, types)
            return not lacking
        return False

    def _fetch_commit(self, target: Pointer, have: Optional[Commit]) -> None:
        """Try each way in turn, the cheapest first."""
        if have and have.id == target.commit:
            return

        by_git = functools.partial(smart.fetch, self._web, self._source.url, self._store)
        ways: List[Callable[[], None]] = []
        if self._static and have and have.view == self._view:
            ways.append(functools.partial(self._walk, have.id, have.sequence, target))
        if self._smart:
            ways.append(functools.partial(by_git, target.commit, have.id if have else None))
        if self._static:
            ways.insert(len(ways) if have else 0, functools.partial(self._from_base, target, have))
        errors = []
        for way in ways:
            try:
                way()
                return
            except Unreachable:
                raise
            except (DownloadError, BadData) as error:
                errors.append(error)
        first = next((error for error in errors if isinstance(error, BadData)), errors[0])
        if isinstance(first, Missing) and is_hash(self._source.pin):
            raise Missing(f"{first}; {_KEEP_BY_TAG}")
        raise first

    def _spans(self, commit: str, sequence: int, target: Pointer) -> List[int]:
        """Return the deltas to the target; none if a direct pack leads there."""
        if static.short(commit) in target.direct:
            return []
        spans = static.route(sequence, target.sequence)
        oldest = self._head.oldest if self._head else 0
        if spans is None or (spans and min(sequence, target.sequence) < oldest):
            raise Missing(f"no static packs lead from snapshot {sequence} to {target.sequence}")
        return spans

    def _walk(self, commit: str, sequence: int, target: Pointer) -> None:
        for span in self._spans(commit, sequence, target):
            commit = self._apply_delta(commit, span)
        if static.short(commit) in target.direct:  # a snapshot with holds or picks is reached so
            path = static.direct_path(self._channel, self._view, commit, target.commit)
            commit = self._apply(path)
        if commit != target.commit:
            raise Missing(f"the static packs end at {commit:.12}, not at {target.commit:.12}")

    def _apply_delta(self, commit: str, span: int) -> str:
        """Apply one delta or, if the server has yet to make that long one, its two halves."""
        try:
            path = static.delta_path(self._channel, self._view, commit, span)
            return self._apply(path)
        except Missing:
            if span <= 1:
                raise
        return self._apply_delta(self._apply_delta(commit, span // 2), span // 2)

    def _from_base(self, target: Pointer, have: Optional[Commit]) -> None:
        base = self._read_head().base
        if base is None:
            raise Missing(f"{self._source} has no base pack yet")
        self._spans(base.layers[-1], base.sequence, target)  # before the large download
        if have and base.sequence <= have.sequence <= target.sequence and self._knows(have):
            raise Missing("the way from the base needs the same packs; is the mirror half copied?")
        commit = ""
        for path in static.base_paths(self._channel, base):
            commit = self._apply(path)
        self._walk(commit, base.sequence, target)

    def _knows(self, have: Commit) -> bool:
        """Whether the source has this very commit, as an ordinary snapshot with deltas."""
        try:
            pointer = self._pointer(have.snapshot)
        except Missing:
            return False
        return pointer.commit == have.id and not pointer.direct

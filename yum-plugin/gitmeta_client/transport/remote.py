"""One view of one source: finding a snapshot there, and getting it into the store cheaply."""

from typing import Callable, List, Optional

from gitmeta_client.cache.store import Store
from gitmeta_client.source import Source
from gitmeta_client.transport import smart
from gitmeta_client.transport.packs import apply_pack
from gitmeta_client.transport.web import Unreachable, Web
from gitmeta_format import static
from gitmeta_format.errors import BadData, DownloadError, GitmetaError, Missing, NewerFormat
from gitmeta_format.static import Pointer
from gitmeta_format.tree import Commit, tag_ref, view_ref
from gitmeta_format.urls import join_url

TRANSPORTS = ("auto", "static", "git")


class Remote:
    def __init__(self, web: Web, source: Source, view: str, transport: str = "auto") -> None:
        self._web = web
        self._source = source
        self._channel = source.channel
        self._view = view
        self._static = transport != "git"
        self._smart = transport != "static"
        self._head: Optional[Pointer] = None

    def find(self, repomd: Optional[str] = None) -> Pointer:
        """The pinned snapshot, or the one with this SHA-256 of repomd.xml, or the newest.

        From a server with git alone, the pointer holds only a commit, and `repomd` is not heeded.
        """
        pin = self._source.pin
        if self._static:
            try:
                pointer = self._pointer(pin) if pin else self._read_head()
            except (Missing, BadData) as error:
                if isinstance(error, NewerFormat) or not self._smart:
                    raise
                return self._find_by_git(error)
            if repomd in (None, pointer.repomd):
                return pointer
            try:
                return self._pointer(repomd or "")
            except Missing:
                raise Missing(
                    f"{self._source} has no snapshot with upstream's repomd.xml "
                    f"(expected sha256 {repomd:.12}, its newest is {pointer.repomd:.12})"
                ) from None
        return self._find_by_git(None)

    def _find_by_git(self, first_error: Optional[GitmetaError]) -> Pointer:
        pin, self._static = self._source.pin, False
        ref = tag_ref(self._channel, pin) if pin else view_ref(self._channel, self._view)
        try:
            return Pointer(smart.find_ref(self._web, self._source.url, ref), 0, "")
        except (DownloadError, BadData) as error:
            raise (first_error or error) from None

    def _url(self, path: str) -> str:
        return join_url(self._source.url, f"static/{path}")

    def _pointer(self, selector: str) -> Pointer:
        path = static.pointer_path(self._channel, self._view, selector)
        return static.parse_pointer(self._web.read(self._url(path)))

    def _read_head(self) -> Pointer:
        if self._head is None:
            path = static.head_path(self._channel, self._view)
            self._head = static.parse_pointer(self._web.read(self._url(path)))
        return self._head

    def fetch(self, store: Store, target: Pointer, have: Optional[Commit]) -> None:
        """Try each way in turn, the cheapest first."""
        if have and have.id == target.commit:
            return

        def by_steps() -> None:
            assert have
            self._walk(store, have.id, have.sequence, target)

        def by_git() -> None:
            smart.fetch(
                self._web, self._source.url, store, target.commit, have.id if have else None
            )

        def from_base() -> None:
            self._from_base(store, target, have)

        ways: List[Callable[[], None]] = []
        ways += [by_steps] if self._static and have and have.view == self._view else []
        ways += [by_git] if self._smart else []
        if self._static:
            ways.insert(len(ways) if have else 0, from_base)
        errors = []
        for way in ways:
            try:
                way()
                return
            except Unreachable:
                raise
            except (DownloadError, BadData) as error:
                errors.append(error)
        raise next((error for error in errors if isinstance(error, BadData)), errors[0])

    def _spans(self, commit: str, sequence: int, target: Pointer) -> Optional[List[int]]:
        """The steps to the target; None if a direct pack leads there."""
        if static.short(commit) in target.direct:
            return None
        spans = static.route(sequence, target.sequence)
        oldest = self._head.oldest if self._head else 0
        if spans is None or (spans and min(sequence, target.sequence) < oldest):
            raise Missing(f"no static packs lead from snapshot {sequence} to {target.sequence}")
        return spans

    def _walk(self, store: Store, commit: str, sequence: int, target: Pointer) -> None:
        spans = self._spans(commit, sequence, target)
        if spans is None:
            path = static.direct_path(self._channel, self._view, commit, target.commit)
            commit = apply_pack(self._web, store, self._url(path))
        for span in spans or ():
            path = static.step_path(self._channel, self._view, commit, span)
            commit = apply_pack(self._web, store, self._url(path))
        if commit != target.commit:
            raise Missing(f"the static packs end at {commit:.12}, not at {target.commit:.12}")

    def _from_base(self, store: Store, target: Pointer, have: Optional[Commit]) -> None:
        base = self._read_head().base
        if base is None:
            raise Missing(f"{self._source} has no base pack yet")
        self._spans(base.layers[-1], base.sequence, target)  # before the large download
        if have and base.sequence <= have.sequence <= target.sequence and self._knows(have):
            raise Missing("the way from the base needs the same packs; is the mirror half copied?")
        commit = ""
        for path in static.base_paths(self._channel, base):
            commit = apply_pack(self._web, store, self._url(path))
        self._walk(store, commit, base.sequence, target)

    def _knows(self, have: Commit) -> bool:
        try:
            return self._pointer(have.snapshot).commit == have.id
        except Missing:
            return False

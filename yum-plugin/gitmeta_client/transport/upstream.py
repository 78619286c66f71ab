"""Asking upstream what is current, with the same small requests that dnf makes."""

import contextlib
import time
import zlib
from pathlib import Path
from typing import Callable, Iterator, List, Optional, TypeVar

from gitmeta_client.cache.state import SavedState
from gitmeta_client.request import UpstreamConfig
from gitmeta_client.transport.countme import counted
from gitmeta_client.transport.web import Overloaded, Web
from gitmeta_client.trust import UpstreamClaim
from gitmeta_format import files
from gitmeta_format.checksum import sha256
from gitmeta_format.conditional import conditions
from gitmeta_format.errors import BadData, DownloadError, GitmetaError, Missing, Unreachable
from gitmeta_format.limits import check_size
from gitmeta_format.mirrorlist import MirrorList, parse_metalink, parse_mirrorlist
from gitmeta_format.names import is_move
from gitmeta_format.repofile import substitute
from gitmeta_format.repomd import REPOMD_PATH, SIGNATURE_PATH, Repomd, parse_repomd
from gitmeta_format.served import MOVE_HEADER
from gitmeta_format.urls import join_url, redact

_MOST_MIRRORS = 10
_ATTEMPTS = 3
_QUICK_FAILURE_SECONDS = 2  # a timeout is not worth repeating

T = TypeVar("T")


def _retried(ask: Callable[[], T]) -> T:
    """Get past a hiccup, as dnf does. It would otherwise download everything, changed or not."""
    started = time.monotonic()
    for _ in range(_ATTEMPTS - 1):
        try:
            return ask()
        except (Overloaded, Unreachable):
            if time.monotonic() - started > _QUICK_FAILURE_SECONDS:
                raise
    return ask()


class Upstream:
    """One look at a repository's own mirrors. Each thing is asked for once, when it is needed.

    `cached` is the repomd.xml that the client has, and `state` remembers how to ask whether a
    mirror still has it. `saved_list` is the package manager's copy of the mirror list.
    """

    def __init__(
        self,
        config: UpstreamConfig,
        web: Web,
        cached: Optional[Repomd] = None,
        state: Optional[SavedState] = None,
        saved_list: bytes = b"",
    ) -> None:
        self.config = config
        self.web = web
        self._cached = cached
        self._state = state or SavedState()
        self._saved_list = saved_list
        self._raw_list = b""
        self._listing: Optional[MirrorList] = None
        self.known_claim: Optional[UpstreamClaim] = None
        self._answering: List[str] = []  # the mirror that the claim came from, if one was asked

    @property
    def listing(self) -> MirrorList:
        """The metalink or mirrorlist; an empty one for a repository with only baseurls."""
        if self._listing is None:
            if self.config.list_url:
                self._raw_list = _retried(self._download_list)
            self._listing = self._parse_list(self._raw_list)
        return self._listing

    @property
    def saved_listing(self) -> Optional[MirrorList]:
        """The list as it was last downloaded, which costs no request."""
        try:
            return self._parse_list(self._saved_list) if self._saved_list else None
        except BadData:
            return None

    def _download_list(self) -> bytes:
        """Beside a day's delta a metalink is large, so ask for it compressed, and if changed."""
        state, limit = self._state, self.web.limits.repomd_bytes
        is_known = self._saved_list and state.list_sha256 == sha256(self._saved_list)
        headers = {"Accept-Encoding": "gzip", **(state.list_conditions if is_known else {})}
        url = counted(self.config.list_url, self.config.countme)
        with self.web.open(url, limit, headers) as reply:
            if is_known and reply.status == 304:
                return self._saved_list
            raw = b"".join(reply.chunks)
        if reply.header("Content-Encoding") == "gzip":
            try:
                raw = zlib.decompressobj(16 + zlib.MAX_WBITS).decompress(raw, limit + 1)
            except zlib.error as error:
                raise BadData(f"{redact(url)} is not gzip: {error}") from None
            check_size(len(raw), limit, redact(url))
        state.list_sha256, state.list_conditions = sha256(raw), conditions(reply.header)
        return raw

    def _parse_list(self, raw: bytes) -> MirrorList:
        return parse_metalink(raw) if self.config.has_metalink else parse_mirrorlist(raw)

    def save_list(self, cache: Path) -> None:
        """Write the list where dnf takes its package mirrors from, if it was downloaded."""
        if self._raw_list:
            files.write_file(cache / self.config.list_file, self._raw_list)

    def mirrors(self, listing: Optional[MirrorList] = None) -> List[str]:
        """Return the mirrors in the order in which dnf tries them, after one that has answered."""
        listed = [*self.config.baseurls, *(listing or self.listing).mirrors][:_MOST_MIRRORS]
        expanded = (substitute(mirror, dict(self.config.variables)) for mirror in listed)
        return list(dict.fromkeys([*self._answering, *expanded]))

    def claim(self) -> UpstreamClaim:
        """Return what upstream says is current."""
        self.known_claim = self.known_claim or self._find_claim()
        return self.known_claim

    def assume(self, current: Optional[Repomd]) -> None:
        """Take for the claim a repomd.xml that the package manager has just got from upstream."""
        if current:
            self.known_claim = UpstreamClaim(None, current, self.config.note_in(current.raw))

    def current_repomd(self) -> Optional[Repomd]:
        """Return the repomd.xml of the claim, also where a metalink gave only its hash."""
        claim = self.claim()
        return claim.mirrored or next((c.mirrored for c in self._claims(claim.metalink, [])), None)

    def signature(self) -> Optional[bytes]:
        """Return the signature of the claim's repomd.xml, from the mirror that sent that."""
        with contextlib.suppress(Missing):
            return _retried(lambda: self.web.read(join_url(self.mirrors()[0], SIGNATURE_PATH)))
        return None

    def _find_claim(self) -> UpstreamClaim:
        metalink = self.listing if self.config.has_metalink else None
        metalink_alone = metalink is not None and not self.config.baseurls
        if metalink and metalink_alone and self._leaves_no_choice(metalink):
            return UpstreamClaim(metalink, None)
        errors: List[GitmetaError] = []
        for claim in self._claims(metalink, errors):
            return claim
        if metalink_alone:
            return UpstreamClaim(metalink, None)
        cause = errors[0] if errors else "none has a repomd.xml that can be used"
        raise DownloadError(f"no mirror says what is current: {cause}")

    def _claims(
        self, metalink: Optional[MirrorList], errors: List[GitmetaError]
    ) -> Iterator[UpstreamClaim]:
        for mirror in self.mirrors():
            try:
                claim = self._ask(mirror, metalink)
            except (DownloadError, BadData) as error:
                errors.append(error)
                continue
            if claim:
                self._answering = [mirror]
                yield claim

    def _leaves_no_choice(self, metalink: MirrorList) -> bool:
        if self._cached and metalink.rank(self._cached.raw) == 0:
            return True
        return len(metalink.repomds) == 1 and UpstreamClaim(metalink, None).sha256 is not None

    def _ask(self, mirror: str, metalink: Optional[MirrorList]) -> Optional[UpstreamClaim]:
        """Return None if dnf would pass over this mirror, or it would take the client back."""
        repomd, cached = _retried(lambda: self._repomd_at(mirror)), self._cached
        rank = metalink.rank(repomd.raw) if metalink else 0
        if metalink and rank and cached and repomd.timestamp < cached.timestamp:
            return None if metalink.rank(cached.raw) is None else UpstreamClaim(metalink, cached)
        note = self.config.note_in(repomd.raw)
        move = self._state.mirror_move if note else ""
        return None if rank is None else UpstreamClaim(metalink, repomd, note, move)

    def _repomd_at(self, mirror: str) -> Repomd:
        state, cached = self._state, self._cached
        known = cached and (state.mirror, state.mirror_repomd) == (redact(mirror), cached.sha256)
        headers = state.mirror_conditions if known else None
        url = join_url(mirror, REPOMD_PATH)
        with self.web.open(url, self.web.limits.repomd_bytes, headers) as reply:
            is_same = reply.status == 304
            repomd = cached if cached and is_same else parse_repomd(b"".join(reply.chunks))
        move = reply.header(MOVE_HEADER) or ""
        state.mirror_move = move if is_move(move) else ""
        if not is_same:
            state.mirror, state.mirror_repomd = redact(mirror), repomd.sha256
            state.mirror_conditions = conditions(reply.header)
        return repomd

"""Asking upstream what is current, with the same small requests that dnf makes."""

from pathlib import Path
from typing import List, Optional

from gitmeta_client.cache.state import State
from gitmeta_client.request import UpstreamConfig
from gitmeta_client.transport.web import Web
from gitmeta_client.trust import UpstreamClaim
from gitmeta_format import files
from gitmeta_format.conditional import conditions
from gitmeta_format.errors import BadData, DownloadError, GitmetaError
from gitmeta_format.limits import Limits
from gitmeta_format.mirrorlist import MirrorList, parse_metalink, parse_mirrorlist
from gitmeta_format.repofile import substitute
from gitmeta_format.repomd import REPOMD_PATH, Repomd, parse_repomd
from gitmeta_format.urls import join_url, redact

_MOST_MIRRORS = 10


class Upstream:
    """`held` is the repomd.xml that the client has. `state` gains the way to ask again."""

    def __init__(
        self, config: UpstreamConfig, limits: Limits, held: Optional[Repomd], state: State
    ) -> None:
        self._config = config
        self._web = Web(config.network, limits)
        self._held = held
        self.state = state
        self._raw_list = self._web.read(config.list_url) if config.list_url else b""
        parse = parse_metalink if config.has_metalink else parse_mirrorlist
        self.listing = parse(self._raw_list)

    def save_list(self, cache: Path) -> None:
        """dnf takes its package mirrors from this file."""
        if self._raw_list:
            files.write_file(cache / self._config.list_file, self._raw_list)

    def word(self) -> UpstreamClaim:
        metalink = self.listing if self._config.has_metalink else None
        metalink_alone = metalink is not None and not self._config.baseurls
        if metalink and metalink_alone and self._leaves_no_choice(metalink):
            return UpstreamClaim(metalink, None)
        errors: List[GitmetaError] = []
        for mirror in [*self._config.baseurls, *self.listing.mirrors][:_MOST_MIRRORS]:
            try:
                word = self._ask(substitute(mirror, dict(self._config.variables)), metalink)
            except (DownloadError, BadData) as error:
                errors.append(error)
                continue
            if word:
                return word
        if metalink_alone:
            return UpstreamClaim(metalink, None)
        cause = errors[0] if errors else "none has a repomd.xml that can be used"
        raise DownloadError(f"no mirror says what is current: {cause}")

    def _leaves_no_choice(self, metalink: MirrorList) -> bool:
        if self._held and metalink.rank(self._held.raw) == 0:
            return True
        return len(metalink.repomds) == 1 and UpstreamClaim(metalink, None).sha256 is not None

    def _ask(self, mirror: str, metalink: Optional[MirrorList]) -> Optional[UpstreamClaim]:
        """None if dnf would pass over this mirror, or it would take the client back in time."""
        repomd, held = self._repomd_at(mirror), self._held
        rank = metalink.rank(repomd.raw) if metalink else 0
        if metalink and rank and held and repomd.timestamp < held.timestamp:
            return None if metalink.rank(held.raw) is None else UpstreamClaim(metalink, held)
        return None if rank is None else UpstreamClaim(metalink, repomd)

    def _repomd_at(self, mirror: str) -> Repomd:
        state, held = self.state, self._held
        known = held and (state.mirror, state.mirror_repomd) == (redact(mirror), held.sha256)
        headers = state.mirror_conditions if known else None
        url = join_url(mirror, REPOMD_PATH)
        with self._web.open(url, self._web.limits.repomd_bytes, headers) as reply:
            if held and reply.status == 304:
                return held
            repomd = parse_repomd(b"".join(reply.chunks))
        self.state = state._replace(
            mirror=redact(mirror),
            mirror_repomd=repomd.sha256,
            mirror_conditions=conditions(reply.header),
        )
        return repomd

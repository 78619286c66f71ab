"""Finding a repository's sources: in its settings, its mirror list, at server=, or on a mirror."""

import contextlib
import time
from typing import Dict, Iterator, List, Optional, Sequence

from gitmeta_client.cache.output import Held
from gitmeta_client.cache.store import Emptied, Store
from gitmeta_client.outcome import NotMirrored
from gitmeta_client.request import Request, UpstreamConfig
from gitmeta_client.source import Source, parse_source, source_at
from gitmeta_client.transport.connections import Connections
from gitmeta_client.transport.directory import look_up
from gitmeta_client.transport.remote import Found
from gitmeta_client.transport.upstream import Upstream
from gitmeta_client.transport.web import NotYet, Overloaded, Web
from gitmeta_format import files
from gitmeta_format.discovery import DISCOVERY_BYTES, DISCOVERY_FILE, discovered_source
from gitmeta_format.errors import (
    BadData,
    DownloadError,
    GitmetaError,
    Missing,
    Unreachable,
    UsageError,
)
from gitmeta_format.names import parse_channel
from gitmeta_format.urls import join_url, origin

_MOST_MIRRORS = 3  # that are searched for a discovery file in one pull

# Servers found unreachable, with the error. Sharing one between pulls spares them the same wait.
Down = Dict[object, Unreachable]


class Finder:
    """One repository's upstream and sources, for one pull. `state` gains what is worth keeping."""

    def __init__(
        self,
        request: Request,
        store: Store,
        held: Optional[Held],
        down: Down,
        connections: Connections,
    ) -> None:
        self._request, self._held, self._down, self.state = request, held, down, store.state
        self._is_cold = not (held or store.snapshot()[0])  # there is nothing to start from
        self._errors: List[GitmetaError] = []
        config = request.upstream or UpstreamConfig(network=request.network)
        if config.served and request.step and request.terms.follows_upstream:
            config = config.at(request.step)
        self.server_web, self._mirror_web, web = (
            Web(network, request.limits, connections)
            for network in (request.network, config.network, config.network)
        )
        saved_list = files.read_file(request.folder / config.list_file)
        self.upstream = Upstream(config, web, held.repomd if held else None, self.state, saved_list)

    @property
    def wire_bytes(self) -> int:
        return self.server_web.wire_bytes + self._mirror_web.wire_bytes

    def may_find_one(self) -> bool:
        """Whether there may be a source. For a mirror without gitmeta this asks almost nothing."""
        request, upstream = self._request, self.upstream
        if self._served() or request.sources or request.server:
            return True
        listing = upstream.saved_listing
        if listing is None or listing.sources:
            listing = upstream.listing
        if listing.sources:
            return True
        # A mirror has no base pack, so with nothing to start from it could not help.
        if self._is_cold or not (request.discover and self.state.may_discover):
            return False
        return bool(self.state.discovery) or self._probe(upstream.mirrors(listing))

    def why_dnf_does_better(self) -> str:
        """Return the reason to leave a download to dnf although there is a source, if any."""
        request, keys, limit = self._request, self._request.keys, self._request.clone_below
        if self._served():
            is_unasked = keys and keys.needs_consent(request.store / "keys")
            return "dnf has yet to ask the user about the server's key" if is_unasked else ""
        # A clone is slower than dnf's own download, which serves just as well as a start.
        if self._is_cold and limit is not None and request.terms.follows_upstream:
            repomd = self.upstream.current_repomd()
            if repomd and repomd.download_bytes(request.types) >= limit:
                return "the first download is dnf's own; the store is made from it later"
        return ""

    def sources(self) -> Iterator[Found]:
        """Yield each source to try. One that failed for a damaged store gets a second turn."""
        for found in self._sources():
            is_down = self._down.get(_route(found.source.url, found.web))
            if is_down:  # another pull, with the same settings, could not reach it
                self._errors.append(is_down)
                continue
            yield found
            if isinstance(self._errors[-1], Emptied):
                self._errors.pop()
                yield found

    @contextlib.contextmanager
    def trying(self, found: Found) -> Iterator[None]:
        """Note why a source failed, and go on after the block."""
        try:
            yield
        except Unreachable as error:
            self._errors.append(self._down.setdefault(_route(found.source.url, found.web), error))
        except (DownloadError, BadData) as error:
            self._errors.append(error)

    def failure(self) -> GitmetaError:
        """Return why no source has delivered."""
        causes = list(dict.fromkeys(map(str, self._errors)))
        if len(causes) > 1:
            return DownloadError("; ".join(causes))
        return self._errors[0] if causes else NotMirrored("no gitmeta source has this repository")

    @contextlib.contextmanager
    def _reaching(self, url: str, web: Web) -> Iterator[None]:
        """Fail at once for a server that another pull, with the same settings, could not reach."""
        if _route(url, web) in self._down:
            raise self._down[_route(url, web)]
        try:
            yield
        except Unreachable as error:
            raise self._down.setdefault(_route(url, web), error) from None

    def _served(self) -> Sequence[Source]:
        """Return the sources behind the baseurls, if repomd.xml shows those to be gitmeta's."""
        config, held, known = self.upstream.config, self._held, self.upstream.known_claim
        may_be = config.served and (known or not held or config.note_in(held.repomd.raw))
        is_asked = may_be and self._request.terms.follows_upstream
        return config.served if is_asked and self.upstream.claim().note else ()

    def _known_repomds(self) -> Iterator[str]:
        """Yield the SHA-256s that the repository is known by, those that cost no request first."""
        upstream, claim = self.upstream, self.upstream.known_claim
        held = self._held and upstream.config.snapshot_sha256(self._held.repomd.raw)
        yield from dict.fromkeys(filter(None, [claim and claim.snapshot_sha256, held]))
        if not claim and self._request.upstream:
            yield from {upstream.claim().snapshot_sha256 or ""} - {"", held}

    def _sources(self) -> Iterator[Found]:
        served = self._served()  # which take the repository's own login
        yield from (Found(source, self._mirror_web, self._request.transport) for source in served)
        request, named = self._request, list(self._request.sources)
        yield from (Found(source, self.server_web, request.transport) for source in named)
        # Only the sources that the user named may speak for a pin or a trusted server.
        upstream = self.upstream if request.terms.follows_upstream else None
        for text in upstream.listing.sources if upstream else ():
            with contextlib.suppress(UsageError):
                source = parse_source(text)._replace(pin="")
                if source not in named:
                    named.append(source)
                    yield Found(source, self.server_web, request.transport)
        if served:
            return
        if request.server and not request.sources:
            yield from self._at_server()
        elif upstream and request.discover and not named:
            yield from self._at_mirrors(upstream.mirrors())

    def _at_server(self) -> Iterator[Found]:
        request, state = self._request, self.state

        def found(channel: str) -> Found:
            source = source_at(request.server, parse_channel(channel), request.server_pin)
            return Found(source, self.server_web, request.transport)

        remembered = state.server_channel
        if remembered:
            yield found(remembered)
            if request.server_pin:  # a pin does not wander to another channel
                return
        try:
            channel = next(filter(None, map(self._look_up, self._known_repomds())), "")
        except (DownloadError, BadData) as error:
            self._errors.append(error)
            return
        state.server_channel = channel or remembered
        state.server_lacks = not state.server_channel
        if channel and channel != remembered:
            yield found(channel)

    def _look_up(self, repomd: str) -> str:
        """Return the RELEASE/CHANNEL that has had this repomd.xml; nothing if none has."""
        request, web = self._request, self.server_web
        # Taking a repository for unmirrored lifts a pin, so the server then polls upstream first.
        poll = bool(request.server_pin) and not self.state.server_lacks
        try:
            with self._reaching(request.server, web):
                return look_up(web, request.server, repomd, request.wait, poll)
        except NotYet:
            raise
        except Missing:
            return ""
        except BadData:  # some sites answer every path with their front page
            if request.server_pin:
                raise
            return ""

    def _probe(self, mirrors: List[str]) -> bool:
        """Whether the first mirror that answers has a discovery file. A no is remembered."""
        for mirror in mirrors[:_MOST_MIRRORS]:
            with contextlib.suppress(Unreachable, Overloaded):
                self.state.discovery = self._discovery_at(mirror)
                self.state.no_discovery_at = 0 if self.state.discovery else int(time.time())
                break
        return bool(self.state.discovery)

    def _at_mirrors(self, mirrors: List[str]) -> Iterator[Found]:
        """The file is the same on every mirror, so it is read again only when it led nowhere."""
        remembered, latest = self.state.discovery, ""
        for mirror in mirrors[:_MOST_MIRRORS]:
            with contextlib.suppress(BadData, Unreachable, Overloaded):
                if remembered:
                    yield self._discovered(mirror, remembered)
                with self._reaching(mirror, self._mirror_web):
                    text = self._discovery_at(mirror)
                self.state.discovery = latest = text or latest
                if text and text != remembered:
                    yield self._discovered(mirror, text)

    def _discovery_at(self, mirror: str) -> str:
        """Return a mirror's discovery file; nothing if it has none that can be used."""
        try:
            with self._mirror_web.open(join_url(mirror, DISCOVERY_FILE), DISCOVERY_BYTES) as reply:
                raw = b"".join(reply.chunks)
            discovered_source(mirror, raw)
        except (Unreachable, Overloaded):
            raise
        except (DownloadError, BadData):
            return ""
        return raw.decode("latin-1")

    def _discovered(self, mirror: str, text: str) -> Found:
        source = parse_source(discovered_source(mirror, text.encode("latin-1")))
        return Found(source, self._mirror_web, "static")


def _route(url: str, web: Web) -> object:
    return origin(url), web.network.route

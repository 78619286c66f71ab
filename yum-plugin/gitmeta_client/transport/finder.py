"""Finding a repository's sources: in its settings, its mirror list, at server=, or on a mirror."""

import contextlib
import time
from typing import Dict, Iterator, List, NamedTuple, Optional, Sequence

from gitmeta_client.cache.state import State
from gitmeta_client.request import Request
from gitmeta_client.source import Source, parse_source, source_at
from gitmeta_client.transport.connections import Connections
from gitmeta_client.transport.directory import look_up
from gitmeta_client.transport.upstream import Upstream
from gitmeta_client.transport.web import NotYet, Overloaded, Unreachable, Web
from gitmeta_format.discovery import DISCOVERY_BYTES, DISCOVERY_FILE, discovered_source
from gitmeta_format.errors import BadData, DownloadError, GitmetaError, Missing, UsageError
from gitmeta_format.names import parse_channel
from gitmeta_format.urls import join_url, origin

_MOST_MIRRORS = 3  # that are searched for a discovery file in one pull

# Servers found unreachable, with the error. Sharing one between pulls spares them the same wait.
Down = Dict[object, Unreachable]


class Found(NamedTuple):
    """A source, and how to talk to it."""

    source: Source
    web: Web
    transport: str


class Finder:
    """`errors` gains what went wrong in the search, and `state` what is worth remembering."""

    def __init__(
        self,
        request: Request,
        state: State,
        upstream: Optional[Upstream],
        down: Down,
        connections: Connections,
    ) -> None:
        self._request = request
        self._state = state
        self._upstream = upstream
        self._down = down
        self.server_web = Web(request.network, request.limits, connections)
        mirrors = request.upstream.network if request.upstream else request.network
        self._mirror_web = Web(mirrors, request.limits, connections)
        self.errors: List[GitmetaError] = []

    @property
    def wire_bytes(self) -> int:
        return self.server_web.wire_bytes + self._mirror_web.wire_bytes

    @contextlib.contextmanager
    def reaching(self, url: str, web: Web) -> Iterator[None]:
        """Fail at once for a server that another pull, with the same settings, could not reach."""
        key = origin(url), web.network.route
        if key in self._down:
            raise self._down[key]
        try:
            yield
        except Unreachable as error:
            raise self._down.setdefault(key, error) from None

    def may_find_one(self, can_start_from_cache: bool) -> bool:
        """Whether there may be a source. For a mirror without gitmeta this asks almost nothing."""
        request, upstream = self._request, self._upstream
        if request.sources or request.server or upstream is None:
            return bool(request.sources or request.server)
        listing = upstream.saved_listing
        if listing is None or listing.sources:
            listing = upstream.listing
        if listing.sources:
            return True
        # A mirror has no base pack, so with nothing to start from it could not help.
        if not (request.discover and can_start_from_cache and self._state.may_discover):
            return False
        return bool(self._state.discovery) or self._probe(upstream.mirrors(listing))

    def sources(self, repomds: Iterator[str], served: Sequence[Source] = ()) -> Iterator[Found]:
        """Yield each source to try. `repomds` gives SHA-256s by which server= may know it.

        `served` are the servers of its baseurls, which take the repository's own login.
        """
        yield from (Found(source, self._mirror_web, self._request.transport) for source in served)
        request, upstream = self._request, self._upstream
        named = list(request.sources)
        yield from (Found(source, self.server_web, request.transport) for source in named)
        # Only the sources that the user named may speak for a pin or a trusted server.
        upstream = upstream if request.terms.follows_upstream else None
        for text in upstream.listing.sources if upstream else ():
            with contextlib.suppress(UsageError):
                source = parse_source(text)._replace(pin="")
                if source not in named:
                    named.append(source)
                    yield Found(source, self.server_web, request.transport)
        if served:
            return
        if request.server and not request.sources:
            yield from self._at_server(repomds)
        elif upstream and request.discover and not named:
            yield from self._at_mirrors(upstream.mirrors())

    def _at_server(self, repomds: Iterator[str]) -> Iterator[Found]:
        request, state = self._request, self._state

        def found(channel: str) -> Found:
            source = source_at(request.server, parse_channel(channel), request.server_pin)
            return Found(source, self.server_web, request.transport)

        remembered = state.server_channel
        if remembered:
            yield found(remembered)
            if request.server_pin:  # a pin does not wander to another channel
                return
        try:
            channel = next(filter(None, map(self._look_up, repomds)), "")
        except (DownloadError, BadData) as error:
            self.errors.append(error)
            return
        state.server_channel, state.server_lacks = (
            channel or remembered,
            not (channel or remembered),
        )
        if channel and channel != remembered:
            yield found(channel)

    def _look_up(self, repomd: str) -> str:
        """Return the RELEASE/CHANNEL that has had this repomd.xml; nothing if none has."""
        request, web = self._request, self.server_web
        # Taking a repository for unmirrored lifts a pin, so the server then polls upstream first.
        poll = bool(request.server_pin) and not self._state.server_lacks
        try:
            with self.reaching(request.server, web):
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
                self._state.discovery = self._discovery_at(mirror)
                self._state.no_discovery_at = 0 if self._state.discovery else int(time.time())
                break
        return bool(self._state.discovery)

    def _at_mirrors(self, mirrors: List[str]) -> Iterator[Found]:
        """The file is the same on every mirror, so it is read again only when it led nowhere."""
        remembered, latest = self._state.discovery, ""
        for mirror in mirrors[:_MOST_MIRRORS]:
            with contextlib.suppress(BadData, Unreachable, Overloaded):
                if remembered:
                    yield self._discovered(mirror, remembered)
                with self.reaching(mirror, self._mirror_web):
                    text = self._discovery_at(mirror)
                self._state.discovery = latest = text or latest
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

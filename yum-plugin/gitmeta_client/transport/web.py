"""HTTP with a repository's proxy and TLS settings: redirects, limits, errors and byte counts.

No message made here holds a password or a query, and neither follows a redirect to another host.
"""

import binascii
import contextlib
import math
import time
from pathlib import Path
from typing import Dict, Iterator, Optional
from urllib.parse import unquote, urljoin, urlsplit

from gitmeta_client.network import Exchange, Network, Reply
from gitmeta_client.transport.connections import Connections, Pauses
from gitmeta_format import files
from gitmeta_format.errors import DownloadError, Missing, Unreachable
from gitmeta_format.limits import DEFAULT_LIMITS, Limits, capped, check_size
from gitmeta_format.urls import origin, redact, split_login

_MOST_REDIRECTS = 10
_REDIRECTS = (301, 302, 303, 307, 308)
_LONGEST_PAUSE_SECONDS = 5  # a server that asks for a longer one gets no further request


class Overloaded(DownloadError):
    """The server says that it cannot answer now: HTTP 429, or one of 500 and above."""


class Forbidden(Missing):
    """HTTP 403, with which object stores also answer for a file that they lack."""


class NotYet(Missing):
    """The server lacks the file, but is looking for it and says to ask again."""


class Web:
    """Requests under one set of settings. Without `connections`, each has its own."""

    def __init__(
        self,
        network: Network,
        limits: Limits = DEFAULT_LIMITS,
        connections: Optional[Connections] = None,
    ) -> None:
        self.network = network
        self.limits = limits
        self.wire_bytes = 0  # both ways, with HTTP's headers and without TLS's
        self._connections = connections
        self._pauses = connections.pauses if connections else {}

    def read(self, url: str, headers: Optional[Dict[str, str]] = None) -> bytes:
        """Return a small file."""
        with self.open(url, self.limits.repomd_bytes, headers) as reply:
            return b"".join(reply.chunks)

    @contextlib.contextmanager
    def open(
        self,
        url: str,
        limit: int,
        headers: Optional[Dict[str, str]] = None,
        body: Optional[bytes] = None,
    ) -> Iterator[Reply]:
        shown, headers = redact(url), headers or {}
        if url.startswith("file:"):
            path = Path(unquote(urlsplit(url).path))
            if body is not None or not path.is_file():
                raise Missing(f"{path}: no such file")
            yield Reply(200, lambda _: None, capped(files.read_chunks(path), limit, shown))
            return
        with contextlib.ExitStack() as stack:
            shared = self._connections or stack.enter_context(contextlib.closing(Connections()))
            _pause(self._pauses, url)
            with _errors(shown):
                reply = self._follow(stack, shared, url, limit, headers, body)
            if reply.status == 200 or (headers and reply.status in (206, 304)):
                length = reply.header("Content-Length") or ""
                check_size(int(length) if length.isdecimal() else 0, limit, shown)
                yield reply._replace(chunks=capped(_guarded(reply.chunks, shown), limit, shown))
                return
        raise _refusal(reply, self._pauses, url)

    def _follow(
        self,
        stack: contextlib.ExitStack,
        connections: Connections,
        url: str,
        limit: int,
        headers: Dict[str, str],
        body: Optional[bytes],
    ) -> Reply:
        """Return the reply at the end of the redirects. It stays open as long as `stack`."""
        network, started = self.network, time.monotonic()
        url, login = split_login(url)
        home, query, login = origin(url), urlsplit(url).query, login or network.login
        private = dict(network.headers)
        if login:
            encoded = binascii.b2a_base64(":".join(login).encode(), newline=False)
            private["Authorization"] = f"Basic {encoded.decode()}"
        for _ in range(_MOST_REDIRECTS + 1):
            parts, at_home = urlsplit(url), origin(url) == home
            if parts.scheme not in ("http", "https"):
                raise OSError(f"gitmeta does not speak {parts.scheme}")
            if at_home:
                url = parts._replace(query=parts.query or query).geturl()
            sent = {"User-Agent": network.user_agent, **(private if at_home else {}), **headers}
            exchange = Exchange(url, sent, body, limit, self.limits.seconds, network, self._count)
            with contextlib.ExitStack() as hop:
                reply = hop.enter_context(connections.send(exchange))
                location = reply.header("Location")
                if reply.status not in _REDIRECTS or not location:
                    stack.enter_context(hop.pop_all())
                    return reply
            if time.monotonic() - started > network.timeout:
                raise OSError("timed out while it was being redirected")
            url = urljoin(url, location)
        raise OSError(f"more than {_MOST_REDIRECTS} redirects")

    def _count(self, size: int) -> None:
        self.wire_bytes += size


def _pause(pauses: Pauses, url: str) -> None:
    """Wait for as long as the server has asked, or fail at once if that is long."""
    until, refusal = max(pauses.get(key, (0, "")) for key in (url, origin(url)))
    if until - time.monotonic() > _LONGEST_PAUSE_SECONDS:
        raise Overloaded(refusal)
    time.sleep(max(0, until - time.monotonic()))


def _refusal(reply: Reply, pauses: Pauses, url: str) -> DownloadError:
    """Return the error for a status. A 429 pauses all requests to the server, a 5xx this one."""
    from http import HTTPStatus  # most pulls need none of it

    phrase = next((status.phrase for status in HTTPStatus if status == reply.status), "")
    message = f"{redact(url)}: HTTP {reply.status} {phrase}"
    retry_after = reply.header("Retry-After")
    if reply.status == 404 and retry_after:
        return NotYet(message)
    if reply.status == 429 or reply.status >= 500:
        asked = retry_after or str(int(reply.status == 429))
        until = time.monotonic() + (float(asked) if asked.isdecimal() else math.inf)  # or a date
        pauses[origin(url) if reply.status == 429 else url] = until, message
        return Overloaded(message)
    if reply.status == 403:
        return Forbidden(message)
    return Missing(message) if reply.status in (404, 410) else DownloadError(message)


@contextlib.contextmanager
def of_another_host() -> Iterator[None]:
    """Keep the failure of another host from marking the source as down for the whole run."""
    try:
        yield
    except Unreachable as error:
        raise DownloadError(str(error)) from None


def _guarded(chunks: Iterator[bytes], shown: str) -> Iterator[bytes]:
    with _errors(shown):
        yield from filter(None, chunks)


@contextlib.contextmanager
def _errors(shown: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise Unreachable(f"{shown}: {error.strerror or error}") from None
    except ValueError as error:  # its text may quote the URL
        raise Unreachable(f"{shown}: {type(error).__name__}") from None

"""HTTP with a repository's proxy and TLS settings: redirects, limits, errors and byte counts.

No message made here holds a password or a query, and neither follows a redirect to another host.
"""

import contextlib
import http.client
import os
from pathlib import Path
from typing import Dict, Iterator, Optional
from urllib.parse import unquote, urljoin, urlsplit

from gitmeta_client.network import NO_PROXY, Network
from gitmeta_client.transport.connections import Connections, basic_login
from gitmeta_client.transport.exchange import Exchange, Pace, Reply
from gitmeta_format import files
from gitmeta_format.errors import DownloadError, Missing
from gitmeta_format.limits import DEFAULT_LIMITS, Limits, capped, check_size
from gitmeta_format.urls import origin, redact, split_login

_MOST_REDIRECTS = 10
_REDIRECTS = (301, 302, 303, 307, 308)


class Unreachable(DownloadError):
    """The connection failed, broke or was too slow: another request would fare no better."""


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
            connections = self._connections or stack.enter_context(
                contextlib.closing(Connections())
            )
            with _errors(shown):
                reply = self._follow(stack, connections, url, limit, headers, body)
            if reply.status == 200 or (headers and reply.status in (206, 304)):
                length = reply.header("Content-Length") or ""
                check_size(int(length) if length.isdecimal() else 0, limit, shown)
                yield reply._replace(chunks=capped(_guarded(reply.chunks, shown), limit, shown))
                return
        raise _refusal(reply, shown)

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
        network = self.network
        url, login = split_login(url)
        home, query, login = origin(url), urlsplit(url).query, login or network.login
        private = dict(network.headers, **({"Authorization": basic_login(login)} if login else {}))
        pace = Pace(network, self.limits, self._count)
        for _ in range(_MOST_REDIRECTS + 1):
            parts, at_home = urlsplit(url), origin(url) == home
            if parts.scheme not in ("http", "https"):
                raise OSError(f"gitmeta does not speak {parts.scheme}")
            if at_home:
                url = parts._replace(query=parts.query or query).geturl()
            sent = {"User-Agent": network.user_agent, **(private if at_home else {}), **headers}
            exchange = Exchange(url, sent, body, limit, _proxy_for(url, network), network, pace)
            with contextlib.ExitStack() as hop:
                reply = _send(hop, exchange, connections)
                location = reply.header("Location")
                if reply.status not in _REDIRECTS or not location:
                    stack.enter_context(hop.pop_all())
                    return reply
            url = urljoin(url, location)
        raise OSError(f"more than {_MOST_REDIRECTS} redirects")

    def _count(self, size: int) -> None:
        self.wire_bytes += size


def _proxy_for(url: str, network: Network) -> str:
    """Return the repository's proxy or the environment's, unless no_proxy exempts the host."""
    is_named = network.proxy or any(name.lower().endswith("_proxy") for name in os.environ)
    if not is_named or network.proxy == NO_PROXY:
        return ""
    import urllib.request  # slow to import, and most machines have no proxy

    parts, named = urlsplit(url), urllib.request.getproxies()
    proxy = network.proxy or named.get(parts.scheme) or named.get("all", "")
    if not proxy or urllib.request.proxy_bypass(parts.netloc):
        return ""
    return proxy if "://" in proxy else f"http://{proxy}"


def _send(stack: contextlib.ExitStack, exchange: Exchange, connections: Connections) -> Reply:
    """Send by Python, or by libcurl where only that will do. The reply closes with `stack`."""
    if not _needs_curl(exchange):
        # Python knows only the Basic login. If a proxy refuses that, libcurl negotiates another.
        may_negotiate = "@" in exchange.proxy and exchange.network.proxy_auth_method == "any"
        try:
            reply = stack.enter_context(connections.send(exchange))
            if not (may_negotiate and reply.status == 407):
                return reply
        except OSError as error:
            if not (may_negotiate and str(error).startswith("Tunnel connection failed: 407")):
                raise
    from gitmeta_client.transport import curl

    return stack.enter_context(curl.send(exchange))


def _needs_curl(exchange: Exchange) -> bool:
    network, proxy = exchange.network, exchange.proxy
    is_plain_proxy = proxy.startswith("http://") and network.proxy_auth_method in ("any", "basic")
    return bool(
        (proxy and not is_plain_proxy)
        or (network.sslverifystatus and exchange.url.startswith("https:"))
        or network.ip_resolve != "whatever"
        or "pkcs11:" in network.sslclientcert + network.sslclientkey
    )


def _refusal(reply: Reply, shown: str) -> DownloadError:
    message = f"{shown}: HTTP {reply.status} {http.client.responses.get(reply.status, '')}"
    if reply.status == 404 and reply.header("Retry-After"):
        return NotYet(message)
    if reply.status == 429 or reply.status >= 500:
        return Overloaded(message)
    if reply.status == 403:
        return Forbidden(message)
    return Missing(message) if reply.status in (404, 410) else DownloadError(message)


def _guarded(chunks: Iterator[bytes], shown: str) -> Iterator[bytes]:
    with _errors(shown):
        yield from chunks


@contextlib.contextmanager
def _errors(shown: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise Unreachable(f"{shown}: {error.strerror or error}") from None
    except (http.client.HTTPException, ValueError) as error:  # their text may quote the URL
        raise Unreachable(f"{shown}: {type(error).__name__}") from None

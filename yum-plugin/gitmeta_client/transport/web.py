"""HTTP with the repository's proxy and TLS settings, counted and paced at the socket.

No message made here holds a password or a query, and neither follows a redirect to another host.
"""

import base64
import contextlib
import http.client
import io
import socket
import ssl
import time
import urllib.error
import urllib.request
from pathlib import Path
from typing import Any, Callable, Dict, Iterator, NamedTuple, Optional, Tuple, Type
from urllib.parse import unquote, urljoin, urlsplit

from gitmeta_client.network import Network
from gitmeta_format import files
from gitmeta_format.errors import DownloadError, Missing, UsageError
from gitmeta_format.limits import DEFAULT_LIMITS, Limits, capped, check_size
from gitmeta_format.urls import origin, redact, split_login

_CHUNK_BYTES = 256 * 1024
_MOST_REDIRECTS = 10
_REDIRECTS = (301, 302, 303, 307, 308)


class Unreachable(DownloadError):
    """The connection failed, broke or was too slow: another request would fare no better."""


class Reply(NamedTuple):
    status: int
    header: Callable[[str], Optional[str]]
    chunks: Iterator[bytes]


class _Meter(io.RawIOBase):
    """The reading side of a socket. A server that drips bytes never trips a plain timeout."""

    def __init__(self, web: "Web", connection: socket.socket) -> None:
        self._web = web
        self._file = connection.makefile("rb", buffering=0)
        self._received = 0
        self._waited = 0.0

    def makefile(self, _mode: str) -> io.BufferedReader:  # all that HTTPResponse asks of a socket
        return io.BufferedReader(self)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        started, network = time.monotonic(), self._web.network
        count = self._file.readinto(buffer) or 0
        self._waited += time.monotonic() - started
        self._received += count
        self._web.wire_bytes += count
        if self._waited > network.timeout + self._received / max(network.minrate, 1):
            raise OSError(f"slower than {network.minrate:,} bytes a second")
        if self._waited > self._web.limits.seconds:
            raise OSError(f"took longer than the limit of {self._web.limits.seconds:g} seconds")
        return count

    def close(self) -> None:
        self._file.close()
        super().close()


class _Handler(urllib.request.AbstractHTTPHandler):
    def __init__(self, web: "Web") -> None:
        super().__init__()
        self._web = web

    http_request = https_request = urllib.request.AbstractHTTPHandler.do_request_

    def http_open(self, request: urllib.request.Request) -> http.client.HTTPResponse:
        return self.do_open(self._metered(http.client.HTTPConnection), request)

    def https_open(self, request: urllib.request.Request) -> http.client.HTTPResponse:
        network = self._web.network
        context = ssl.create_default_context(cafile=network.sslcacert or None)
        if not network.sslverify:
            context.check_hostname = False
            context.verify_mode = ssl.CERT_NONE
        if network.sslclientcert:
            context.load_cert_chain(network.sslclientcert, network.sslclientkey or None)
        return self.do_open(self._metered(http.client.HTTPSConnection), request, context=context)

    def _metered(self, kind: Type[http.client.HTTPConnection]) -> Any:
        web = self._web

        def send(self: Any, data: bytes) -> None:
            web.wire_bytes += len(data)
            kind.send(self, data)

        def respond(_self: Any, connection: socket.socket, *args: Any, **kwargs: Any) -> Any:
            meter: Any = _Meter(web, connection)
            return http.client.HTTPResponse(meter, *args, **kwargs)

        return type(kind.__name__, (kind,), {"send": send, "response_class": respond})


class Web:
    def __init__(self, network: Network, limits: Limits = DEFAULT_LIMITS) -> None:
        self.network = network
        self.limits = limits
        self.wire_bytes = 0  # both ways, with HTTP's headers and without TLS's
        proxies = dict.fromkeys(("http", "https"), network.proxy) if network.proxy else None
        self._proxies = proxies or urllib.request.getproxies()
        self._opener = urllib.request.OpenerDirector()
        self._opener.addheaders = [("User-Agent", "gitmeta")]
        self._opener.add_handler(urllib.request.ProxyHandler(self._proxies))
        self._opener.add_handler(_Handler(self))

    def read(self, url: str) -> bytes:
        """A small file."""
        with self.open(url, self.limits.repomd_bytes) as reply:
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
        with _errors(shown):
            response = self._follow(url, headers, body)
        with response:
            status = response.status
            if status != 200 and not (headers and status in (206, 304)):
                error = Missing if status in (403, 404, 410) else DownloadError
                raise error(f"{shown}: HTTP {status} {http.client.responses.get(status, '')}")
            check_size(response.length or 0, limit, shown)
            yield Reply(status, response.getheader, capped(_body(response, shown), limit, shown))

    def _follow(
        self, url: str, headers: Dict[str, str], body: Optional[bytes]
    ) -> http.client.HTTPResponse:
        url, login = split_login(url)
        home, query = origin(url), urlsplit(url).query
        private = dict(self.network.headers, **_basic(login or self.network.login))
        for _ in range(_MOST_REDIRECTS + 1):
            parts, at_home = urlsplit(url), origin(url) == home
            self._check_supported(parts.scheme)
            if at_home:
                url = parts._replace(query=parts.query or query).geturl()
            request = urllib.request.Request(url, body, {**(private if at_home else {}), **headers})
            timeout = self.network.timeout
            response: http.client.HTTPResponse = self._opener.open(request, timeout=timeout)
            location = response.getheader("Location")
            if response.status not in _REDIRECTS or not location:
                return response
            response.close()
            url = urljoin(url, location)
        raise OSError(f"more than {_MOST_REDIRECTS} redirects")

    def _check_supported(self, scheme: str) -> None:
        if scheme not in ("http", "https"):
            raise OSError(f"gitmeta does not speak {scheme}")
        proxy_scheme, given, _ = self._proxies.get(scheme, "").partition("://")
        if given and proxy_scheme != "http":
            raise UsageError(f"gitmeta can use an http:// proxy, but not a {proxy_scheme}:// one")


def _basic(login: Optional[Tuple[str, str]]) -> Dict[str, str]:
    if login is None:
        return {}
    return {"Authorization": "Basic " + base64.b64encode(":".join(login).encode()).decode()}


def _body(response: http.client.HTTPResponse, shown: str) -> Iterator[bytes]:
    with _errors(shown):
        yield from iter(lambda: response.read1(_CHUNK_BYTES), b"")
        if response.length:
            raise OSError("the connection closed early")


@contextlib.contextmanager
def _errors(shown: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        cause = error.reason if isinstance(error, urllib.error.URLError) else error
        raise Unreachable(f"{shown}: {getattr(cause, 'strerror', None) or cause}") from None
    except (http.client.HTTPException, ValueError) as error:  # their text may quote the URL
        raise Unreachable(f"{shown}: {type(error).__name__}") from None

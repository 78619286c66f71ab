"""Sending requests with Python's own HTTP client, over connections that a whole run shares."""

import base64
import contextlib
import functools
import http.client
import io
import socket
import ssl
import threading
import time
from typing import Any, Dict, Iterator, List, Optional, Tuple
from urllib.parse import urlsplit

from gitmeta_client.network import Network
from gitmeta_client.transport.exchange import Exchange, Pace, Reply
from gitmeta_format.errors import UsageError
from gitmeta_format.urls import origin, split_login

_CHUNK_BYTES = 256 * 1024
_WORTH_DRAINING_BYTES = 4096  # an unread body this small is cheaper than a new connection
_tls_lock = threading.Lock()


class Connections:
    """The idle connections. Threads may share it; closing it closes them."""

    def __init__(self) -> None:
        self._idle: Dict[object, List[http.client.HTTPConnection]] = {}

    def close(self) -> None:
        for connections in self._idle.values():
            while connections:
                connections.pop().close()

    @contextlib.contextmanager
    def send(self, exchange: Exchange) -> Iterator[Reply]:
        idle = self._idle.setdefault((origin(exchange.url), exchange.network.route), [])
        try:
            connection = idle.pop()
            response = _request(connection, exchange)
        except (IndexError, ConnectionError, ssl.SSLError):  # none, or the server has closed it
            connection = _connection(exchange)
            response = _request(connection, exchange)
        is_reusable = False
        try:
            yield Reply(response.status, response.getheader, _body(response))
            is_reusable = _drain(response) and not response.will_close
        finally:
            response.close()
            if is_reusable:
                idle.append(connection)
            else:
                connection.close()


def basic_login(login: Tuple[str, str]) -> str:
    """Return the value of an Authorization header."""
    return "Basic " + base64.b64encode(":".join(login).encode()).decode()


def _connection(exchange: Exchange) -> http.client.HTTPConnection:
    target = urlsplit(exchange.url)
    peer = urlsplit(split_login(exchange.proxy)[0]).netloc or target.netloc
    if exchange.proxy and not urlsplit(exchange.proxy).port:
        peer += ":1080"  # as curl, and so dnf, assumes
    if target.scheme == "http":
        return http.client.HTTPConnection(peer)
    with _tls_lock:
        context = _tls_context(exchange.network.route)
    connection = http.client.HTTPSConnection(peer, context=context)
    if exchange.proxy:
        connection.set_tunnel(target.hostname or "", target.port or 443, _proxy_login(exchange))
    return connection


@functools.lru_cache(maxsize=64)  # reading the system's CAs takes longer than a pull's requests
def _tls_context(network: Network) -> ssl.SSLContext:
    path = network.sslcacert
    try:
        context = ssl.create_default_context(cafile=path or None)
        for path in network.extra_cas:
            context.load_verify_locations(path)
        path = network.sslclientcert
        if path:
            context.load_cert_chain(path, network.sslclientkey or None, password="")
    except OSError as error:
        raise UsageError(f"cannot use the certificate {path}: {error.strerror}") from None
    # As curl does: take a CA without the extensions that RFC 5280 asks for, and one below a root.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    context.verify_flags |= 0x80000  # X509_V_FLAG_PARTIAL_CHAIN, which Python names from 3.10 on
    if not network.sslverify:
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE
    return context


def _proxy_login(exchange: Exchange) -> Dict[str, str]:
    login = split_login(exchange.proxy)[1]
    return {"Proxy-Authorization": basic_login(login)} if login else {}


def _request(connection: Any, exchange: Exchange) -> http.client.HTTPResponse:
    parts, headers, pace = urlsplit(exchange.url), exchange.headers, exchange.pace
    if exchange.proxy and parts.scheme == "http":
        headers = {**headers, **_proxy_login(exchange)}
    else:
        parts = parts._replace(scheme="", netloc="", path=parts.path or "/")

    def send(data: bytes) -> None:
        http.client.HTTPConnection.send(connection, data)
        pace.count(len(data))

    def respond(sock: socket.socket, *args: Any, **kwargs: Any) -> http.client.HTTPResponse:
        meter: Any = _Meter(sock, pace)
        return http.client.HTTPResponse(meter, *args, **kwargs)

    connection.send, connection.response_class = send, respond
    connection.timeout = exchange.network.timeout
    try:
        if connection.sock:
            connection.sock.settimeout(connection.timeout)
        method = "GET" if exchange.body is None else "POST"
        connection.request(method, parts._replace(fragment="").geturl(), exchange.body, headers)
        response: http.client.HTTPResponse = connection.getresponse()
    except BaseException:
        connection.close()
        raise
    return response


class _Meter(io.RawIOBase):
    """The reading side of a socket, which reports each read to a Pace."""

    def __init__(self, sock: socket.socket, pace: Pace) -> None:
        self._file = sock.makefile("rb", buffering=0)
        self._pace = pace

    def makefile(self, _mode: str) -> io.BufferedReader:  # all that HTTPResponse asks of a socket
        return io.BufferedReader(self)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        started = time.monotonic()
        count = self._file.readinto(buffer) or 0
        self._pace.received(count, time.monotonic() - started)
        return count

    def close(self) -> None:
        self._file.close()
        super().close()


def _body(response: http.client.HTTPResponse) -> Iterator[bytes]:
    yield from iter(lambda: response.read1(_CHUNK_BYTES), b"")
    if response.length:
        raise OSError("the connection closed early")


def _drain(response: http.client.HTTPResponse) -> bool:
    """Read what little is left of a body, and say whether its end was reached."""
    left: Optional[int] = response.length
    if left is not None and left <= _WORTH_DRAINING_BYTES:
        with contextlib.suppress(OSError, http.client.HTTPException):
            return len(response.read()) == left
        return False
    return response.isclosed()

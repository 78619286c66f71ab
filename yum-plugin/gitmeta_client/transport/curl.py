"""Sending a request with libcurl, dnf's own downloader, for settings that Python cannot honour.

Those are stapled OCSP answers, SOCKS and HTTPS proxies, proxy logins other than Basic, keys in a
PKCS #11 token, and `ip_resolve`. The reply is saved to a temporary file before it is read.
"""

import contextlib
import ctypes
import functools
import tempfile
import threading
import time
from ctypes import c_char_p, c_long, c_size_t, c_void_p
from typing import IO, Any, Callable, Dict, Iterator, List, Optional

from gitmeta_client.network import Network
from gitmeta_client.transport.exchange import Exchange, Reply
from gitmeta_format.errors import UsageError
from gitmeta_format.limits import CHUNK_BYTES, check_size
from gitmeta_format.urls import redact

# The numbers of CURLOPT_*, from curl.h.
_OPTIONS = {
    "LOW_SPEED_LIMIT": 19,
    "LOW_SPEED_TIME": 20,
    "POSTFIELDSIZE": 60,
    "SSL_VERIFYPEER": 64,
    "SSL_VERIFYHOST": 81,
    "NOSIGNAL": 99,
    "PROXYAUTH": 111,
    "IPRESOLVE": 113,
    "CONNECTTIMEOUT_MS": 156,
    "SSL_VERIFYSTATUS": 232,
    "PROXY_SSL_VERIFYPEER": 248,
    "PROXY_SSL_VERIFYHOST": 249,
    "URL": 10002,
    "PROXY": 10004,
    "POSTFIELDS": 10015,
    "HTTPHEADER": 10023,
    "SSLCERT": 10025,
    "CAINFO": 10065,
    "SSLKEY": 10087,
    "PROXY_CAINFO": 10246,
    "PROXY_SSLCERT": 10254,
    "PROXY_SSLKEY": 10256,
    "WRITEFUNCTION": 20011,
    "HEADERFUNCTION": 20079,
}
_IP_VERSIONS = {"ipv4": 1, "4": 1, "ipv6": 2, "6": 2}
_PROXY_LOGINS = {"none": 0, "basic": 1, "digest": 2, "negotiate": 4, "ntlm": 8, "digest_ie": 16}
_ANY_PROXY_LOGIN = ~16
_Callback = ctypes.CFUNCTYPE(c_size_t, c_void_p, c_size_t, c_size_t, c_void_p)
_load_lock = threading.Lock()


def send(exchange: Exchange) -> "contextlib.AbstractContextManager[Reply]":
    """Return the reply, for use in a `with` block."""
    with _load_lock:
        return _Transfer(_library(), exchange).reply()


@functools.lru_cache(maxsize=None)
def _library() -> ctypes.CDLL:
    for name in ("libcurl.so.4", "libcurl-gnutls.so.4"):
        with contextlib.suppress(OSError):
            curl = ctypes.CDLL(name)
            curl.curl_easy_init.restype = curl.curl_slist_append.restype = c_void_p
            curl.curl_easy_strerror.restype = c_char_p
            curl.curl_global_init(c_long(3))  # CURL_GLOBAL_ALL
            return curl
    raise UsageError("this repository's proxy or TLS settings need libcurl, which is not installed")


class _Transfer:
    def __init__(self, curl: ctypes.CDLL, exchange: Exchange) -> None:
        self._curl = curl
        self._exchange = exchange
        self._status = 0
        self._headers: Dict[str, str] = {}
        self._last_heard = time.monotonic()
        self._errors: List[BaseException] = []  # raised in a callback, where C cannot pass them on

    @contextlib.contextmanager
    def reply(self) -> Iterator[Reply]:
        with tempfile.TemporaryFile() as body:
            with _ca_bundle(self._exchange.network) as cas:
                self._perform(body, cas)
            body.seek(0)
            chunks = iter(lambda: body.read(CHUNK_BYTES), b"")
            yield Reply(self._status, lambda name: self._headers.get(name.lower()), chunks)

    def _perform(self, body: IO[bytes], cas: str) -> None:
        curl, exchange = self._curl, self._exchange

        def save(data: bytes) -> None:
            body.write(data)
            check_size(body.tell(), exchange.limit, redact(exchange.url))

        handle, lines = c_void_p(curl.curl_easy_init()), c_void_p()
        try:
            for line in (f"{name}: {value}".encode() for name, value in exchange.headers.items()):
                lines = c_void_p(curl.curl_slist_append(lines, line))
                exchange.pace.count(len(line) + 2)
            options = {
                **_settings(exchange, cas),
                "HTTPHEADER": lines,
                "HEADERFUNCTION": self._callback(self._read_header),
                "WRITEFUNCTION": self._callback(save),
            }
            for name, value in options.items():
                argument = c_long(value) if isinstance(value, int) else value
                if value is not None and curl.curl_easy_setopt(handle, _OPTIONS[name], argument):
                    raise UsageError(f"this machine's libcurl does not support {name}")
            exchange.pace.count(len(exchange.url) + len(exchange.body or b""))
            code = curl.curl_easy_perform(handle)
        finally:
            curl.curl_easy_cleanup(handle)
            curl.curl_slist_free_all(lines)
        if code:
            raise (
                self._errors[0] if self._errors else OSError(curl.curl_easy_strerror(code).decode())
            )

    def _callback(self, take: Callable[[bytes], None]) -> Any:
        def call(address: int, _one: int, size: int, _context: int) -> int:
            earlier, self._last_heard = self._last_heard, time.monotonic()
            try:
                self._exchange.pace.received(size, self._last_heard - earlier)
                take(ctypes.string_at(address, size))
            except BaseException as error:
                self._errors.append(error)
                return size + 1  # any other number than `size` ends the transfer
            return size

        return _Callback(call)

    def _read_header(self, line: bytes) -> None:
        name, _, value = line.decode("latin-1").partition(":")
        if name.startswith("HTTP/"):  # a proxy's reply may come before the server's
            self._status, self._headers = int(name.split()[1]), {}
        else:
            self._headers[name.lower()] = value.strip()


def _settings(exchange: Exchange, cas: str) -> Dict[str, Any]:
    """Return the options of a request. None leaves one at libcurl's default."""

    def path(text: str) -> Optional[bytes]:
        return text.encode() or None

    network, body = exchange.network, exchange.body
    return {
        "URL": exchange.url.encode(),
        "POSTFIELDS": body,
        "POSTFIELDSIZE": None if body is None else len(body),
        "NOSIGNAL": 1,
        "CONNECTTIMEOUT_MS": int(network.timeout * 1000),
        "LOW_SPEED_LIMIT": 1,
        "LOW_SPEED_TIME": max(1, round(network.timeout)),
        "IPRESOLVE": _IP_VERSIONS.get(network.ip_resolve.lower(), 0),
        "CAINFO": path(cas),
        "SSLCERT": path(network.sslclientcert),
        "SSLKEY": path(network.sslclientkey),
        "SSL_VERIFYPEER": int(network.sslverify),
        "SSL_VERIFYHOST": 2 * network.sslverify,
        "SSL_VERIFYSTATUS": int(network.sslverifystatus),
        "PROXY": exchange.proxy.encode(),
        "PROXYAUTH": _PROXY_LOGINS.get(network.proxy_auth_method.lower(), _ANY_PROXY_LOGIN),
        "PROXY_CAINFO": path(network.proxy_sslcacert),
        "PROXY_SSLCERT": path(network.proxy_sslclientcert),
        "PROXY_SSLKEY": path(network.proxy_sslclientkey),
        "PROXY_SSL_VERIFYPEER": int(network.proxy_sslverify),
        "PROXY_SSL_VERIFYHOST": 2 * network.proxy_sslverify,
    }


@contextlib.contextmanager
def _ca_bundle(network: Network) -> Iterator[str]:
    """Yield the one file of CAs that libcurl takes; none stands for the system's."""
    if not network.extra_cas:
        yield network.sslcacert
        return
    with tempfile.NamedTemporaryFile() as bundle:
        bundle.write(network.all_cas())
        bundle.flush()
        yield bundle.name

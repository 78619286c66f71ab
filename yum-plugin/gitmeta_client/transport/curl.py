"""Sending a request with libcurl, dnf's own downloader, so that proxies and TLS work as for dnf."""

import contextlib
import ctypes
import functools
import math
import os
import time
from ctypes import byref, c_char_p, c_int, c_long, c_size_t, c_void_p
from typing import Any, Dict, Iterator, Optional

from gitmeta_client.network import NO_PROXY, Exchange, Reply
from gitmeta_format.errors import BadData, UsageError
from gitmeta_format.limits import MIB, check_size

# The numbers are those of curl.h.
_REQUEST_SIZE, _STATUS, _OS_ERRNO = 0x20000C, 0x200002, 0x200019
_BODY_FILE, _ERROR_TEXT, _HEADER_LINES, _HEADER_FILE = 10001, 10010, 10023, 10029
_IP_VERSIONS = {"ipv4": 1, "4": 1, "ipv6": 2, "6": 2}
_PROXY_LOGINS = {"none": 0, "basic": 1, "digest": 2, "negotiate": 4, "ntlm": 8, "digest_ie": 16}
_ANY_PROXY_LOGIN = ~16
_BAD_CERTIFICATE_FILE, _TOO_LARGE = (58, 77), 63
_SAFE_TO_QUOTE = (28, 35, 56, 60, 91, *_BAD_CERTIFICATE_FILE)  # others may show a proxy's password


class _Message(ctypes.Structure):
    _fields_ = [("kind", c_int), ("handle", c_void_p), ("result", c_int)]


class VoidPointer(c_void_p):
    """A pointer that libcurl returns.

    ctypes turns a plain c_void_p result into a number, and would pass that on as an int.
    """


@functools.lru_cache(maxsize=None)
def library() -> Optional[ctypes.CDLL]:
    """Return libcurl if it is installed; best the one that dnf has loaded. Not for two threads."""
    for mode in (os.RTLD_NOLOAD, os.RTLD_LOCAL):
        for name in ("libcurl.so.4", "libcurl-gnutls.so.4"):
            with contextlib.suppress(OSError):
                curl = ctypes.CDLL(name, mode)
                for call in (curl.curl_easy_init, curl.curl_multi_init, curl.curl_slist_append):
                    call.restype = VoidPointer
                curl.open_memstream.restype, curl.curl_easy_strerror.restype = VoidPointer, c_char_p
                for call in (curl.curl_easy_setopt, curl.curl_easy_getinfo):  # these take more
                    call.argtypes = [c_void_p, c_int]
                curl.curl_multi_info_read.restype = ctypes.POINTER(_Message)
                curl.curl_global_init(c_long(3))  # CURL_GLOBAL_ALL
                return curl
    return None


def close(multi: VoidPointer) -> None:
    curl = library()
    assert curl
    curl.curl_multi_cleanup(multi)


class Transfer(contextlib.ExitStack):
    """One request, on a "multi" handle that keeps its connection. Use it in a `with` block."""

    def __init__(self, curl: ctypes.CDLL, multi: VoidPointer, exchange: Exchange) -> None:
        super().__init__()
        self._curl, self._multi, self._exchange = curl, multi, exchange
        self._head, self._body = self._memory_file(), self._memory_file()
        self._handle, self._error_text = curl.curl_easy_init(), ctypes.create_string_buffer(256)
        self._result: Optional[int] = None  # set when the transfer has ended
        self.callback(curl.curl_easy_cleanup, self._handle)

    def reply(self, cas: str) -> Reply:
        """Send the request, and wait for the start of the body. `cas` is a file of CAs, if any."""
        self._start(cas)
        head, first = bytearray(), b""
        while not first and self._result is None:
            first = self._receive()
            head += self._take(*self._head)
            check_size(len(head), MIB, "a reply's header")
        self._exchange.note_bytes(self._number(_REQUEST_SIZE))
        if not self._number(_STATUS):
            self._check()
        # The replies of a proxy may come before the server's.
        lines = head.decode("latin-1").rpartition("\nHTTP/")[2].split("\n")
        fields = (line.partition(":") for line in lines)
        headers = {name.lower(): value.strip() for name, _, value in fields}
        return Reply(self._number(_STATUS), lambda n: headers.get(n.lower()), self._chunks(first))

    def _start(self, cas: str) -> None:
        curl, lines = self._curl, VoidPointer()
        for name, value in {"Accept": "", "Expect": "", **self._exchange.headers}.items():
            lines = curl.curl_slist_append(lines, os.fsencode(f"{name}: {value}".strip()))
        self.callback(curl.curl_slist_free_all, lines)
        own = {_HEADER_LINES: lines, _ERROR_TEXT: self._error_text}
        own.update({_HEADER_FILE: self._head[0], _BODY_FILE: self._body[0]})
        for option, value in {**own, **_options(self._exchange, cas)}.items():
            argument = c_long(value) if isinstance(value, int) else value
            if value is not None and curl.curl_easy_setopt(self._handle, option, argument):
                raise UsageError(f"this machine's libcurl does not support its option {option}")
        curl.curl_multi_add_handle(self._multi, self._handle)
        self.callback(curl.curl_multi_remove_handle, self._multi, self._handle)

    def _chunks(self, first: bytes) -> Iterator[bytes]:
        yield first
        while self._result is None:
            yield self._receive()
        self._check()

    def _receive(self) -> bytes:
        """Let libcurl work, and return what has come of the body. It may be nothing."""
        curl, count = self._curl, c_int()
        curl.curl_multi_wait(self._multi, None, 0, 100, byref(count))
        if not count:  # an old libcurl does not wait while it resolves a name
            time.sleep(0.0002)
        curl.curl_multi_perform(self._multi, byref(count))
        if not count:
            self._result = curl.curl_multi_info_read(self._multi, byref(count)).contents.result
        return self._take(*self._body)

    def _check(self) -> None:
        if self._result:
            text = self._error_text.value if self._result in _SAFE_TO_QUOTE else b""
            cause = (text or self._curl.curl_easy_strerror(self._result)).decode("latin-1")
            if self._result in _BAD_CERTIFICATE_FILE:
                raise UsageError(f"cannot use a certificate: {cause}")
            if self._result == _TOO_LARGE:
                raise BadData(f"a reply is larger than the limit of {self._exchange.limit:,} bytes")
            errno = 0 if text else self._number(_OS_ERRNO)
            raise OSError(os.strerror(errno) if errno else cause)

    def _number(self, name: int) -> int:
        number = c_long()
        self._curl.curl_easy_getinfo(self._handle, name, byref(number))
        return number.value

    def _memory_file(self) -> Any:
        """Open a C stream for libcurl to write to. A callback into Python would lose a Ctrl-C."""
        data, size = VoidPointer(), c_size_t()
        file = self._curl.open_memstream(byref(data), byref(size))
        self.callback(self._curl.free, data)
        self.callback(lambda: (self._curl.fclose(file), size))  # closing writes to `size`
        return file, data, size

    def _take(self, file: VoidPointer, data: VoidPointer, size: c_size_t) -> bytes:
        self._curl.fflush(file)
        taken = ctypes.string_at(data, size.value)
        self._curl.rewind(file)
        self._exchange.note_bytes(len(taken))
        return taken


def _options(exchange: Exchange, cas: str) -> Dict[int, Any]:
    """Return the CURLOPT_ values of a request, by number. None leaves one at its default."""

    def text(value: str) -> Optional[bytes]:
        return os.fsencode(value) or None

    network, body = exchange.network, exchange.body
    return {
        13: math.ceil(exchange.seconds),  # TIMEOUT
        19: max(network.minrate, 1),  # LOW_SPEED_LIMIT
        20: math.ceil(network.timeout),  # LOW_SPEED_TIME
        60: None if body is None else len(body),  # POSTFIELDSIZE
        64: int(network.sslverify),  # SSL_VERIFYPEER
        81: 2 * network.sslverify,  # SSL_VERIFYHOST
        99: 1,  # NOSIGNAL
        111: _PROXY_LOGINS.get(network.proxy_auth_method.lower(), _ANY_PROXY_LOGIN),  # PROXYAUTH
        113: _IP_VERSIONS.get(network.ip_resolve.lower()),  # IPRESOLVE
        114: min(exchange.limit, 2**31 - 1),  # MAXFILESIZE
        156: math.ceil(network.timeout * 1000),  # CONNECTTIMEOUT_MS
        232: network.sslverifystatus or None,  # SSL_VERIFYSTATUS
        248: None if network.proxy_sslverify else 0,  # PROXY_SSL_VERIFYPEER
        249: None if network.proxy_sslverify else 0,  # PROXY_SSL_VERIFYHOST
        10002: text(exchange.url),  # URL
        10004: b"" if network.proxy == NO_PROXY else text(network.proxy),  # PROXY
        10015: body,  # POSTFIELDS
        10025: text(network.sslclientcert),  # SSLCERT
        10065: text(cas),  # CAINFO
        10087: text(network.sslclientkey),  # SSLKEY
        10097: VoidPointer() if network.sslcacert else None,  # CAPATH, which Debian's has built in
        10246: text(network.proxy_sslcacert),  # PROXY_CAINFO
        10254: text(network.proxy_sslclientcert),  # PROXY_SSLCERT
        10256: text(network.proxy_sslclientkey),  # PROXY_SSLKEY
    }

"""Getting one file from upstream, over HTTP or from a folder, within limits.

No message made here holds a password or a query, and neither follows a redirect to another host.
"""

import contextlib
import email.utils
import http.client
import os
import re
import socket
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote, unquote, urljoin, urlsplit

import requests
import urllib3
from requests.auth import HTTPBasicAuth
from requests.structures import CaseInsensitiveDict

from gitmeta_format import files
from gitmeta_format.errors import DownloadError, Missing, UsageError
from gitmeta_format.limits import CHUNK_BYTES, Limits, capped, check_size
from gitmeta_format.urls import origin, redact, split_login
from gitmeta_mirror.settings import ChannelSettings

_MOST_REDIRECTS = 10
_LONGEST_WAIT_SECONDS = 86400
_MISTYPED_URL = re.compile(r"(?!/[^/]).*@|.*\?", re.DOTALL)  # it has a login or a query
_NETWORK_ERRORS = (OSError, ValueError, urllib3.exceptions.HTTPError, http.client.HTTPException)


class Throttled(DownloadError):
    """Upstream asked, with Retry-After, to be left alone for a time."""

    def __init__(self, message: str, seconds: float) -> None:
        super().__init__(message)
        self.seconds = seconds


class NotYet(Missing):
    """The server lacks the file, and said with Retry-After that it may soon have it."""


class Unauthorized(DownloadError):
    """The server wants a login, or another one."""


class OutOfTime(DownloadError):
    """A download has passed `limits.seconds`."""


@dataclass(frozen=True)
class Reply:
    chunks: Iterator[bytes]
    headers: Mapping[str, str]
    modified: bool = True


def as_url(location: str) -> str:
    """Turn a path into a file URL. A mistyped URL is refused, since messages show paths whole."""
    if "://" in location:
        return location
    if location.startswith("file:/"):
        return location.replace("file:", "file://", 1)
    if _MISTYPED_URL.match(location) and not os.path.exists(location):
        raise UsageError(
            f"{redact(location)!r} is no file or folder; a URL starts with http:// or https://"
        )
    return f"file://{quote(str(Path(location).absolute()))}"


def local_path(url: str) -> Path | None:
    return Path(unquote(urlsplit(url).path)) if url.startswith("file://") else None


class Downloader(contextlib.AbstractContextManager["Downloader"]):
    def __init__(self, settings: ChannelSettings, limits: Limits) -> None:
        self.settings = settings
        self.limits = limits
        self.received_bytes = 0
        self._session = requests.Session()

    def __exit__(self, *_error: object) -> None:
        self._session.close()

    def read(self, url: str) -> bytes:
        """A small file."""
        with self.open(url, self.limits.repomd_bytes, decode=True) as reply:
            return b"".join(reply.chunks)

    @contextlib.contextmanager
    def open(
        self, url: str, limit: int, headers: Mapping[str, str] | None = None, decode: bool = False
    ) -> Iterator[Reply]:
        """Content-Encoding is undone only with `decode`: servers also put it on .gz files."""
        shown = redact(url)
        if path := local_path(url):
            if not path.is_file():
                raise Missing(f"{path}: no such file")
            check_size(path.stat().st_size, limit, str(path))
            yield Reply(capped(files.read_chunks(path), limit, str(path)), {})
            return
        with _Deadline(shown, self.limits.seconds) as deadline:
            with deadline.errors():
                # Redirects and headers that drip in must not each start the timeout anew.
                seconds = min(self.settings.timeout, self.limits.seconds)
                response = _within(seconds, lambda: self._get(url, headers or {}, seconds))
            with response:
                deadline.watch(response)
                _check_status(response, shown)
                check_size(response.raw.length_remaining or 0, limit, shown)
                chunks = capped(self._body(response, decode, deadline), limit, shown)
                modified = response.status_code != 304
                yield Reply(chunks, CaseInsensitiveDict(response.headers), modified)

    def _body(
        self, response: requests.Response, decode: bool, deadline: "_Deadline"
    ) -> Iterator[bytes]:
        with deadline.errors():
            for chunk in response.raw.stream(CHUNK_BYTES, decode_content=decode):
                self.received_bytes += len(chunk)
                yield chunk

    def _get(self, url: str, headers: Mapping[str, str], seconds: float) -> requests.Response:
        settings, end = self.settings, time.monotonic() + seconds
        url, login = split_login(url)
        if settings.username and not login:
            login = settings.username, settings.password.get_secret_value()
        home, query = origin(url), urlsplit(url).query
        auth = login and HTTPBasicAuth(login[0].encode(), login[1].encode())
        certificate = None
        if settings.sslclientcert:
            key = settings.sslclientkey or settings.sslclientcert
            certificate = str(settings.sslclientcert), str(key)
        for _ in range(_MOST_REDIRECTS + 1):
            at_home = origin(url) == home
            if at_home and not urlsplit(url).query:
                url = urlsplit(url)._replace(query=query).geturl()
            response = self._session.get(
                url,
                headers={"Accept-Encoding": "identity", "User-Agent": "gitmeta", **headers},
                auth=auth if at_home else None,
                proxies=dict.fromkeys(("http", "https"), settings.proxy) if settings.proxy else {},
                verify=settings.sslverify and (str(settings.sslcacert or "") or True),
                cert=certificate,
                timeout=seconds,
                stream=True,
                hooks={"response": _drop_redirect_body},
                allow_redirects=False,
            )
            if not response.is_redirect:
                return response
            if time.monotonic() > end:
                raise TimeoutError
            url = urljoin(url, response.headers["Location"])
        raise ConnectionError(f"more than {_MOST_REDIRECTS} redirects")


def _within(seconds: float, get: Callable[[], requests.Response]) -> requests.Response:
    """Wait for a response's headers. Until then there is no socket to cut, so a thread waits."""
    result: Future[requests.Response] = Future()

    def run() -> None:
        try:
            result.set_result(get())
        except Exception as error:
            result.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return result.result(seconds)


def _drop_redirect_body(response: requests.Response, **_options: object) -> None:
    """requests would read the body of a redirect into memory, however long it is."""
    if response.is_redirect:
        response.close()


class _Deadline(contextlib.AbstractContextManager["_Deadline"]):
    """Ends a download that takes too long, even one that drips too often for a read to time out."""

    def __init__(self, shown: str, seconds: float) -> None:
        self._shown = shown
        self._seconds = seconds
        self._end = time.monotonic() + seconds
        self._timer: threading.Timer | None = None

    def __exit__(self, *_error: object) -> None:
        if self._timer:
            self._timer.cancel()

    def watch(self, response: requests.Response) -> None:
        def cut() -> None:
            with contextlib.suppress(OSError, ValueError, RuntimeError):
                response.raw.shutdown()

        self._timer = threading.Timer(self._end - time.monotonic(), cut)
        self._timer.daemon = True
        self._timer.start()

    @contextlib.contextmanager
    def errors(self) -> Iterator[None]:
        try:
            yield
        except _NETWORK_ERRORS as error:
            self._check()
            raise DownloadError(f"{self._shown}: {_cause(error)}") from None
        self._check()

    def _check(self) -> None:
        if time.monotonic() >= self._end:
            raise OutOfTime(
                f"{self._shown} took longer than the limit of {self._seconds:g} seconds"
            ) from None


def _cause(error: BaseException) -> str:
    """The innermost error. The outer ones, from requests and urllib3, quote the whole URL."""
    while inner := error.__cause__ or error.__context__:
        error = inner
    if isinstance(error, http.client.IncompleteRead):
        return "the download is truncated: the connection closed early"
    if isinstance(error, socket.timeout):
        return "timed out"
    if isinstance(error, OSError) and not isinstance(error, requests.RequestException):
        return error.strerror or str(error)
    return type(error).__name__


def _check_status(response: requests.Response, shown: str) -> None:
    code = response.status_code
    if code == 200 or (code == 304 and any("If-" in name for name in response.request.headers)):
        return
    message = f"{shown}: HTTP {code} {http.client.responses.get(code, '')}".rstrip()
    wait = _retry_after(response.headers.get("Retry-After", ""))
    if code in (403, 404, 410):
        raise (NotYet if wait else Missing)(message)
    if wait:
        raise Throttled(f"{message}; retry after {wait:.0f} seconds", wait)
    raise (Unauthorized if code == 401 else DownloadError)(message)


def _retry_after(value: str) -> float:
    try:
        if value.isdigit():
            seconds = float(value)
        else:
            seconds = email.utils.parsedate_to_datetime(value).timestamp() - time.time()
    except (ValueError, OverflowError):
        return 0
    return min(max(seconds, 0), _LONGEST_WAIT_SECONDS)

"""Sending a request with Python's urllib, on a machine without libcurl, and so without dnf."""

import contextlib
import http.client
import ssl
import time
import urllib.request
from typing import Any, Iterator

from gitmeta_client.network import NO_PROXY, Exchange, Reply
from gitmeta_format.errors import UsageError
from gitmeta_format.limits import CHUNK_BYTES


@contextlib.contextmanager
def send(exchange: Exchange, cas: str) -> Iterator[Reply]:
    """Send one request. `cas` is a file of CAs, if any. Only the bodies' bytes are counted."""
    network, deadline = exchange.network, time.monotonic() + exchange.seconds
    if network.sslverifystatus or network.proxy.startswith(("socks", "https:")):
        raise UsageError("these proxy or TLS settings need libcurl, which is not installed")
    tls = ssl.create_default_context(cafile=cas or None)
    tls.check_hostname = network.sslverify
    tls.verify_mode = ssl.CERT_REQUIRED if network.sslverify else ssl.CERT_NONE
    if network.sslclientcert:
        tls.load_cert_chain(network.sslclientcert, network.sslclientkey or None, password="")
    proxies = dict.fromkeys(() if network.proxy == NO_PROXY else ("http", "https"), network.proxy)
    opener = urllib.request.OpenerDirector()
    opener.add_handler(urllib.request.ProxyHandler(proxies if network.proxy else None))
    opener.add_handler(urllib.request.HTTPHandler())
    opener.add_handler(urllib.request.HTTPSHandler(context=tls))

    def chunks(response: Any) -> Iterator[bytes]:
        with _errors():
            for chunk in iter(lambda: response.read1(CHUNK_BYTES), b""):
                exchange.note_bytes(len(chunk))
                yield chunk
                if time.monotonic() > deadline:
                    raise OSError(f"took longer than the limit of {exchange.seconds:g} seconds")
        if response.length:
            raise OSError("the connection closed early")

    request = urllib.request.Request(exchange.url, exchange.body, exchange.headers)
    with _errors():
        response = opener.open(request, timeout=network.timeout)
    with response:
        yield Reply(response.status, response.getheader, chunks(response))


@contextlib.contextmanager
def _errors() -> Iterator[None]:
    try:
        yield
    except http.client.HTTPException as error:  # its text may quote the URL
        raise OSError(type(error).__name__) from None

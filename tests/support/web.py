"""The simulated upstream: a file server on loopback that logs requests and misbehaves on demand."""

import contextlib
import hashlib
import re
import socket
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from socketserver import ThreadingMixIn
from typing import NamedTuple
from urllib.parse import unquote, urlsplit


class Request(NamedTuple):
    target: str  # as it was sent: with the query, and through a proxy with the host
    headers: object
    method: str

    @property
    def path(self):
        return unquote(urlsplit(self.target).path)


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        site = self.server.site
        request = Request(self.path, self.headers, self.command)
        site.log.append(request)
        fault = next((f for pattern, f in site.faults if re.search(pattern, request.path)), None)
        with contextlib.suppress(ConnectionError):
            (fault or Handler.serve)(self)

    def do_POST(self):
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.do_GET()

    @property
    def file(self):
        return self.server.site.folder / unquote(urlsplit(self.path).path).lstrip("/")

    def serve(self):
        if self.command != "GET" or not self.file.is_file():
            return self.reply(404)
        body = self.file.read_bytes()
        etag = f'"{hashlib.sha1(body).hexdigest()}"'
        if self.headers["If-None-Match"] == etag:
            return self.reply(304)
        if self.headers["Range"]:
            start = int(re.search(r"\d+", self.headers["Range"]).group())
            span = f"bytes {start}-{len(body) - 1}/{len(body)}"
            return self.reply(206, body[start:], {"Content-Range": span})
        return self.reply(200, body, {"ETag": etag})

    def reply(self, status, body=b"", headers=None):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **(headers or {})}.items():
            if value is not None:
                self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


class _Server(ThreadingMixIn, HTTPServer):
    daemon_threads = True
    block_on_close = False
    request_queue_size = 128

    def handle_error(self, *_):
        pass  # a client that hangs up, or fails a TLS handshake, is part of many tests


class Site:
    """Serves `folder`. It also answers as an HTTP proxy, from the same folder."""

    def __init__(self, folder, tls=None):
        self.folder = Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)
        self.log = []
        self.faults = []
        self._server = _Server(("127.0.0.1", 0), Handler)
        self._server.site = self
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self.url = f"http{'s' if tls else ''}://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()

    def on(self, pattern, fault):
        """Let fault(handler) answer the paths that match. The latest one given wins."""
        self.faults.insert(0, (pattern, fault))

    def answer(self, pattern, status, body=b"", headers=None):
        self.on(pattern, lambda handler: handler.reply(status, body, headers))

    def take_log(self):
        """The file names asked for since the last call."""
        names = [request.path.rpartition("/")[2] for request in self.log]
        del self.log[:]
        return names

    def close(self):
        self._server.shutdown()
        self._server.server_close()


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def dead_url():
    """A port that no test can have been given, since the system hands out only high ones."""
    return "http://127.0.0.1:1"

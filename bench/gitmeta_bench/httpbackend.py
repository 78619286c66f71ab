"""Stock git's own server, `git http-backend`, behind the least web server that can run it."""

import os
import subprocess
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

from gitmeta_bench.tools import direct_env


class _Handler(BaseHTTPRequestHandler):
    server: "HttpBackend"

    def log_message(self, format: str, *args: object) -> None:
        """Nobody reads it."""

    def do_GET(self) -> None:
        path, _, query = self.path.partition("?")
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        env = direct_env() | {
            "GIT_PROJECT_ROOT": str(self.server.root),
            "GIT_HTTP_EXPORT_ALL": "1",
            "GIT_PROTOCOL": self.headers.get("Git-Protocol", ""),
            "HTTP_CONTENT_ENCODING": self.headers.get("Content-Encoding", ""),
            "CONTENT_TYPE": self.headers.get("Content-Type", ""),
            "REQUEST_METHOD": self.command,
            "PATH_INFO": path,
            "QUERY_STRING": query,
        }
        pipe = subprocess.PIPE
        with subprocess.Popen(["git", "http-backend"], env=env, stdin=pipe, stdout=pipe) as child:
            assert child.stdin and child.stdout
            child.stdin.write(body)
            child.stdin.close()
            reply = child.stdout.read()
            _, status, used = os.wait4(child.pid, 0)
            child.returncode = os.waitstatus_to_exitcode(status)
        self.server.cpu_seconds += used.ru_utime + used.ru_stime
        self.wfile.write(b"HTTP/1.0 %d\r\n%b" % (500 if child.returncode else 200, reply))

    do_POST = do_GET


class HttpBackend(HTTPServer):
    """Serves the repositories in `root`. `cpu_seconds` counts git alone, not this web server."""

    def __init__(self, root: Path) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.root = root
        self.cpu_seconds = 0.0

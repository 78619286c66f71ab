"""Servers that the harness starts on loopback, each behind a counting link."""

import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from gitmeta_bench import product, usage
from gitmeta_bench.link import Link
from gitmeta_bench.tools import Command, ToolError, direct_env

_START_SECONDS = 60


@dataclass(frozen=True)
class Server:
    pid: int
    port: int
    link: Link

    @property
    def url(self) -> str:
        """The address at which traffic is counted and shaped."""
        return self.link.url

    @property
    def direct_url(self) -> str:
        return f"http://127.0.0.1:{self.port}"

    def cpu_seconds(self) -> float:
        return usage.cpu_seconds(self.pid)


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


@contextmanager
def running(
    command: Command, is_ready: Callable[[], bool], seconds: float = _START_SECONDS
) -> Iterator[int]:
    """Start a program, wait until it is ready, and give its process id until the block ends."""
    words = [str(word) for word in command]
    with tempfile.TemporaryFile() as log:
        child = subprocess.Popen(
            words,
            env=direct_env(),
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            process_group=0,
        )
        try:
            deadline = time.monotonic() + seconds
            while not is_ready():
                if child.poll() is not None or time.monotonic() > deadline:
                    log.seek(0)
                    said = log.read().decode(errors="replace")
                    raise ToolError(f"{' '.join(words)} did not start:\n{said}")
                time.sleep(0.02)
            yield child.pid
        finally:
            with suppress(ProcessLookupError):
                os.killpg(child.pid, signal.SIGKILL)
            child.wait()


@contextmanager
def serving(command: Callable[[int], Command]) -> Iterator[Server]:
    """Run the server that `command` describes for a free port, until the block ends."""
    port = free_port()
    with running(command(port), lambda: _answers(port)) as pid, Link(port) as link:
        yield Server(pid, port, link)


def _answers(port: int) -> bool:
    """Whether a request gets a reply of any kind. gunicorn listens before its workers are up."""
    with suppress(OSError), socket.create_connection(("127.0.0.1", port), _START_SECONDS) as peer:
        peer.sendall(b"GET /healthz HTTP/1.0\r\nHost: 127.0.0.1\r\n\r\n")
        return bool(peer.recv(65536))
    return False


def file_server(folder: Path) -> AbstractContextManager[Server]:
    """An ordinary mirror of `folder`."""
    folder.mkdir(parents=True, exist_ok=True)
    return serving(
        lambda port: [sys.executable, "-m", "gitmeta_bench.fileserver", str(port), folder]
    )


def gitmeta_server(data: Path) -> AbstractContextManager[Server]:
    """`gitmeta serve` on a data folder."""
    data.mkdir(parents=True, exist_ok=True)
    return serving(lambda port: product.command(data, "serve", "--bind", f"127.0.0.1:{port}"))


def plain_nginx(folder: Path) -> AbstractContextManager[Server]:
    """nginx with its defaults, serving FOLDER/html. It knows nothing of gitmeta."""

    def command(port: int) -> Command:
        kinds = "client_body", "proxy", "fastcgi", "uwsgi", "scgi"
        temporary = " ".join(f"{kind}_temp_path temp;" for kind in kinds)
        (folder / "nginx.conf").write_text(
            "daemon off; master_process off; pid nginx.pid; events {}\n"
            f"http {{ access_log off; {temporary} server {{ listen 127.0.0.1:{port}; }} }}\n"
        )
        return ["nginx", "-e", "stderr", "-p", folder, "-c", "nginx.conf"]

    (folder / "html").mkdir(parents=True, exist_ok=True)
    return serving(command)

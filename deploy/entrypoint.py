"""The whole server: gunicorn, nginx in front of it, and the sync scheduler.

They start and stop together. If one of them ends, so does this, with status 1.
"""

import contextlib
import os
import resource
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from ipaddress import IPv4Network, IPv6Network, ip_network
from pathlib import Path
from typing import Any, NoReturn

import click

from gitmeta_cli.options import Command, pass_data
from gitmeta_cli.output import report_error
from gitmeta_format.errors import GitmetaError
from gitmeta_mirror.data import Data

Network = IPv4Network | IPv6Network

_GITMETA = Path(sys.executable).with_name("gitmeta")
_SOCKET = "gunicorn.sock"
_OPEN_FILES = 4096  # for each worker of nginx
_STOP_SECONDS = 9  # in all; a container engine waits for 10
_SIGNALS = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP)


class Processes(contextlib.AbstractContextManager["Processes"]):
    """Children that are stopped, the last one first, when the block ends."""

    def __init__(self) -> None:
        self._running: dict[int, tuple[str, subprocess.Popen[bytes], signal.Signals]] = {}

    def start(
        self, name: str, *command: object, stop: signal.Signals = signal.SIGTERM, **options: Any
    ) -> "subprocess.Popen[bytes]":
        process = subprocess.Popen([str(word) for word in command], **options)
        self._running[process.pid] = name, process, stop
        return process

    def reap(self, block: bool) -> None:
        """Collect a process that has ended. As process 1, this inherits orphans too."""
        pid, status = os.waitpid(-1, 0 if block else os.WNOHANG)
        if pid in self._running:
            code = os.waitstatus_to_exitcode(status)
            how = f"was killed by signal {-code}" if code < 0 else f"ended with status {code}"
            raise GitmetaError(f"{self._running.pop(pid)[0]} {how}")

    def __exit__(self, *_error: object) -> None:
        for number in _SIGNALS:
            signal.signal(number, signal.SIG_IGN)
        deadline = time.monotonic() + _STOP_SECONDS
        for _, process, stop in reversed(self._running.values()):
            process.send_signal(stop)
            try:
                process.wait(max(deadline - time.monotonic(), 0))
            except subprocess.TimeoutExpired:
                process.kill()
                process.wait()


def configure_nginx(
    folder: Path, data: Data, listen: str, rate: int, proxies: list[Network]
) -> None:
    """Fill the folder that the first comment of nginx.conf describes."""
    (folder / "nginx.conf").symlink_to(Path(__file__).resolve().with_name("nginx.conf"))
    (folder / "data").symlink_to(data.folder)
    (folder / "http.conf").write_text(
        f"upstream gitmeta {{ server unix:{_SOCKET}; }}\n"
        f"limit_req_zone $binary_remote_addr zone=service:10m rate={rate}r/s;\n"
        f"client_max_body_size {int(data.settings.server.request_bytes)};\n"
        + "".join(f"set_real_ip_from {network};\n" for network in proxies)
    )
    (folder / "server.conf").write_text(f"listen {listen};\n")


def _nginx_rights() -> str:
    """nginx keeps this user, also root, and takes the files that it needs or may have."""
    most_files = min(resource.getrlimit(resource.RLIMIT_NOFILE)[1], _OPEN_FILES)
    return f"worker_rlimit_nofile {most_files};" + ("user root;" if os.geteuid() == 0 else "")


def _answers(path: Path) -> bool:
    with contextlib.suppress(OSError), socket.socket(socket.AF_UNIX) as peer:
        peer.connect(str(path))
        peer.sendall(b"GET /healthz HTTP/1.0\r\nHost: localhost\r\n\r\n")
        return bool(peer.recv(65536))
    return False


def run(data: Data, listen: str, workers: int, rate: int, proxies: list[Network]) -> NoReturn:
    for number in _SIGNALS:
        signal.signal(number, lambda *_: sys.exit(0))
    gitmeta: list[object] = [_GITMETA, f"--data={data.folder}"]
    if data.settings_file and data.settings_file.exists():
        gitmeta.append(f"--config={data.settings_file}")
    with tempfile.TemporaryDirectory(prefix="gitmeta-") as name, Processes() as processes:
        folder = Path(name)
        configure_nginx(folder, data, listen, rate, proxies)
        serve = "serve", f"--bind=unix:{folder / _SOCKET}", f"--workers={workers}"
        processes.start("gunicorn", *gitmeta, *serve, stderr=subprocess.STDOUT)
        # Until then, a release that has become private is still marked as public.
        while not _answers(folder / _SOCKET):
            processes.reap(block=False)
            time.sleep(0.05)
        # nginx opens /dev/stdout by name, which fails on a socket or on another user's pipe.
        log = processes.start("the log", "cat", stdin=subprocess.PIPE, stop=signal.SIGCONT)
        assert log.stdin
        with log.stdin:
            nginx = "nginx", "-e", "stderr", "-p", folder, "-c", "nginx.conf", "-g", _nginx_rights()
            output = {"stdout": log.stdin, "stderr": log.stdin}
            processes.start("nginx", *nginx, stop=signal.SIGQUIT, cwd=folder, **output)
        if data.settings.channels or data.settings.server.primary:
            processes.start("the scheduler", *gitmeta, "sync", "--watch", stderr=subprocess.STDOUT)
        else:
            click.echo("no channel and no primary is set, so nothing is synced")
        while True:
            processes.reap(block=True)


def _address(text: str) -> str:
    host, _, port = text.rpartition(":")
    with contextlib.suppress(ValueError):
        address = ip_network(host.removeprefix("[").removesuffix("]")).network_address
        if 0 < int(port) < 65536 and "/" not in host and "%" not in host:
            return f"[{address}]:{int(port)}" if address.version == 6 else f"{address}:{int(port)}"
    raise click.BadParameter("expected an IP address and a port, such as 0.0.0.0:8080")


def _networks(text: str) -> list[Network]:
    if "%" in text:  # a zone, which may hold any text
        raise click.BadParameter("expected IP addresses or networks, such as 10.0.0.0/8")
    return [ip_network(word) for word in text.replace(",", " ").split()]


def _setting(name: str, default: object, type: Any, help: str) -> Callable[[Command], Command]:
    variable = f"GITMETA_{name.upper()}"
    shown: dict[str, Any] = {"show_default": True, "show_envvar": True}
    return click.option(
        f"--{name}", envvar=variable, default=default, type=type, help=help, **shown
    )


@click.command(help=__doc__)
@_setting("listen", "127.0.0.1:8080", _address, "Where nginx listens.")
@_setting("workers", 2, click.IntRange(1), "The number of gunicorn processes.")
@_setting("rate", 100, click.IntRange(1), "Requests a second from one address to gunicorn.")
@_setting("proxies", "127.0.0.1,::1", _networks, "Whose X-Forwarded-For is believed.")
@pass_data
def command(data: Data, listen: str, workers: int, rate: int, proxies: list[Network]) -> None:
    run(data, listen, workers, rate, proxies)


if __name__ == "__main__":
    try:
        command()
    except (GitmetaError, OSError) as error:
        report_error(error)
        sys.exit(1)

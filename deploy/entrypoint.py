"""The whole server: gunicorn, nginx in front of it, and the sync scheduler.

They start and stop together. If one of them ends, so does this, with status 1. SIGHUP makes
them read the settings again.
"""

import contextlib
import os
import queue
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
_FROM_SETTINGS = "settings.conf"  # the part of nginx's configuration that a reload can change
_OPEN_FILES = 8192  # for each worker of nginx
_STOP_SECONDS = 9  # in all; a container engine waits for 10
_STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT)


class Processes(contextlib.AbstractContextManager["Processes"]):
    """Children that are stopped, the last one first, when the block ends."""

    def __init__(self) -> None:
        self._running: dict[str, tuple[subprocess.Popen[bytes], signal.Signals]] = {}

    def start(
        self, name: str, *command: object, stop: signal.Signals = signal.SIGTERM, **options: Any
    ) -> "subprocess.Popen[bytes]":
        process = subprocess.Popen([str(word) for word in command], **options)
        self._running[name] = process, stop
        return process

    def hang_up(self, name: str) -> None:
        os.kill(self._running[name][0].pid, signal.SIGHUP)

    def stop(self, name: str, seconds: float = _STOP_SECONDS) -> None:
        """Stop the child of that name, if there is one, and kill it if it takes longer."""
        if name in self._running:
            process, number = self._running.pop(name)
            process.send_signal(number)
            try:
                process.wait(seconds)
            except subprocess.TimeoutExpired:
                process.kill()
                process.wait()

    def reap(self) -> None:
        """Collect the processes that have ended. As process 1, this inherits orphans too."""
        names = {process.pid: name for name, (process, _) in self._running.items()}
        while (ended := os.waitpid(-1, os.WNOHANG))[0]:
            if name := names.get(ended[0]):
                del self._running[name]
                code = os.waitstatus_to_exitcode(ended[1])
                how = f"was killed by signal {-code}" if code < 0 else f"ended with status {code}"
                raise GitmetaError(f"{name} {how}")

    def __exit__(self, *_error: object) -> None:
        for number in _STOP_SIGNALS:
            signal.signal(number, signal.SIG_IGN)
        deadline = time.monotonic() + _STOP_SECONDS
        for name in reversed(list(self._running)):
            self.stop(name, max(deadline - time.monotonic(), 0))


def configure_nginx(
    folder: Path, data: Data, listen: str, rate: int, proxies: list[Network]
) -> None:
    """Fill the folder that the first comment of nginx.conf describes."""
    (folder / "nginx.conf").symlink_to(Path(__file__).resolve().with_name("nginx.conf"))
    (folder / "data").symlink_to(data.folder)
    (folder / "http.conf").write_text(
        f"upstream gitmeta {{ server unix:{_SOCKET}; }}\n"
        f"limit_req_zone $binary_remote_addr zone=service:10m rate={rate}r/s;\n"
        + "".join(f"set_real_ip_from {network};\n" for network in proxies)
    )
    (folder / "server.conf").write_text(f"listen {listen};\ninclude {_FROM_SETTINGS};\n")
    _apply_settings_to_nginx(folder, data)


def _apply_settings_to_nginx(folder: Path, data: Data) -> None:
    limit = int(data.settings.server.request_bytes)
    (folder / _FROM_SETTINGS).write_text(f"client_max_body_size {limit};\n")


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
    signals: queue.SimpleQueue[int] = queue.SimpleQueue()
    for number in _STOP_SIGNALS:
        signal.signal(number, lambda *_: sys.exit(0))
    for number in (signal.SIGHUP, signal.SIGCHLD):
        signal.signal(number, lambda received, _: signals.put(received))
    with tempfile.TemporaryDirectory(prefix="gitmeta-") as name, Processes() as processes:
        folder = Path(name)
        configure_nginx(folder, data, listen, rate, proxies)
        _start_gunicorn(processes, folder, data, workers)
        _start_nginx(processes, folder)
        _start_scheduler(processes, data)
        while True:
            received = signals.get()
            processes.reap()
            if received == signal.SIGHUP:
                data = _reload(processes, folder, data)


def _gitmeta(data: Data) -> list[object]:
    command: list[object] = [_GITMETA, f"--data={data.folder}"]
    if data.settings_file and data.settings_file.exists():
        command.append(f"--config={data.settings_file}")
    return command


def _start_gunicorn(processes: Processes, folder: Path, data: Data, workers: int) -> None:
    serve = "serve", f"--bind=unix:{folder / _SOCKET}", f"--workers={workers}"
    processes.start("gunicorn", *_gitmeta(data), *serve, stderr=subprocess.STDOUT)
    # Until then, a release that has become private is still marked as public.
    while not _answers(folder / _SOCKET):
        processes.reap()
        time.sleep(0.05)


def _start_nginx(processes: Processes, folder: Path) -> None:
    # nginx opens /dev/stdout by name, which fails on a socket or on another user's pipe.
    log = processes.start("the log", "cat", stdin=subprocess.PIPE, stop=signal.SIGCONT)
    assert log.stdin
    with log.stdin:
        nginx = "nginx", "-e", "stderr", "-p", folder, "-c", "nginx.conf", "-g", _nginx_rights()
        output = {"stdout": log.stdin, "stderr": log.stdin}
        processes.start("nginx", *nginx, stop=signal.SIGQUIT, cwd=folder, **output)


def _start_scheduler(processes: Processes, data: Data) -> None:
    settings = data.settings
    if settings.channels or settings.trees or settings.server.primary:
        watch = *_gitmeta(data), "sync", "--watch"
        processes.start("the scheduler", *watch, stderr=subprocess.STDOUT)
    else:
        click.echo("no channel, tree or primary is set, so nothing is synced")


def _reload(processes: Processes, folder: Path, old: Data) -> Data:
    """Returns the data with the settings that apply from now on."""
    try:
        data = old.reopen()
    except (GitmetaError, OSError) as error:
        report_error(f"the settings stay as they were: {error}")
        return old
    processes.hang_up("gunicorn")
    if data.settings.server.request_bytes != old.settings.server.request_bytes:
        _apply_settings_to_nginx(folder, data)
        processes.hang_up("nginx")
    if data.settings != old.settings:  # it may now be needed for the first time, or no longer
        processes.stop("the scheduler")
        _start_scheduler(processes, data)
    return data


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

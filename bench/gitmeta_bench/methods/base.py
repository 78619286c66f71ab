"""What the harness needs from a method."""

import sys
from abc import ABC, abstractmethod
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from gitmeta_bench import servers, usage
from gitmeta_bench.results import Cost, Packages
from gitmeta_bench.series import Series, Snapshot
from gitmeta_bench.servers import Server
from gitmeta_bench.tools import Command
from gitmeta_format.errors import GitmetaError


class WrongResult(GitmetaError):
    """A client did not do what was to be measured, so its figures mean nothing."""


@dataclass
class Client:
    folder: Path
    has: Snapshot | None = None


def download_command(url: str, names: list[str]) -> Command:
    return [sys.executable, "-m", "gitmeta_bench.download", url, *names]


def measure_transfer(server: Server, commands: list[Command], cwd: Path, label: str) -> Cost:
    """Run client commands one after the other, and count what they cost on both sides."""
    cwd.mkdir(parents=True, exist_ok=True)
    server.link.take()
    before = server.cpu_seconds()
    used = usage.Usage()
    for command in commands:
        used = used.then(usage.measure(command, cwd=cwd))
    return Cost.of(label, server.link.take(), used, max(0, server.cpu_seconds() - before))


class Method(ABC):
    """A server that offers one snapshot at a time from `site`, and the commands of its clients."""

    # Whether the server must see even the snapshots that no client asks for.
    keeps_history: ClassVar[bool] = False

    def __init__(self, site: Path, server: Server, types: tuple[str, ...]) -> None:
        self.site = site
        self.server = server
        self.types = types

    @staticmethod
    def serve(site: Path) -> AbstractContextManager[Server]:
        return servers.file_server(site)

    @staticmethod
    def unavailable(series: Series) -> str | None:
        """Why this method cannot be measured here, if it cannot."""
        return None

    @abstractmethod
    def publish(self, snapshot: Snapshot) -> None:
        """Make this the snapshot that the server offers."""

    @abstractmethod
    def commands(self, client: Client, snapshot: Snapshot) -> list[Command]:
        """What a client runs in its folder to get the published snapshot."""

    @abstractmethod
    def settle(self, client: Client, snapshot: Snapshot) -> None:
        """Check what the commands left, and drop what the client no longer needs."""

    def packages(self, scratch: Path) -> Packages | None:
        """The cost of the last update's packages, for a method that changes it."""
        return None

    def fetch(self, client: Client, snapshot: Snapshot) -> Cost:
        commands = self.commands(client, snapshot)
        cost = measure_transfer(self.server, commands, client.folder, snapshot.label)
        self.settle(client, snapshot)
        client.has = snapshot
        return cost


def keep_only(folder: Path, names: set[str]) -> None:
    for path in folder.iterdir():
        if path.name not in names:
            path.unlink()

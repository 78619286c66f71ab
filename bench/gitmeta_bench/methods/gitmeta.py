"""gitmeta: the real client against the real service."""

from contextlib import AbstractContextManager
from pathlib import Path

from gitmeta_bench import product, servers
from gitmeta_bench.methods.base import Client, Method, WrongResult
from gitmeta_bench.series import Snapshot
from gitmeta_bench.servers import Server
from gitmeta_bench.tools import Command
from gitmeta_mirror.data import Data
from gitmeta_mirror.static.publish import publish


class Gitmeta(Method):
    """As it comes: static delta files where they serve, else smart HTTP."""

    keeps_history = True
    transport = "auto"

    @staticmethod
    def serve(site: Path) -> AbstractContextManager[Server]:
        return servers.gitmeta_server(site)

    def publish(self, snapshot: Snapshot) -> None:
        product.sync(self.site, snapshot, static=self.transport != "git")

    def commands(self, client: Client, snapshot: Snapshot) -> list[Command]:
        return [product.pull_command(self.server.url, client.folder, self.types, self.transport)]

    def settle(self, client: Client, snapshot: Snapshot) -> None:
        pulled = Snapshot(client.folder).repomd.records
        for type, record in snapshot.repomd.wanted(self.types).items():
            got = pulled.get(type)
            expected = {record.checksum, record.open_checksum} - {None}
            if not got or not expected & {got.checksum, got.open_checksum}:
                raise WrongResult(f"the client's {type} is not that of snapshot {snapshot.label}")


class GitmetaSmartHttp(Gitmeta):
    """A server without static files: every pull is a depth-1 `git fetch`."""

    transport = "git"


class GitmetaStatic(Gitmeta):
    """An ordinary mirror, without git, that serves what `gitmeta publish` wrote."""

    transport = "static"

    @staticmethod
    def serve(site: Path) -> AbstractContextManager[Server]:
        return servers.file_server(site)

    def publish(self, snapshot: Snapshot) -> None:
        data = self.site.with_name("data")
        product.sync(data, snapshot)
        publish(Data(data), self.site)

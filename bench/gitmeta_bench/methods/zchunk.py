"""zchunk as Fedora uses it: the client fetches a file's header, then the chunks that it lacks."""

import filecmp
from pathlib import Path

from gitmeta_bench import tools, zck
from gitmeta_bench.methods.base import Client, Method, WrongResult, keep_only
from gitmeta_bench.series import Series, Snapshot
from gitmeta_bench.servers import Server
from gitmeta_bench.tools import Command
from gitmeta_format.repomd import Record


def _name(record: Record) -> str:
    return f"{(record.open_checksum or record.checksum).digest}-{record.type}.zck"


class Zchunk(Method):
    def __init__(self, site: Path, server: Server, types: tuple[str, ...]) -> None:
        super().__init__(site, server, types)
        self._writer = zck.ZckWriter()

    @staticmethod
    def unavailable(series: Series) -> str | None:
        return tools.missing(*zck.TOOLS)

    def publish(self, snapshot: Snapshot) -> None:
        keep_only(self.site, set())
        names = self._names(snapshot)
        self._writer.write(snapshot, {type: self.site / name for type, name in names.items()})

    def commands(self, client: Client, snapshot: Snapshot) -> list[Command]:
        old = self._names(client.has) if client.has else {}
        return [
            [
                "zckdl",
                "--fail-no-ranges",
                *(["-s", old[type]] if type in old else []),
                f"{self.server.url}/{name}",
            ]
            for type, name in self._names(snapshot).items()
            if old.get(type) != name
        ]

    def settle(self, client: Client, snapshot: Snapshot) -> None:
        names = set(self._names(snapshot).values())
        for name in names:
            if not filecmp.cmp(client.folder / name, self.site / name, shallow=False):
                raise WrongResult(f"zckdl's {name} differs from the server's")
        keep_only(client.folder, names)

    def _names(self, snapshot: Snapshot) -> dict[str, str]:
        return {type: _name(record) for type, record in snapshot.repomd.wanted(self.types).items()}

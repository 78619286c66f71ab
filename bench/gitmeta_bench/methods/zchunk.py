"""zchunk as Fedora uses it: the client fetches a file's header, then the chunks that it lacks."""

import filecmp
from pathlib import Path

from gitmeta_bench import tools, zck
from gitmeta_bench.methods.base import Client, Method, WrongResult, keep_only
from gitmeta_bench.records import PACKAGE_TYPES
from gitmeta_bench.series import Series, Snapshot
from gitmeta_bench.servers import Server
from gitmeta_bench.tools import Command
from gitmeta_format.repomd import Record

_FEWEST_CHUNKS_TO_TRAIN_ON = 32


def _name(record: Record) -> str:
    return f"{(record.open_checksum or record.checksum).digest}-{record.type}.zck"


class Zchunk(Method):
    """Each dictionary is trained on the first snapshot and then kept, as it is for a release."""

    def __init__(self, site: Path, server: Server, types: tuple[str, ...]) -> None:
        super().__init__(site, server, types)
        self._dictionaries: dict[str, bytes] = {}

    @staticmethod
    def unavailable(series: Series) -> str | None:
        return tools.missing(*zck.TOOLS)

    def publish(self, snapshot: Snapshot) -> None:
        keep_only(self.site, set())
        has_primary = "primary" in snapshot.repomd.records
        sources = zck.source_rpms(snapshot.read("primary") if has_primary else [])
        for type, name in self._names(snapshot).items():
            path = self.site / name
            if type not in PACKAGE_TYPES:
                zck.write_zck(path, snapshot.read(type), cut=False)
                continue
            if type not in self._dictionaries:
                count = zck.write_zck(
                    path, zck.by_source_rpm(snapshot.read(type), sources), cut=True
                )
                enough = count >= _FEWEST_CHUNKS_TO_TRAIN_ON
                self._dictionaries[type] = zck.train_dictionary(path) if enough else b""
            chunks = zck.by_source_rpm(snapshot.read(type), sources)
            zck.write_zck(path, chunks, cut=True, dictionary=self._dictionaries[type])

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

"""What dnf does today: when repomd.xml changes, it downloads every file again."""

import shutil
from pathlib import Path

from gitmeta_bench.methods.base import Client, Method, download_command, keep_only
from gitmeta_bench.series import Snapshot
from gitmeta_bench.tools import Command
from gitmeta_format.repomd import Record


class Full(Method):
    offered: list[Record]

    def publish(self, snapshot: Snapshot) -> None:
        keep_only(self.site, set())
        self.offered = []
        for record in snapshot.downloads(self.types):
            self.offer(record, snapshot.path(record))

    def offer(self, record: Record, source: Path) -> None:
        shutil.copyfile(source, self.site / source.name)
        self.offered.append(record._replace(href=source.name))

    def commands(self, client: Client, snapshot: Snapshot) -> list[Command]:
        if client.has and client.has.repomd.raw == snapshot.repomd.raw:
            return []
        names = [f"{record.href}={record.checksum}" for record in self.offered]
        return [download_command(self.server.url, names)]

    def settle(self, client: Client, snapshot: Snapshot) -> None:
        keep_only(client.folder, {record.href for record in self.offered})

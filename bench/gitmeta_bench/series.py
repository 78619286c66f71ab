"""What the harness measures on: the snapshots of one repository, oldest first."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Literal
from urllib.parse import unquote

from gitmeta_format.compression.reading import decompressed
from gitmeta_format.errors import BadData, UsageError
from gitmeta_format.repomd import REPOMD_PATH, Record, Repomd, parse_repomd

Kind = Literal["folder", "channel", "replay", "generated", "copies"]


def downloads(repomd: Repomd, types: tuple[str, ...]) -> dict[str, Record]:
    """The file that plain dnf downloads for each of these types. It prefers compressed comps."""
    wanted = repomd.wanted(types)
    if "group" in wanted and "group_gz" in repomd.records:
        wanted["group"] = repomd.records["group_gz"]
    return wanted


@dataclass(frozen=True)
class Snapshot:
    """A folder that holds repodata/."""

    folder: Path

    @property
    def label(self) -> str:
        return self.folder.name

    @cached_property
    def repomd(self) -> Repomd:
        path = self.folder / REPOMD_PATH
        try:
            return parse_repomd(path.read_bytes())
        except BadData as error:
            raise BadData(f"{path}: {error}") from error

    def path(self, record: Record) -> Path:
        path = self.folder / unquote(record.href)
        if not path.is_file():
            raise BadData(f"{self.folder} lacks {record.href}, which its repomd.xml lists")
        return path

    def read(self, type: str) -> Iterator[bytes]:
        """One metadata file, decompressed."""
        return decompressed(self.path(self.repomd.records[type]))

    def downloads(self, types: tuple[str, ...]) -> list[Record]:
        return list(downloads(self.repomd, types).values())


@dataclass(frozen=True)
class Series:
    kind: Kind
    source: str
    snapshots: tuple[Snapshot, ...]
    types: tuple[str, ...]

    def __post_init__(self) -> None:
        if len(self.snapshots) < 2:
            raise UsageError(
                f"an update takes two snapshots, and {self.source} gives {len(self.snapshots)}"
            )
        for snapshot in self.snapshots:
            if not snapshot.downloads(self.types):
                raise UsageError(f"{snapshot.folder} has none of the types {', '.join(self.types)}")
            for record in snapshot.downloads(self.types):
                snapshot.path(record)

    @property
    def newest(self) -> Snapshot:
        return self.snapshots[-1]

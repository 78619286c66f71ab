"""The names that releases and channels had before they were renamed, which go on working."""

import json
import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from gitmeta_format import files
from gitmeta_format.errors import Damaged

RENAMES_FILE = "renames.json"
_T = TypeVar("_T")


@dataclass(frozen=True)
class Renames:
    """Today's name for each former `RELEASE` and `RELEASE/CHANNEL`.

    A former channel is listed under today's name of its release.
    """

    table: Mapping[str, str]

    def current(self, name: str) -> str:
        """Today's name for `RELEASE` or `RELEASE/CHANNEL`; most often, the same."""
        release, slash, channel = name.partition("/")
        name = self.table.get(release, release) + slash + channel
        return self.table.get(name, name)

    def former(self, name: str) -> list[str]:
        """The names that lead to `name`. For a channel, only those within its present release."""
        return [old for old, new in self.table.items() if new == name]

    def leading_to(self, release: str) -> dict[str, str]:
        """The part of the table that concerns a release and its channels."""
        return {old: new for old, new in self.table.items() if new.partition("/")[0] == release}

    def applied_to(self, tables: Mapping[str, _T]) -> dict[str, _T]:
        """The tables under today's names. One that has today's name already wins."""
        moved = {self.current(name): table for name, table in tables.items()}
        return moved | {name: table for name, table in tables.items() if name in moved}

    def adding(self, old: str, new: str) -> "Renames":
        follow = Renames({old: new}).current
        table = {
            (follow(former) if "/" in former else former): follow(now)
            for former, now in {**self.table, old: new}.items()
            if former not in (old, new)
        }
        return Renames(table | {old: new})

    def without(self, name: str) -> "Renames":
        """With neither `name`, nor what leads to it or to one of its channels."""
        return Renames(
            {
                old: new
                for old, new in self.table.items()
                if name not in (old, new, new.partition("/")[0])
            }
        )


def read_renames(data_folder: Path) -> Renames:
    try:
        return Renames(dict(json.loads((data_folder / RENAMES_FILE).read_bytes())))
    except FileNotFoundError:
        return Renames({})
    except (ValueError, TypeError) as error:
        # Going on without it could serve a renamed private release to everyone.
        raise Damaged(f"{RENAMES_FILE} in the data folder cannot be read: {error}") from None


def write_renames(data_folder: Path, renames: Renames) -> None:
    """Replace renames.json. The caller holds the names lock."""
    if renames != read_renames(data_folder):
        with files.replacing(data_folder / RENAMES_FILE) as file:
            file.write(json.dumps(renames.table, indent=1).encode())
            file.flush()
            os.fsync(file.fileno())

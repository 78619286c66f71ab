"""A series that is already on disk."""

import re
from pathlib import Path

from gitmeta_bench.series import Series, Snapshot
from gitmeta_format.errors import UsageError
from gitmeta_format.repomd import REPOMD_PATH

# The generator leaves this file, so that a report never passes its series off as real.
GENERATED_NOTE = "generated.txt"


def _natural(path: Path) -> list[str]:
    """Puts day9 before day10."""
    return [part.zfill(20) if part.isdigit() else part for part in re.split(r"(\d+)", path.name)]


def read_folder(folder: Path, count: int | None, types: tuple[str, ...]) -> Series:
    """The last `count` snapshots in `folder`, in the order of their names; None takes all."""
    if not folder.is_dir():
        raise UsageError(f"{folder} is not a folder")
    if (folder / REPOMD_PATH).exists():
        raise UsageError(f"{folder} is one repository, not a series of them: use --replay")
    found = [path for path in folder.absolute().iterdir() if (path / REPOMD_PATH).exists()]
    if not found:
        raise UsageError(f"{folder} holds no snapshot: expected folders with {REPOMD_PATH}")
    snapshots = tuple(map(Snapshot, sorted(found, key=_natural)[-count if count else 0 :]))
    if (note := folder / GENERATED_NOTE).exists():
        return Series("generated", note.read_text().strip(), snapshots, types)
    return Series("folder", str(folder), snapshots, types)

"""Keeping a release small, and removing it."""

import contextlib
import shutil
import time
from pathlib import Path

from gitmeta_format import files
from gitmeta_format.errors import UsageError
from gitmeta_format.limits import MIB
from gitmeta_mirror.data import Data
from gitmeta_mirror.store.gitcmd import run_git
from gitmeta_mirror.store.release import Release

_LOOSE_SHARE = 0.75  # of the packed size
_LOOSE_FLOOR_BYTES = MIB
_MOST_PACKS = 20  # a replica gains one with each large fetch
_FINAL_INDEX_BYTES = 20_000 * 28  # a pack of this many objects is never repacked again


def needs_repack(release: Release) -> bool:
    objects = release.git_dir / "objects"
    packs = list(objects.glob("pack/*.pack"))
    loose, packed = _disk_bytes(list(objects.glob("??/*"))), _disk_bytes(packs)
    open_packs = sum(not pack.with_suffix(".keep").exists() for pack in packs)
    return loose > max(_LOOSE_FLOOR_BYTES, _LOOSE_SHARE * packed) or open_packs > _MOST_PACKS


def _disk_bytes(paths: list[Path]) -> int:
    total = 0
    for path in paths:
        with contextlib.suppress(FileNotFoundError):  # another process is repacking
            total += path.stat().st_blocks * 512
    return total


def repack(release: Release) -> None:
    """Safe while the release is served and synced. The caller holds the upkeep lock."""
    with contextlib.suppress(BlockingIOError), files.locked(release.folder, wait=False):
        _sweep(release)
    with release.writing():
        # History only grows, so what is packed stays reachable, and a sync may rely on it.
        # Without -f, git pairs a shard with a stranger whenever its last version is a delta
        # already, and the pack grows five times as large. With it, the work grows with the
        # history, until a .keep file sets that part aside.
        options = "-a", "-d", "-f", "-q", "-n", "--no-write-bitmap-index", "--window=5"
        run_git(release.git_dir, "repack", *options)
        for index in release.git_dir.glob("objects/pack/pack-*.idx"):
            if index.stat().st_size > _FINAL_INDEX_BYTES:
                index.with_suffix(".keep").touch()


def _sweep(release: Release) -> None:
    """Remove what failed syncs and crashes left. Nothing else may be writing."""
    run_git(release.git_dir, "prune", "--expire=now")
    for pattern in ("*.git/objects/tmp_*", "*.git/objects/pack/.tmp-*", "static/*/**/.tmp-*"):
        for path in release.folder.glob(pattern):
            files.remove(path)


def retire(data: Data, name: str) -> None:
    """Delete a release with all that was derived from it."""
    release = data.release(name)
    if configured := [c for c in data.settings.channels if c.startswith(f"{name}/")]:
        raise UsageError(
            f"the settings still list {', '.join(configured)}; remove that first, "
            "or the next sync would bring the release back"
        )
    with files.locked(release.folder):
        release.folder.rename(release.folder.with_name(f".retired-{name}-{time.time_ns()}"))
    for folder in release.folder.parent.glob(".retired-*"):
        shutil.rmtree(folder)

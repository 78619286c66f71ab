"""Keeping a release's git repository small."""

import contextlib
import logging
from pathlib import Path

from gitmeta_format import files
from gitmeta_format.errors import Damaged
from gitmeta_format.limits import MIB
from gitmeta_mirror.data import Data
from gitmeta_mirror.store.gitcmd import run_git
from gitmeta_mirror.store.release import Release
from gitmeta_mirror.store.tags import require_tags

_LOOSE_SHARE = 0.75  # of the packed size
_LOOSE_FLOOR_BYTES = MIB
_MOST_PACKS = 20  # a replica gains one with each large fetch
_FINAL_INDEX_BYTES = 20_000 * 28  # a pack of this many objects is never repacked again
_log = logging.getLogger(__name__)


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


def upkeep_lock(data: Data) -> contextlib.AbstractContextManager[None]:
    """Lock the data folder for upkeep.

    One process at a time makes a base or repacks. Take it before any lock of a channel.
    """
    return files.locked(data.folder / "upkeep.lock")


def repack(release: Release) -> None:
    """Safe while the release is served and synced. The caller holds the upkeep lock."""
    try:
        _require_record(release)
    except Damaged as error:
        _log.warning("%s is not repacked: %s", release.name, error)
        return
    with contextlib.suppress(BlockingIOError), files.locked(release.folder, wait=False):
        _sweep(release)
    with release.writing():
        # A sync relies on any object that it has found, also one that no ref leads to.
        _repack(release, "--keep-unreachable")


def drop_unreachable(release: Release) -> None:
    """Free the room of a retired channel. The caller is alone with the release."""
    with files.locked(release.folder):
        _require_record(release)
        _sweep(release)
        _repack(release)


def _require_record(release: Release) -> None:
    """What a lost ref led to looks like garbage to git, and is all that can bring it back."""
    release.require_whole()
    require_tags(release)


def _repack(release: Release, *options: str) -> None:
    # Without -f, git pairs a shard with a stranger whenever its last version is a delta already,
    # and the pack grows five times as large. With it, the work grows with the history, until a
    # .keep file sets that part aside.
    options += "-a", "-d", "-f", "-q", "-n", "--no-write-bitmap-index", "--window=5"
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

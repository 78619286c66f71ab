"""Verifying a channel's whole history, and making again all that is derived from it."""

import collections
import lzma
from dataclasses import dataclass

from gitmeta_format import files
from gitmeta_format.errors import BadData
from gitmeta_format.limits import CHUNK_BYTES
from gitmeta_format.repodata import joined
from gitmeta_format.repomd import DNF_TYPES
from gitmeta_mirror.data import Data
from gitmeta_mirror.jobs import derive
from gitmeta_mirror.progress import Progress, no_progress
from gitmeta_mirror.repos import kept_packages
from gitmeta_mirror.store.release import Channel, Snapshot
from gitmeta_mirror.store.views import update_views


@dataclass(frozen=True)
class Report:
    snapshots: int
    problems: list[str]  # damage to the record itself, which only a backup or a replica can mend


def check(data: Data, channel: Channel, progress: Progress = no_progress) -> Report:
    count, problems = 0, []
    verified: set[object] = set()
    for count, snapshot in enumerate(channel.history(), 1):
        progress(f"check {channel.name}", count, count + snapshot.sequence - 1)
        try:
            verify_snapshot(channel, snapshot, verified)
        except BadData as error:
            problems.append(f"snapshot {snapshot.id}: {error}")
    if not problems:
        with channel.lock("sync"):
            update_views(channel, rebuild=True)
            _remove_damaged_packs(channel)
            derive.update(data, channel, rebuild=True)
        derive.maintain(data, channel, progress=progress)
        problems += kept_packages.remove_damaged(channel)
    return Report(count, problems)


def verify_snapshot(channel: Channel, snapshot: Snapshot, verified: set[object]) -> None:
    tree = channel.tree(snapshot)
    if tree.repomd.sha256 != snapshot.repomd:
        raise BadData("its repomd.xml is not the one that its commit names")
    for type in {*tree.types, *tree.repomd.wanted(DNF_TYPES)}:
        file = tree.folder_id(type), tree.repomd.records[type]
        if file not in verified:
            collections.deque(joined(tree, type), maxlen=0)
            verified.add(file)


def _remove_damaged_packs(channel: Channel) -> None:
    for path in (channel.release.static / channel.name.channel).glob("*/packs/*.xz"):
        try:
            with lzma.open(path) as pack:
                while pack.read(CHUNK_BYTES):
                    pass
        except (lzma.LZMAError, EOFError, FileNotFoundError):
            files.remove(path)

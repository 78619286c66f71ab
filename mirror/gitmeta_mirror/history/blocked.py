"""Which packages of some snapshots are blocked."""

import re
from collections.abc import Collection, Mapping

from gitmeta_mirror.history.indexer import current_index
from gitmeta_mirror.rpm.changes import Package
from gitmeta_mirror.store.blocks import Block, block_of
from gitmeta_mirror.store.release import Release, Snapshot

Blocked = dict[tuple[str, Package], Block]  # by a channel's name and a package


def blocked_packages(
    release: Release, snapshots: Mapping[str, Snapshot], blocks: Collection[Block]
) -> Blocked:
    starts, found = {re.split(r"[-*?[]", block.glob)[0] for block in blocks}, {}
    for name, snapshot in sorted(snapshots.items()) if blocks else ():
        with current_index(release.channel(name)) as index:
            at = index.number(snapshot)
            for package in (p for start in sorted(starts) for p in index.named_from(at, start)):
                if block := block_of(blocks, package.nevra):
                    found[name, package] = block
    return found


def nevras_of(blocked: Blocked) -> list[str]:
    return sorted({package.nevra for _, package in blocked})

"""Keeping a slice for good, as curated snapshots that a lock can name."""

from collections.abc import Mapping

from gitmeta_format.checksum import sha256
from gitmeta_format.text import printable
from gitmeta_mirror.data import Data
from gitmeta_mirror.fleet.rewrite import own_signature
from gitmeta_mirror.slices.cutting import chosen_channels, cut
from gitmeta_mirror.slices.request import SliceRequest
from gitmeta_mirror.store.curated import commit_curated
from gitmeta_mirror.store.release import Release, Snapshot


def commit_slice(
    data: Data, release: Release, snapshots: Mapping[str, Snapshot], request: SliceRequest
) -> dict[str, Snapshot]:
    """Commit a slice as curated snapshots.

    Equal arguments give equal ids. Hold `writing` until a tag names the result.
    """
    snapshots = chosen_channels(snapshots, request, release.name)
    summary = printable(f"a slice for {', '.join(request.install) or 'an image'}")[:200]
    committed = {}
    for name, part in cut(data, release, snapshots, request, release.name).parts.items():
        tree = release.write_snapshot_tree(
            part.repomd, part.folders, own_signature(data, part.repomd)
        )
        channel, repomd = release.channel(name), sha256(part.repomd)
        committed[name] = commit_curated(
            channel, snapshots[name], tree, repomd, part.packages, summary
        )
    return committed

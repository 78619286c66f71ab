"""Curated snapshots: what holds and picks make of an upstream snapshot.

Each is a commit off the channel's branch, so upstream's history stays upstream's. Its parent is
the snapshot that it is based on, and it has that one's sequence number.
"""

from gitmeta_mirror.store.release import Channel, Snapshot

_MARK = "Curated: "  # starts the summary of a curated snapshot, and of no other


def is_curated(snapshot: Snapshot) -> bool:
    return snapshot.summary.startswith(_MARK)


def curated_ref(channel: Channel, id: str = "") -> str:
    return f"refs/curated/{channel.name.channel}/{id}"


def curated_snapshots(channel: Channel, id_start: str = "") -> list[Snapshot]:
    """The channel's curated snapshots, or those whose id starts with `id_start`."""
    ids = channel.release.refs.names(curated_ref(channel))
    return [channel.snapshot(id) for id in ids if id.startswith(id_start)]


def upstream_of(channel: Channel, snapshot: Snapshot) -> Snapshot:
    """The snapshot on the channel's branch that this one is, or is based on."""
    is_based = is_curated(snapshot) and snapshot.parent
    return channel.snapshot(snapshot.parent or "") if is_based else snapshot


def commit_curated(
    channel: Channel, base: Snapshot, tree: str, repomd: str, packages: int, summary: str
) -> Snapshot:
    """Commit a curated snapshot, without a ref. It has its base's time, so its id never varies."""
    origin = upstream_of(channel, base)
    message = (
        f"{_MARK}{summary}\n\nSequence: {origin.sequence}\n"
        f"Repomd-SHA256: {repomd}\nPackages: {packages}\n"
    )
    return channel.snapshot(channel.release.write_commit(tree, origin.id, message, origin.time))


def snapshot_ids(channel: Channel) -> set[str]:
    """The ids of all the channel's snapshots, curated ones included."""
    curated = channel.release.refs.names(curated_ref(channel))
    return {*curated, *(snapshot.id for snapshot in channel.history())}

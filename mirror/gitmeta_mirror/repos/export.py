"""Writing a snapshot back as an ordinary repository."""

from pathlib import Path

from gitmeta_format import files
from gitmeta_format.repodata import RepodataWriter
from gitmeta_mirror.store.release import Channel, Snapshot

_GZIP_LEVEL = 6


def export(channel: Channel, snapshot: Snapshot, folder: Path) -> None:
    """Write folder/repodata, verified against upstream's repomd.xml. Packages are not written."""
    tree = channel.tree(snapshot)
    folder.mkdir(parents=True, exist_ok=True)
    with files.locked(folder), RepodataWriter(folder / "repodata", tree, _GZIP_LEVEL) as writer:
        writer.add(tree.types)
        writer.finish()

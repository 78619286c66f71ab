"""The history of a mirrored channel, written out and compressed again as upstream had it."""

from itertools import islice
from pathlib import Path

from gitmeta_bench import repodata
from gitmeta_bench.series import Series, Snapshot, downloads
from gitmeta_format import files
from gitmeta_format.compression.reading import decompressed
from gitmeta_format.names import ChannelName
from gitmeta_format.repodata import joined
from gitmeta_format.tree import SnapshotTree
from gitmeta_mirror.data import Data


def read_channel(
    data: Data, name: ChannelName, count: int, types: tuple[str, ...], out: Path
) -> Series:
    channel = data.channel(name)
    snapshots = [
        _write(channel.tree(snapshot), types, out / f"{snapshot.time:%Y-%m-%d}-{snapshot.id[:10]}")
        for snapshot in islice(channel.history(), count)
    ]
    return Series("channel", str(name), tuple(reversed(snapshots)), types)


def _write(tree: SnapshotTree, types: tuple[str, ...], folder: Path) -> Snapshot:
    records = []
    for type, record in downloads(tree.repomd, types).items():
        if type not in tree.types:  # Upstream listed it without having it.
            continue
        # A file that was stored verbatim is still compressed.
        with files.temporary(folder) as stored:
            with stored.open("wb") as file:
                file.writelines(joined(tree, type))
            suffix, time = repodata.suffix_like(record), record.timestamp or 0
            records.append(repodata.write_file(folder, type, suffix, decompressed(stored), time))
    return repodata.write_repomd(folder, records)

"""Moving one channel's tag to a snapshot that the caller has found already."""

from gitmeta_mirror.data import Data
from gitmeta_mirror.fleet import tagging
from gitmeta_mirror.store.release import Channel, Snapshot


def move_tag(
    data: Data, channel: Channel, tag: str, snapshot: Snapshot | None, note: str = "", by: str = ""
) -> tagging.Effect:
    """Create, move or, without a snapshot, delete a tag."""
    how, name = tagging.How(by, note), channel.name.channel
    if snapshot is None:
        return tagging.delete(data, channel.release, tag, how, name)
    return tagging.move(data, channel.release, tag, snapshot.id, how, name)

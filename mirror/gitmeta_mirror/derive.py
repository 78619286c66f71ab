"""Everything that follows from a channel's branch. Each step also repairs what a crash left."""

from gitmeta_format import files
from gitmeta_mirror import bases, kept, staticsite, upkeep
from gitmeta_mirror.data import Data
from gitmeta_mirror.indexer import update_index
from gitmeta_mirror.store import Channel
from gitmeta_mirror.tags import repair_tags
from gitmeta_mirror.upstream import Progress, no_progress
from gitmeta_mirror.views import update_views


def update(data: Data, channel: Channel, static: bool = True, rebuild: bool = False) -> None:
    """The quick part. Clients wait for all but the index. The caller holds the sync lock."""
    update_views(channel)
    repair_tags(channel)
    staticsite.update_site(data, channel, packs=static)
    update_index(channel, rebuild)


def maintain(
    data: Data, channel: Channel, static: bool = True, progress: Progress = no_progress
) -> None:
    """The slow part, done while the snapshot is already served, by one channel at a time."""
    kept.prune_if_due(data, channel.release)
    if not (upkeep.needs_repack(channel.release) or (static and bases.needs_base(channel))):
        return
    with files.locked(data.folder / "upkeep.lock"):
        if static and bases.needs_base(channel):
            bases.make_base(channel, progress)
            staticsite.update_site(data, channel)
        if upkeep.needs_repack(channel.release):
            progress("repack", 0, None)
            upkeep.repack(channel.release)

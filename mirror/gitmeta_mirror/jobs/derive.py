"""Everything that follows from a channel's branch. Each step also repairs what a crash left."""

from gitmeta_mirror.data import Data
from gitmeta_mirror.history.indexer import update_index
from gitmeta_mirror.jobs import upkeep
from gitmeta_mirror.progress import Progress, no_progress
from gitmeta_mirror.repos import kept_packages
from gitmeta_mirror.static import bases, site
from gitmeta_mirror.store.release import Channel
from gitmeta_mirror.store.tags import repair_tags
from gitmeta_mirror.store.views import update_views


def update(data: Data, channel: Channel, static: bool = True) -> None:
    """The quick part. Clients wait for all but the index. The caller holds the sync lock."""
    update_views(channel)
    repair_tags(channel)
    site.update_site(data, channel, packs=static)
    update_index(channel)


def maintain(
    data: Data, channel: Channel, static: bool = True, progress: Progress = no_progress
) -> None:
    """The slow part, done while the snapshot is already served, by one channel at a time."""
    kept_packages.prune_if_due(data, channel.release)
    if not (upkeep.needs_repack(channel.release) or (static and bases.needs_base(channel))):
        return
    with upkeep.upkeep_lock(data):
        if static and bases.needs_base(channel):
            bases.make_base(channel, progress)
            site.update_site(data, channel)
        if upkeep.needs_repack(channel.release):
            progress("repack", 0, None)
            upkeep.repack(channel.release)

"""Everything that follows from a channel's branch. Each step also repairs what a crash left."""

import contextlib
import logging
from concurrent.futures import ThreadPoolExecutor

from gitmeta_format.errors import Conflict, Damaged
from gitmeta_format.text import printable
from gitmeta_mirror.audit.summaries import update_summaries
from gitmeta_mirror.data import Data
from gitmeta_mirror.fleet import blocking, locks
from gitmeta_mirror.history.indexer import update_index
from gitmeta_mirror.jobs import upkeep
from gitmeta_mirror.progress import Progress, no_progress
from gitmeta_mirror.repos import pruning
from gitmeta_mirror.static import bases, site
from gitmeta_mirror.store.release import Channel
from gitmeta_mirror.store.views import update_views

_log = logging.getLogger(__name__)


def update(data: Data, channel: Channel, static: bool = True) -> None:
    """Serve a channel's new snapshots and tags, then index them. Hold the sync lock for this."""
    update_views(channel)
    site.update_site(data, channel, packs=static)
    update_index(channel)


def maintain(
    data: Data, channel: Channel, static: bool = True, progress: Progress = no_progress
) -> None:
    """End locks, finish blocks, audit, prune, make a base and repack, if due.

    One channel does the last two at a time.
    """
    with contextlib.suppress(Damaged):  # `check` reports a damaged tag
        locks.delete_expired(data, channel.release)
    if not data.settings.server.primary:
        try:
            blocking.keep_all_out(data, channel.release.name)
        except (Conflict, Damaged) as error:  # the rest of the upkeep must go on
            _log.warning("%s: %s", channel.release.name, printable(error))
    with contextlib.suppress(Damaged):
        update_summaries(data, channel.release)
    pruning.prune_if_due(data, channel.release)
    if not (upkeep.needs_repack(channel.release) or (static and bases.needs_base(channel))):
        return
    with upkeep.upkeep_lock(data), ThreadPoolExecutor(1) as pool:
        # Each keeps one core busy, so they run side by side.
        repacked = pool.submit(_repack_if_needed, data, channel.release.name)
        if static and bases.needs_base(channel):
            bases.make_base(channel, progress)
            site.update_site(data, channel)
        progress("repack", 0, None)
        repacked.result()


def _repack_if_needed(data: Data, name: str) -> None:
    release = data.release(name)  # opened anew, for this thread
    if upkeep.needs_repack(release):
        upkeep.repack(release)

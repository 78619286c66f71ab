"""What every way of getting snapshots has in common: the lock, the status, and derived data."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from gitmeta_format.errors import GitmetaError
from gitmeta_format.names import ChannelName
from gitmeta_mirror.data import Data
from gitmeta_mirror.jobs import derive
from gitmeta_mirror.progress import Progress, no_progress
from gitmeta_mirror.store.release import Channel, Snapshot
from gitmeta_mirror.store.status import update_status


@dataclass(frozen=True)
class SyncOptions:
    source: str | None = None  # a URL or folder, in place of the channel's configured upstream
    date: datetime | None = None  # the snapshot's time; by default, now
    allow_rollback: bool = False
    static: bool = True  # whether to make packs for the static transport
    polling: bool = False  # whether another sync follows soon
    progress: Progress = no_progress


@dataclass(frozen=True)
class Outcome:
    state: Literal["new", "unchanged", "behind"]
    snapshot: Snapshot  # the channel's newest, afterwards
    warnings: tuple[str, ...] = ()
    problem: str | None = None  # a warning that lasts, and so belongs in the channel's status


def drive_sync(
    data: Data, name: ChannelName, options: SyncOptions, take: Callable[[Channel], Outcome]
) -> Outcome:
    """Have `take` add to a channel's record, then bring all that is derived up to date."""
    channel = data.release(name.release, create=True).channel(name.channel)
    with channel.lock("sync"):
        try:
            outcome = _take_and_record(channel, take)
        finally:  # what a crash left undone must not wait for the source to come back
            if channel.head:
                derive.update(data, channel, options.static)
    derive.maintain(data, channel, options.static, options.progress)
    return outcome


def _take_and_record(channel: Channel, take: Callable[[Channel], Outcome]) -> Outcome:
    started, error = time.time(), None
    try:
        with channel.release.writing():
            outcome = take(channel)
        error = outcome.problem
        return outcome
    except (GitmetaError, OSError) as failure:
        error = str(failure)
        raise
    finally:
        update_status(channel, attempted=started, seconds=time.time() - started, error=error)

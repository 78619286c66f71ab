"""What every way of getting snapshots has in common: the lock, the status, and derived data."""

import contextlib
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Literal

from gitmeta_format import files
from gitmeta_format.errors import GitmetaError
from gitmeta_format.names import ChannelName
from gitmeta_format.text import hide_paths
from gitmeta_mirror.data import Data
from gitmeta_mirror.fetch.download import local_path
from gitmeta_mirror.jobs import derive
from gitmeta_mirror.progress import Progress, no_progress
from gitmeta_mirror.static.shape import left_mark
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
    wanted: frozenset[str] = frozenset()  # SHA-256 of each repomd.xml that clients wait for
    upkeep: bool = True  # whether to call `maintain` afterwards; if not, the caller must


@dataclass(frozen=True)
class Outcome:
    state: Literal["new", "unchanged", "behind"]
    snapshot: Snapshot  # the channel's newest, afterwards
    warnings: tuple[str, ...] = ()
    problem: str | None = None  # a warning that lasts, and so belongs in the channel's status


def drive_sync(
    data: Data, name: ChannelName, options: SyncOptions, take: Callable[[Channel], Outcome]
) -> Outcome:
    """Have `take` add to a channel's record, then bring all that is derived up to date.

    The caller is `using` the release.
    """
    name = data.current_name(name)
    channel = data.release(name.release, create=True).channel(name.channel)
    with channel.lock("sync"), _failure_in_status(data, channel, options):
        try:
            outcome = _take_and_record(data, channel, options, take)
        finally:  # what a crash left undone must not wait for the source to come back
            if channel.head:
                derive.update(data, channel, options.static)
    if options.upkeep:
        maintain(data, name, options)
    return outcome


def maintain(data: Data, name: ChannelName, options: SyncOptions) -> None:
    """Do the slow work that a sync may have made due, such as a new base pack."""
    with data.using(name.release) as data:
        channel = data.channel(name)
        try:
            derive.maintain(data, channel, options.static, options.progress)
        except Exception:
            with channel.lock("sync"), _failure_in_status(data, channel, options):
                raise


def _take_and_record(
    data: Data, channel: Channel, options: SyncOptions, take: Callable[[Channel], Outcome]
) -> Outcome:
    started = time.time()
    with channel.release.writing():
        outcome = take(channel)
    files.remove(left_mark(channel.release.folder, channel.name.channel))
    error = outcome.problem and hide_paths(outcome.problem, _folders(data, channel, options))
    update_status(channel, attempted=started, seconds=time.time() - started, error=error)
    return outcome


@contextlib.contextmanager
def _failure_in_status(data: Data, channel: Channel, options: SyncOptions) -> Iterator[None]:
    """Note in the status why the block failed, in words that the public may read."""
    started = time.time()
    try:
        yield
    except Exception as failure:
        cause = (
            str(failure) if isinstance(failure, GitmetaError | OSError) else type(failure).__name__
        )
        error = hide_paths(cause, _folders(data, channel, options))
        with contextlib.suppress(OSError):  # the status then says that it could not be written
            update_status(channel, attempted=started, seconds=time.time() - started, error=error)
        raise


def _folders(data: Data, channel: Channel, options: SyncOptions) -> list[Path]:
    """List the places on this machine that a message about the channel may name."""
    locations: list[object] = [data.folder, options.source, *(t.path for t in data.settings.trees)]
    if settings := data.settings.channel(channel.name):
        locations += [*settings.baseurl, *settings.gpgkey, settings.mirrorlist, settings.metalink]
        locations += [settings.sslcacert, settings.sslclientcert, settings.sslclientkey]
    named = [str(location) for location in locations if location]
    return [local_path(name) or Path(name).absolute() for name in named]

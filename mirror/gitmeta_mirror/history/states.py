"""The state of every channel, also of one that has never synced or cannot be read."""

import functools
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from gitmeta_format.errors import GitmetaError, NotFound
from gitmeta_format.names import ChannelName, parse_channel
from gitmeta_format.text import hide_paths
from gitmeta_mirror.data import Data
from gitmeta_mirror.settings import DEFAULT_INTERVAL
from gitmeta_mirror.static.tagcheck import tag_problems
from gitmeta_mirror.store.misses import Misses, read_misses
from gitmeta_mirror.store.release import Release, Snapshot
from gitmeta_mirror.store.status import Status, read_status

_STALE_INTERVALS = 3
_STALE_SECONDS_UNSCHEDULED = 2 * 86400  # a channel without settings is synced by hand or by cron


@dataclass(frozen=True)
class ChannelState:
    name: ChannelName
    state: Literal["fresh", "stale", "failing", "new"]
    error: str | None  # it holds no secret and no path of the server
    head: Snapshot | None
    status: Status
    misses: Misses


def expected_channels(data: Data) -> set[ChannelName]:
    """List the channels that are configured or have tried to sync. This opens no repository."""
    tried = data.folder.glob("releases/[!.]*/channels/[!.]*/status.*")
    names = {ChannelName(path.parents[2].name, path.parent.name) for path in tried}
    renames = data.renames
    names = {name for name in names if renames.current(str(name)) == str(name)}
    return names | set(map(parse_channel, data.settings.channels))


def channel_names(data: Data) -> list[ChannelName]:
    """List the channels that are expected, have a snapshot, or are damaged."""
    damaged = {parse_channel(name) for name in data.damage() if "/" in name}
    return sorted(expected_channels(data) | {channel.name for channel in data.channels()} | damaged)


def channel_states(
    data: Data, names: list[ChannelName] | None = None, locks: bool = False
) -> list[ChannelState]:
    """Read as much as can be read of these channels, or of all. Damage is part of the result."""
    wanted = channel_names(data) if names is None else names

    @functools.cache
    def opened(name: str) -> tuple[Release, dict[str, list[str]]]:
        release = data.release(name)
        channels = (release.channel(each.channel) for each in wanted if each.release == name)
        readable = [channel for channel in channels if channel.exists and not channel.damage]
        return release, tag_problems(data, release, readable, locks)

    return [_state(data, name, opened) for name in wanted]


def _state(
    data: Data, name: ChannelName, opened: Callable[[str], tuple[Release, dict[str, list[str]]]]
) -> ChannelState:
    head, status, misses = None, Status(), Misses()
    try:
        release, problems = opened(name.release)
        channel = release.channel(name.channel)
        status, misses = read_status(channel), read_misses(channel)
        head = channel.head
        error = "; ".join(filter(None, [status.error, *problems.get(name.channel, ())[:1]]))
    except NotFound:
        error = ""
    except (GitmetaError, OSError) as failure:
        error = str(failure)
    if error:
        return ChannelState(name, "failing", hide_paths(error, [data.folder]), head, status, misses)
    if head is None:
        return ChannelState(name, "new", None, None, status, misses)
    state: Literal["stale", "fresh"] = "stale" if is_stale(data, name, status) else "fresh"
    return ChannelState(name, state, None, head, status, misses)


def is_stale(data: Data, name: ChannelName, status: Status) -> bool:
    allowed: float = _STALE_SECONDS_UNSCHEDULED
    if settings := data.settings.channel(name):
        allowed = _STALE_INTERVALS * max(settings.interval, DEFAULT_INTERVAL)
    return time.time() - status.checked > allowed

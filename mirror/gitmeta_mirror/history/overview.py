"""Releases and channels at a glance: how fresh they are, and what they save."""

import contextlib
import functools
import itertools
import sqlite3
from datetime import UTC, datetime

from gitmeta_format.names import ChannelName
from gitmeta_mirror.data import Data
from gitmeta_mirror.history import queries, shapes
from gitmeta_mirror.history.index import Day, connect
from gitmeta_mirror.history.states import ChannelState, channel_states
from gitmeta_mirror.store.release import Channel, Release
from gitmeta_mirror.store.tags import read_tagged

SAVINGS_DAYS = 30


def describe_release(data: Data, release: Release) -> shapes.ReleaseInfo:
    return shapes.ReleaseInfo(
        name=release.name,
        private=data.is_private(release.name),
        channels=[channel.name.channel for channel in release.readable_channels()],
    )


def describe_lineage(release: Release) -> shapes.Lineage:
    former = release.renames.leading_to(release.name)
    channels = release.readable_channels() if former else []
    firsts = {channel.name.channel: channel.first.id for channel in channels}
    return shapes.Lineage(former_names=former, first_snapshots=firsts)


def describe_channels(
    data: Data, release: Release, channels: list[Channel]
) -> list[shapes.ChannelInfo]:
    """All about channels that have a snapshot. Their indexes are brought up to date for it."""
    tagged = read_tagged(release)
    latest = [queries.snapshot(channel, tagged=tagged) for channel in channels]
    states = channel_states(data, [channel.name for channel in channels])
    return [
        shapes.ChannelInfo(
            **dict(_describe(state, channel)),
            latest=snapshot,
            keeps_packages=data.settings.channel_or_defaults(channel.name).keep_packages,
        )
        for channel, snapshot, state in zip(channels, latest, states, strict=True)
    ]


def describe_channel(data: Data, channel: Channel) -> shapes.ChannelInfo:
    return describe_channels(data, channel.release, [channel])[0]


def describe_states(data: Data, names: list[ChannelName]) -> list[shapes.ChannelStatus]:
    """What can be said of any channels at once, whatever the state of their records and indexes."""
    open_release = functools.cache(data.release)
    return [
        _describe(state, open_release(name.release).channel(name.channel) if state.head else None)
        for name, state in zip(names, channel_states(data, names), strict=True)
    ]


def _describe(state: ChannelState, channel: Channel | None) -> shapes.ChannelStatus:
    head, days = state.head, _recent_days(channel) if channel else []
    return shapes.ChannelStatus(
        release=state.name.release,
        name=state.name.channel,
        state=state.state,
        error=state.error,
        checked=_moment(state.status.checked),
        attempted=_moment(state.status.attempted),
        changed=head.time if head else None,
        snapshots=head.sequence if head else 0,
        packages=head.packages if head else 0,
        delta_bytes=sum(day.delta_bytes or 0 for day in days),
        download_bytes=sum(day.download_bytes or 0 for day in days),
        misses=state.misses.total,
        recent_misses=state.misses.recent,
        misses_refused=state.misses.refused,
    )


def _moment(seconds: float) -> datetime | None:
    return datetime.fromtimestamp(int(seconds), UTC) if seconds else None


def _recent_days(channel: Channel) -> list[Day]:
    with contextlib.suppress(sqlite3.Error), connect(channel) as index:
        return list(itertools.islice(index.days("0", "9999-12-31"), SAVINGS_DAYS))
    return []

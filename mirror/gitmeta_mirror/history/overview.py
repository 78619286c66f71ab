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
from gitmeta_mirror.history.states import ChannelState, channel_state
from gitmeta_mirror.history.tagged import Tagged, read_tagged
from gitmeta_mirror.store.release import Channel, Release

SAVINGS_DAYS = 30


def describe_release(data: Data, release: Release) -> shapes.ReleaseInfo:
    return shapes.ReleaseInfo(
        name=release.name,
        private=data.settings.release(release.name).private,
        channels=[channel.name.channel for channel in release.readable_channels()],
    )


def describe_channels(
    data: Data, release: Release, channels: list[Channel]
) -> list[shapes.ChannelInfo]:
    tagged = read_tagged(release, {channel.name.channel for channel in channels})
    return [describe_channel(data, channel, tagged) for channel in channels]


def describe_channel(
    data: Data, channel: Channel, tagged: Tagged | None = None
) -> shapes.ChannelInfo:
    """All about a channel that has a snapshot. The index is brought up to date for it."""
    latest = queries.snapshot(channel, tagged=tagged)
    return shapes.ChannelInfo(
        **dict(_describe(channel_state(data, channel.name, lambda _: channel.release), channel)),
        latest=latest,
        keeps_packages=data.settings.channel_or_defaults(channel.name).keep_packages,
    )


def describe_states(data: Data, names: list[ChannelName]) -> list[shapes.ChannelStatus]:
    """What can be said of any channels at once, whatever the state of their records and indexes."""
    open_release = functools.cache(data.release)
    found = []
    for name in names:
        state = channel_state(data, name, open_release)
        channel = open_release(name.release).channel(name.channel) if state.head else None
        found.append(_describe(state, channel))
    return found


def _describe(state: ChannelState, channel: Channel | None) -> shapes.ChannelStatus:
    head, checked, days = state.head, state.status.checked, _recent_days(channel) if channel else []
    return shapes.ChannelStatus(
        release=state.name.release,
        name=state.name.channel,
        state=state.state,
        error=state.error,
        checked=datetime.fromtimestamp(int(checked), UTC) if checked else None,
        changed=head.time if head else None,
        snapshots=head.sequence if head else 0,
        packages=head.packages if head else 0,
        delta_bytes=sum(day.delta_bytes or 0 for day in days),
        download_bytes=sum(day.download_bytes or 0 for day in days),
        misses=state.misses.total,
        misses_refused=state.misses.refused,
    )


def _recent_days(channel: Channel) -> list[Day]:
    with contextlib.suppress(sqlite3.Error), connect(channel) as index:
        return list(itertools.islice(index.days("0", "9999-12-31"), SAVINGS_DAYS))
    return []

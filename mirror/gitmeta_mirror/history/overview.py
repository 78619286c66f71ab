"""Releases and channels at a glance: how fresh they are, and what they save."""

import contextlib
import itertools
import sqlite3
from datetime import UTC, datetime

from gitmeta_format.errors import GitmetaError
from gitmeta_mirror.data import Data
from gitmeta_mirror.history import queries, shapes
from gitmeta_mirror.history.index import Day, connect
from gitmeta_mirror.history.states import ChannelState, channel_state
from gitmeta_mirror.store.release import Channel, Release

SAVINGS_DAYS = 30


def describe_release(data: Data, release: Release) -> shapes.ReleaseInfo:
    return shapes.ReleaseInfo(
        name=release.name,
        private=data.settings.release(release.name).private,
        channels=[channel.name.channel for channel in release.readable_channels()],
    )


def describe_channel(data: Data, channel: Channel) -> shapes.ChannelInfo:
    """All about a channel that has a snapshot. The index is brought up to date for it."""
    latest, settings = queries.snapshot(channel), data.settings.channel(channel.name)
    return shapes.ChannelInfo(
        **dict(describe_state(data, channel_state(data, channel.name))),
        latest=latest,
        keeps_packages=bool(settings and settings.keep_packages),
    )


def describe_state(data: Data, state: ChannelState) -> shapes.ChannelStatus:
    """What can be said of any channel at once, whatever the state of its record and its index."""
    head, checked, days = state.head, state.status.checked, _recent_days(data, state)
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


def _recent_days(data: Data, state: ChannelState) -> list[Day]:
    with (
        contextlib.suppress(GitmetaError, sqlite3.Error),
        connect(data.channel(state.name)) as index,
    ):
        return list(itertools.islice(index.days("0", "9999-12-31"), SAVINGS_DAYS))
    return []

"""Releases and channels at a glance: how fresh they are, and what they save."""

import time
from datetime import UTC, datetime

from gitmeta_mirror.data import Data
from gitmeta_mirror.history import queries, shapes
from gitmeta_mirror.history.paging import Window
from gitmeta_mirror.settings import DEFAULT_INTERVAL
from gitmeta_mirror.store.release import Channel, Release
from gitmeta_mirror.store.status import read_status

SAVINGS_DAYS = 30
_STALE_INTERVALS = 3
_STALE_SECONDS_UNSCHEDULED = 2 * 86400  # a channel without settings is synced by hand or by cron


def describe_release(data: Data, release: Release) -> shapes.ReleaseInfo:
    return shapes.ReleaseInfo(
        name=release.name,
        private=data.settings.release(release.name).private,
        channels=[channel.name.channel for channel in release.channels()],
    )


def describe_channel(data: Data, channel: Channel) -> shapes.ChannelInfo:
    settings, status = data.settings.channel(channel.name), read_status(channel)
    latest = queries.snapshot(channel)
    days = queries.days(channel, window=Window(SAVINGS_DAYS)).items
    allowed: float = _STALE_SECONDS_UNSCHEDULED
    if settings:
        allowed = _STALE_INTERVALS * max(settings.interval, DEFAULT_INTERVAL)
    stale = time.time() - status.checked > allowed
    return shapes.ChannelInfo(
        release=channel.name.release,
        name=channel.name.channel,
        snapshots=latest.sequence,
        latest=latest,
        checked=datetime.fromtimestamp(int(status.checked), UTC) if status.checked else None,
        state="failing" if status.error else "stale" if stale else "fresh",
        error=status.error,
        keeps_packages=bool(settings and settings.keep_packages),
        delta_bytes=sum(day.delta_bytes or 0 for day in days),
        download_bytes=sum(day.download_bytes or 0 for day in days),
    )

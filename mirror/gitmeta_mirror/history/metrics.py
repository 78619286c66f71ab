"""Each channel's state as Prometheus metrics, read from disk so that every process agrees."""

import contextlib
import sqlite3
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from gitmeta_format.errors import GitmetaError
from gitmeta_format.names import ChannelName, is_plain_tag
from gitmeta_mirror.data import Data
from gitmeta_mirror.history.index import Entry, connect
from gitmeta_mirror.history.states import ChannelState, channel_names, channel_states
from gitmeta_mirror.store.misses import Misses
from gitmeta_mirror.store.release import Snapshot
from gitmeta_mirror.store.status import Status
from gitmeta_mirror.store.taglog import tag_names
from gitmeta_mirror.store.tags import last_move


@dataclass
class _Sample:
    """What one scrape reads of a channel."""

    failing: bool
    status: Status
    misses: Misses
    head: Snapshot | None
    entry: Entry | None = None  # the newest that is indexed; a scrape never waits for the index


_METRICS: dict[str, tuple[str, Callable[[_Sample], float | None]]] = {
    "last_success_timestamp_seconds": (
        "When upstream last confirmed the newest snapshot; 0 if it never did.",
        lambda s: s.status.checked,
    ),
    "last_attempt_timestamp_seconds": (
        "When the last sync started; 0 if none did.",
        lambda s: s.status.attempted,
    ),
    "lag_seconds": (
        "The time since the last success: the most by which the channel can be behind upstream.",
        lambda s: time.time() - s.status.checked,
    ),
    "sync_failing": (
        "1 if the last sync failed, the channel is damaged, or a tag is not served as recorded.",
        lambda s: int(s.failing),
    ),
    "sync_duration_seconds": (
        "How long the last sync took to download and commit.",
        lambda s: s.status.seconds,
    ),
    "upstream_bytes_total": (
        "Metadata downloaded from upstream.",
        lambda s: s.status.downloaded_bytes,
    ),
    "misses_total": (
        "The repomd.xml files that clients asked for and the channel lacked, each counted once.",
        lambda s: s.misses.total,
    ),
    "misses_refused_total": (
        "Replies which said that no poll will bring such a file.",
        lambda s: s.misses.refused,
    ),
    "snapshots": ("Snapshots in the channel.", lambda s: s.head.sequence if s.head else 0),
    "snapshot_timestamp_seconds": (
        "The time of the newest snapshot.",
        lambda s: s.head.time.timestamp() if s.head else None,
    ),
    "packages": ("Packages in the newest snapshot.", lambda s: s.head.packages if s.head else None),
    "delta_bytes": (
        "What dnf 4 pulls to get the newest snapshot from the one before.",
        lambda s: s.entry.delta_bytes if s.entry else None,
    ),
    "download_bytes": (
        "What dnf 4 downloads for the newest snapshot without gitmeta.",
        lambda s: s.entry.download_bytes if s.entry else None,
    ),
}


def channel_metrics(data: Data, visible: Callable[[str], bool]) -> Iterator[Metric]:
    """A configured channel is there before its first success, so that it can raise an alert."""
    names = [name for name in channel_names(data) if visible(name.release)]
    states = {known.name: _sample(data, known) for known in channel_states(data, names)}
    for key, (help, read) in _METRICS.items():
        kind = CounterMetricFamily if key.endswith("_total") else GaugeMetricFamily
        family = kind(f"gitmeta_{key}", help, labels=ChannelName._fields)
        for name, state in states.items():
            if (value := read(state)) is not None:
                family.add_metric(name, value)
        yield family
    yield _damage(data, visible)
    yield _tags(data, {name.release for name in names})


def _tags(data: Data, releases: set[str]) -> Metric:
    help = "When each tag of a release last moved. A machine at another move is behind."
    labels = "release", "tag", "move"
    family = GaugeMetricFamily("gitmeta_tag_moved_timestamp_seconds", help, labels=labels)
    for name in sorted(releases):
        with contextlib.suppress(GitmetaError):  # other metrics show damage
            release = data.release(name)
            for tag in filter(is_plain_tag, tag_names(release)):
                if (move := last_move(release, tag)) and move.ids and move.joint_selector:
                    family.add_metric([name, tag, move.joint_selector], move.time.timestamp())
    return family


def _damage(data: Data, visible: Callable[[str], bool]) -> Metric:
    help = "1 for each channel that cannot be read; with an empty channel, for a whole release."
    family = GaugeMetricFamily("gitmeta_damaged", help, labels=ChannelName._fields)
    for name in data.damage():
        release, _, channel = name.partition("/")
        if visible(release):
            family.add_metric([release, channel], 1)
    return family


def _sample(data: Data, known: ChannelState) -> _Sample:
    """As much as can be read: one new or damaged channel must not hide the others."""
    name = known.name
    state = _Sample(known.state == "failing", known.status, known.misses, known.head)
    with contextlib.suppress(GitmetaError, sqlite3.Error), connect(data.channel(name)) as index:
        state.entry = index.newest()
    return state

"""The jobs of `gitmeta sync --watch`."""

import dataclasses
import functools
import logging

from gitmeta_format.names import ChannelName
from gitmeta_format.text import printable
from gitmeta_mirror.data import Data
from gitmeta_mirror.fetch.relay import wait_for_primary
from gitmeta_mirror.jobs.driver import Outcome, SyncOptions, maintain
from gitmeta_mirror.jobs.polls import Polls
from gitmeta_mirror.jobs.replica import follow, followed_channels, primary_channels
from gitmeta_mirror.jobs.scheduler import Job
from gitmeta_mirror.jobs.sync import configured_channels, sync
from gitmeta_mirror.jobs.tree.run import log_tree
from gitmeta_mirror.settings import DEFAULT_INTERVAL, TreeSettings

_log = logging.getLogger(__name__)


def all_jobs(data: Data, only: ChannelName | str | None, options: SyncOptions) -> list[Job]:
    """Make the jobs that the settings call for, or those for `only` one release or channel."""
    if data.settings.server.primary:
        return [replica_job(data, only, options)]
    jobs = [channel_job(data, name, options) for name in configured_channels(data, only)]
    trees = () if only else data.settings.trees
    return jobs + [_tree_job(data, tree, options) for tree in trees]


def _tree_job(data: Data, tree: TreeSettings, options: SyncOptions) -> Job:
    run = functools.partial(log_tree, data, tree, options)
    return Job(f"tree {tree.path}", tree.interval, run, settings=tree)


def channel_job(data: Data, name: ChannelName, options: SyncOptions) -> Job:
    """Make the job that polls one channel's upstream."""
    data, name = data.current(), data.current_name(name)
    settings, polls = data.settings.channel(name), Polls(data, name)

    def run() -> list[Job]:
        with polls.polling() as wanted:
            outcome = sync(data, name, dataclasses.replace(options, wanted=wanted, upkeep=False))
        _report(name, outcome)
        return [_upkeep_job(data, name, options, outcome)]

    return Job(str(name), settings.interval if settings else DEFAULT_INTERVAL, run, polls, settings)


def _upkeep_job(data: Data, name: ChannelName, options: SyncOptions, outcome: Outcome) -> Job:
    """Make the job that follows each new snapshot. It can take minutes, and polls must not wait."""
    run = functools.partial(maintain, data, name, options)
    return Job(f"upkeep of {name}", DEFAULT_INTERVAL, run, settings=outcome.snapshot.id)


def replica_job(data: Data, only: ChannelName | str | None, options: SyncOptions) -> Job:
    """Make the job that follows the primary's channels, or `only` one channel or release."""
    interval = data.settings.server.primary_interval
    followed: set[ChannelName] = set()

    def follow_job(listed: dict[ChannelName, bool], name: ChannelName) -> Job:
        polls = Polls(data, name)

        def run() -> list[Job]:
            with polls.polling() as wanted:
                wait_for_primary(data.settings, name, wanted)
                outcome = follow(data, listed, name, dataclasses.replace(options, upkeep=False))
            _report(name, outcome)
            return [_upkeep_job(data, name, options, outcome)]

        return Job(str(name), interval, run, polls, (data.settings, listed.get(name)))

    def look() -> list[Job]:
        nonlocal followed
        listed = primary_channels(data)
        names = set(followed_channels(data, listed, only))
        for name in {name for name in followed - names if data.current_name(name) not in names}:
            _log.warning("%s: the primary no longer lists it; it stays here as it is", name)
        followed = names
        return [follow_job(listed, name) for name in sorted(names)]

    return Job("primary", interval, look, settings=data.settings)


def _report(name: ChannelName, outcome: Outcome) -> None:
    for warning in outcome.warnings:
        _log.warning("%s: %s", name, printable(warning))
    if outcome.state == "new":
        _log.info("%s: snapshot %s: %s", name, outcome.snapshot.id[:12], outcome.snapshot.summary)

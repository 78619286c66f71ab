"""The command that brings snapshots in."""

import dataclasses
import functools
import logging
import os
import queue
import signal
import sys
import threading
from collections.abc import Callable

import click

from gitmeta_cli.options import data_paths, pass_data, release_or_channel
from gitmeta_cli.output import progress_bar, report_error, warn
from gitmeta_cli.tree import run_tree
from gitmeta_cli.webhooks import announcing
from gitmeta_format.errors import GitmetaError, UsageError
from gitmeta_format.names import ChannelName
from gitmeta_format.text import printable
from gitmeta_mirror.data import Data, open_data
from gitmeta_mirror.dates import parse_time
from gitmeta_mirror.jobs.checksettings import settings_warnings
from gitmeta_mirror.jobs.driver import Outcome, SyncOptions
from gitmeta_mirror.jobs.replica import follow, followed_channels, primary_channels
from gitmeta_mirror.jobs.scheduler import Job, watch
from gitmeta_mirror.jobs.sync import configured_channels, sync
from gitmeta_mirror.jobs.watch import all_jobs
from gitmeta_mirror.jobs.webhooks import start_sending
from gitmeta_mirror.settings import TreeSettings

_log = logging.getLogger(__name__)
_SyncOne = Callable[[ChannelName, SyncOptions], Outcome]


@click.command("sync")
@click.argument("name", required=False, type=release_or_channel)
@click.option("--from", "source", metavar="URL_OR_DIR", help="A repository, or a folder of RPMs.")
@click.option("--date", metavar="WHEN", help="The snapshot's time, in ISO 8601.  [default: now]")
@click.option(
    "--allow-rollback",
    is_flag=True,
    help="Accept an upstream, or a primary's tags, that went back.",
)
@click.option("--static/--no-static", default=True, help="Make the packs for static mirrors.")
@click.option(
    "--watch", "polling", is_flag=True, help="Keep syncing, each channel at its interval."
)
@pass_data
@announcing
def sync_command(
    data: Data,
    name: ChannelName | str | None,
    source: str | None,
    date: str | None,
    allow_rollback: bool,
    static: bool,
    polling: bool,
) -> None:
    """Commit upstream's current state of NAME (RELEASE[/CHANNEL]), or of all in the settings.

    On a replica, take it from the primary instead.
    """
    is_replica = bool(data.settings.server.primary)
    if source and not isinstance(name, ChannelName):
        raise click.UsageError(
            "--from needs a NAME that is RELEASE/CHANNEL, such as fedora-42/updates-x86_64"
        )
    if polling and (date or allow_rollback):
        raise click.UsageError("--date and --allow-rollback are for one sync, not for --watch")
    if is_replica and (source or date):
        raise UsageError("this server is a replica; --from and --date are for its primary")
    if not (is_replica or configured_channels(data, name) or (data.settings.trees and not name)):
        what = f"channel of {name}" if name else "channel"
        raise UsageError(f"{data.settings_file} lists no {what}; add one, or give NAME and --from")
    when = parse_time(date) if date else None
    options = SyncOptions(source, when, allow_rollback, static, polling)
    if polling:
        _watch(data, functools.partial(all_jobs, only=name, options=options))
    elif not all((_follow_primary if is_replica else _sync_all)(data, name, options)):
        sys.exit(1)


def _sync_all(data: Data, only: ChannelName | str | None, options: SyncOptions) -> list[bool]:
    """Sync each channel and tree, also after a failure, and return which of them worked."""
    sync_one = functools.partial(sync, data)
    worked = [_sync_once(sync_one, name, options) for name in configured_channels(data, only)]
    return worked + [_sync_tree(data, tree, options) for tree in data.settings.trees if not only]


def _sync_tree(data: Data, tree: TreeSettings, options: SyncOptions) -> bool:
    try:
        return run_tree(data, tree, options)
    except (GitmetaError, OSError) as error:
        report_error(error)
        return False


def _follow_primary(data: Data, only: ChannelName | str | None, options: SyncOptions) -> list[bool]:
    listed = primary_channels(data)
    names = followed_channels(data, listed, only)
    if not names:
        raise UsageError(
            f"the primary lists no channel{f' of {only}' if only else ''}; "
            "a private one needs a login in its URL"
        )
    return [_sync_once(functools.partial(follow, data, listed), name, options) for name in names]


def _sync_once(sync_one: _SyncOne, name: ChannelName, options: SyncOptions) -> bool:
    try:
        with progress_bar() as progress:
            outcome = sync_one(name, dataclasses.replace(options, progress=progress))
    except (GitmetaError, OSError) as error:
        report_error(f"{name}: {error}")
        return False
    for warning in outcome.warnings:
        warn(f"{name}: {warning}")
    news = outcome.snapshot.summary if outcome.state == "new" else "unchanged"
    click.echo(f"{name} {outcome.snapshot.id[:12]} {news}")
    return True


def _watch(data: Data, jobs_for: Callable[[Data], list[Job]]) -> None:
    """Run the jobs until SIGTERM or SIGINT, and read the settings again on each SIGHUP."""
    logging.basicConfig(stream=sys.stdout, level=logging.INFO, format="%(levelname)s %(message)s")
    # Any thread may get a signal, and only this pipe then wakes the main one.
    signals, wakeup = os.pipe()
    os.set_blocking(wakeup, False)
    signal.set_wakeup_fd(wakeup)
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, lambda _number, _frame: None)
    reloads: queue.SimpleQueue[list[Job]] = queue.SimpleQueue()
    stop, stop_webhooks = threading.Event(), threading.Event()
    start_sending(data, stop_webhooks)
    threading.Thread(target=watch, args=(jobs_for(data), stop, reloads), daemon=True).start()
    while os.read(signals, 1)[0] == signal.SIGHUP:
        try:
            data = open_data(*data_paths())
        except GitmetaError as error:
            _log.error("%s; the earlier settings stay in force", printable(error))
            continue
        for warning in settings_warnings(data):
            _log.warning("%s", warning)
        stop_webhooks.set()
        start_sending(data, stop_webhooks := threading.Event())
        reloads.put(jobs_for(data))
        _log.info("read %s again", data.settings_file)
    stop.set()
    stop_webhooks.set()


COMMANDS = [sync_command]

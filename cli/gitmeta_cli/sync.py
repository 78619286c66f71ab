"""The commands that bring snapshots in."""

import dataclasses
import functools
import logging
import signal
import sys
import threading
from collections.abc import Callable
from pathlib import Path

import click

from gitmeta_cli.options import channel_name, data_options, data_paths, pass_data
from gitmeta_cli.output import progress_bar, report_error, warn
from gitmeta_format.errors import GitmetaError, UsageError
from gitmeta_format.names import ChannelName, parse_channel
from gitmeta_mirror.data import SETTINGS_FILE, Data
from gitmeta_mirror.dates import parse_time
from gitmeta_mirror.jobs import importer
from gitmeta_mirror.jobs.replica import follow, primary_channels
from gitmeta_mirror.jobs.watch import channel_job, replica_job, watch
from gitmeta_mirror.sync import Outcome, SyncOptions, sync

_Step = Callable[[ChannelName, SyncOptions], Outcome]


@click.command("sync")
@click.argument("name", required=False, type=channel_name)
@click.option("--from", "source", metavar="URL_OR_DIR", help="A repository, or a folder of RPMs.")
@click.option("--date", metavar="WHEN", help="The snapshot's time, in ISO 8601.  [default: now]")
@click.option("--allow-rollback", is_flag=True, help="Accept an upstream that went back in time.")
@click.option("--static/--no-static", default=True, help="Make the packs for static mirrors.")
@click.option(
    "--watch", "polling", is_flag=True, help="Keep syncing, each channel at its interval."
)
@pass_data
def sync_command(
    data: Data,
    name: ChannelName | None,
    source: str | None,
    date: str | None,
    allow_rollback: bool,
    static: bool,
    polling: bool,
) -> None:
    """Commit upstream's current state of NAME (RELEASE/CHANNEL), or of every configured channel.

    On a replica, take it from the primary instead.
    """
    if source and not name:
        raise click.UsageError("--from needs a NAME, such as fedora-42/updates-x86_64")
    if polling and (date or allow_rollback):
        raise click.UsageError("--date and --allow-rollback are for one sync, not for --watch")
    if data.settings.server.primary:
        if source or date or allow_rollback:
            raise UsageError(
                "this server is a replica; --from, --date and --allow-rollback are for its primary"
            )
        _follow_primary(data, name, SyncOptions(static=static, polling=polling))
        return
    names = [name] if name else [parse_channel(key) for key in data.settings.channels]
    if not names:
        raise UsageError(f"{data.settings_file} lists no channel; add one, or give NAME and --from")
    options = SyncOptions(
        source, parse_time(date) if date else None, allow_rollback, static, polling
    )
    if polling:
        watch([channel_job(data, name, options) for name in names], _until_signal())
    else:
        _sync_each(functools.partial(sync, data), names, options)


def _follow_primary(data: Data, name: ChannelName | None, options: SyncOptions) -> None:
    if options.polling:
        watch([replica_job(data, name, options)], _until_signal())
        return
    listed = primary_channels(data)
    if not (name or listed):
        raise UsageError("the primary lists no channel; a private one needs a login in its URL")
    _sync_each(functools.partial(follow, data, listed), [name] if name else list(listed), options)


def _sync_each(step: _Step, names: list[ChannelName], options: SyncOptions) -> None:
    if not all([_sync_once(step, name, options) for name in names]):  # noqa: C419
        sys.exit(1)


def _sync_once(step: _Step, name: ChannelName, options: SyncOptions) -> bool:
    try:
        with progress_bar() as progress:
            outcome = step(name, dataclasses.replace(options, progress=progress))
    except (GitmetaError, OSError) as error:
        report_error(f"{name}: {error}")
        return False
    for warning in outcome.warnings:
        warn(f"{name}: {warning}")
    news = outcome.snapshot.summary if outcome.state == "new" else "unchanged"
    click.echo(f"{name} {outcome.snapshot.id[:12]} {news}")
    return True


def _until_signal() -> threading.Event:
    logging.basicConfig(stream=sys.stdout, level=logging.INFO, format="%(levelname)s %(message)s")
    stop = threading.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: stop.set())
    return stop


@click.command("import")
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--release", help="The release for the channels.  [default: FILE's name-RELEASEVER]")
@click.option("--releasever", help="The value of $releasever.")
@click.option("--basearch", default="x86_64", show_default=True, help="The value of $basearch.")
@click.option("--var", "pairs", multiple=True, metavar="NAME=VALUE", help="Any other variable.")
@click.option("--disabled", is_flag=True, help="Also import repositories with enabled=0.")
@data_options
def import_command(
    file: Path,
    release: str | None,
    releasever: str | None,
    basearch: str,
    pairs: tuple[str, ...],
    disabled: bool,
) -> None:
    """Add the repositories of a .repo FILE to the settings, as channels."""
    if not all("=" in pair for pair in pairs):
        raise click.UsageError("--var takes NAME=VALUE")
    variables = {"basearch": basearch, "arch": basearch}
    variables |= {"releasever": releasever} if releasever else {}
    variables |= dict(pair.split("=", 1) for pair in pairs)
    release = release or "-".join(filter(None, (file.stem, variables.get("releasever"))))
    channels = importer.read_channels(file, release, variables, disabled)
    if not channels:
        raise UsageError(f"{file} has no enabled repository; import the others with --disabled")
    folder, settings_file = data_paths()
    result = importer.add_channels(settings_file or folder / SETTINGS_FILE, channels)
    for name in result.added:
        click.echo(f"added {name}")
    for name in result.present:
        click.echo(f"kept {name}, which is already in the settings")


COMMANDS = [sync_command, import_command]

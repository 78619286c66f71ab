"""The commands that look after the data folder."""

import sys

import click

from gitmeta_cli.options import channel_name, pass_data
from gitmeta_cli.output import progress_bar, report_error
from gitmeta_format.errors import GitmetaError, UsageError
from gitmeta_format.names import ChannelName
from gitmeta_mirror.data import Data
from gitmeta_mirror.jobs.check import check
from gitmeta_mirror.jobs.upkeep import retire


@click.command("check")
@click.argument("name", required=False, type=channel_name)
@pass_data
def check_command(data: Data, name: ChannelName | None) -> None:
    """Verify every snapshot of NAME, or of all channels, and rebuild what is derived."""
    channels = [data.channel(name)] if name else data.channels()
    if not channels:
        raise UsageError(f"{data.folder} holds no channel")
    failed = False
    for channel in channels:
        try:
            with progress_bar() as progress:
                report = check(data, channel, progress)
            problems = report.problems
        except GitmetaError as error:
            problems = [str(error)]
        for problem in problems:
            report_error(f"{channel.name}: {problem}")
        if not problems:
            click.echo(f"{channel.name}: {report.snapshots} snapshots verified")
        failed |= bool(problems)
    sys.exit(failed)


@click.command("retire")
@click.argument("release")
@pass_data
def retire_command(data: Data, release: str) -> None:
    """Delete RELEASE and its whole history."""
    retire(data, release)
    click.echo(f"retired {release}")


COMMANDS = [check_command, retire_command]

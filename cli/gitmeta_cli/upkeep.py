"""The commands that look after the data folder."""

import sys

import click

from gitmeta_cli.changing import local_user
from gitmeta_cli.options import pass_data
from gitmeta_cli.output import progress_bar, report_error
from gitmeta_cli.webhooks import announcing
from gitmeta_format.names import parse_channel
from gitmeta_mirror.data import Data
from gitmeta_mirror.jobs.check import check_all
from gitmeta_mirror.jobs.rename import rename
from gitmeta_mirror.jobs.retire import retire, retire_channel


@click.command("check")
@click.argument("name", required=False, metavar="[RELEASE[/CHANNEL]]")
@click.option(
    "--repair", is_flag=True, help="First restore lost refs, and finish what was cut short."
)
@pass_data
def check_command(data: Data, name: str | None, repair: bool) -> None:
    """Verify every snapshot of a channel, a release or the server, and rebuild what is derived."""
    failed = False
    for subject, report in check_all(data, name, repair, progress_bar):
        for problem in report.problems:
            report_error(f"{subject}: {problem}")
        if report.repaired:
            click.echo(f"{subject}: {report.repaired}")
        elif not report.problems:
            click.echo(f"{subject}: {report.snapshots} snapshots verified")
        failed |= bool(report.problems)
    sys.exit(failed)


@click.command("retire")
@click.argument("release", metavar="RELEASE[/CHANNEL]")
@pass_data
@announcing
def retire_command(data: Data, release: str) -> None:
    """Delete a release or a channel with its whole history; of a former name, only the name."""
    if "/" in release:
        retire_channel(data, parse_channel(release), local_user())
    else:
        retire(data, release, local_user())
    click.echo(f"retired {release}")


@click.command("rename")
@click.argument("old")
@click.argument("new")
@pass_data
@announcing
def rename_command(data: Data, old: str, new: str) -> None:
    """Rename a release, or a channel within its release.

    History, tags and snapshot ids stay. URLs and settings that use the old name go on working.
    """
    rename(data, old, new, local_user())
    click.echo(f"renamed {old} to {new}")


COMMANDS = [check_command, retire_command, rename_command]

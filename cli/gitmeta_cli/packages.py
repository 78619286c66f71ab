"""The commands that look after kept packages."""

import sys

import click

from gitmeta_cli.options import pass_data
from gitmeta_cli.output import progress_bar, report_error
from gitmeta_format.names import LATEST
from gitmeta_format.text import human_bytes
from gitmeta_mirror.data import Data
from gitmeta_mirror.repos import kept_packages, pruning


@click.group("packages")
def packages_command() -> None:
    """Keep RPMs that upstream will delete, for channels with keep_packages."""


@packages_command.command("fetch")
@click.argument("name")
@click.option("--at", default=LATEST, show_default=True, metavar="SNAPSHOT|TAG|DATE")
@pass_data
def fetch_command(data: Data, name: str, at: str) -> None:
    """Fetch every package of NAME (RELEASE or RELEASE/CHANNEL), ahead of its first use."""
    failed = False
    with data.using(name.partition("/")[0]) as data:
        for channel, snapshot in kept_packages.to_fetch(data, name, at):
            with progress_bar() as progress:
                result = kept_packages.secure(data, channel, snapshot, progress)
            for failure in result.failures:
                report_error(failure)
            click.echo(
                f"{channel.name} {snapshot.id[:12]}: {result.fetched} fetched, "
                f"{result.present} already kept, {len(result.failures)} failed"
            )
            failed |= bool(result.failures)
    sys.exit(failed)


@packages_command.command("prune")
@click.argument("release", required=False)
@click.option("--dry-run", is_flag=True, help="Only say what would be removed.")
@pass_data
def prune_command(data: Data, release: str | None, dry_run: bool) -> None:
    """Remove the packages that no kept snapshot lists, in RELEASE or in all. Sync does so daily."""
    for name in [release] if release else [each.name for each in data.releases()]:
        with data.using(name) as current:
            result = pruning.prune(current, opened := current.release(name), dry_run)
        verb = "would remove" if dry_run else "removed"
        click.echo(f"{opened.name}: {verb} {result.packages} packages, {human_bytes(result.bytes)}")


COMMANDS = [packages_command]

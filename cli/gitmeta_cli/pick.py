"""The command that brings one fix into a tag."""

import click

from gitmeta_cli.changing import pass_options, run_and_report
from gitmeta_cli.options import pass_data
from gitmeta_cli.webhooks import announcing
from gitmeta_format.names import LATEST
from gitmeta_mirror.data import Data
from gitmeta_mirror.fleet.operations import PickFixes
from gitmeta_mirror.fleet.plan import MoveOptions


@click.command("pick")
@click.argument("release")
@click.argument("tag")
@click.option("--advisory", "advisories", metavar="ID|CVE", multiple=True, help="A fix to bring.")
@click.option("--package", "packages", metavar="NAME", multiple=True, help="A package to bring.")
@click.option("--from", "source", metavar="SELECTOR", default=LATEST, show_default=True)
@pass_options
@pass_data
@announcing
def pick_command(
    data: Data,
    release: str,
    tag: str,
    advisories: tuple[str, ...],
    packages: tuple[str, ...],
    source: str,
    options: MoveOptions,
) -> None:
    """Bring an advisory or a package into TAG of RELEASE, with what it needs and nothing else."""
    if not (advisories or packages):
        raise click.UsageError("give --advisory or --package")
    run_and_report(data, release, PickFixes(tag, advisories, packages, source), options)


COMMANDS = [pick_command]

"""The command that brings one fix into a tag."""

import click

from gitmeta_cli.changing import pass_how, report, with_progress
from gitmeta_cli.options import pass_data
from gitmeta_cli.webhooks import announcing
from gitmeta_format.names import LATEST
from gitmeta_mirror.data import Data
from gitmeta_mirror.fleet import tagging
from gitmeta_mirror.fleet.change import How


@click.command("pick")
@click.argument("release")
@click.argument("tag")
@click.option("--advisory", "advisories", metavar="ID|CVE", multiple=True, help="A fix to bring.")
@click.option("--package", "packages", metavar="NAME", multiple=True, help="A package to bring.")
@click.option("--from", "source", metavar="SELECTOR", default=LATEST, show_default=True)
@pass_how
@pass_data
@announcing
def pick_command(
    data: Data,
    release: str,
    tag: str,
    advisories: tuple[str, ...],
    packages: tuple[str, ...],
    source: str,
    how: How,
) -> None:
    """Bring an advisory or a package into TAG of RELEASE, with what it needs and nothing else."""
    if not (advisories or packages):
        raise click.UsageError("give --advisory or --package")
    with with_progress(how) as how:
        effect = tagging.pick(data, data.release(release), tag, advisories, packages, source, how)
    report(tag, effect, how)


COMMANDS = [pick_command]

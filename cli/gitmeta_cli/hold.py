"""The command that keeps packages back from promotions."""

import click

from gitmeta_cli.changing import pass_how, report, with_progress
from gitmeta_cli.history import show
from gitmeta_cli.options import pass_data
from gitmeta_cli.webhooks import announcing
from gitmeta_mirror.data import Data
from gitmeta_mirror.fleet import tagging
from gitmeta_mirror.fleet.change import How


@click.command("hold")
@click.argument("release")
@click.argument("tag")
@click.argument("globs", metavar="[GLOB]...", nargs=-1)
@click.option("--remove", is_flag=True, help="Lift the holds.")
@pass_how
@pass_data
@announcing
def hold_command(
    data: Data, release: str, tag: str, globs: tuple[str, ...], remove: bool, how: How
) -> None:
    """Keep the packages whose names match GLOB as TAG has them, through later promotions.

    Without GLOB, list the holds of TAG.
    """
    opened = data.release(release)
    if not globs:
        if remove:
            raise click.UsageError("give the GLOB of the hold to lift")
        return show(False, None, tagging.holds_of(opened, tag))
    with with_progress(how) as how:
        effect = (tagging.lift if remove else tagging.hold)(data, opened, tag, globs, how)
    return report(tag, effect, how)


COMMANDS = [hold_command]

"""The command that keeps packages back from promotions."""

import click

from gitmeta_cli.changing import pass_options, run_and_report
from gitmeta_cli.history import show
from gitmeta_cli.options import pass_data
from gitmeta_cli.webhooks import announcing
from gitmeta_mirror.data import Data
from gitmeta_mirror.fleet.operations import Hold, Lift
from gitmeta_mirror.fleet.plan import MoveOptions
from gitmeta_mirror.fleet.tag_reports import current_move


@click.command("hold")
@click.argument("release")
@click.argument("tag")
@click.argument("globs", metavar="[GLOB]...", nargs=-1)
@click.option("--remove", is_flag=True, help="Lift the holds.")
@pass_options
@pass_data
@announcing
def hold_command(
    data: Data, release: str, tag: str, globs: tuple[str, ...], remove: bool, options: MoveOptions
) -> None:
    """Keep the packages whose names match GLOB as TAG has them, through later promotions.

    Without GLOB, list the holds of TAG.
    """
    if not globs:
        if remove:
            raise click.UsageError("give the GLOB of the hold to lift")
        return show(False, None, current_move(data.release(release), tag).holds)
    return run_and_report(data, release, (Lift if remove else Hold)(tag, globs), options)


COMMANDS = [hold_command]

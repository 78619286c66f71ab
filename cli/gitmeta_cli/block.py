"""The command that keeps bad builds out of every tag."""

from collections.abc import Iterator

import click

from gitmeta_cli.changing import local_user, plan_lines, warnings_of
from gitmeta_cli.history import json_option, show, whole
from gitmeta_cli.options import pass_data
from gitmeta_cli.output import progress_bar, warn
from gitmeta_cli.webhooks import announcing
from gitmeta_mirror.data import Data
from gitmeta_mirror.dates import format_time
from gitmeta_mirror.fleet import blocking
from gitmeta_mirror.fleet.plan import MoveOptions
from gitmeta_mirror.fleet.shapes import BlockInfo, BlockResult, Signed
from gitmeta_mirror.store.blocks import all_blocks, read_blocks


@click.command("block")
@click.argument("release")
@click.argument("globs", metavar="[GLOB]...", nargs=-1)
@click.option("--remove", is_flag=True, help="Lift the blocks.")
@click.option("--all", "with_lifted", is_flag=True, help="List the lifted blocks too.")
@click.option("-m", "--note", "--reason", default="", help="Why; clients that are refused see it.")
@click.option("--dry-run", is_flag=True, help="Show the plan, and change nothing.")
@json_option
@pass_data
@announcing
def block_command(
    data: Data,
    release: str,
    globs: tuple[str, ...],
    remove: bool,
    with_lifted: bool,
    note: str,
    dry_run: bool,
    as_json: bool,
) -> None:
    """Keep the builds that match GLOB out of every tag of RELEASE, and refuse their RPMs.

    GLOB matches NAME-VERSION-RELEASE.ARCH, as 'xz*-5.6.*' does. Without one, list the blocks.
    """
    if not globs:
        if remove:
            raise click.UsageError("give the GLOB of the block to lift")
        read = all_blocks if with_lifted else read_blocks
        found = [BlockInfo.model_validate(block) for block in read(data.release(release))]
        return show(as_json, whole(found), map(_listed, found))
    with progress_bar() as progress:
        options = MoveOptions(by=local_user(), note=note, dry_run=dry_run, progress=progress)
        result = (blocking.lift if remove else blocking.block)(data, release, globs, options)
    for tag, move in result.tags.items():
        for warning in warnings_of(move):
            warn(warning if warning.startswith(f"{tag} ") else f"{tag}: {warning}")
    for warning in result.warnings:
        warn(warning)
    return show(as_json, result, _lines(result, globs, dry_run))


def _lines(result: BlockResult, globs: tuple[str, ...], dry_run: bool) -> Iterator[str]:
    for tag, move in result.tags.items():
        yield f"{tag}:"
        yield from (f"  {line}" for line in plan_lines(tag, move, MoveOptions()))
    for glob in globs:
        is_blocked = glob in result.blocks
        yield f"{glob} is blocked" if is_blocked else f"{glob} may come with the next promotion"
    if dry_run:
        yield "this was a dry run, and changed nothing"


def _listed(block: BlockInfo) -> str:
    lifted = f"; lifted {_signed(block.lifted)}" if block.lifted else ""
    return f"{block.glob}  {_signed(block)}{lifted}"


def _signed(act: Signed) -> str:
    return f"{format_time(act.time)} by {act.by}" + (f": {act.note}" if act.note else "")


COMMANDS = [block_command]

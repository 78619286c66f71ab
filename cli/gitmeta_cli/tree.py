"""The command that mirrors a whole tree of repositories."""

import collections
import sys
from pathlib import Path

import click

from gitmeta_cli.options import pass_data
from gitmeta_cli.output import report_error, warn
from gitmeta_cli.webhooks import announcing
from gitmeta_mirror.data import Data
from gitmeta_mirror.jobs.driver import SyncOptions
from gitmeta_mirror.jobs.tree.names import DEFAULT_RELEASE
from gitmeta_mirror.jobs.tree.run import sync_tree
from gitmeta_mirror.settings import TreeSettings


@click.command("tree")
@click.argument("dir", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--include", multiple=True, metavar="GLOB", help="Look only at these folders.")
@click.option("--exclude", multiple=True, metavar="GLOB", help="Do not mirror these folders.")
@click.option(
    "--release",
    default=DEFAULT_RELEASE,
    show_default=True,
    metavar="TEMPLATE",
    help="The release's name, in which {N} is the Nth folder of a repository's path.",
)
@pass_data
@announcing
def tree_command(
    data: Data, dir: Path, include: tuple[str, ...], exclude: tuple[str, ...], release: str
) -> None:
    """Mirror every repository under DIR, and publish its deltas beside its repodata.

    Run it after each rsync or compose. Any copy of DIR then serves deltas.
    """
    tree = TreeSettings(path=dir, include=include, exclude=exclude, release=release)
    sys.exit(not run_tree(data, tree, SyncOptions()))


def run_tree(data: Data, tree: TreeSettings, options: SyncOptions) -> bool:
    """Print what changed and a summary, and return whether no repository failed."""
    if data.folder.resolve().is_relative_to(tree.path.resolve()):
        warn(f"the data folder {data.folder} is inside the tree, and will be copied with it")
    counts: collections.Counter[str] = collections.Counter()
    for visit in sync_tree(data, tree, options):
        counts[visit.state] += 1
        if visit.state == "failed":
            report_error(visit)
        elif visit.state != "unchanged":
            click.echo(visit)
        for warning in visit.warnings:
            warn(f"{visit.path}: {warning}")
    summary = ", ".join(f"{count} {state}" for state, count in counts.items())
    click.echo(f"{tree.path}: {summary or 'no repository found'}")
    return not counts["failed"]


COMMANDS = [tree_command]

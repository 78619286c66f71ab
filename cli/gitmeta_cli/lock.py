"""The command that pins a build to exact snapshots."""

import click

from gitmeta_cli.changing import local_user, run
from gitmeta_cli.options import pass_data
from gitmeta_cli.webhooks import announcing
from gitmeta_format.names import LATEST
from gitmeta_mirror.data import Data
from gitmeta_mirror.fleet import lockfile
from gitmeta_mirror.fleet.operations import Lock
from gitmeta_mirror.fleet.plan import MoveOptions


@click.command("lock")
@click.argument("release")
@click.option("--at", metavar="SELECTOR", default=LATEST, show_default=True)
@click.option("--url", help="Where builds reach this server.  [default: server.url]")
@click.option("--channel", "channels", metavar="GLOB", multiple=True, help="Only these channels.")
@click.option("--no-packages", is_flag=True, help="Only print the file, and keep no RPMs.")
@click.option("--allow-incomplete", is_flag=True, help="Go ahead if some RPM cannot be kept.")
@click.option("-m", "--note", default="", help="What the lock is for.")
@pass_data
@announcing
def lock_command(
    data: Data,
    release: str,
    at: str,
    url: str | None,
    channels: tuple[str, ...],
    no_packages: bool,
    allow_incomplete: bool,
    note: str,
) -> None:
    """Print a .repo file that names exact snapshots of RELEASE, and keep their RPMs."""
    opened, url = data.release(release), lockfile.server_url(data, url)
    snapshots = lockfile.choose(opened, at, channels)
    if not no_packages:
        options = MoveOptions(local_user(), note, require_packages=not allow_incomplete)
        run(data, release, Lock(lockfile.lock_name(snapshots), snapshots), options)
    click.echo(lockfile.render(data, opened, snapshots, url, kept=not no_packages), nl=False)


COMMANDS = [lock_command]

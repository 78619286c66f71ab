"""The commands that carry a tag across an air gap."""

from pathlib import Path

import click

from gitmeta_cli.options import pass_data
from gitmeta_cli.output import progress_bar, warn
from gitmeta_cli.webhooks import announcing
from gitmeta_format.text import human_bytes
from gitmeta_mirror.data import Data
from gitmeta_mirror.jobs.bundle.create import create
from gitmeta_mirror.jobs.bundle.load import load

_FILE = click.Path(path_type=Path, dir_okay=False)


@click.group("bundle")
def bundle_command() -> None:
    """Carry a tag's snapshots and RPMs to a server that has no network."""


@bundle_command.command("create")
@click.argument("release")
@click.argument("tag")
@click.argument("file", type=_FILE)
@click.option(
    "--since",
    metavar="FILE|SELECTOR",
    help="Leave out what an earlier bundle, or a place such as prod~1, has.",
)
@pass_data
def create_command(data: Data, release: str, tag: str, file: Path, since: str | None) -> None:
    """Write the snapshots and RPMs that TAG of RELEASE names to FILE."""
    with progress_bar() as progress:
        created = create(data, release, tag, file, since, progress)
    for name, snapshot in created.snapshots.items():
        click.echo(f"{release}/{name} {tag} {snapshot.id[:12]}")
    click.echo(f"wrote {file}: {created.packages} packages, {human_bytes(created.bytes)}")


@bundle_command.command("load")
@click.argument("file", type=_FILE)
@click.option("--gpgkey", type=_FILE, multiple=True, help="Require a signature by this public key.")
@click.option("--dry-run", is_flag=True, help="Only verify the file, and that it fits this server.")
@click.option(
    "--allow-rollback", is_flag=True, help="Take the bundle's moves, also if that undoes some here."
)
@pass_data
@announcing
def load_command(
    data: Data, file: Path, gpgkey: tuple[Path, ...], dry_run: bool, allow_rollback: bool
) -> None:
    """Verify FILE, take its snapshots and RPMs, and move its tag."""
    with progress_bar() as progress:
        manifest, warnings = load(data, file, gpgkey, dry_run, progress, allow_rollback)
    for warning in warnings:
        warn(warning)
    for name, id in manifest.snapshots.items():
        click.echo(f"{manifest.release}/{name} {manifest.tag} {id[:12]}")
    click.echo(f"{'verified' if dry_run else 'loaded'} {file}")


COMMANDS = [bundle_command]

"""The commands that hand snapshots out."""

import re
from pathlib import Path

import click

from gitmeta_cli.options import channel_name, pass_data
from gitmeta_cli.output import warn
from gitmeta_format.names import LATEST, ChannelName
from gitmeta_mirror.data import Data
from gitmeta_mirror.history.selectors import resolve
from gitmeta_mirror.repos.export import export
from gitmeta_mirror.static.publish import publish

_FOLDER = click.Path(file_okay=False, path_type=Path)


@click.command("serve")
@click.option("--bind", default="127.0.0.1:8080", show_default=True, metavar="HOST:PORT")
@click.option("--workers", default=2, show_default=True, type=click.IntRange(1))
@click.option("--access-log", is_flag=True, help="Print a line for each request.")
@pass_data
def serve_command(data: Data, bind: str, workers: int, access_log: bool) -> None:
    """Serve git, the static files, the REST API and the pages. SIGHUP reloads the settings."""
    from gitmeta_service.server import serve  # Flask takes longer to load than a sync takes

    if not re.fullmatch(r"unix:.+|.*:[0-9]{1,5}", bind):
        raise click.BadParameter("expected HOST:PORT or unix:PATH", param_hint="--bind")
    serve(data, bind, workers, access_log)


@click.command("export")
@click.argument("name", type=channel_name)
@click.argument("dir", type=_FOLDER)
@click.option("--at", default=LATEST, show_default=True, metavar="SNAPSHOT|TAG|DATE")
@pass_data
def export_command(data: Data, name: ChannelName, dir: Path, at: str) -> None:
    """Write a snapshot of NAME to DIR/repodata, as an ordinary repository."""
    channel = data.channel(name)
    snapshot = resolve(channel, at)
    export(channel, snapshot, dir)
    click.echo(f"{name} {snapshot.id[:12]} written to {dir / 'repodata'}")


@click.command("publish")
@click.argument("dir", type=_FOLDER)
@click.option("--private", is_flag=True, help="Include private releases; DIR must then be guarded.")
@pass_data
def publish_command(data: Data, dir: Path, private: bool) -> None:
    """Write the static site to DIR, which stands in for the server's root URL."""
    result = publish(data, dir, private)
    for release in result.withheld:
        warn(f"{release} is private and was left out; see --private")
    click.echo(f"{dir}: {result.files} files, {result.written} copied, {result.removed} removed")


COMMANDS = [serve_command, export_command, publish_command]

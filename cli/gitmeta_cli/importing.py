"""The command that makes channels of dnf's .repo files."""

from pathlib import Path

import click

from gitmeta_cli.options import data_options, data_paths
from gitmeta_cli.output import warn
from gitmeta_format.errors import UsageError
from gitmeta_format.text import printable
from gitmeta_mirror.data import SETTINGS_FILE
from gitmeta_mirror.jobs.addchannels import Imported, add_channels
from gitmeta_mirror.jobs.importer import read_repositories, repo_files


@click.command("import")
@click.argument(
    "paths",
    metavar="FILE_OR_DIR...",
    nargs=-1,
    required=True,
    type=click.Path(exists=True, path_type=Path),
)
@click.option("--release", help="The release for the channels.  [default: FILE's name-RELEASEVER]")
@click.option("--releasever", help="The value of $releasever.")
@click.option("--basearch", default="x86_64", show_default=True, help="The value of $basearch.")
@click.option("--var", "pairs", multiple=True, metavar="NAME=VALUE", help="Any other variable.")
@click.option("--disabled", is_flag=True, help="Also import repositories with enabled=0.")
@click.option("--url", help="The server's URL, for the clients' lines.  [default: server.url]")
@data_options
def import_command(
    paths: tuple[Path, ...],
    release: str | None,
    releasever: str | None,
    basearch: str,
    pairs: tuple[str, ...],
    disabled: bool,
    url: str | None,
) -> None:
    """Add the repositories of .repo files to the settings, and print the lines for clients."""
    if not all("=" in pair for pair in pairs):
        raise click.UsageError("--var takes NAME=VALUE")
    variables = {"basearch": basearch} | ({"releasever": releasever} if releasever else {})
    variables |= dict(pair.split("=", 1) for pair in pairs)
    repositories = read_repositories(repo_files(paths), release, variables, disabled)
    if not repositories:
        named = ", ".join(map(str, paths))
        raise UsageError(f"{named} has no enabled repository; import the others with --disabled")
    folder, settings_file = data_paths()
    result = add_channels(
        settings_file or folder / SETTINGS_FILE, repositories, variables["basearch"]
    )
    for repository in result.added:
        click.echo(f"added {repository.name}")
    for repository in result.present:
        click.echo(f"kept {repository.name}, which is already in the settings")
    for warning in result.warnings:
        warn(warning)
    _print_client_lines(result, url or result.settings.server.url or "http://HOST:8080")


def _print_client_lines(result: Imported, root: str) -> None:
    click.echo("\n# On clients, add each line to its section of the .repo file:")
    for repository in [*result.added, *result.present]:
        release, channel = repository.name
        login = "x:TOKEN@" if result.settings.release(release).private else ""
        server = root.rstrip("/").replace("://", f"://{login}", 1)
        click.echo(f"[{printable(repository.id)}]\ngitmeta={server}/git/{release}.git#{channel}")


COMMANDS = [import_command]

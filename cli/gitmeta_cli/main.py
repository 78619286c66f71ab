"""The entry point."""

import sys

import click

from gitmeta_cli import bench, history, packages, serve, sync, upkeep
from gitmeta_cli.options import data_options
from gitmeta_cli.output import report_error
from gitmeta_format.errors import GitmetaError


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(package_name="gitmeta")
@data_options
def gitmeta() -> None:
    """Mirror RPM repository metadata into git, and serve it in kilobytes."""


for module in (sync, serve, history, packages, upkeep, bench):
    for command in module.COMMANDS:
        gitmeta.add_command(command)


def main() -> None:
    try:
        gitmeta()
    except (GitmetaError, OSError) as error:
        report_error(error)
        sys.exit(1)
    except MemoryError:
        report_error("out of memory")
        sys.exit(1)

"""The entry point."""

import gc
import importlib
import pkgutil
import sys
from collections.abc import Iterator, Mapping

import click

import gitmeta_cli
from gitmeta_cli.options import data_options
from gitmeta_cli.output import report_error
from gitmeta_format import __version__
from gitmeta_format.errors import GitmetaError


class _Commands(Mapping[str, click.Command]):
    """The `COMMANDS` of this package's modules, which are imported only until one is found."""

    def _load(self, first: str = "") -> Iterator[click.Command]:
        modules = [module.name for module in pkgutil.iter_modules(gitmeta_cli.__path__)]
        for name in sorted(modules, key=lambda name: name != first):
            yield from getattr(importlib.import_module(f"gitmeta_cli.{name}"), "COMMANDS", ())

    def __getitem__(self, name: str) -> click.Command:
        for command in self._load(first=name):
            if command.name == name:
                return command
        raise KeyError(name)

    def __iter__(self) -> Iterator[str]:
        return (str(command.name) for command in self._load())

    def __len__(self) -> int:
        return sum(1 for _ in self)


@click.group(
    commands=_Commands(),
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(__version__)
@data_options
def gitmeta() -> None:
    """Mirror RPM repository metadata into git, and serve it in kilobytes."""
    if not gc.isenabled():  # by `main`; the command's modules are imported by now
        gc.freeze()
        gc.enable()


def main() -> None:
    # What imports create lives until exit, so the collector need never look at it.
    gc.disable()
    try:
        gitmeta()
    except (GitmetaError, OSError) as error:
        report_error(error)
        sys.exit(1)
    except MemoryError:
        report_error("out of memory")
        sys.exit(1)

"""What the commands that change a tag share: their options, and how they show the plan."""

import contextlib
import dataclasses
import functools
import os
import pwd
import sys
from collections.abc import Iterator
from typing import Any

import click

from gitmeta_cli.options import Command
from gitmeta_cli.output import progress_bar, warn
from gitmeta_format.text import printable
from gitmeta_mirror.data import Data
from gitmeta_mirror.fleet import apply
from gitmeta_mirror.fleet.plan import MoveOptions, Operation
from gitmeta_mirror.fleet.shapes import MoveResult

_MOVE_OPTIONS = (
    click.option("-m", "--note", default="", help="Why; it is kept in the record of moves."),
    click.option("--dry-run", is_flag=True, help="Show the plan, and change nothing."),
    click.option("--allow-broken", is_flag=True, help="Go ahead despite new broken dependencies."),
    click.option("--strict", is_flag=True, help="Refuse where the check would only warn."),
    click.option("--require-packages", is_flag=True, help="Stop if an RPM cannot be kept."),
)


def pass_options(command: Command) -> Command:
    """Add the options that all changes to a tag share, and pass them on as `options`."""

    @functools.wraps(command)
    def with_options(*args: Any, **kwargs: Any) -> Any:
        names = "note", "dry_run", "allow_broken", "strict", "require_packages"
        options = MoveOptions(by=local_user(), **{name: kwargs.pop(name) for name in names})
        return command(*args, options=options, **kwargs)

    return functools.reduce(lambda inner, option: option(inner), _MOVE_OPTIONS[::-1], with_options)


def local_user() -> str:
    """Who runs the command. Operators often run it through sudo, as the service's user."""
    with contextlib.suppress(KeyError):  # a container may run as a number that has no name
        return os.environ.get("SUDO_USER") or pwd.getpwuid(os.getuid()).pw_name
    return f"uid {os.getuid()}"


def run(data: Data, release: str, operation: Operation, options: MoveOptions) -> MoveResult:
    """Carry out the operation, and print its warnings."""
    with progress_bar() as progress:
        options = dataclasses.replace(options, progress=progress)
        result = apply.run(data, release, operation, options)
    for warning in warnings_of(result):
        warn(warning)
    return result


def warnings_of(result: MoveResult) -> Iterator[str]:
    yield from result.warnings
    yield from (f"could not keep {missing}" for missing in result.missing)
    if result.missing:
        yield "the tag is incomplete; `gitmeta packages fetch` with --at tries again"


def plan_lines(tag: str, result: MoveResult, options: MoveOptions) -> Iterator[str]:
    yield from result.lines
    for name in sorted({*result.before, *result.after}):
        old, new = result.before.get(name), result.after.get(name)
        if old != new:
            was = f", was {old.id[:12]}" if old else ""
            curated = " (curated)" if new and new.curated else ""
            yield f"{name}: {tag} {new.id[:12] if new else 'deleted'}{curated}{was}"
    if result.packages and sys.stdout.isatty():  # scripts count on the lines that a pipe gets
        yield f"packages: {', '.join(f'{n} {fate}' for fate, n in result.packages.items())}"
    if not result.changed:
        yield f"{tag} stays as it is"
    if options.dry_run:
        yield "this was a dry run, and changed nothing"


def run_and_report(data: Data, release: str, operation: Operation, options: MoveOptions) -> None:
    for line in plan_lines(operation.tag, run(data, release, operation, options), options):
        click.echo(printable(line))

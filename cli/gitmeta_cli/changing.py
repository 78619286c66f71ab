"""What the commands that change a tag share: their options, and how they tell the effect."""

import contextlib
import dataclasses
import functools
import os
import pwd
from collections.abc import Iterator
from typing import Any

import click

from gitmeta_cli.options import Command
from gitmeta_cli.output import progress_bar, warn
from gitmeta_format.text import printable
from gitmeta_mirror.fleet.change import Effect, How
from gitmeta_mirror.store.curated import is_curated

_HOW_OPTIONS = (
    click.option("-m", "--note", default="", help="Why; it is kept in the record of moves."),
    click.option("--dry-run", is_flag=True, help="Show the effect, and change nothing."),
    click.option("--allow-broken", is_flag=True, help="Go ahead despite new broken dependencies."),
    click.option("--require-packages", is_flag=True, help="Stop if an RPM cannot be kept."),
)


def pass_how(command: Command) -> Command:
    """Add the options that all changes to a tag share, and pass them on as `how`."""

    @functools.wraps(command)
    def with_how(*args: Any, **kwargs: Any) -> Any:
        names = "note", "dry_run", "allow_broken", "require_packages"
        how = How(by=local_user(), **{name: kwargs.pop(name) for name in names})
        return command(*args, how=how, **kwargs)

    return functools.reduce(lambda inner, option: option(inner), _HOW_OPTIONS[::-1], with_how)


def local_user() -> str:
    """Who runs the command. Operators often run it through sudo, as the service's user."""
    with contextlib.suppress(KeyError):  # a container may run as a number that has no name
        return os.environ.get("SUDO_USER") or pwd.getpwuid(os.getuid()).pw_name
    return f"uid {os.getuid()}"


@contextlib.contextmanager
def with_progress(how: How) -> Iterator[How]:
    with progress_bar() as progress:
        yield dataclasses.replace(how, progress=progress)


def warn_of(effect: Effect) -> None:
    for warning in effect.warnings:
        warn(warning)
    for missing in effect.missing:
        warn(f"could not keep {missing}")
    if effect.missing:
        warn("the tag is incomplete; `gitmeta packages fetch` with --at tries again")


def effect_lines(tag: str, effect: Effect, how: How) -> Iterator[str]:
    yield from effect.lines
    for name in sorted({*effect.before, *effect.after}):
        old, new = effect.before.get(name), effect.after.get(name)
        if old != new:
            was = f", was {old.id[:12]}" if old else ""
            curated = " (curated)" if new and is_curated(new) else ""
            yield f"{name}: {tag} {new.id[:12] if new else 'deleted'}{curated}{was}"
    if how.dry_run:
        yield "this was a dry run, and changed nothing"
    elif not effect.changed:
        yield f"{tag} stays as it is"


def report(tag: str, effect: Effect, how: How) -> None:
    warn_of(effect)
    for line in effect_lines(tag, effect, how):
        click.echo(printable(line))

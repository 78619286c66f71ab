"""The commands that decide what a fleet gets: tag, hold, pick and lock."""

import contextlib
import dataclasses
import functools
import os
import pwd
from collections.abc import Iterator, Sequence
from typing import Any

import click

from gitmeta_cli.history import label, show, whole
from gitmeta_cli.options import Command, channel_name, pass_data
from gitmeta_cli.output import progress_bar, warn
from gitmeta_cli.webhooks import announcing
from gitmeta_format.names import LATEST
from gitmeta_mirror.data import Data
from gitmeta_mirror.dates import format_time
from gitmeta_mirror.fleet import lockfile, shapes, tagging
from gitmeta_mirror.fleet import tag_reports as reports
from gitmeta_mirror.fleet.change import Effect, How
from gitmeta_mirror.history.paging import Window
from gitmeta_mirror.store.release import Channel, Release

_HOW_OPTIONS = (
    click.option("-m", "--note", default="", help="Why; it is kept in the record of moves."),
    click.option("--dry-run", is_flag=True, help="Show the effect, and change nothing."),
    click.option("--allow-broken", is_flag=True, help="Go ahead despite new broken dependencies."),
    click.option("--require-packages", is_flag=True, help="Stop if an RPM cannot be kept."),
)


def _pass_how(command: Command) -> Command:
    """Add the options that all changes to a tag share, and pass them on as `how`."""

    @functools.wraps(command)
    def with_how(*args: Any, **kwargs: Any) -> Any:
        names = "note", "dry_run", "allow_broken", "require_packages"
        how = How(by=_local_user(), **{name: kwargs.pop(name) for name in names})
        return command(*args, how=how, **kwargs)

    return functools.reduce(lambda inner, option: option(inner), _HOW_OPTIONS[::-1], with_how)


def _local_user() -> str:
    """Who runs the command. Operators often run it through sudo, as the service's user."""
    with contextlib.suppress(KeyError):  # a container may run as a number that has no name
        return os.environ.get("SUDO_USER") or pwd.getpwuid(os.getuid()).pw_name
    return f"uid {os.getuid()}"


@contextlib.contextmanager
def _with_progress(how: How) -> Iterator[How]:
    with progress_bar() as progress:
        yield dataclasses.replace(how, progress=progress)


def _warn_of(effect: Effect) -> None:
    for warning in effect.warnings:
        warn(warning)
    for missing in effect.missing:
        warn(f"could not keep {missing}")
    if effect.missing:
        warn("the tag is incomplete; `gitmeta packages fetch` with --at tries again")


def _effect_lines(tag: str, effect: Effect, how: How) -> Iterator[str]:
    yield from effect.lines
    for name in sorted({*effect.before, *effect.after}):
        old, new = effect.before.get(name), effect.after.get(name)
        if old != new:
            was = f", was {old.id[:12]}" if old else ""
            yield f"{name}: {tag} {label(new) if new else 'deleted'}{was}"
    if how.dry_run:
        yield "this was a dry run, and changed nothing"
    elif not effect.changed:
        yield f"{tag} stays as it is"


def _report(tag: str, effect: Effect, how: How) -> None:
    _warn_of(effect)
    show(False, None, _effect_lines(tag, effect, how))


@click.command("tag")
@click.argument("name")
@click.argument("tag", required=False)
@click.argument("snapshot", required=False)
@click.option("--delete", is_flag=True, help="Delete TAG. The record of its moves stays.")
@click.option("--moves", is_flag=True, help="Show the record of TAG's moves.")
@click.option("--drop-picks", is_flag=True, help="Do not carry TAG's picks to its new place.")
@click.option("--json", "as_json", is_flag=True, help="Print the REST API's JSON.")
@_pass_how
@pass_data
@announcing
def tag_command(
    data: Data,
    name: str,
    tag: str | None,
    snapshot: str | None,
    delete: bool,
    moves: bool,
    drop_picks: bool,
    as_json: bool,
    how: How,
) -> None:
    """List the tags of NAME, show TAG, or point TAG at SNAPSHOT.

    NAME is RELEASE, whose channels then move in one step, or RELEASE/CHANNEL. SNAPSHOT is another
    tag, a date, `latest`, or on a channel an id. `gitmeta tag RELEASE prod staging` promotes, and
    `gitmeta tag RELEASE prod prod~1` takes that back.
    """
    if sum(map(bool, (snapshot, delete, moves))) > bool(tag):
        raise click.UsageError("give a TAG, and only one of SNAPSHOT, --delete and --moves")
    if (how.note or how.dry_run or drop_picks) and not (snapshot or delete):
        raise click.UsageError(
            f"--note, --dry-run and --drop-picks are for a move: give a SNAPSHOT, such as {LATEST}"
        )
    channel = data.channel(channel_name(name)) if "/" in name else None
    release = channel.release if channel else data.release(name)
    if tag and (snapshot or delete):
        only = channel.name.channel if channel else None
        with _with_progress(how) as how:
            if snapshot:
                effect = tagging.move(data, release, tag, snapshot, how, only, drop_picks)
            else:
                effect = tagging.delete(data, release, tag, how, only)
        _warn_of(effect)
        if how.dry_run or not channel:
            result = shapes.MoveResult.model_validate(effect)
            return show(as_json, result, _effect_lines(tag, effect, how))
        show(False, None, () if as_json else effect.lines)
    if tag and (moves or delete):
        return _show_moves(channel or release, tag, Window(1 if delete else None), as_json)
    return _show_tags(data, channel or release, tag, as_json)


def _show_tags(data: Data, scope: Channel | Release, tag: str | None, as_json: bool) -> None:
    tags: Sequence[shapes.TagInfo | shapes.ReleaseTagInfo]
    if isinstance(scope, Channel):
        tags = (
            [reports.channel_tag(data, scope, tag)]
            if tag
            else reports.channel_tags(data, scope).items
        )
    else:
        tags = (
            [reports.release_tag(data, scope, tag)]
            if tag
            else reports.release_tags(data, scope).items
        )
    show(as_json, tags[0] if tag else whole(tags), (line for t in tags for line in _tag_lines(t)))


def _show_moves(scope: Channel | Release, tag: str, window: Window, as_json: bool) -> None:
    moves: Sequence[shapes.MoveInfo | shapes.ReleaseMoveInfo]
    if isinstance(scope, Channel):
        moves = reports.channel_moves(scope, tag, window).items
    else:
        moves = reports.release_moves(scope, tag, window).items
    show(as_json, whole(moves), map(_move_line, moves))


def _move_line(move: shapes.MoveInfo | shapes.ReleaseMoveInfo) -> str:
    if isinstance(move, shapes.MoveInfo):
        where = f"to {label(move.snapshot)}" if move.snapshot else "deleted"
        return f"{format_time(move.time)} {where} {move.note}".rstrip()
    by, note = f" (by {move.by})" if move.by else "", f": {move.note}" if move.note else ""
    return f"{format_time(move.time)} {move.selector} {move.summary}{by}{note}"


def _tag_lines(tag: shapes.TagInfo | shapes.ReleaseTagInfo) -> Iterator[str]:
    incomplete = "" if tag.complete else " (incomplete)"
    if isinstance(tag, shapes.TagInfo):
        yield f"{tag.name} {label(tag.snapshot)}{incomplete}"
    else:
        yield f"{tag.name}{incomplete} since {_move_line(tag)}"
        yield from (f"  {name} {label(snapshot)}" for name, snapshot in tag.snapshots.items())
        yield from (f"  holds {glob}" for glob in tag.holds)
        yield from (f"  picks {pick.name}" for pick in tag.picks)


@click.command("hold")
@click.argument("release")
@click.argument("tag")
@click.argument("globs", metavar="[GLOB]...", nargs=-1)
@click.option("--remove", is_flag=True, help="Lift the holds.")
@_pass_how
@pass_data
@announcing
def hold_command(
    data: Data, release: str, tag: str, globs: tuple[str, ...], remove: bool, how: How
) -> None:
    """Keep the packages whose names match GLOB as TAG has them, through later promotions.

    Without GLOB, list the holds of TAG.
    """
    opened = data.release(release)
    if not globs:
        if remove:
            raise click.UsageError("give the GLOB of the hold to lift")
        return show(False, None, tagging.holds_of(opened, tag))
    with _with_progress(how) as how:
        effect = (tagging.lift if remove else tagging.hold)(data, opened, tag, globs, how)
    return _report(tag, effect, how)


@click.command("pick")
@click.argument("release")
@click.argument("tag")
@click.option("--advisory", "advisories", metavar="ID|CVE", multiple=True, help="A fix to bring.")
@click.option("--package", "packages", metavar="NAME", multiple=True, help="A package to bring.")
@click.option("--from", "source", metavar="SELECTOR", default=LATEST, show_default=True)
@_pass_how
@pass_data
@announcing
def pick_command(
    data: Data,
    release: str,
    tag: str,
    advisories: tuple[str, ...],
    packages: tuple[str, ...],
    source: str,
    how: How,
) -> None:
    """Bring an advisory or a package into TAG of RELEASE, with what it needs and nothing else."""
    if not (advisories or packages):
        raise click.UsageError("give --advisory or --package")
    with _with_progress(how) as how:
        effect = tagging.pick(data, data.release(release), tag, advisories, packages, source, how)
    _report(tag, effect, how)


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
        with _with_progress(How(_local_user(), note, require_packages=not allow_incomplete)) as how:
            _warn_of(lockfile.keep(data, opened, snapshots, how))
    click.echo(lockfile.render(data, opened, snapshots, url, kept=not no_packages), nl=False)


COMMANDS = [tag_command, hold_command, pick_command, lock_command]

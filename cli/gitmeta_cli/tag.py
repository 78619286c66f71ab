"""The command that lists, moves and deletes tags."""

from collections.abc import Iterator, Sequence

import click

from gitmeta_cli.changing import pass_options, plan_lines, run
from gitmeta_cli.history import label, show, whole
from gitmeta_cli.options import channel_name, pass_data
from gitmeta_cli.output import warn
from gitmeta_cli.webhooks import announcing
from gitmeta_format.names import LATEST
from gitmeta_mirror.data import Data
from gitmeta_mirror.dates import format_time
from gitmeta_mirror.fleet import shapes
from gitmeta_mirror.fleet import tag_reports as reports
from gitmeta_mirror.fleet.moving import MoveTo
from gitmeta_mirror.fleet.operations import Delete
from gitmeta_mirror.fleet.plan import MoveOptions
from gitmeta_mirror.history.paging import Window
from gitmeta_mirror.store.release import Channel, Release


@click.command("tag")
@click.argument("name")
@click.argument("tag", required=False)
@click.argument("snapshot", required=False)
@click.option("--delete", is_flag=True, help="Delete TAG. The record of its moves stays.")
@click.option("--moves", is_flag=True, help="Show the record of TAG's moves.")
@click.option("--drop-picks", is_flag=True, help="Do not carry TAG's picks to its new place.")
@click.option("--json", "as_json", is_flag=True, help="Print the REST API's JSON.")
@pass_options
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
    options: MoveOptions,
) -> None:
    """List the tags of NAME, show TAG, or point TAG at SNAPSHOT.

    NAME is RELEASE, whose channels then move together, or RELEASE/CHANNEL. SNAPSHOT is another
    tag, a date, `latest`, or on a channel an id. `gitmeta tag RELEASE prod staging` promotes, and
    `gitmeta tag RELEASE prod prod~1` takes that back.
    """
    if sum(map(bool, (snapshot, delete, moves))) > bool(tag):
        raise click.UsageError("give a TAG, and only one of SNAPSHOT, --delete and --moves")
    if (options.note or options.dry_run or drop_picks) and not (snapshot or delete):
        raise click.UsageError(
            f"--note, --dry-run and --drop-picks are for a move: give a SNAPSHOT, such as {LATEST}"
        )
    scope = _open(data, name)
    if tag and (snapshot or delete):
        release, _, only = name.partition("/")
        move = MoveTo(tag, snapshot, drop_picks, channel=only) if snapshot else None
        result = run(data, release, move or Delete(tag, channel=only), options)
        if options.dry_run or not only:
            return show(as_json, result, plan_lines(tag, result, options))
        if not result.changed:
            warn(f"{tag} stays as it is")
        show(False, None, () if as_json else result.lines)
        scope = _open(data, name)  # the move may have waited for a rename
    if tag and (moves or delete):
        return _show_moves(scope, tag, Window(1 if delete else None), as_json)
    return _show_tags(data.current(), scope, tag, as_json)


def _open(data: Data, name: str) -> Channel | Release:
    return data.channel(channel_name(name)) if "/" in name else data.release(name)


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


COMMANDS = [tag_command]

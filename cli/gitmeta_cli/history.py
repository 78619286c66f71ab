"""The commands that read a channel's history, and name its snapshots."""

import json
from collections.abc import Iterable

import click
from pydantic_core import to_jsonable_python

from gitmeta_cli.options import channel_name, pass_data
from gitmeta_format.names import ChannelName
from gitmeta_format.text import human_bytes, printable
from gitmeta_mirror.data import Data
from gitmeta_mirror.dates import format_time
from gitmeta_mirror.history import diffs, queries, shapes
from gitmeta_mirror.history.paging import Window
from gitmeta_mirror.store.message import describe_change
from gitmeta_mirror.store.release import Snapshot

_json_option = click.option("--json", "as_json", is_flag=True, help="Print the REST API's JSON.")


def _show(as_json: bool, document: object, lines: Iterable[str]) -> None:
    if as_json:
        click.echo(json.dumps(to_jsonable_python(document), indent=2))
    else:
        for line in lines:
            click.echo(printable(line))


def _whole(items: object) -> dict[str, object]:
    return {"items": items, "next": None}


def _label(snapshot: shapes.SnapshotRef | Snapshot) -> str:
    return f"{snapshot.id[:12]} {format_time(snapshot.time)}"


@click.command("log")
@click.argument("name", type=channel_name)
@click.option("--since", metavar="WHEN", help="Only snapshots from this date or time on.")
@click.option("--until", metavar="WHEN", help="Only snapshots up to this date or time.")
@click.option(
    "-n", "--limit", type=click.IntRange(1, 10**9), metavar="N", help="Only the newest N."
)
@click.option("--package", metavar="PACKAGE", help="The changes to the packages of this name.")
@click.option("--advisory", metavar="ID|CVE", help="When this advisory, or one for a CVE, arrived.")
@_json_option
@pass_data
def log_command(
    data: Data,
    name: ChannelName,
    since: str | None,
    until: str | None,
    limit: int | None,
    package: str | None,
    advisory: str | None,
    as_json: bool,
) -> None:
    """List the snapshots of NAME (RELEASE/CHANNEL), newest first."""
    if sum(map(bool, (since or until, package, advisory))) > 1:
        raise click.UsageError("give only one of --package, --advisory, and --since or --until")
    channel = data.channel(name)
    if advisory:
        fix = queries.fix(channel, printable(advisory))
        _show(as_json, fix, map(_arrival_line, fix.arrivals[:limit]))
    elif package:
        events = queries.package_history(channel, printable(package), Window(limit)).items
        _show(as_json, _whole(events), map(_event_line, events))
    else:
        found = queries.snapshots(channel, queries.parse_period(since, until), Window(limit)).items
        _show(as_json, _whole(found), map(_snapshot_line, found))


def _snapshot_line(snapshot: shapes.SnapshotInfo) -> str:
    delta = "-" if snapshot.delta_bytes is None else human_bytes(snapshot.delta_bytes)
    notes = [f"tag: {tag}" for tag in snapshot.tags]
    notes += [f"unparsable records: {snapshot.unreadable}"] if snapshot.unreadable else []
    line = f"{_label(snapshot)} {delta:>8} of {human_bytes(snapshot.download_bytes):>8}"
    return f"{line}  {snapshot.summary}" + (f" ({', '.join(notes)})" if notes else "")


def _event_line(event: shapes.PackageEvent) -> str:
    sides = dict.fromkeys(package.nevra for package in (event.old, event.new) if package)
    return f"{_label(event.snapshot)} {event.kind} {' -> '.join(sides)}"


def _arrival_line(arrival: shapes.Arrival) -> str:
    line = f"{_label(arrival.snapshot)} {arrival.advisory.id} {arrival.advisory.title}"
    return line if arrival.listed else f"{line} (withdrawn since)"


@click.command("diff")
@click.argument("name", type=channel_name)
@click.argument("old", metavar="[FROM]", required=False)
@click.argument("new", metavar="[TO]", required=False)
@_json_option
@pass_data
def diff_command(
    data: Data, name: ChannelName, old: str | None, new: str | None, as_json: bool
) -> None:
    """Show the packages and advisories by which two snapshots of NAME differ.

    FROM and TO are snapshot ids, tags or dates. TO is the newest snapshot by default, and FROM the
    one before it.
    """
    channel = data.channel(name)
    span = diffs.find_span(channel, old, new)
    packages = diffs.package_changes(channel, span)
    advisories = diffs.advisory_changes(channel, span)
    if as_json:
        document = _whole(shapes.shaped(shapes.PackageChange, packages).items) | {
            "from": span.old and shapes.SnapshotRef.model_validate(span.old),
            "to": shapes.SnapshotRef.model_validate(span.new),
            "advisories": _whole(shapes.shaped(shapes.AdvisoryDifference, advisories).items),
        }
        return _show(True, document, ())
    lines = [describe_change(change) for change in packages.items]
    for change in advisories.items:
        title = next(advisory.title for advisory in (change.new, change.old) if advisory)
        lines.append(f"{change.kind} advisory {change.id} {title}".rstrip())
    return _show(False, None, lines)


COMMANDS = [log_command, diff_command]

"""The commands that read the history of a channel or of a whole release."""

import json
import sys
from collections.abc import Iterable, Sequence

import click
from pydantic_core import to_jsonable_python

from gitmeta_cli.options import pass_data, release_or_channel
from gitmeta_format.names import ChannelName
from gitmeta_format.text import human_bytes, printable
from gitmeta_mirror.data import Data
from gitmeta_mirror.dates import format_time
from gitmeta_mirror.fleet import release_history
from gitmeta_mirror.fleet.shapes import InChannel
from gitmeta_mirror.history import diffs, queries, shapes
from gitmeta_mirror.history.paging import Window
from gitmeta_mirror.history.queries import Period
from gitmeta_mirror.store.message import describe_change
from gitmeta_mirror.store.release import Channel, Release, Snapshot

json_option = click.option("--json", "as_json", is_flag=True, help="Print the REST API's JSON.")

_NAME = "RELEASE[/CHANNEL]"
_Row = dict[str, str]  # cells by column head


def show(as_json: bool, document: object, lines: Iterable[str]) -> None:
    return _print_json(document) if as_json else _print(lines)


def _print_json(document: object) -> None:
    click.echo(json.dumps(to_jsonable_python(document), indent=2))


def _print(lines: Iterable[str]) -> None:
    for line in lines:
        click.echo(printable(line))


def whole(items: object) -> dict[str, object]:
    """A list in the shape that the REST API gives to its last page."""
    return {"items": items, "next": None}


def label(snapshot: shapes.SnapshotRef | Snapshot) -> str:
    curated = " (curated)" if shapes.SnapshotRef.model_validate(snapshot).curated else ""
    return f"{snapshot.id[:12]} {format_time(snapshot.time)}{curated}"


@click.command("log")
@click.argument("name", type=release_or_channel, metavar=_NAME)
@click.option("--since", metavar="WHEN", help="Only snapshots from this date or time on.")
@click.option("--until", metavar="WHEN", help="Only snapshots up to this date or time.")
@click.option(
    "-n", "--limit", type=click.IntRange(1, 10**9), metavar="N", help="Only the newest N."
)
@click.option("--package", metavar="PACKAGE", help="The changes to the packages of this name.")
@click.option("--advisory", metavar="ID|CVE", help="When this advisory, or one for a CVE, arrived.")
@click.option(
    "--heads/--no-heads",
    default=None,
    help="Name the columns in a first line.  [default: only on a terminal]",
)
@json_option
@pass_data
def log_command(
    data: Data,
    name: ChannelName | str,
    since: str | None,
    until: str | None,
    limit: int | None,
    package: str | None,
    advisory: str | None,
    heads: bool | None,
    as_json: bool,
) -> None:
    """List the snapshots of a channel or of all channels of a release, newest first."""
    if sum(map(bool, (since or until, package, advisory))) > 1:
        raise click.UsageError("give only one of --package, --advisory, and --since or --until")
    scope = data.release(name) if isinstance(name, str) else data.channel(name)
    if advisory:
        document, rows = _arrivals(scope, printable(advisory))
    elif package:
        document, rows = _package_log(scope, printable(package), Window(limit))
    else:
        document, rows = _snapshot_log(scope, queries.parse_period(since, until), Window(limit))
    show(as_json, document, _table(rows[:limit], sys.stdout.isatty() if heads is None else heads))


def _table(rows: list[_Row], heads: bool) -> list[str]:
    if rows and heads:
        rows = [{head: head for head in rows[0]}, *rows]
    widths = {head: max(len(row[head]) for row in rows) for head in (rows[0] if rows else ())}
    aligned = {"DELTA": str.rjust, "DOWNLOAD": str.rjust}
    return [
        " ".join(aligned.get(h, str.ljust)(cell, widths[h]) for h, cell in row.items()).rstrip()
        for row in rows
    ]


def _row(snapshot: shapes.SnapshotRef, item: object, **cells: str) -> _Row:
    """The cells that every log starts with, then `cells`. A release's item names its channel."""
    where = {"CHANNEL": item.channel} if isinstance(item, InChannel) else {}
    return {"SNAPSHOT": snapshot.id[:12], "TIME": format_time(snapshot.time), **where, **cells}


def _snapshot_log(
    scope: Release | Channel, period: Period, window: Window
) -> tuple[object, list[_Row]]:
    found: Sequence[shapes.SnapshotInfo]
    if isinstance(scope, Release):
        found = release_history.snapshots(scope, period, window).items
    else:
        found = queries.snapshots(scope, period, window).items
    return whole(found), list(map(_snapshot_row, found))


def _snapshot_row(snapshot: shapes.SnapshotInfo) -> _Row:
    notes = [f"tag: {tag}" for tag in snapshot.tags]
    notes += [f"unparsable records: {snapshot.unreadable}"] if snapshot.unreadable else []
    return _row(
        snapshot,
        snapshot,
        DELTA="-" if snapshot.delta_bytes is None else human_bytes(snapshot.delta_bytes),
        DOWNLOAD=human_bytes(snapshot.download_bytes),
        CHANGES=snapshot.summary + (f" ({', '.join(notes)})" if notes else ""),
    )


def _package_log(scope: Release | Channel, name: str, window: Window) -> tuple[object, list[_Row]]:
    events: Sequence[shapes.PackageEvent]
    if isinstance(scope, Release):
        events = release_history.package_history(scope, name, window).items
    else:
        events = queries.package_history(scope, name, window).items
    rows = []
    for event in events:
        sides = dict.fromkeys(package.nevra for package in (event.old, event.new) if package)
        rows.append(_row(event.snapshot, event, CHANGE=event.kind, PACKAGE=" -> ".join(sides)))
    return whole(events), rows


def _arrivals(scope: Release | Channel, id: str) -> tuple[object, list[_Row]]:
    fixes: Sequence[shapes.Fix]
    fixes = (
        release_history.fixes(scope, id) if isinstance(scope, Release) else [queries.fix(scope, id)]
    )
    rows = [
        _row(arrival.snapshot, fix, ADVISORY=arrival.advisory.id, TITLE=_title_now(arrival))
        for fix in fixes
        for arrival in fix.arrivals
    ]
    return whole(fixes) if isinstance(scope, Release) else fixes[0], rows


def _title_now(arrival: shapes.Arrival) -> str:
    last = arrival.revisions[-1]
    notes = (
        [f"revised {format_time(last.snapshot.time)}"] if last.snapshot != arrival.snapshot else []
    )
    notes += [] if arrival.listed else ["withdrawn since"]
    return last.advisory.title + (f" ({', '.join(notes)})" if notes else "")


@click.command("diff")
@click.argument("name", type=release_or_channel, metavar=_NAME)
@click.argument("old", metavar="[FROM]", required=False)
@click.argument("new", metavar="[TO]", required=False)
@json_option
@pass_data
def diff_command(
    data: Data, name: ChannelName | str, old: str | None, new: str | None, as_json: bool
) -> None:
    """Show how two states of a channel or a release differ, security advisories first.

    FROM and TO are tags, dates or a channel's snapshot ids. TO is the newest state by default,
    and FROM the one before it.
    """
    if isinstance(name, str):
        spans = release_history.find_span(data.release(name), old, new)
        return _print_json(_release_json(spans)) if as_json else _print(_release_lines(spans))
    channel = data.channel(name)
    span = diffs.find_span(channel, old, new)
    return _print_json(_channel_json(channel, span)) if as_json else _print(_lines(channel, span))


def _channel_json(channel: Channel, span: diffs.Span) -> object:
    packages = shapes.shaped(shapes.PackageChange, diffs.package_changes(channel, span))
    advisories = shapes.shaped(shapes.AdvisoryDifference, diffs.advisory_changes(channel, span))
    return whole(packages.items) | {
        "from": span.old and shapes.SnapshotRef.model_validate(span.old),
        "to": shapes.SnapshotRef.model_validate(span.new),
        "advisories": whole(advisories.items),
    }


def _release_json(span: release_history.ReleaseSpan) -> object:
    return whole(release_history.package_changes(span).items) | {
        "channels": release_history.summary(span),
        "advisories": whole(release_history.advisory_changes(span).items),
    }


def _lines(channel: Channel, span: diffs.Span) -> list[str]:
    changes = diffs.advisory_changes(channel, span, urgent_first=True)
    advisories = [(c, "") for c in shapes.shaped(shapes.AdvisoryDifference, changes).items]
    return _in_order(advisories, map(describe_change, diffs.package_changes(channel, span).items))


def _release_lines(span: release_history.ReleaseSpan) -> list[str]:
    merged = release_history.merge_copies(release_history.advisory_changes(span).items)
    packages = (
        f"{name}: {describe_change(change)}"
        for name, part in span.moved.items()
        for change in diffs.package_changes(span.release.channel(name), part).items
    )
    return _in_order([(change, f"{', '.join(names)}: ") for change, names in merged], packages)


def _in_order(
    advisories: Sequence[tuple[shapes.AdvisoryDifference, str]], packages: Iterable[str]
) -> list[str]:
    """Security advisories, then packages, then other advisories. Each comes with its prefix."""
    lines: dict[bool, list[str]] = {True: [], False: []}
    for change, prefix in advisories:
        advisory = change.advisory
        severity = "" if advisory.severity.lower() == "none" else advisory.severity
        rating = " ".join(filter(None, [severity, advisory.type]))
        facts = ": ".join(filter(None, [rating, ", ".join(advisory.cves)]))
        words = change.kind, "advisory", change.id, facts and f"[{facts}]", advisory.title
        lines[advisory.is_security].append(prefix + " ".join(filter(None, words)))
    return [*lines[True], *packages, *lines[False]]


COMMANDS = [log_command, diff_command]

"""The pages of one channel."""

from collections.abc import Callable
from typing import Any

from flask import Blueprint, render_template

from gitmeta_format.errors import NotFound
from gitmeta_format.names import LATEST, ChannelName
from gitmeta_mirror.fleet import tag_reports
from gitmeta_mirror.history import diffs, queries, search, shapes
from gitmeta_mirror.history.overview import describe_channel, describe_states
from gitmeta_mirror.history.paging import Part, Window
from gitmeta_mirror.history.selectors import resolve
from gitmeta_mirror.store.release import Channel, Snapshot
from gitmeta_service import access
from gitmeta_service.context import data, open_channel
from gitmeta_service.links import next_url
from gitmeta_service.pages import chart
from gitmeta_service.pages.forms import (
    ROWS,
    Values,
    argument,
    diff_sides,
    form_page,
    next_page,
    period,
    selector,
    start_after,
    unsynced_page,
    window,
)
from gitmeta_service.pages.paste import paste_lines

routes = Blueprint("channels", __name__, url_prefix="/channels/<release>/<channel>")

_RECENT_SNAPSHOTS = 8
_RECENT_MOVES = 5
_CHART_DAYS = 90
_Search = Callable[[Channel, Snapshot, str, Window], Part[Any]]


@routes.get("")
def overview(release: str, channel: str) -> str:
    (state,) = describe_states(data(), [name := ChannelName(release, channel)])
    if not state.snapshots and name in access.visible_channels():
        return unsynced_page([state], release, channel)
    opened = open_channel(release, channel)
    info = describe_channel(data(), opened)
    tags = tag_reports.channel_tags(data(), opened, Window(ROWS)).items
    tags.sort(key=lambda tag: -tag.snapshot.sequence)
    recent, newest = Window(_RECENT_MOVES), info.latest.id
    pins = {name: [channel] for name in (*(tag.name for tag in tags), newest)}
    return render_template(
        "channel.html",
        release=release,
        channel=channel,
        info=info,
        chart=chart.draw(queries.days(opened, window=Window(_CHART_DAYS)).items),
        snapshots=queries.snapshots(opened, window=Window(_RECENT_SNAPSHOTS)).items,
        tags=[(tag, tag_reports.channel_moves(opened, tag.name, recent).items) for tag in tags],
        paste=paste_lines(release, pins, newest),
    )


def _chosen(channel: Channel, selector: str) -> Snapshot:
    """Find the snapshot that a field of the form names. Too early a date is told the first one."""
    if start := start_after(selector, [channel]):
        raise NotFound(f"the history of {channel.name} starts at {start:%Y-%m-%d %H:%M:%S}")
    return resolve(channel, selector or LATEST)


def _span(channel: Channel) -> tuple[diffs.Span, dict[str, str], Values]:
    """Return the form's span, the selectors that fix it for a later page, and its heading."""
    old, new = diff_sides(channel.release)
    end, start = _chosen(channel, new), start_after(old, [channel])
    span = diffs.Span(None, end) if start else diffs.find_span(channel, old, end.id)
    sides = {"from": span.old.id if span.old else old, "to": end.id}
    return span, sides, {"span": span, "history_start": start}


@routes.get("/history")
@form_page("history.html")
def snapshots(channel: Channel) -> Values:
    part = queries.snapshots(channel, period(), window())
    return {"snapshots": part.items, "more": next_url(part)}


@routes.get("/diff")
@form_page("diff.html")
def diff(channel: Channel) -> Values:
    span, sides, heading = _span(channel)
    part = diffs.package_changes(channel, span, window(), argument("q"))
    return {
        **heading,
        **({} if argument("cursor") else _advisory_changes(channel, span, sides)),
        "counts": diffs.count_changes(channel, span),
        "changes": [(change, change.kind) for change in part.items],
        "more": next_page(part, **sides),
    }


@routes.get("/diff/advisories")
@form_page("diff.html")
def advisory_diff(channel: Channel) -> Values:
    span, sides, heading = _span(channel)
    return {**heading, **_advisory_changes(channel, span, sides)}


def _advisory_changes(channel: Channel, span: diffs.Span, sides: dict[str, str]) -> Values:
    part = diffs.advisory_changes(channel, span, window(), argument("q"), urgent_first=True)
    changes = shapes.shaped(shapes.AdvisoryDifference, part).items
    return {
        "advisories": [(change, change.kind, []) for change in changes],
        "more_advisories": next_page(part, ".advisory_diff", **sides),
    }


@routes.get("/packages")
@form_page("packages.html")
def packages(channel: Channel) -> Values:
    return _search(channel, search.packages, search.removed_packages)


@routes.get("/advisories")
@form_page("advisories.html")
def advisories(channel: Channel) -> Values:
    return _search(channel, search.advisories, search.withdrawn_advisories)


def _search(channel: Channel, listed: _Search, gone: _Search) -> Values:
    """Search what a snapshot lists and, given some text, what left before it.

    The two lists go on separately, so a later part of one leaves the other out.
    """
    at = _chosen(channel, selector(channel.release, "at"))
    text, later_gone = argument("q"), argument("gone")
    values: dict[str, object] = {"at": at}
    if not later_gone:
        part = listed(channel, at, text, window())
        values |= {"found": part.items, "more": next_page(part, at=at.id)}
    if later_gone or (text and not argument("cursor")):
        part = gone(channel, at, text, window())
        values |= {"gone": part.items, "more_gone": next_url(part, at_id=at.id, gone="1")}
    return values


@routes.get("/packages/<path:name>")
@form_page("package.html")
def package(channel: Channel, name: str) -> Values:
    part = queries.package_history(channel, name, window())
    return {"events": part.items, "more": next_url(part)}


@routes.get("/advisories/<path:id>")
@form_page("fix.html")
def fix(channel: Channel, id: str) -> Values:
    return {"fixes": [queries.fix(channel, id)]}

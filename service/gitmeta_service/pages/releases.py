"""The pages of a whole release."""

from collections import Counter

from flask import Blueprint, render_template

from gitmeta_format.errors import GitmetaError
from gitmeta_format.names import LATEST
from gitmeta_mirror.audit import auditing
from gitmeta_mirror.audit.summaries import read_summary
from gitmeta_mirror.fleet import locks, preview, release_history, tag_reports
from gitmeta_mirror.fleet.moving import MoveTo
from gitmeta_mirror.fleet.release_history import ReleaseSpan
from gitmeta_mirror.history.paging import Window
from gitmeta_mirror.store.blocks import read_blocks
from gitmeta_mirror.store.release import Release
from gitmeta_mirror.store.taglog import tag_names
from gitmeta_mirror.store.tags import last_move
from gitmeta_service import errors
from gitmeta_service.context import data, open_release
from gitmeta_service.links import next_url, steady_sides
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
    time_argument,
    unsynced_page,
    visible_states,
    window,
)
from gitmeta_service.pages.paste import paste_lines

routes = Blueprint("releases", __name__, url_prefix="/releases/<release>")


@routes.get("")
def overview(release: str) -> str:
    channels = visible_states(release)
    if channels and not any(channel.snapshots for channel in channels):
        return unsynced_page(channels, release)
    opened = open_release(release)
    try:
        values = _tags(opened)
    except GitmetaError as error:  # the table of channels says which one is damaged
        values = {"problem": errors.explain(error)[1]}
    return render_template("release.html", release=release, channels=channels, **values)


def _tags(release: Release) -> Values:
    stages = preview.stages(release)
    names = [stage.tag for stage in stages]
    tags = {tag.name: tag for tag in tag_reports.release_tags(data(), release).items}
    pins = {name: list(tags[name].snapshots) for name in names if name in tags}
    pins[LATEST] = [channel.name.channel for channel in release.readable_channels()]
    return {
        "stages": [tags[name] for name in names if name in tags],
        "moves": {name: tag_reports.release_moves(release, name, Window(ROWS)) for name in names},
        "previews": preview.next_promotions(data(), release, stages),
        "audits": {name: read_summary(release, name) for name in names},
        "blocks": read_blocks(release),
        "locks": locks.list_locks(release),
        "deleted": [name for name in tag_names(release) if name not in tags],
        "channel_tags": [tag for tag in tags.values() if tag.channel],
        "paste": paste_lines(release.name, pins, LATEST),
    }


@routes.get("/tags/<tag>")
@form_page("tag.html")
def tag(release: Release, tag: str) -> Values:
    part = tag_reports.release_moves(release, tag, window())
    values: dict[str, object] = {"moves": part.items, "more": next_url(part)}
    if not ((move := last_move(release, tag)) and move.ids):
        return values
    missing = tag_reports.missing(data(), release, tag, Window(ROWS)).items
    values |= {"audits": {tag: read_summary(release, tag)}}
    return values | {"tag": tag_reports.release_tag(data(), release, tag), "missing": missing}


@routes.get("/tags/<tag>/audit")
@form_page("audit.html")
def audit(release: Release, tag: str) -> Values:
    found = auditing.audit(data(), release, tag, time_argument("at"))
    part = window().take(found.items, lambda _: "")
    counts = Counter(finding.severity for finding in found.items)
    return {
        "audit": found,
        "at": time_argument("at") or None,
        "counts": counts,
        "findings": part.items,
        "more": next_url(part),
    }


@routes.get("/history")
@form_page("history.html")
def snapshots(release: Release) -> Values:
    part = release_history.snapshots(release, period(), window())
    return {"snapshots": part.items, "more": next_url(part)}


def _span(release: Release) -> tuple[ReleaseSpan, dict[str, str], Values]:
    """Return the form's span, the selectors that fix it for a later page, and its heading."""
    old, new = diff_sides(release)
    start = start_after(old, release.readable_channels())
    span = release_history.find_span(release, None if start else old, new)
    if start:
        sides = {name: part.new for name, part in span.spans.items() if part.new}
        span = release_history.between(release, {}, sides)
    is_one_day = argument("from") == argument("to") and old not in ("", new)
    return span, steady_sides(release, old, new), {"history_start": start, "is_one_day": is_one_day}


@routes.get("/diff")
@form_page("diff.html")
def diff(release: Release) -> Values:
    if argument("promote"):
        return _preview(release, packages=True, advisories=not argument("cursor"))
    span, sides, heading = _span(release)
    part = release_history.package_changes(span, window(), argument("q"))
    summary = release_history.summary(span)
    return {
        **heading,
        **({} if argument("cursor") else _advisory_changes(span, sides)),
        "summary": summary,
        "counts": sum((Counter(dict(channel.changes)) for channel in summary), Counter[str]()),
        "changes": [(change, change.kind) for change in part.items],
        "more": next_page(part, **sides),
    }


@routes.get("/diff/advisories")
@form_page("diff.html")
def advisory_diff(release: Release) -> Values:
    if argument("promote"):
        return _preview(release, packages=False, advisories=True)
    span, sides, heading = _span(release)
    return {**heading, **_advisory_changes(span, sides)}


def _advisory_changes(span: ReleaseSpan, sides: dict[str, str]) -> Values:
    part = release_history.advisory_changes(span, window(), argument("q"))
    merged = release_history.merge_copies(part.items)
    return {
        "advisories": [(change, change.kind, names) for change, names in merged],
        "more_advisories": next_page(part, ".advisory_diff", **sides),
    }


def _preview(release: Release, packages: bool, advisories: bool) -> Values:
    """The plan of moving the tag `from` to the selector `to`, with some of its rows."""
    move = MoveTo(argument("from"), selector(release, "to") or LATEST)
    found = preview.preview(data(), release, move)
    values: dict[str, object] = {"preview": found, "is_replica": data().settings.server.primary}
    if found.result and packages:
        rows = found.packages(release, window(), argument("q"))
        changes = [(row, row.fate) for row in rows.items]
        values |= {"counts": found.result.packages, "changes": changes, "more": next_url(rows)}
    if found.result and advisories:
        part = found.advisories(window(), argument("q"))
        merged = release_history.merge_copies(part.items)
        values["advisories"] = [(row, row.fate, names) for row, names in merged]
        values["more_advisories"] = next_url(part, ".advisory_diff")
    return values


@routes.get("/packages")
@form_page("packages.html")
def packages(release: Release) -> Values:
    at = selector(release, "at") or LATEST
    part = release_history.packages(release, at, argument("q"), window())
    return {"found": part.items, "more": next_page(part, at=release_history.steady(release, at))}


@routes.get("/advisories")
@form_page("fix.html")
def advisories(release: Release) -> Values:
    return {"fixes": release_history.fixes(release, argument("id")) if argument("id") else []}

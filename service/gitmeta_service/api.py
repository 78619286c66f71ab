"""The REST API. A route's docstring is its summary in the OpenAPI document."""

import csv
import io
from typing import Any

from apiflask import APIBlueprint, APIFlask, EmptySchema
from flask import Response, request

from gitmeta_mirror.history import diffs, overview, queries, search, shapes
from gitmeta_mirror.history.paging import Part, Window
from gitmeta_mirror.history.selectors import resolve
from gitmeta_mirror.jobs.promote import move_tag
from gitmeta_service import access, apishapes, errors
from gitmeta_service.apishapes import (
    DeltasQuery,
    DiffQuery,
    ListQuery,
    PeriodQuery,
    SearchQuery,
    TagBody,
)
from gitmeta_service.context import data, open_channel, open_release
from gitmeta_service.links import next_url, span_ids

PREFIX = "/api/v1"
SPEC_PATH = f"{PREFIX}/openapi.json"

routes = APIBlueprint("api", __name__, url_prefix=PREFIX, tag="gitmeta")

_CHANNEL = "/releases/<release>/channels/<channel>"
_CSV: Any = {200: {"content": {"text/csv": {"schema": {"type": "string"}}}}}
Json = dict[str, Any]


def describe(app: APIFlask) -> None:
    """What the OpenAPI document says beyond the routes."""
    app.config.update(
        OPENAPI_VERSION="3.1.0",
        DESCRIPTION="The history of RPM repositories. A private release needs its token.",
        SECURITY_SCHEMES={"token": {"type": "http", "scheme": "bearer"}},
        VALIDATION_ERROR_STATUS_CODE=400,
        VALIDATION_ERROR_SCHEMA=errors.SCHEMA,
        HTTP_ERROR_SCHEMA=errors.SCHEMA,
    )
    app.spec_processor(_add_common_replies)


def _add_common_replies(spec: Any) -> Any:
    error = {"application/json": {"schema": {"$ref": "#/components/schemas/HTTPError"}}}
    for path in spec["paths"].values():
        for method, operation in path.items():
            replies = operation["responses"]
            for status, text in (("400", "Bad input"), ("401", "A token is needed")):
                replies[status] = {"description": text, "content": error}
            if method == "get":
                replies["304"] = {"description": "If-None-Match has the current ETag"}
    return spec


@routes.after_request
def _make_conditional(response: Response) -> Response:
    if request.method in ("GET", "HEAD") and response.status_code == 200:
        response.cache_control.no_cache = True
        response.add_etag()
        response.make_conditional(request)
    return response


def _page(part: Part[Any], endpoint: str = "", **fixed: str) -> Json:
    return {"items": part.items, "next": next_url(part, endpoint, **fixed)}


@routes.get("/releases")
@routes.input(ListQuery, "query", "query")
@routes.output(apishapes.Releases)
def releases(query: ListQuery) -> Json:
    """The releases that the caller may see."""
    window = query.window
    found = (
        overview.describe_release(data(), release)
        for release in sorted(data().releases(), key=lambda release: release.name)
        if release.name >= window.start and access.may_read(release.name)
    )
    return _page(window.take(found, lambda release: release.name))


@routes.get("/releases/<release>")
@routes.output(shapes.ReleaseInfo)
def release(release: str) -> shapes.ReleaseInfo:
    """One release."""
    return overview.describe_release(data(), open_release(release))


@routes.get("/releases/<release>/channels")
@routes.input(ListQuery, "query", "query")
@routes.output(apishapes.Channels)
def channels(release: str, query: ListQuery) -> Json:
    """A release's channels, with their freshness and savings."""
    window = query.window
    found = (
        overview.describe_channel(data(), channel)
        for channel in open_release(release).channels()
        if channel.name.channel >= window.start
    )
    return _page(window.take(found, lambda channel: channel.name))


@routes.get(_CHANNEL)
@routes.output(shapes.ChannelInfo)
def channel(release: str, channel: str) -> shapes.ChannelInfo:
    """One channel."""
    return overview.describe_channel(data(), open_channel(release, channel))


@routes.get(f"{_CHANNEL}/snapshots")
@routes.input(PeriodQuery, "query", "query")
@routes.output(apishapes.Snapshots)
def snapshots(release: str, channel: str, query: PeriodQuery) -> Json:
    """Snapshots, newest first."""
    return _page(queries.snapshots(open_channel(release, channel), query.period, query.window))


@routes.get(f"{_CHANNEL}/snapshots/<selector>")
@routes.output(shapes.SnapshotInfo)
def snapshot(release: str, channel: str, selector: str) -> shapes.SnapshotInfo:
    """One snapshot, by id, tag or date."""
    return queries.snapshot(open_channel(release, channel), selector)


@routes.get(f"{_CHANNEL}/diff")
@routes.input(DiffQuery, "query", "query")
@routes.output(apishapes.Diff)
def diff(release: str, channel: str, query: DiffQuery) -> Json:
    """The packages and advisories by which two snapshots differ."""
    opened = open_channel(release, channel)
    span = diffs.find_span(opened, query.old, query.new)
    advisories = diffs.advisory_changes(opened, span, Window(query.limit))
    return _page(diffs.package_changes(opened, span, query.window), **span_ids(span)) | {
        "from": span.old,
        "to": span.new,
        "advisories": _page(advisories, ".advisory_diff", **span_ids(span)),
    }


@routes.get(f"{_CHANNEL}/diff/advisories")
@routes.input(DiffQuery, "query", "query")
@routes.output(apishapes.AdvisoryDiff)
def advisory_diff(release: str, channel: str, query: DiffQuery) -> Json:
    """The advisories by which two snapshots differ."""
    opened = open_channel(release, channel)
    span = diffs.find_span(opened, query.old, query.new)
    return _page(diffs.advisory_changes(opened, span, query.window), **span_ids(span))


@routes.get(f"{_CHANNEL}/packages")
@routes.input(SearchQuery, "query", "query")
@routes.output(apishapes.Packages)
def packages(release: str, channel: str, query: SearchQuery) -> Json:
    """Search the names and summaries of a snapshot's packages."""
    opened = open_channel(release, channel)
    at = resolve(opened, query.at)
    return _page(search.packages(opened, at, query.q, query.window), at=at.id)


@routes.get(f"{_CHANNEL}/packages/<name>/history")
@routes.input(ListQuery, "query", "query")
@routes.output(apishapes.PackageEvents)
def package_history(release: str, channel: str, name: str, query: ListQuery) -> Json:
    """Every change to the packages of one name, newest first."""
    return _page(queries.package_history(open_channel(release, channel), name, query.window))


@routes.get(f"{_CHANNEL}/advisories")
@routes.input(SearchQuery, "query", "query")
@routes.output(apishapes.Advisories)
def advisories(release: str, channel: str, query: SearchQuery) -> Json:
    """Search a snapshot's advisories by id, type, severity, title, CVE or package."""
    opened = open_channel(release, channel)
    at = resolve(opened, query.at)
    return _page(search.advisories(opened, at, query.q, query.window), at=at.id)


@routes.get(f"{_CHANNEL}/advisories/<path:id>")
@routes.output(shapes.Fix)
def fix(release: str, channel: str, id: str) -> shapes.Fix:
    """The first snapshot with an advisory or a CVE."""
    return queries.fix(open_channel(release, channel), id)


@routes.get(f"{_CHANNEL}/deltas")
@routes.input(DeltasQuery, "query", "query")
@routes.output(apishapes.Days)
@routes.doc(responses=_CSV)
def deltas(release: str, channel: str, query: DeltasQuery) -> Json | Response:
    """Delta and full-download bytes for each day, newest first."""
    part = queries.days(open_channel(release, channel), query.period, query.window)
    return _csv(part) if query.format == "csv" else _page(part)


def _csv(part: Part[shapes.DayInfo]) -> Response:
    """Dates and numbers only: no text from upstream reaches a spreadsheet."""
    text = io.StringIO()
    writer = csv.DictWriter(text, list(shapes.DayInfo.model_fields))
    writer.writeheader()
    writer.writerows(day.model_dump() for day in part.items)
    link = {"Link": f'<{next_url(part)}>; rel="next"'} if part.cursor else {}
    return Response(text.getvalue(), mimetype="text/csv", headers=link)


@routes.get(f"{_CHANNEL}/tags")
@routes.input(ListQuery, "query", "query")
@routes.output(apishapes.Tags)
def tags(release: str, channel: str, query: ListQuery) -> Json:
    """A channel's tags."""
    return _page(queries.tags(open_channel(release, channel), query.window))


@routes.get(f"{_CHANNEL}/tags/<tag>")
@routes.output(shapes.TagInfo)
def tag(release: str, channel: str, tag: str) -> shapes.TagInfo:
    """One tag."""
    return queries.tag(open_channel(release, channel), tag)


@routes.get(f"{_CHANNEL}/tags/<tag>/moves")
@routes.input(ListQuery, "query", "query")
@routes.output(apishapes.Moves)
def moves(release: str, channel: str, tag: str, query: ListQuery) -> Json:
    """The record of a tag's moves, newest first."""
    return _page(queries.moves(open_channel(release, channel), tag, query.window))


@routes.put(f"{_CHANNEL}/tags/<tag>")
@routes.input(TagBody, "json", "body")
@routes.output(shapes.TagInfo)
@routes.doc(security="token", responses=[403, 413])
def put_tag(release: str, channel: str, tag: str, body: TagBody) -> shapes.TagInfo:
    """Create or move a tag. Needs the admin token."""
    opened = open_channel(release, channel)
    move_tag(data(), opened, tag, resolve(opened, body.snapshot), body.note)
    return queries.tag(opened, tag)


@routes.delete(f"{_CHANNEL}/tags/<tag>")
@routes.output(EmptySchema, 204)
@routes.doc(security="token", responses=[403])
def delete_tag(release: str, channel: str, tag: str) -> Response:
    """Delete a tag; the record of its moves stays. Needs the admin token."""
    move_tag(data(), open_channel(release, channel), tag, None)
    return Response(status=204)


@routes.before_request
def _guard_writes() -> None:
    if request.method not in ("GET", "HEAD", "OPTIONS"):
        access.require_admin()

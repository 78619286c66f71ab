"""The REST routes that ask about the history of one channel."""

import csv
import io

from apiflask import APIBlueprint
from flask import Response

from gitmeta_mirror.history import diffs, overview, queries, search
from gitmeta_mirror.history.paging import Part, Window
from gitmeta_mirror.history.selectors import resolve
from gitmeta_mirror.history.shapes import ChannelInfo, DayInfo, Fix, SnapshotInfo
from gitmeta_service.api import shapes
from gitmeta_service.context import data, open_channel
from gitmeta_service.links import Json, next_url, page, span_ids

routes = APIBlueprint(
    "channels", __name__, url_prefix="/releases/<release>/channels/<channel>", tag="Channels"
)


@routes.get("")
@routes.output(ChannelInfo)
def channel(release: str, channel: str) -> ChannelInfo:
    """One channel."""
    return overview.describe_channel(data(), open_channel(release, channel))


@routes.get("/snapshots")
@routes.input(shapes.PeriodQuery, "query", "query")
@routes.output(shapes.Snapshots)
def snapshots(release: str, channel: str, query: shapes.PeriodQuery) -> Json:
    """Snapshots, newest first."""
    return page(queries.snapshots(open_channel(release, channel), query.period, query.window))


@routes.get("/snapshots/<selector>")
@routes.output(SnapshotInfo)
def snapshot(release: str, channel: str, selector: str) -> SnapshotInfo:
    """One snapshot, by id, tag or date."""
    return queries.snapshot(open_channel(release, channel), selector)


@routes.get("/diff")
@routes.input(shapes.ChannelDiffQuery, "query", "query")
@routes.output(shapes.Diff)
def diff(release: str, channel: str, query: shapes.ChannelDiffQuery) -> Json:
    """The packages and advisories by which two snapshots differ."""
    opened = open_channel(release, channel)
    span = diffs.find_span(opened, query.old, query.new)
    first = Window(query.limit)
    advisories = diffs.advisory_changes(opened, span, first, query.q, query.urgent_first)
    return page(diffs.package_changes(opened, span, query.window, query.q), **span_ids(span)) | {
        "from": span.old,
        "to": span.new,
        "advisories": page(advisories, ".advisory_diff", **span_ids(span)),
    }


@routes.get("/diff/advisories")
@routes.input(shapes.ChannelDiffQuery, "query", "query")
@routes.output(shapes.AdvisoryDiff)
def advisory_diff(release: str, channel: str, query: shapes.ChannelDiffQuery) -> Json:
    """The advisories by which two snapshots differ."""
    opened = open_channel(release, channel)
    span = diffs.find_span(opened, query.old, query.new)
    part = diffs.advisory_changes(opened, span, query.window, query.q, query.urgent_first)
    return page(part, **span_ids(span))


@routes.get("/packages")
@routes.input(shapes.SearchQuery, "query", "query")
@routes.output(shapes.Packages)
def packages(release: str, channel: str, query: shapes.SearchQuery) -> Json:
    """Search the names and summaries of a snapshot's packages, closest name first."""
    opened = open_channel(release, channel)
    at = resolve(opened, query.at)
    return page(search.packages(opened, at, query.q, query.window), at=at.id)


@routes.get("/packages/<name>/history")
@routes.input(shapes.ListQuery, "query", "query")
@routes.output(shapes.PackageEvents)
def package_history(release: str, channel: str, name: str, query: shapes.ListQuery) -> Json:
    """Every change to the packages of one name, newest first."""
    return page(queries.package_history(open_channel(release, channel), name, query.window))


@routes.get("/advisories")
@routes.input(shapes.SearchQuery, "query", "query")
@routes.output(shapes.Advisories)
def advisories(release: str, channel: str, query: shapes.SearchQuery) -> Json:
    """Search a snapshot's advisories by id, type, severity, title, CVE or package."""
    opened = open_channel(release, channel)
    at = resolve(opened, query.at)
    return page(search.advisories(opened, at, query.q, query.window), at=at.id)


@routes.get("/advisories/<path:id>")
@routes.output(Fix)
def fix(release: str, channel: str, id: str) -> Fix:
    """The first snapshot with an advisory or a CVE, and each revision since."""
    return queries.fix(open_channel(release, channel), id)


@routes.get("/removed/packages")
@routes.input(shapes.SearchQuery, "query", "query")
@routes.output(shapes.RemovedPackages)
def removed_packages(release: str, channel: str, query: shapes.SearchQuery) -> Json:
    """Search the package names that were removed before a snapshot."""
    opened = open_channel(release, channel)
    at = resolve(opened, query.at)
    return page(search.removed_packages(opened, at, query.q, query.window), at=at.id)


@routes.get("/removed/advisories")
@routes.input(shapes.SearchQuery, "query", "query")
@routes.output(shapes.WithdrawnAdvisories)
def withdrawn_advisories(release: str, channel: str, query: shapes.SearchQuery) -> Json:
    """Search the advisories that were withdrawn before a snapshot."""
    opened = open_channel(release, channel)
    at = resolve(opened, query.at)
    return page(search.withdrawn_advisories(opened, at, query.q, query.window), at=at.id)


@routes.get("/deltas")
@routes.input(shapes.DeltasQuery, "query", "query")
@routes.output(shapes.Days)
@routes.doc(responses=shapes.CSV_REPLY)
def deltas(release: str, channel: str, query: shapes.DeltasQuery) -> Json | Response:
    """Delta and full-download bytes for each day, newest first."""
    part = queries.days(open_channel(release, channel), query.period, query.window)
    return _csv(part) if query.format == "csv" else page(part)


def _csv(part: Part[DayInfo]) -> Response:
    """The file holds only dates and numbers, so no text from upstream reaches a spreadsheet."""
    text = io.StringIO()
    writer = csv.DictWriter(text, list(DayInfo.model_fields))
    writer.writeheader()
    writer.writerows(day.model_dump() for day in part.items)
    link = {"Link": f'<{next_url(part)}>; rel="next"'} if part.cursor else {}
    return Response(text.getvalue(), mimetype="text/csv", headers=link)

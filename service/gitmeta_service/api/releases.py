"""The REST routes that list releases, and that ask about all channels of one at once."""

from apiflask import APIBlueprint

from gitmeta_mirror.fleet import locks, release_history
from gitmeta_mirror.history import overview
from gitmeta_mirror.history.paging import Window
from gitmeta_mirror.history.shapes import Lineage, ReleaseInfo
from gitmeta_service import access
from gitmeta_service.api import shapes
from gitmeta_service.context import data, open_release
from gitmeta_service.links import Json, page, steady_sides

routes = APIBlueprint("releases", __name__, tag="Releases")

_RELEASE = "/releases/<release>"


@routes.get("/status")
@routes.input(shapes.ListQuery, "query", "query")
@routes.output(shapes.Statuses)
def status(query: shapes.ListQuery) -> Json:
    """Every channel that the caller may see, also one that never synced or is damaged."""
    names = query.window.take_sorted(access.visible_channels(), str)
    return page(names) | {"items": overview.describe_states(data(), names.items)}


@routes.get("/releases")
@routes.input(shapes.ListQuery, "query", "query")
@routes.output(shapes.Releases)
def releases(query: shapes.ListQuery) -> Json:
    """The releases that the caller may see."""
    visible = (release for release in data().releases() if access.may_read(release.name))
    part = query.window.take_sorted(visible, lambda release: release.name)
    return page(part) | {"items": [overview.describe_release(data(), r) for r in part.items]}


@routes.get(_RELEASE)
@routes.output(ReleaseInfo)
def release(release: str) -> ReleaseInfo:
    """One release."""
    return overview.describe_release(data(), open_release(release))


@routes.get(f"{_RELEASE}/locks")
@routes.output(shapes.Locks)
def list_locks(release: str) -> Json:
    """The locks, newest first, with the size of their RPMs."""
    return {"items": locks.list_locks(open_release(release)), "next": None}


@routes.get(f"{_RELEASE}/lineage")
@routes.output(Lineage)
def lineage(release: str) -> Lineage:
    """The names that the release and its channels had before they were renamed."""
    return overview.describe_lineage(open_release(release))


@routes.get(f"{_RELEASE}/channels")
@routes.input(shapes.ListQuery, "query", "query")
@routes.output(shapes.Channels)
def channels(release: str, query: shapes.ListQuery) -> Json:
    """A release's channels, with their freshness and savings."""
    opened = open_release(release)
    part = query.window.take_sorted(
        opened.readable_channels(), lambda channel: channel.name.channel
    )
    return page(part) | {"items": overview.describe_channels(data(), opened, part.items)}


@routes.get(f"{_RELEASE}/snapshots")
@routes.input(shapes.PeriodQuery, "query", "query")
@routes.output(shapes.ReleaseSnapshots)
def snapshots(release: str, query: shapes.PeriodQuery) -> Json:
    """The snapshots of all channels, latest first."""
    return page(release_history.snapshots(open_release(release), query.period, query.window))


@routes.get(f"{_RELEASE}/diff")
@routes.input(shapes.DiffQuery, "query", "query")
@routes.output(shapes.ReleaseDiff)
def diff(release: str, query: shapes.DiffQuery) -> Json:
    """The advisories and packages by which two states of a release differ."""
    opened = open_release(release)
    sides = steady_sides(opened, query.old, query.new)
    span = release_history.find_span(opened, sides["from"], sides["to"])
    advisories = release_history.advisory_changes(span, Window(query.limit), query.q)
    return page(release_history.package_changes(span, query.window, query.q), **sides) | {
        "channels": release_history.summary(span),
        "advisories": page(advisories, ".advisory_diff", **sides),
    }


@routes.get(f"{_RELEASE}/diff/advisories")
@routes.input(shapes.DiffQuery, "query", "query")
@routes.output(shapes.ReleaseAdvisoryDiff)
def advisory_diff(release: str, query: shapes.DiffQuery) -> Json:
    """The advisories by which two states of a release differ: security first, by severity."""
    opened = open_release(release)
    sides = steady_sides(opened, query.old, query.new)
    span = release_history.find_span(opened, sides["from"], sides["to"])
    return page(release_history.advisory_changes(span, query.window, query.q), **sides)


@routes.get(f"{_RELEASE}/packages")
@routes.input(shapes.SearchQuery, "query", "query")
@routes.output(shapes.ReleasePackages)
def packages(release: str, query: shapes.SearchQuery) -> Json:
    """Search the names and summaries of the packages of all channels."""
    opened = open_release(release)
    at = release_history.steady(opened, query.at)
    return page(release_history.packages(opened, at, query.q, query.window), at=at)


@routes.get(f"{_RELEASE}/packages/<name>/history")
@routes.input(shapes.ListQuery, "query", "query")
@routes.output(shapes.ReleasePackageEvents)
def package_history(release: str, name: str, query: shapes.ListQuery) -> Json:
    """Every change to the packages of one name in any channel, latest first."""
    return page(release_history.package_history(open_release(release), name, query.window))


@routes.get(f"{_RELEASE}/advisories/<path:id>")
@routes.output(shapes.ReleaseFixes)
def fixes(release: str, id: str) -> Json:
    """When an advisory or a CVE arrived in each channel that has had it."""
    return {"items": release_history.fixes(open_release(release), id), "next": None}

"""The REST routes that verify a release and secure its RPMs. Each answers when it is done."""

from apiflask import APIBlueprint

from gitmeta_format.names import is_lock
from gitmeta_format.text import hide_paths
from gitmeta_mirror.history.selectors import resolve_release
from gitmeta_mirror.jobs.check import check_all
from gitmeta_mirror.repos import kept_packages
from gitmeta_service import rights
from gitmeta_service.api import shapes
from gitmeta_service.context import data, open_release
from gitmeta_service.links import Json

routes = APIBlueprint("upkeep", __name__, url_prefix="/releases/<release>", tag="Upkeep")


def _shown(problems: list[str]) -> list[str]:
    return [hide_paths(problem, [data().folder]) for problem in problems]


@routes.post("/check")
@routes.output(shapes.Checks)
@routes.doc(security="token", responses=[403])
def check(release: str) -> Json:
    """Verify every snapshot and tag of a release, and rebuild what is derived."""
    reports = check_all(data(), release)
    items = [
        {"name": name, "snapshots": report.snapshots, "problems": _shown(report.problems)}
        for name, report in reports
        if not report.repaired
    ]
    return {"items": items, "next": None}


@routes.post("/packages/fetch")
@routes.input(shapes.FetchBody, "json", "body")
@routes.output(shapes.Fetches)
@routes.doc(security="token", responses=[403, 413])
@rights.needs("sync")
def fetch(release: str, body: shapes.FetchBody) -> Json:
    """Fetch the RPMs that the server lacks, for each channel that has `keep_packages`."""
    name, items = open_release(release).name, []
    with data().using(name) as current:
        opened = current.release(name)
        for channel, snapshot in resolve_release(opened, body.at).items():
            if is_lock(body.at) or kept_packages.keeps_packages(current, opened.channel(channel)):
                result = kept_packages.secure(current, opened.channel(channel), snapshot)
                items.append(
                    vars(result) | {"channel": channel, "failures": _shown(result.failures)}
                )
    return {"items": items, "next": None}

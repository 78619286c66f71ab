"""The REST routes for release-wide tags, with their holds and picks."""

from apiflask import APIBlueprint, EmptySchema
from flask import Response

from gitmeta_format.text import hide_paths
from gitmeta_mirror.fleet import shapes as fleet
from gitmeta_mirror.fleet import tag_reports, tagging
from gitmeta_service import access
from gitmeta_service.api import shapes
from gitmeta_service.context import data, open_release
from gitmeta_service.links import Json, page

routes = APIBlueprint(
    "release_tags", __name__, url_prefix="/releases/<release>/tags", tag="Tags of a release"
)


def _how(options: shapes.MoveOptions) -> tagging.How:
    chosen = options.model_dump(include=set(shapes.MoveOptions.model_fields))
    return tagging.How(by=access.require_admin(), **chosen)


def _result(effect: tagging.Effect) -> fleet.MoveResult:
    """Why an RPM is missing may name a folder of the server, which is left out."""
    missing = [hide_paths(line, [data().folder]) for line in effect.missing]
    return fleet.MoveResult.model_validate(effect).model_copy(update={"missing": missing})


@routes.get("")
@routes.input(shapes.ListQuery, "query", "query")
@routes.output(shapes.ReleaseTags)
def tags(release: str, query: shapes.ListQuery) -> Json:
    """The release-wide tags, with their holds and picks."""
    return page(tag_reports.release_tags(data(), open_release(release), query.window))


@routes.get("/<tag>")
@routes.output(fleet.ReleaseTagInfo)
def tag(release: str, tag: str) -> fleet.ReleaseTagInfo:
    """One release-wide tag."""
    return tag_reports.release_tag(data(), open_release(release), tag)


@routes.get("/<tag>/moves")
@routes.input(shapes.ListQuery, "query", "query")
@routes.output(shapes.ReleaseMoves)
def moves(release: str, tag: str, query: shapes.ListQuery) -> Json:
    """The record of a tag's moves, holds and picks, newest first."""
    return page(tag_reports.release_moves(open_release(release), tag, query.window))


@routes.put("/<tag>")
@routes.input(shapes.MoveBody, "json", "body")
@routes.output(fleet.MoveResult)
@routes.doc(security="token", responses=[403, 413])
def put_tag(release: str, tag: str, body: shapes.MoveBody) -> fleet.MoveResult:
    """Create or move a tag on every channel, in one step."""
    opened = open_release(release)
    return _result(
        tagging.move(data(), opened, tag, body.snapshot, _how(body), drop_picks=body.drop_picks)
    )


@routes.delete("/<tag>")
@routes.output(EmptySchema, 204)
@routes.doc(security="token", responses=[403])
def delete_tag(release: str, tag: str) -> Response:
    """Delete a tag on every channel; the record of its moves stays."""
    tagging.delete(data(), open_release(release), tag, _how(shapes.MoveOptions()))
    return Response(status=204)


@routes.get("/<tag>/holds")
@routes.output(shapes.Holds)
def holds(release: str, tag: str) -> Json:
    """The globs of the packages that a tag holds back."""
    return {"items": tag_reports.last_move(open_release(release), tag).holds, "next": None}


@routes.post("/<tag>/holds")
@routes.input(shapes.HoldBody, "json", "body")
@routes.output(fleet.MoveResult)
@routes.doc(security="token", responses=[403, 413])
def hold(release: str, tag: str, body: shapes.HoldBody) -> fleet.MoveResult:
    """Keep packages where they are through later promotions."""
    return _result(tagging.hold(data(), open_release(release), tag, body.globs, _how(body)))


@routes.delete("/<tag>/holds/<path:glob>")
@routes.input(shapes.MoveOptions, "query", "query")
@routes.output(fleet.MoveResult)
@routes.doc(security="token", responses=[403])
def lift(release: str, tag: str, glob: str, query: shapes.MoveOptions) -> fleet.MoveResult:
    """Lift a hold."""
    return _result(tagging.lift(data(), open_release(release), tag, [glob], _how(query)))


@routes.get("/<tag>/picks")
@routes.output(shapes.Picks)
def picks(release: str, tag: str) -> Json:
    """The fixes that a tag has ahead of its upstream snapshots."""
    return {"items": tag_reports.last_move(open_release(release), tag).picks, "next": None}


@routes.post("/<tag>/picks")
@routes.input(shapes.PickBody, "json", "body")
@routes.output(fleet.MoveResult)
@routes.doc(security="token", responses=[403, 413])
def pick(release: str, tag: str, body: shapes.PickBody) -> fleet.MoveResult:
    """Bring advisories or packages into a tag, with what they need and nothing else."""
    wanted = body.advisories, body.packages, body.source
    return _result(tagging.pick(data(), open_release(release), tag, *wanted, _how(body)))


@routes.get("/<tag>/missing")
@routes.input(shapes.ListQuery, "query", "query")
@routes.output(shapes.ReleasePackages)
def missing(release: str, tag: str, query: shapes.ListQuery) -> Json:
    """The RPMs that an incomplete tag lists and the server lacks."""
    return page(tag_reports.missing(data(), open_release(release), tag, query.window))

"""The REST routes for a tag on all its channels, with their holds and picks."""

from typing import Any

from apiflask import APIBlueprint, EmptySchema
from flask import Response, jsonify, request

from gitmeta_format.errors import UsageError
from gitmeta_format.text import hide_paths
from gitmeta_mirror.fleet import apply, preview, tag_reports
from gitmeta_mirror.fleet import shapes as fleet
from gitmeta_mirror.fleet.moving import MoveTo
from gitmeta_mirror.fleet.operations import Delete, Hold, Lift, PickFixes
from gitmeta_mirror.fleet.plan import MoveOptions, Operation
from gitmeta_service import rights
from gitmeta_service.api import shapes
from gitmeta_service.context import data, open_release
from gitmeta_service.links import Json, page

routes = APIBlueprint(
    "release_tags", __name__, url_prefix="/releases/<release>/tags", tag="Tags of a release"
)


_PLAN = {"schema": {"$ref": "#/components/schemas/MoveResult"}}
DELETE_REPLIES: Any = {
    200: {"description": "In a dry run, the plan", "content": {"application/json": _PLAN}},
    403: {"description": "Forbidden"},
}


def run(release: str, operation: Operation, options: shapes.MoveFields) -> fleet.MoveResult:
    """Carry out an operation as the admin."""
    for name in ("dry_run", "strict"):  # to ignore one would make a move that was not meant
        if name in request.args and request.method != "DELETE":
            raise UsageError(f"{name} belongs in the body of this request, and not in its query")
    chosen = options.model_dump(include=set(shapes.MoveFields.model_fields))
    admin = MoveOptions(by=rights.admin_name(), **chosen)
    return without_paths(apply.run(data(), open_release(release).name, operation, admin))


def without_paths(result: fleet.MoveResult) -> fleet.MoveResult:
    """Hide the server's paths in a result.

    A cause may name the server's folders, which no client should learn.
    """
    texts = {"missing": result.missing, "warnings": result.warnings}
    shown = {key: [hide_paths(line, [data().folder]) for line in texts[key]] for key in texts}
    return result.model_copy(update=shown)


def delete(release: str, operation: Delete, options: shapes.MoveFields) -> Response:
    """Answer with no content, or in a dry run with the plan."""
    result = run(release, operation, options)
    return jsonify(result.model_dump(mode="json")) if options.dry_run else Response(status=204)


@routes.get("")
@routes.input(shapes.ListQuery, "query", "query")
@routes.output(shapes.ReleaseTags)
def tags(release: str, query: shapes.ListQuery) -> Json:
    """The tags, with their holds and picks."""
    return page(tag_reports.release_tags(data(), open_release(release), query.window))


@routes.get("/<tag>")
@routes.output(fleet.ReleaseTagInfo)
def tag(release: str, tag: str) -> fleet.ReleaseTagInfo:
    """One tag."""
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
@rights.needs("tag")
def put_tag(release: str, tag: str, body: shapes.MoveBody) -> fleet.MoveResult:
    """Create or move a tag on every channel at once."""
    return run(release, MoveTo(tag, body.snapshot, body.drop_picks), body)


@routes.get("/<tag>/plan")
@routes.input(shapes.PlanQuery, "query", "query")
@routes.output(fleet.MoveResult)
def plan(release: str, tag: str, query: shapes.PlanQuery) -> fleet.MoveResult:
    """What moving the tag would do, as a dry run says it. It needs no admin token."""
    found = preview.preview(data(), open_release(release), MoveTo(tag, query.to, query.drop_picks))
    if not found.result:
        raise UsageError(found.refusal)
    return found.result


@routes.delete("/<tag>")
@routes.input(shapes.DeleteQuery, "query", "query")
@routes.output(EmptySchema, 204)
@routes.doc(security="token", responses=DELETE_REPLIES)
@rights.needs("tag")
def delete_tag(release: str, tag: str, query: shapes.DeleteQuery) -> Response:
    """Delete a tag on every channel; the record of its moves stays."""
    return delete(release, Delete(tag), query)


@routes.get("/<tag>/holds")
@routes.output(shapes.Holds)
def holds(release: str, tag: str) -> Json:
    """The globs of the packages that a tag holds back."""
    return {"items": tag_reports.current_move(open_release(release), tag).holds, "next": None}


@routes.post("/<tag>/holds")
@routes.input(shapes.HoldBody, "json", "body")
@routes.output(fleet.MoveResult)
@routes.doc(security="token", responses=[403, 413])
@rights.needs("tag")
def hold(release: str, tag: str, body: shapes.HoldBody) -> fleet.MoveResult:
    """Keep packages where they are through later promotions."""
    return run(release, Hold(tag, body.globs), body)


@routes.delete("/<tag>/holds/<path:glob>")
@routes.input(shapes.MoveFields, "query", "query")
@routes.output(fleet.MoveResult)
@routes.doc(security="token", responses=[403])
@rights.needs("tag")
def lift(release: str, tag: str, glob: str, query: shapes.MoveFields) -> fleet.MoveResult:
    """Lift a hold."""
    return run(release, Lift(tag, [glob]), query)


@routes.get("/<tag>/picks")
@routes.output(shapes.Picks)
def picks(release: str, tag: str) -> Json:
    """The fixes that a tag has ahead of its upstream snapshots."""
    return {"items": tag_reports.current_move(open_release(release), tag).picks, "next": None}


@routes.post("/<tag>/picks")
@routes.input(shapes.PickBody, "json", "body")
@routes.output(fleet.MoveResult)
@routes.doc(security="token", responses=[403, 413])
@rights.needs("tag")
def pick(release: str, tag: str, body: shapes.PickBody) -> fleet.MoveResult:
    """Bring advisories or packages into a tag, with what they need and nothing else."""
    return run(release, PickFixes(tag, body.advisories, body.packages, body.source), body)


@routes.get("/<tag>/missing")
@routes.input(shapes.ListQuery, "query", "query")
@routes.output(shapes.ReleasePackages)
def missing(release: str, tag: str, query: shapes.ListQuery) -> Json:
    """The RPMs that an incomplete tag lists and the server lacks."""
    return page(tag_reports.missing(data(), open_release(release), tag, query.window))

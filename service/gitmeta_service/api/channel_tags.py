"""The REST routes for the tags of one channel."""

from apiflask import APIBlueprint, EmptySchema
from flask import Response

from gitmeta_mirror.fleet import shapes as fleet
from gitmeta_mirror.fleet import tag_reports
from gitmeta_mirror.fleet.moving import MoveTo
from gitmeta_mirror.fleet.operations import Delete
from gitmeta_service import rights
from gitmeta_service.api import release_tags, shapes
from gitmeta_service.context import data, open_channel
from gitmeta_service.links import Json, page

routes = APIBlueprint(
    "channel_tags",
    __name__,
    url_prefix="/releases/<release>/channels/<channel>/tags",
    tag="Tags of a channel",
)


@routes.get("")
@routes.input(shapes.ListQuery, "query", "query")
@routes.output(shapes.Tags)
def tags(release: str, channel: str, query: shapes.ListQuery) -> Json:
    """A channel's tags."""
    return page(tag_reports.channel_tags(data(), open_channel(release, channel), query.window))


@routes.get("/<tag>")
@routes.output(fleet.TagInfo)
def tag(release: str, channel: str, tag: str) -> fleet.TagInfo:
    """One tag."""
    return tag_reports.channel_tag(data(), open_channel(release, channel), tag)


@routes.get("/<tag>/moves")
@routes.input(shapes.ListQuery, "query", "query")
@routes.output(shapes.Moves)
def moves(release: str, channel: str, tag: str, query: shapes.ListQuery) -> Json:
    """The record of a tag's moves, newest first."""
    return page(tag_reports.channel_moves(open_channel(release, channel), tag, query.window))


@routes.put("/<tag>")
@routes.input(shapes.MoveBody, "json", "body")
@routes.output(shapes.MovedTag)
@routes.doc(security="token", responses=[403, 413])
@rights.needs("tag")
def put_tag(release: str, channel: str, tag: str, body: shapes.MoveBody) -> Json:
    """Create or move a tag."""
    open_channel(release, channel)
    operation = MoveTo(tag, body.snapshot, body.drop_picks, channel=channel)
    plan = release_tags.run(release, operation, body)
    opened = open_channel(release, channel)  # the move may have waited for a rename
    if body.dry_run:
        return {"name": tag, "snapshot": plan.after[opened.name.channel], "plan": plan}
    return dict(tag_reports.channel_tag(data(), opened, tag), plan=plan)


@routes.delete("/<tag>")
@routes.input(shapes.DeleteQuery, "query", "query")
@routes.output(EmptySchema, 204)
@routes.doc(security="token", responses=release_tags.DELETE_REPLIES)
@rights.needs("tag")
def delete_tag(release: str, channel: str, tag: str, query: shapes.DeleteQuery) -> Response:
    """Delete a tag; the record of its moves stays."""
    open_channel(release, channel)
    return release_tags.delete(release, Delete(tag, channel=channel), query)

"""The REST routes for the tags of one channel."""

from apiflask import APIBlueprint, EmptySchema
from flask import Response

from gitmeta_mirror.fleet import shapes as fleet
from gitmeta_mirror.fleet import tag_reports, tagging
from gitmeta_service import access
from gitmeta_service.api import shapes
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
    """A channel's tags, release-wide ones included."""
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
@routes.input(shapes.TagBody, "json", "body")
@routes.output(fleet.TagInfo)
@routes.doc(security="token", responses=[403, 413])
def put_tag(release: str, channel: str, tag: str, body: shapes.TagBody) -> fleet.TagInfo:
    """Create or move a tag."""
    opened, how = open_channel(release, channel), tagging.How(access.require_admin(), body.note)
    tagging.move(data(), opened.release, tag, body.snapshot, how, channel)
    return tag_reports.channel_tag(data(), opened, tag)


@routes.delete("/<tag>")
@routes.output(EmptySchema, 204)
@routes.doc(security="token", responses=[403])
def delete_tag(release: str, channel: str, tag: str) -> Response:
    """Delete a tag; the record of its moves stays."""
    opened = open_channel(release, channel)
    tagging.delete(data(), opened.release, tag, tagging.How(access.require_admin()), channel)
    return Response(status=204)

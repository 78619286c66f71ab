"""Atom feeds of new snapshots and tag moves: of the whole server, a release, or a channel."""

import contextlib
from datetime import UTC, datetime
from typing import Any

from flask import Blueprint, Response, render_template, request, url_for

from gitmeta_mirror.fleet import events
from gitmeta_mirror.fleet.shapes import Event
from gitmeta_mirror.store.release import Release
from gitmeta_service import access
from gitmeta_service.context import NotSynced, data, open_channel, open_release

_ENTRIES = 50

routes = Blueprint("feeds", __name__)


@routes.get("/feed.atom")
def server() -> Response:
    visible = [release for release in data().releases() if access.may_read(release.name)]
    return _feed("gitmeta", url_for("pages.front.home", _external=True), visible)


@routes.get("/releases/<release>/feed.atom")
def release(release: str) -> Response:
    page = url_for("pages.releases.overview", release=release, _external=True)
    with contextlib.suppress(NotSynced):
        return _feed(release, page, [open_release(release)])
    return _feed(release, page, [])


@routes.get("/channels/<release>/<channel>/feed.atom")
def channel(release: str, channel: str) -> Response:
    page = url_for("pages.channels.overview", release=release, channel=channel, _external=True)
    title = f"{release}/{channel}"
    with contextlib.suppress(NotSynced):
        return _feed(title, page, [open_channel(release, channel).release], channel)
    return _feed(title, page, [])


def _feed(title: str, page: str, releases: list[Release], only: str | None = None) -> Response:
    found = events.recent(releases, _ENTRIES, only)
    text = render_template(
        "feed.xml",
        title=title,
        page=page,
        entries=[(event, _page_of(event)) for event in found],
        updated=max((event.time for event in found), default=datetime.fromtimestamp(0, UTC)),
    )
    response = Response(text, mimetype="application/atom+xml")
    response.add_etag()
    response.make_conditional(request)
    return response


def _page_of(event: Event) -> str:
    """The URL of the page that shows what the event changed."""
    if event.channel is None:
        return url_for("pages.releases.tag", release=event.release, tag=event.tag, _external=True)
    sides = {"from": event.before.get(event.channel), "to": event.after.get(event.channel)}
    ids: dict[str, Any] = {key: side.id for key, side in sides.items() if side and event.after}
    endpoint = "pages.channels.diff" if ids else "pages.channels.overview"
    return url_for(endpoint, release=event.release, channel=event.channel, _external=True, **ids)

"""A channel's mirrorlist and metalink: its package mirrors, and its git sources beside them."""

import itertools

from flask import Blueprint, Response, abort

from gitmeta_format.mirrorlist import render_metalink, render_mirrorlist
from gitmeta_mirror.store.release import Channel
from gitmeta_mirror.store.status import package_mirrors
from gitmeta_service.context import data, open_channel, source_url

routes = Blueprint("lists", __name__)

_ALTERNATES = 3  # earlier snapshots that a lagging mirror may still offer
_NO_CACHE = {"Cache-Control": "no-cache"}


@routes.get("/mirrorlist/<release>/<channel>")
def mirrorlist(release: str, channel: str) -> Response:
    opened = open_channel(release, channel)
    body = render_mirrorlist(_mirrors(opened), _sources(opened))
    return Response(body, mimetype="text/plain", headers=_NO_CACHE)


@routes.get("/metalink/<release>/<channel>")
def metalink(release: str, channel: str) -> Response:
    opened = open_channel(release, channel)
    recent = itertools.islice(opened.history(), 1 + _ALTERNATES)
    repomds = [opened.tree(snapshot).repomd for snapshot in recent]
    body = render_metalink(_mirrors(opened), _sources(opened), repomds)
    return Response(body, mimetype="application/metalink+xml", headers=_NO_CACHE)


def _mirrors(channel: Channel) -> list[str]:
    return package_mirrors(data().settings, channel) or abort(
        404, f"{channel.name} has no HTTP upstream; list its package mirrors in `mirrors`"
    )


def _sources(channel: Channel) -> list[str]:
    return [source_url(channel.name, root) for root in (None, *data().settings.server.peers)]

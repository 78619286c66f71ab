"""The REST calls with which an upstream says that it has published."""

from apiflask import APIBlueprint
from flask import abort
from pydantic import BaseModel, Field

from gitmeta_mirror.history.states import channel_names
from gitmeta_mirror.jobs.ondemand import poll_now
from gitmeta_service import rights
from gitmeta_service.context import data

routes = APIBlueprint("push_hook", __name__, tag="Upkeep")


class Polled(BaseModel):
    channels: list[str] = Field(description="The channels that will be polled.")


@routes.post("/releases/<release>/channels/<channel>/sync")
@routes.output(Polled, 202)
@routes.doc(security="token", responses=[403, 404, 409])
@rights.needs("sync")
def sync_channel(release: str, channel: str) -> Polled:
    """Poll a channel's upstream now. Needs an admin token."""
    return _poll(release, channel)


@routes.post("/releases/<release>/sync")
@routes.output(Polled, 202)
@routes.doc(security="token", responses=[403, 404, 409])
@rights.needs("sync")
def sync_release(release: str) -> Polled:
    """Poll the upstreams of all of a release's channels now. Needs an admin token."""
    return _poll(release, None)


def _poll(release: str, channel: str | None) -> Polled:
    if not (polled := poll_now(data(), release, channel)):
        known = [name.channel for name in channel_names(data()) if name.release == release]
        if not known or channel not in (None, *known):
            abort(404, f"there is no such {'channel' if channel else 'release'}")
        abort(409, "no `gitmeta sync --watch` polls that, or upstream has asked it to wait")
    return Polled(channels=[name.channel for name in polled])

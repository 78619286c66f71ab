"""The REST route that adds an RPM to a channel."""

from typing import Any

from apiflask import APIBlueprint
from flask import request
from werkzeug.exceptions import RequestEntityTooLarge
from werkzeug.wsgi import get_input_stream

from gitmeta_format.names import parse_channel
from gitmeta_format.text import human_bytes
from gitmeta_mirror.jobs.upload import Uploaded, upload
from gitmeta_service import rights
from gitmeta_service.context import data

routes = APIBlueprint(
    "uploads", __name__, url_prefix="/releases/<release>/channels/<channel>", tag="Upkeep"
)

_UPLOADED = {"application/json": {"schema": {"$ref": "#/components/schemas/Uploaded"}}}
_REPLIES: Any = {
    200: {"description": "The channel has these bytes already", "content": _UPLOADED},
    403: {"description": "Forbidden"},
    409: {"description": "The channel cannot take it"},
    413: {"description": "It is larger than `upload_bytes`"},
}


@routes.put("/rpms", strict_slashes=False)
@routes.put("/rpms/<file>")
@routes.output(Uploaded, 201)
@routes.doc(security="token", responses=_REPLIES)
@rights.needs("upload")
def put_rpm(release: str, channel: str, file: str = "") -> tuple[Uploaded, int]:
    """Add the RPM in the body to a folder of bare RPMs. The file's name is not used."""
    most = int(data().settings.server.upload_bytes)
    try:
        # One more, since a stream counts as too long as soon as it reaches its limit.
        body = get_input_stream(request.environ, max_content_length=most + 1)
        if (request.content_length or 0) > most:
            raise RequestEntityTooLarge
        done = upload(data(), parse_channel(f"{release}/{channel}"), body, rights.admin_name())
    except RequestEntityTooLarge:
        raise RequestEntityTooLarge(f"an RPM may have up to {human_bytes(most)}") from None
    return done, 201 if done.new else 200

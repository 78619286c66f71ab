"""Read-only git smart HTTP."""

import gzip
import io
import zlib
from collections.abc import Iterator

from flask import Blueprint, Response, abort, request

from gitmeta_mirror.smart import uploadpack
from gitmeta_service.context import data

routes = Blueprint("smart", __name__, url_prefix="/git/<release>.git")


@routes.get("/info/refs")
def advertise(release: str) -> Response:
    if request.args.get("service") != "git-upload-pack":
        return refuse_push(release)
    reply = uploadpack.advertise(data(), data().release(release), _version())
    return _git_response(reply, "advertisement")


@routes.post("/git-upload-pack")
def upload(release: str) -> Response:
    reply = uploadpack.upload(data(), data().release(release), _version(), _body())
    return _git_response(reply, "result")


@routes.post("/git-receive-pack")
def refuse_push(release: str) -> Response:
    text = f"{release} is read-only, and serves git-upload-pack alone\n"
    return Response(text, 403, mimetype="text/plain")


def _version() -> int:
    return 2 if "version=2" in request.headers.get("Git-Protocol", "").split(":") else 0


def _body() -> bytes:
    limit, body = data().settings.server.request_bytes, request.get_data()
    if len(body) <= limit and request.content_encoding in ("gzip", "x-gzip"):
        try:
            body = gzip.GzipFile(fileobj=io.BytesIO(body)).read(limit + 1)
        except (OSError, EOFError, zlib.error):
            abort(400, "the request body is not gzip")
    if len(body) > limit:
        abort(413, f"the request body is larger than the limit of {limit:,} bytes")
    return body


def _git_response(reply: Iterator[bytes], kind: str) -> Response:
    content_type = f"application/x-git-upload-pack-{kind}"
    return Response(reply, content_type=content_type, headers={"Cache-Control": "no-cache"})

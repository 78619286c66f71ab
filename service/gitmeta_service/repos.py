"""Time-travel baseurls: any snapshot as an ordinary repository. /yum3/ adds sqlite."""

import os
from pathlib import Path
from typing import BinaryIO

from flask import Blueprint, Response, redirect, request, send_file, url_for
from werkzeug.wrappers import Response as BaseResponse

from gitmeta_format.checksum import sha256
from gitmeta_format.tree import REPOMD_FILE, SIGNATURE_FILE
from gitmeta_mirror.history.selectors import resolve
from gitmeta_mirror.repos import baseurls, kept_packages, rpmpaths
from gitmeta_mirror.repos.generate import KEY_FILE
from gitmeta_service import readers
from gitmeta_service.admission import client_gave_up
from gitmeta_service.context import data, open_channel

routes = Blueprint(
    "repos", __name__, url_prefix="/<any(repos,yum3):kind>/<release>/<channel>/<selector>"
)

_YEAR_SECONDS = 365 * 86400


@routes.get("/")
def root(kind: str, release: str, channel: str, selector: str) -> BaseResponse:
    """For a person who opens the baseurl."""
    resolve(open_channel(release, channel), selector)
    return redirect(url_for("pages.packages", release=release, channel=channel, at=selector))


@routes.get(f"/repodata/<any('{REPOMD_FILE}','{SIGNATURE_FILE}','{KEY_FILE}'):name>")
def index_file(kind: str, release: str, channel: str, selector: str, name: str) -> Response:
    opened = open_channel(release, channel)
    snapshot = (name == SIGNATURE_FILE and readers.recall(opened)) or resolve(opened, selector)
    with baseurls.open_index_file(data(), opened, snapshot, name, kind == "yum3") as file:
        body = file.read()
    if name == REPOMD_FILE and data().settings.server.signing_key:
        readers.remember(opened, snapshot)
    if kept_packages.keeps_packages(data(), opened):
        kept_packages.mark_used(opened, snapshot)
    response = Response(body, mimetype="text/plain", headers={"Cache-Control": "no-cache"})
    response.set_etag(sha256(body))
    response.make_conditional(request)
    return response


@routes.get("/repodata/<name>")
def listed_file(kind: str, release: str, channel: str, selector: str, name: str) -> Response:
    file = baseurls.open_listed_file(data(), open_channel(release, channel), name, kind == "yum3")
    return _send(file, "application/octet-stream", name, _YEAR_SECONDS)


@routes.get("/<path:path>")
def package(kind: str, release: str, channel: str, selector: str, path: str) -> BaseResponse:
    opened = open_channel(release, channel)
    found = rpmpaths.locate(data(), opened, selector, path, client_gave_up)
    if isinstance(found, Path):
        stat = found.stat()
        etag = f"{stat.st_ino:x}-{stat.st_mtime_ns:x}-{stat.st_size:x}"
        return _send(found.open("rb"), "application/x-rpm", etag, None)
    return redirect(found)


def _send(file: BinaryIO, mimetype: str, etag: str, max_age: int | None) -> Response:
    """With ranges, which Flask offers only for a file that it may open itself."""
    response = send_file(file, mimetype, conditional=False, etag=etag, max_age=max_age)
    response.content_length = size = os.fstat(file.fileno()).st_size
    response.make_conditional(request, accept_ranges=True, complete_length=size)
    return response

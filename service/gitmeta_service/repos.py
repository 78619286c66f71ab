"""Time-travel baseurls: any snapshot as an ordinary repository. /yum3/ adds sqlite."""

import os
from pathlib import Path
from typing import BinaryIO

from flask import Blueprint, Response, redirect, request, send_file, url_for
from werkzeug.wrappers import Response as BaseResponse

from gitmeta_format.checksum import sha256
from gitmeta_format.names import ChannelName, check_selector
from gitmeta_format.served import MOVE_HEADER
from gitmeta_format.tree import KEY_NAME, REPOMD_FILE, SIGNATURE_FILE, TREEINFO_FILE
from gitmeta_mirror.history.selectors import resolve, resolve_move, resolve_release
from gitmeta_mirror.repos import baseurls, kept_packages, keys, repofile, rpmpaths
from gitmeta_mirror.repos.generate import KEY_FILE
from gitmeta_mirror.repos.variants import served_treeinfo
from gitmeta_service import access, readers
from gitmeta_service.admission import client_gave_up
from gitmeta_service.context import data, open_channel, open_release

routes = Blueprint("repos", __name__)

_BASEURL = "/<any(repos,yum3):kind>/<release>/<channel>/<selector>"
_YEAR_SECONDS = 365 * 86400


@routes.get("/repos/<release>/<selector>.repo")
def repo_file(release: str, selector: str) -> Response:
    """The file that puts a machine on the selector's baseurls. It holds no secret."""
    listed = resolve_release(open_release(release), check_selector(selector))
    names = repofile.matching(listed, request.args.getlist("channel"), f"{release} at {selector}")
    channels = [ChannelName(release, name) for name in names]
    login = access.login_to_fill_in(release)
    text = repofile.render(data(), channels, selector, request.url_root.rstrip("/"), login)
    return _text(text)


@routes.get("/keys/<file>")
def public_key(file: str) -> Response:
    return _text(keys.read_public_key(data(), file))


@routes.get(f"{_BASEURL}/")
def root(kind: str, release: str, channel: str, selector: str) -> BaseResponse:
    """For a person who opens the baseurl."""
    resolve(open_channel(release, channel), selector)
    return redirect(
        url_for("pages.channels.packages", release=release, channel=channel, at=selector)
    )


@routes.get(f"{_BASEURL}/repodata/<any('{REPOMD_FILE}','{SIGNATURE_FILE}','{KEY_FILE}'):name>")
def index_file(kind: str, release: str, channel: str, selector: str, name: str) -> Response:
    opened = open_channel(release, channel)
    move = resolve_move(opened.release, selector, opened.name.channel)
    snapshot = (name == SIGNATURE_FILE and readers.recall(opened)) or (move and move.on(opened))
    snapshot = snapshot or resolve(opened, selector)
    with baseurls.open_index_file(data(), opened, snapshot, name, kind == "yum3") as file:
        body = file.read()
    if name == REPOMD_FILE and data().settings.server.signing_key:
        readers.remember(opened, snapshot)
    if kept_packages.keeps_packages(data(), opened):
        kept_packages.mark_used(opened, snapshot)
    response = revalidated_text(body)
    if name == REPOMD_FILE and move and move.joint_selector:
        response.headers[MOVE_HEADER] = move.joint_selector
    return response


@routes.get(f"{_BASEURL}/repodata/<name>")
def listed_file(kind: str, release: str, channel: str, selector: str, name: str) -> Response:
    file = baseurls.open_listed_file(data(), open_channel(release, channel), name, kind == "yum3")
    return send(file, "application/octet-stream", name, _YEAR_SECONDS)


@routes.get(f"{_BASEURL}/{TREEINFO_FILE}")
def treeinfo(kind: str, release: str, channel: str, selector: str) -> Response:
    opened = open_channel(release, channel)
    return _text(served_treeinfo(opened, resolve(opened, selector), selector))


@routes.get(f"{_BASEURL}/<path:path>")
def package(kind: str, release: str, channel: str, selector: str, path: str) -> BaseResponse:
    opened = open_channel(release, channel)
    if KEY_NAME.fullmatch(path):
        key = rpmpaths.locate_key(data(), opened, selector, path)
        return redirect(key) if isinstance(key, str) else _text(key)
    found = rpmpaths.locate(data(), opened, selector, path, client_gave_up)
    if isinstance(found, Path):
        stat = found.stat()
        etag = f"{stat.st_ino:x}-{stat.st_mtime_ns:x}-{stat.st_size:x}"
        mimetype = "application/x-rpm" if path.endswith(".rpm") else "application/octet-stream"
        return send(found.open("rb"), mimetype, etag, None)
    return redirect(found)


def _text(body: bytes | str) -> Response:
    return Response(body, mimetype="text/plain", headers={"Cache-Control": "no-cache"})


def revalidated_text(body: bytes) -> Response:
    """Text with an ETag, or 304 for a client that has it."""
    response = _text(body)
    response.set_etag(sha256(body))
    response.make_conditional(request)
    return response


def send(file: BinaryIO, mimetype: str, etag: str | bool, max_age: int | None) -> Response:
    """With ranges, which Flask offers only for a file that it may open itself."""
    response = send_file(file, mimetype, conditional=False, etag=etag, max_age=max_age)
    response.content_length = size = os.fstat(file.fileno()).st_size
    response.make_conditional(request, accept_ranges=True, complete_length=size)
    return response

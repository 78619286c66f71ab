"""The static transport, for a service without nginx, and the pointers that have no file."""

from flask import Blueprint, Response, abort, send_from_directory

from gitmeta_format import files
from gitmeta_format.names import check_selector
from gitmeta_format.static import LOOKUP_FOLDER, head_path, pointer_path, render_pointer
from gitmeta_format.tree import VIEWS
from gitmeta_mirror.history.selectors import resolve
from gitmeta_mirror.static.publish import channels_with
from gitmeta_mirror.static.site import find_pointer
from gitmeta_service import access
from gitmeta_service.context import data, open_channel

routes = Blueprint("static_files", __name__)

_VIEW = f"/git/<release>.git/static/<channel>/<any({','.join(VIEWS)}):view>"
_YEAR_SECONDS = 365 * 86400


@routes.get(f"{_VIEW}/head")
def head(release: str, channel: str, view: str) -> Response:
    opened = open_channel(release, channel).release
    access.mark_if_public(opened)
    return _mutable(files.read_file(opened.static / head_path(channel, view)) or abort(404))


@routes.get(f"{_VIEW}/at/<selector>")
def pointer(release: str, channel: str, view: str, selector: str) -> Response:
    opened = open_channel(release, channel)
    path = opened.release.static / pointer_path(channel, view, check_selector(selector))
    return _mutable(
        files.read_file(path)
        or render_pointer(find_pointer(data(), opened, view, resolve(opened, selector)))
    )


@routes.get(f"{_VIEW}/packs/<name>.xz")
def pack(release: str, channel: str, view: str, name: str) -> Response:
    folder = open_channel(release, channel).release.static / channel / view / "packs"
    response = send_from_directory(
        folder, f"{name}.xz", mimetype="application/x-xz", max_age=_YEAR_SECONDS, etag=False
    )
    # The file never changes, and for a small pack these would be a tenth of the transfer.
    for header in ("Content-Disposition", "Expires", "Last-Modified", "Date"):
        response.headers.remove(header)
    return response


@routes.get(f"/{LOOKUP_FOLDER}/<repomd>")
def lookup(repomd: str) -> Response:
    """Which channel has this repomd.xml: how a client with only server= finds its source."""
    visible = (name for name in channels_with(data(), repomd) if access.may_read(name.release))
    name = next(visible, None) or abort(404, "no channel has that repomd.xml")
    return _mutable(f"{name}\n".encode())


def _mutable(body: bytes) -> Response:
    return Response(body, content_type="text/plain", headers={"Cache-Control": "no-cache"})

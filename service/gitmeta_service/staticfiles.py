"""The static transport, for a service without nginx, and the pointers that have no file."""

from flask import Blueprint, Response, abort, request, send_from_directory

from gitmeta_format import files
from gitmeta_format.directory import DIRECTORY_PATH, WITHHELD_HEADER, render_directory
from gitmeta_format.names import ChannelName, check_selector, is_sha256
from gitmeta_format.static import (
    CURRENT_HEADER,
    LOOKUP_FOLDER,
    POLL_HEADER,
    head_path,
    pointer_path,
)
from gitmeta_format.tree import VIEWS
from gitmeta_mirror.history.lookup import is_mirrored, look_up
from gitmeta_mirror.history.pointers import read_pointer
from gitmeta_mirror.jobs.ondemand import Pending, find_or_poll, poll_all_for
from gitmeta_mirror.static.publish import channels_with
from gitmeta_service import access, logins
from gitmeta_service.context import data, open_channel

routes = Blueprint("static_files", __name__)

_VIEW = f"/git/<release>.git/static/<channel>/<any({','.join(VIEWS)}):view>"
_YEAR_SECONDS = 365 * 86400
_MOST_STATES = 16


@routes.get(f"{_VIEW}/head")
def head(release: str, channel: str, view: str) -> Response:
    opened = open_channel(release, channel).release
    access.mark_if_public(opened)
    return _mutable(files.read_file(opened.static / head_path(channel, view)) or abort(404))


@routes.get(f"{_VIEW}/at/<selector>")
def pointer(release: str, channel: str, view: str, selector: str) -> Response:
    opened = open_channel(release, channel)
    path = opened.release.static / pointer_path(channel, view, check_selector(selector))
    may_poll = request.headers.get(POLL_HEADER) != "0"
    # Without either, the client only asks whether its old cache can serve as a start.
    if (
        (may_poll or CURRENT_HEADER in request.headers)
        and is_sha256(selector)
        and not path.exists()
    ):
        find_or_poll(data(), opened, selector, may_poll)
    return _mutable(read_pointer(data(), opened, view, selector))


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


@routes.get(f"/{DIRECTORY_PATH}")
def directory() -> Response:
    """List the channels, for a pinned machine that must find the one for a repository."""
    named, urls, states = map(request.args.getlist, ("release", "url", "state"))
    if len(states) > _MOST_STATES:
        abort(400, f"a lookup may name at most {_MOST_STATES} states")
    wanted = set(map(data().renames.current, named))
    releases = [name for name in data().release_names() if name in wanted or not named]
    visible = list(filter(access.may_read, releases))
    # To such a machine, silence would mean that its repository is not mirrored.
    if visible != releases and (named or (request.authorization and not logins.current())):
        access.ask_for_login()
    body = render_directory(look_up(data(), visible, urls, states))
    headers = {"Cache-Control": "no-cache"}
    if any(is_mirrored(data(), name, urls, states) for name in {*releases} - {*visible}):
        headers[WITHHELD_HEADER] = "1"
    return Response(body, content_type="application/json", headers=headers)


@routes.get(f"/{LOOKUP_FOLDER}/<repomd>")
def lookup(repomd: str) -> Response:
    """Name the channel that has this repomd.xml, for a client that has only server=."""

    def find() -> ChannelName | None:
        return next((n for n in channels_with(data(), repomd) if access.may_read(n.release)), None)

    if is_sha256(repomd) and request.headers.get(POLL_HEADER) == "1" and not find():
        poll_all_for(data(), repomd, access.may_read)
    name = find() or abort(404, "no channel has that repomd.xml")
    return _mutable(f"{name}\n".encode())


@routes.errorhandler(Pending)
def _ask_again(pending: Pending) -> Response:
    """Answer at once with a 404, which a client that does not wait takes as it always did."""
    headers = {"Retry-After": str(pending.seconds)}
    return Response("not yet\n", 404, headers, content_type="text/plain")


@routes.after_request
def _keep_misses_from_caches(response: Response) -> Response:
    if response.status_code == 404:
        response.cache_control.no_store = True
    return response


def _mutable(body: bytes) -> Response:
    return Response(body, content_type="text/plain", headers={"Cache-Control": "no-cache"})

"""Slices: a .repo file for one install, and the baseurls that it names."""

import re
from urllib.parse import quote

from flask import Blueprint, Response, request
from werkzeug.wrappers import Response as BaseResponse

from gitmeta_format.errors import NotFound, UsageError
from gitmeta_format.names import ChannelName, check_selector
from gitmeta_mirror.repos import repofile
from gitmeta_mirror.slices import serving
from gitmeta_mirror.slices.request import make_request, read_base
from gitmeta_service import access, repos
from gitmeta_service.context import data, open_channel, open_release, posted_text

routes = Blueprint("slices", __name__, url_prefix="/slice/<release>/<selector>")

_OPTIONS = ("install", "arch", "channel", "base")
_BASEURL = "/<digest>/<token>/<channel>"
_FILE = re.compile(r"[0-9a-f]{32}/\w[\w.-]{0,150}", re.ASCII)
_CACHED_SECONDS = 3600  # as in nginx.conf; a signature changes with the server's key


@routes.route("", methods=["GET", "POST"])
def repo_file(release: str, selector: str) -> Response:
    """Serve a slice's .repo file.

    A POST has the output of `rpm -qa` as its body. The file holds no secret.
    """
    opened, query = open_release(release), request.args
    for name in (name for name in query if name not in _OPTIONS):
        raise UsageError(f"a slice has no option {name[:40]!r}; it has {', '.join(_OPTIONS)}")
    for name in (name for name in ("arch", "base") if query.getlist(name)[1:]):
        raise UsageError(f"give {name} only once")
    names, channels = query.getlist("install"), query.getlist("channel")
    wanted = make_request(names, query.get("arch", ""), channels, _installed(release))
    made = serving.make_slice(data(), opened, check_selector(selector), wanted)
    access.mark_if_public(opened)
    path = f"slice/{release}/{quote(selector, safe=':')}/{made.digest}/{made.token}/{{channel}}"
    text = f"# A slice of {release}: only what one install can need. For more, ask anew.\n\n"
    text += repofile.render(
        data(),
        [ChannelName(release, name) for name in made.channels],
        selector,
        request.url_root.rstrip("/"),
        access.login_to_fill_in(release),
        path,
    )
    response = repos.revalidated_text(text.encode())
    if wanted.installed:
        response.headers["Gitmeta-Unknown-Packages"] = made.unknown
    return response


@routes.get(f"{_BASEURL}/repodata/<name>")
def metadata(
    release: str, selector: str, digest: str, token: str, channel: str, name: str
) -> Response:
    opened = open_channel(release, channel)
    if not _FILE.fullmatch(f"{digest}/{name}"):
        raise NotFound("no slice has such a file")
    file = serving.open_file(data(), opened.release, selector, digest, token, f"{channel}/{name}")
    return repos.send(file, "application/octet-stream", False, _CACHED_SECONDS)


@routes.get(f"{_BASEURL}/<path:path>")
def package(
    release: str, selector: str, digest: str, token: str, channel: str, path: str
) -> BaseResponse:
    return repos.package("repos", release, channel, selector, path)


def _installed(release: str) -> str | None:
    base = request.args.get("base")
    if request.method != "POST":
        return None if base is None else read_base(data(), release, base)
    body = posted_text()
    if base is not None:
        raise UsageError("a POST names the image by its body, so it takes no base")
    if not body.strip():
        raise UsageError(
            "the body is empty; POST the output of `rpm -qa`, or GET with base=scratch"
        )
    return body

"""Who may see a private release.

`guard` covers every route that has a `release` argument. A route that lists releases must ask
`may_read` for each.
"""

import contextlib
from typing import NoReturn

from flask import Response, g, request
from werkzeug.datastructures import WWWAuthenticate
from werkzeug.exceptions import Unauthorized

from gitmeta_format.names import ChannelName
from gitmeta_mirror.history.states import channel_names
from gitmeta_mirror.store.privacy import PUBLIC_MARK
from gitmeta_mirror.store.release import Release
from gitmeta_service import logins
from gitmeta_service.context import data


def is_private(release: str) -> bool:
    known: dict[str, bool] = g.setdefault("private", {})
    if release not in known:
        known[release] = data().is_private(release)
    return known[release]


def may_read(release: str) -> bool:
    has_login = any(login.covers(release) for login in logins.current())
    return has_login or not is_private(release)


def login_to_fill_in(release: str) -> tuple[str, str] | None:
    """Return the user for a private release, and the word that stands for the reader's secret."""
    if not is_private(release):
        return None
    for login in logins.current():
        if login.release == release and login.user:
            return login.user, "PASSWORD"
    return ("token", "TOKEN") if data().settings.release(release).tokens else ("USER", "PASSWORD")


def visible_channels() -> list[ChannelName]:
    """Every channel that the request may see, also one that never synced or is damaged."""
    return [name for name in channel_names(data()) if may_read(name.release)]


def guard() -> None:
    release = (request.view_args or {}).get("release")
    if release and not may_read(release):
        ask_for_login()


def ask_for_login() -> NoReturn:
    challenge = WWWAuthenticate("basic", {"realm": "gitmeta"})
    raise Unauthorized("this release needs a token or a password", www_authenticate=challenge)


def keep_from_shared_caches(response: Response) -> Response:
    release = (request.view_args or {}).get("release")
    is_personal = request.authorization or logins.current()
    if is_personal or (release and is_private(release)):
        response.cache_control.public = False
        response.cache_control.private = True
    return response


def mark_if_public(release: Release) -> None:
    """Let nginx serve the release's static files by itself."""
    if not is_private(release.name):
        with contextlib.suppress(OSError):  # a full disk, or a rename just now
            (release.folder / PUBLIC_MARK).touch(exist_ok=False)

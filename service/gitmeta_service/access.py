"""Who may see a private release.

`guard` covers every route that has a `release` argument. A route that lists releases must ask
`may_read` for each.
"""

import hmac

from flask import Response, request
from pydantic import SecretStr
from werkzeug.datastructures import WWWAuthenticate
from werkzeug.exceptions import Forbidden, Unauthorized

from gitmeta_format import files
from gitmeta_mirror.data import Data
from gitmeta_mirror.store.release import Release
from gitmeta_service.context import data

# nginx serves a release's static files itself only while this file is in the release's folder.
_PUBLIC_MARKER = "public"


def _was_given(secret: SecretStr | None) -> bool:
    """Whether the request has this secret, as a bearer token or as the password of any user."""
    login = request.authorization
    given = (login.token or login.password or "") if login else ""
    return secret is not None and hmac.compare_digest(
        given.encode(), secret.get_secret_value().encode()
    )


def admin_name() -> str | None:
    """The name of the admin token that the request has."""
    admins = data().settings.server.admins
    return next((name for name, token in admins.items() if _was_given(token)), None)


def require_admin() -> str:
    """Refuse a request that has no admin token, and return the name of the one that it has."""
    if name := admin_name():
        return name
    if not data().settings.server.admins:
        raise Forbidden("the API is read-only, since the server has no admin_token")
    raise Unauthorized("this needs an admin token", www_authenticate=WWWAuthenticate("bearer"))


def may_read(release: str) -> bool:
    settings = data().settings.release(release)
    user = request.authorization.username if request.authorization else None
    return (
        not settings.private
        or any(map(_was_given, settings.tokens))
        or _was_given(settings.users.get(user or ""))
        or admin_name() is not None
    )


def guard() -> None:
    release = (request.view_args or {}).get("release")
    if release and not may_read(release):
        challenge = WWWAuthenticate("basic", {"realm": "gitmeta"})
        raise Unauthorized("this release needs a token or a password", www_authenticate=challenge)


def keep_from_shared_caches(response: Response) -> Response:
    release = (request.view_args or {}).get("release")
    if request.authorization or (release and data().settings.release(release).private):
        response.cache_control.public = False
        response.cache_control.private = True
    return response


def mark_if_public(release: Release) -> None:
    marker = release.folder / _PUBLIC_MARKER
    if not (data().settings.release(release.name).private or marker.exists()):
        files.write_file(marker, b"")


def unmark_private(data: Data) -> None:
    for name, settings in data.settings.releases.items():
        if settings.private:
            files.remove(data.folder / "releases" / name / _PUBLIC_MARKER)

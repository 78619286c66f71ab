"""Who may change what over REST.

Each route that writes states what it `needs`. One that states nothing is left to tokens that have
every right.
"""

import fnmatch
from collections.abc import Callable
from typing import Any, Literal, TypeVar

from flask import current_app, g, request
from werkzeug.datastructures import WWWAuthenticate
from werkzeug.exceptions import Forbidden, Unauthorized

from gitmeta_mirror.settings import AdminToken
from gitmeta_service import logins
from gitmeta_service.context import data

Right = Literal["read", "sync", "upload", "tag", "every tag", "all"]

_View = TypeVar("_View", bound=Callable[..., Any])


def needs(right: Right) -> Callable[[_View], _View]:
    """Mark a view. `tag` is the one in its URL, and `read` is for a POST that changes nothing."""

    def mark(view: _View) -> _View:
        vars(view)["right"] = right
        return view

    return mark


def guard() -> None:
    """Refuse a write unless one of the request's admin tokens allows it."""
    view = current_app.view_functions[request.endpoint or ""]
    right: Right = vars(view).get("right", "all")
    if request.method in ("GET", "HEAD", "OPTIONS") or right == "read":
        return
    path = request.view_args or {}
    admins, release, tag = _admins(), path["release"], path.get("tag", "")
    for login in admins:
        if login.covers(release) and login.rights and _allows(login.rights, right, tag):
            g.admin = login.name
            return
    what = {
        "sync": "sync",
        "upload": "upload to",
        "tag": f"change the tag {tag} of",
        "every tag": "change every tag of",
        "all": "do everything in",
    }
    raise Forbidden(f"the token {admins[0].name} may not {what[right]} {release}")


def admin_name() -> str:
    """The name of the token that has allowed this request."""
    return str(g.admin)


def _allows(token: AdminToken, right: Right, tag: str) -> bool:
    has = {
        "sync": token.sync,
        "upload": token.upload,
        "tag": any(fnmatch.fnmatchcase(tag, glob) for glob in token.tags),
        "every tag": "*" in token.tags,
    }
    return all(has.values()) if right == "all" else has[right]


def _admins() -> list[logins.Login]:
    if request.origin and request.authorization and request.authorization.type == "basic":
        # A browser adds a Basic login that it remembers to a form that any site submits.
        raise Forbidden("a web page must send the admin token as a bearer token")
    # For the same reason, the cookie does not count.
    if found := [login for login in logins.in_header() if login.rights]:
        return found
    if not data().settings.server.admins:
        raise Forbidden("the API is read-only, since the server has no admin_token")
    raise Unauthorized("this needs an admin token", www_authenticate=WWWAuthenticate("bearer"))

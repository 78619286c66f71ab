"""Signing in to see private releases, and out again."""

import re

from flask import Blueprint, Response, render_template, request
from werkzeug.datastructures import WWWAuthenticate
from werkzeug.exceptions import Unauthorized

from gitmeta_service import logins

BASIC_ENDPOINT = "pages.signin.basic"

_NOT_ENDED = (
    "This browser is signed out. The server cannot write to its data folder, so a copy of the "
    "cookie would work until it expires."
)

routes = Blueprint("signin", __name__)


def ask(destination: str, problem: str = "", status: int = 200) -> Response:
    """Show the form. A Basic challenge is left out, since a browser would put its own on top."""
    page = render_template("signin.html", destination=destination, problem=problem)
    return Response(page, status, {"WWW-Authenticate": "Bearer"} if status == 401 else {})


def _go_to(path: str) -> Response:
    """Redirect to a path of this service, and never to another site."""
    is_local = re.fullmatch(r"/(?![/\\])[^\x00-\x1f\x7f]*", path)
    return Response(
        status=302, headers={"Location": request.script_root + (path if is_local else "/")}
    )


@routes.get("/sign-in")
def form() -> Response:
    return ask(request.args.get("next", "/"))


@routes.post("/sign-in")
def sign_in() -> Response:
    user, secret, destination = (request.form.get(key, "") for key in ("user", "secret", "next"))
    if not (found := logins.matching(user.strip(), secret.strip())):
        return ask(destination, "That is not a token, nor the password of the user named.", 401)
    response = _go_to(destination)
    logins.sign_in(response, found)
    return response


@routes.post("/sign-out")
def sign_out() -> Response:
    try:
        logins.end_sessions()
        response = _go_to("/")
    except OSError:
        response = Response(render_template("error.html", status=500, message=_NOT_ENDED), 500)
    logins.sign_out(response)
    return response


@routes.get("/login")
def basic() -> Response:
    """Sign in by Basic authentication, which a browser sends to `/` after a challenge beside it."""
    if not logins.in_header():
        challenge = WWWAuthenticate("basic", {"realm": "gitmeta"})
        raise Unauthorized("give a user's password, or a token as one", www_authenticate=challenge)
    response = _go_to("/")
    logins.honour_header(response)
    return response

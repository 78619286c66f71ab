"""What the lines to paste into a client's settings are made of."""

from dataclasses import dataclass
from urllib.parse import quote

from flask import request

from gitmeta_format.names import is_lock
from gitmeta_mirror.fleet.preview import likeliest_pin
from gitmeta_service import access, logins
from gitmeta_service.context import data
from gitmeta_service.pages.forms import argument


@dataclass(frozen=True)
class Paste:
    pin: str
    choices: list[str]  # what else the reader may pin to
    root: str  # the server's URL; for a private release, with a login whose secret is left out
    user: str | None  # None for a public release
    secret: str  # the word that stands for the secret
    signed: bool


def paste_lines(release: str, tags: list[str], otherwise: str) -> Paste:
    """`tags` has the oldest state last. The page's `pin` argument chooses among them."""
    choices = [*(tag for tag in tags if not is_lock(tag)), otherwise]
    pin = argument("pin") if argument("pin") in choices else likeliest_pin(tags) or otherwise
    settings, root = data().settings.release(release), request.url_root.rstrip("/")
    own = (login.user for login in logins.current() if login.release == release and login.user)
    user, secret = next(own, None), "PASSWORD"
    if access.is_private(release):
        if not user:
            user, secret = ("token", "TOKEN") if settings.tokens else ("USER", "PASSWORD")
        root = root.replace("://", f"://{quote(user, safe='')}:{secret}@", 1)
    return Paste(pin, choices, root, user, secret, data().settings.server.signing_key is not None)

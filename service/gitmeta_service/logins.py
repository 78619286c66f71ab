"""The passwords and tokens that the settings know, and which of them a request has.

A program sends one in the Authorization header. A browser that has signed in sends a cookie
instead, which holds no secret: only an expiry time, signed with the secret that was typed.
"""

import fnmatch
import hmac
import time
from dataclasses import dataclass, field

from flask import Response, g, request

from gitmeta_mirror.settings import AdminToken
from gitmeta_service.context import data

_COOKIE = "gitmeta"
_SIGNED_OUT = "out"  # a browser cannot be made to forget a Basic login, so that is ignored instead
_SESSION_SECONDS = 12 * 3600
_MOST_PROOFS = 20


@dataclass(frozen=True)
class Login:
    name: str  # of the user or the admin; empty for a release's token
    release: str | None  # None for an admin
    secret: str = field(repr=False)
    rights: AdminToken | None = None  # an admin's

    def covers(self, release: str) -> bool:
        """Whether it may read the release. A name in an admin's rights follows a rename."""
        if not self.rights:
            return release == self.release
        globs = map(data().renames.current, self.rights.releases)
        return any(fnmatch.fnmatchcase(release, glob) for glob in globs)

    @property
    def user(self) -> str | None:
        """The user name that must come with the secret. A token goes with any."""
        return self.name if self.release and self.name else None

    @property
    def label(self) -> str:
        if self.release is None:
            return f"{self.name} (admin)"
        return self.name or f"a token of {self.release}"

    def accepts(self, user: str | None, secret: str) -> bool:
        return _same(secret, self.secret) and self.user in (None, user)

    def proof(self, expiry: str) -> str:
        message = f"gitmeta session\n{self.name}\n{expiry}".encode()
        return f"{expiry}.{hmac.new(self.secret.encode(), message, 'sha256').hexdigest()}"


def _same(one: str, other: str) -> bool:
    return hmac.compare_digest(one.encode(), other.encode())


def _configured() -> list[Login]:
    settings = data().settings
    admins = settings.server.admins.items()
    logins = [Login(name, None, each.token.get_secret_value(), each) for name, each in admins]
    for release, table in settings.releases.items():
        named = [*table.users.items(), *(("", token) for token in table.tokens)]
        logins += [Login(name, release, secret.get_secret_value()) for name, secret in named]
    return logins


def matching(user: str | None, secret: str) -> list[Login]:
    return [login for login in _configured() if login.accepts(user, secret)]


def in_header() -> list[Login]:
    """The logins that the request has as a bearer token or by Basic authentication."""
    given = request.authorization
    return matching(given.username, given.token or given.password or "") if given else []


def current() -> list[Login]:
    """The logins with which the request may read."""
    if "logins" not in g:
        proofs = _proofs()
        g.logins = [] if _SIGNED_OUT in _cookie_parts() else in_header()
        g.logins += [
            login
            for login in (_configured() if proofs else ())
            if any(_same(proof, login.proof(proof.partition(".")[0])) for proof in proofs)
        ]
    return list(g.logins)


def _cookie_parts() -> list[str]:
    return request.cookies.get(_COOKIE, "").split("-")


def _proofs() -> list[str]:
    """The proofs in the cookie that claim not to have expired."""
    now = str(int(time.time()))  # times of equal length compare as text
    return [part for part in _cookie_parts()[-_MOST_PROOFS:] if part != _SIGNED_OUT and part > now]


def sign_in(response: Response, logins: list[Login]) -> None:
    """Add these logins to those that the browser has."""
    expiry = str(int(time.time()) + _SESSION_SECONDS)
    new = dict.fromkeys(login.proof(expiry) for login in logins)
    out = [_SIGNED_OUT] if _SIGNED_OUT in _cookie_parts() else []
    _set_cookie(response, "-".join([*out, *_proofs(), *new]))


def sign_out(response: Response) -> None:
    _set_cookie(response, _SIGNED_OUT)


def honour_header(response: Response) -> None:
    """Let a browser that has signed out use its Basic login again."""
    if _SIGNED_OUT in _cookie_parts():
        _set_cookie(response, "-".join(_proofs()))


def _set_cookie(response: Response, value: str) -> None:
    path = request.script_root or "/"
    secure = request.is_secure
    response.set_cookie(_COOKIE, value, path=path, secure=secure, httponly=True, samesite="Lax")

"""The passwords and tokens that the settings know, and which of them a request has.

A program sends one in the Authorization header. A browser that has signed in sends a cookie
instead, which holds no secret: only an expiry time and a random number, signed with the secret
that was typed. Signing out notes those in the data folder, so that a copy of the cookie ends too.
"""

import fnmatch
import hmac
import secrets
import time
from dataclasses import dataclass, field
from pathlib import Path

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

    def proof(self, session: str) -> str:
        message = f"gitmeta session\n{self.name}\n{session}".encode()
        return f"{session}.{hmac.new(self.secret.encode(), message, 'sha256').hexdigest()}"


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
        g.logins = [] if _SIGNED_OUT in _cookie_parts() else in_header()
        g.logins += [login for login, _ in _sessions()]
    return list(g.logins)


def _sessions() -> list[tuple[Login, str]]:
    """The logins that the cookie proves, each with its session. Those that have ended are not."""
    claims = [(proof.partition(".")[0], proof) for proof in _proofs()]
    return [
        (login, session)
        for login in (_configured() if claims else ())
        for session, proof in claims
        if _same(proof, login.proof(session)) and not (_ended_folder() / session).exists()
    ]


def _ended_folder() -> Path:
    """It has an empty file for each session that was signed out and has yet to expire."""
    return data().folder / "signed-out"


def _now() -> str:
    return str(int(time.time()))  # a session starts with its expiry, and so compares with this


def _cookie_parts() -> list[str]:
    return request.cookies.get(_COOKIE, "").split("-")


def _proofs() -> list[str]:
    """The proofs in the cookie that claim not to have expired."""
    parts = _cookie_parts()[-_MOST_PROOFS:]
    return [part for part in parts if part != _SIGNED_OUT and part > _now()]


def sign_in(response: Response, logins: list[Login]) -> None:
    """Add these logins to those that the browser has."""
    session = f"{int(time.time()) + _SESSION_SECONDS}_{secrets.token_hex(8)}"
    new = dict.fromkeys(login.proof(session) for login in logins)
    out = [_SIGNED_OUT] if _SIGNED_OUT in _cookie_parts() else []
    _set_cookie(response, "-".join([*out, *_proofs(), *new]))


def end_sessions() -> None:
    """Make the request's cookie useless, wherever a copy of it may be."""
    if not (sessions := _sessions()):
        return
    folder, now = _ended_folder(), _now()
    folder.mkdir(exist_ok=True)
    for _, session in sessions:
        (folder / session).touch()
    for path in folder.iterdir():
        if path.name < now:
            path.unlink(missing_ok=True)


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

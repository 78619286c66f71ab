"""URLs that may carry secrets: a password before the host, or a token in the query."""

from typing import Optional, Tuple
from urllib.parse import quote, unquote, urlsplit, urlunsplit


def join_url(base: str, path: str) -> str:
    """`path` under `base`. The query stays at the end, as dnf keeps it."""
    parts = urlsplit(base)
    escaped = quote(path, safe="/%+@:~,=")
    return urlunsplit(parts._replace(path=f"{parts.path.rstrip('/')}/{escaped}", fragment=""))


def split_login(url: str) -> Tuple[str, Optional[Tuple[str, str]]]:
    """The URL without its user and password, and those two."""
    parts = urlsplit(url)
    login, at, host = parts.netloc.rpartition("@")
    if not at:
        return url, None
    user, _, password = login.partition(":")
    return urlunsplit(parts._replace(netloc=host)), (unquote(user), unquote(password))


def redact(url: str) -> str:
    """The URL as it may be logged, stored or shown."""
    return urlunsplit(urlsplit(split_login(url)[0])._replace(query=""))


def origin(url: str) -> Tuple[str, str]:
    """Secrets meant for one URL may go to another only if this is equal."""
    parts = urlsplit(split_login(url)[0])
    return parts.scheme, parts.netloc.lower()

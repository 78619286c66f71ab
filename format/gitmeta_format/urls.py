"""URLs that may carry secrets: a password before the host, or a token in the query."""

import re
from typing import Optional, Tuple
from urllib.parse import quote, unquote, urlsplit, urlunsplit


def join_url(base: str, path: str) -> str:
    """Put a plain path under `base`, escaped as dnf escapes a package's href.

    The query of `base` stays at the end, as dnf keeps it.
    """
    return _join(base, quote(path, safe="/~"))


def metadata_url(base: str, href: str) -> str:
    """Put an href from repomd.xml under `base`. dnf sends these with "+" and "%" as they are."""
    return _join(base, quote(href, safe="/~%+@:,=!$&'()*;"))


def _join(base: str, escaped: str) -> str:
    parts = urlsplit(base)
    return urlunsplit(parts._replace(path=f"{parts.path.rstrip('/')}/{escaped}", fragment=""))


def split_login(url: str) -> Tuple[str, Optional[Tuple[str, str]]]:
    """The URL without its user and password, and those two."""
    parts = urlsplit(url)
    login, at, host = parts.netloc.rpartition("@")
    if not at:
        return url, None
    user, _, password = login.partition(":")
    return urlunsplit(parts._replace(netloc=host)), (unquote(user), unquote(password))


def with_login(url: str, user: Optional[str], password: Optional[str]) -> str:
    """A proxy URL with dnf's proxy_username and proxy_password in it."""
    if not (url and user):
        return url
    scheme, _, rest = url.rpartition("://")
    return f"{scheme or 'http'}://{quote(user, safe='')}:{quote(password or '', safe='')}@{rest}"


def redact(url: str) -> str:
    """Return the URL as it may be logged, stored or shown, even if its scheme was left out."""
    if not re.match(r"[A-Za-z][A-Za-z0-9+.-]*://", url):
        return re.sub(r"^[^#]*@|\?[^#]*", "", url)
    return urlunsplit(urlsplit(split_login(url)[0])._replace(query=""))


def origin(url: str) -> Tuple[str, str]:
    """Secrets meant for one URL may go to another only if this is equal."""
    parts = urlsplit(split_login(url)[0])
    return parts.scheme, parts.netloc.lower()


def is_metalink(mirrorlist_url: str) -> bool:
    """dnf's rule for a mirrorlist= that is really a metalink."""
    return "metalink" in mirrorlist_url

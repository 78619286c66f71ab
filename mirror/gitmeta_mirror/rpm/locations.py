"""Where a package is: under a time-travel baseurl, and upstream."""

import posixpath
import re
from urllib.parse import unquote, urlsplit

from gitmeta_format.urls import join_url
from gitmeta_mirror.rpm.changes import Package

# Packages that upstream puts outside its repository get a path in one of these folders.
ABOVE, REMOTE = ".above", ".remote"


def clean_path(path: str) -> str:
    """Clients differ in whether they escape and shorten an href; this is the same for all."""
    return posixpath.normpath(unquote(path).lstrip("/"))


def package_path(package: Package) -> str:
    """The package's path under a time-travel baseurl."""
    path = clean_path(package.href)
    if remote_url(package):
        folder = REMOTE
    elif path.split("/")[0] == "..":
        folder = ABOVE
    else:
        return path
    names = (re.sub(r"^\.|[^\w.+-]", "_", n, flags=re.ASCII) for n in (package.pkgid, _file(path)))
    return "/".join([folder, *names])


def _file(path: str) -> str:
    return posixpath.basename(path.partition("?")[0])


def remote_url(package: Package) -> str | None:
    """The HTTP address that the package's record gives in place of the repository's, if any."""
    try:
        if "://" in package.href:
            url = package.href
        elif package.base:
            url = join_url(package.base, package.href)
        else:
            return None
        parts = urlsplit(url)
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        return None
    return url if usable and url.isprintable() else None

"""Where a package is: upstream, and under a server's baseurl."""

import contextlib
import posixpath
import re
from typing import Container, Iterable, NamedTuple, Optional
from urllib.parse import unquote, urlsplit
from xml.etree import ElementTree

from gitmeta_format import shards
from gitmeta_format.urls import join_url

# Packages that upstream puts outside its repository get a path in one of these folders.
ABOVE, REMOTE = ".above", ".remote"

_MOST_LEVELS = 32
_LONGEST_HREF = 4096
_CLIMBING = re.compile(rb"""href=["']((?:\./)*\.\./[^"']*)""")
_LOCATION = re.compile(rb"(<location\s[^>]*?)(/?)>")
_PKGID = re.compile(rb"<checksum\b[^>]*>([^<]*)<")
_XML_BASE = "{http://www.w3.org/XML/1998/namespace}base"
_LADDER = re.compile(r"(?:\.up-([0-9]{1,2})/)+")


class Location(NamedTuple):
    """What a package's record says of where its file is."""

    href: str
    base: str  # xml:base
    pkgid: str

    @property
    def path(self) -> str:
        """The package's path under a server's baseurl."""
        path = clean_path(self.href)
        if self.remote_url:
            folder = REMOTE
        elif path.split("/")[0] == "..":
            folder = ABOVE
        else:
            return path
        return "/".join([folder, _plain(self.pkgid), file_name(path)])

    @property
    def remote_url(self) -> Optional[str]:
        """The HTTP address that the record gives in place of the repository's, if any."""
        try:
            if "://" in self.href:
                url = self.href
            elif self.base:
                url = join_url(self.base, self.href)
            else:
                return None
            parts = urlsplit(url)
            usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        except ValueError:
            return None
        return url if usable and url.isprintable() else None


def clean_path(path: str) -> str:
    """Bring an href into one form, however a client has escaped or shortened it."""
    return posixpath.normpath(unquote(path).lstrip("/"))


def file_name(path: str) -> str:
    """Return the name that a package from outside its repository has under a baseurl."""
    return _plain(posixpath.basename(path.partition("?")[0]))


def _plain(name: str) -> str:
    return re.sub(r"^\.|[^\w.+-]", "_", name, flags=re.ASCII)


def relocate(shard: bytes, folders: Container[str]) -> bytes:
    """Point each record of a shard of primary to its path, if that is in one of these folders."""
    records = shards.records("primary", shard)
    before = shard[: len(shard) - sum(map(len, records))]
    return b"".join([before, *(_relocate_record(record, folders) for record in records)])


def _relocate_record(record: bytes, folders: Container[str]) -> bytes:
    tags, pkgid = _LOCATION.findall(record), _PKGID.search(record)
    with contextlib.suppress(ElementTree.ParseError, IndexError):
        given = ElementTree.fromstring(tags[-1][0].decode(errors="replace") + "/>").attrib
        id = pkgid[1].decode(errors="replace") if pkgid else ""
        path = Location(given.get("href", ""), given.get(_XML_BASE, ""), id).path
        if path.partition("/")[0] in folders:
            return _LOCATION.sub(rb'<location href="%s"\2>' % path.encode(), record)
    return record


def levels_above(primary: Iterable[bytes]) -> int:
    """Count by how many folders an href leads out of the repository, at most."""
    most, tail = 0, b""
    for chunk in primary:
        text = tail + chunk
        for href in _CLIMBING.findall(text):
            most = max(most, clean_path(href.decode("latin-1")).split("/").count(".."))
        tail = text[-_LONGEST_HREF:]
    return min(most, _MOST_LEVELS)


def ladder(levels: int) -> str:
    """Return folders to put after a baseurl, so that an href like ../../x.rpm stays under it.

    curl shortens the URL before it asks. The last folder left then says how far the href went up.
    """
    return "".join(f".up-{level}/" for level in range(levels, -1, -1)) if levels else ""


def href_of(path: str) -> str:
    """Return the href that a request for this path under a baseurl means, with a ladder or not."""
    path = clean_path(path)
    match = _LADDER.match(path)
    return "../" * int(match[1]) + path[match.end() :] if match else path

"""Asking a server which of its channels mirrors a repository."""

from typing import Iterable, List, NamedTuple, Optional
from urllib.parse import urlencode, urlsplit

from gitmeta_client.transport.remote import read_patiently
from gitmeta_client.transport.web import Web
from gitmeta_format.directory import (
    DIRECTORY_PATH,
    WITHHELD_HEADER,
    DirectoryEntry,
    parse_directory,
)
from gitmeta_format.errors import BadData, Missing, UsageError
from gitmeta_format.names import parse_channel
from gitmeta_format.static import LOOKUP_FOLDER, POLL_HEADER
from gitmeta_format.urls import join_url, redact

_MOST_BYTES = 64 << 20  # a static mirror sends every URL of every channel


class Directory(NamedTuple):
    listings: List[DirectoryEntry]
    is_withheld: bool  # a release that this login may not read has one of the URLs or states


def read_directory(
    web: Web, server: str, urls: Iterable[str], states: Iterable[str], releases: Iterable[str] = ()
) -> Optional[Directory]:
    """Return the channels of these releases, or of all; None if the server has no directory."""
    parts = urlsplit(join_url(server, DIRECTORY_PATH))
    asked = urlencode({"url": list(urls), "state": list(states), "release": list(releases)}, True)
    url = parts._replace(query="&".join(filter(None, [parts.query, asked]))).geturl()
    try:
        with web.open(url, _MOST_BYTES) as reply:
            listings = parse_directory(b"".join(reply.chunks))
            return Directory(listings, bool(reply.header(WITHHELD_HEADER)))
    except Missing:
        return None


def look_up(web: Web, server: str, repomd: str, wait: float, poll: bool = False) -> str:
    """Return a RELEASE/CHANNEL that has lately had this repomd.xml. Raises Missing if none has.

    With `poll`, a server that lacks it first looks at its upstreams.
    """
    url = join_url(server, f"{LOOKUP_FOLDER}/{repomd}")
    try:
        raw = read_patiently(web, url, wait, {POLL_HEADER: "1"} if poll else None)
        return str(parse_channel(raw.decode("latin-1").strip()[:300]))
    except UsageError:
        raise BadData(f"{redact(url)} does not name a channel") from None

"""A gitmeta URL: http://HOST/git/RELEASE.git#CHANNEL, and with a pin, #CHANNEL@TAG_DATE_OR_ID."""

import re
from typing import NamedTuple, Optional
from urllib.parse import unquote, urlsplit

from gitmeta_format.errors import UsageError
from gitmeta_format.names import LATEST, ChannelName, check_name, check_selector
from gitmeta_format.repofile import split_list
from gitmeta_format.urls import join_url, redact

_BASEURL = re.compile(r"(https?://[^?#]+)/(?:repos|yum3)/([^/?#]+)/([^/?#]+)/([^/?#]+)/*(\?[^#]*)?")


class Source(NamedTuple):
    url: str  # of the git repository; it may hold a login
    channel: str
    pin: str = ""

    def __str__(self) -> str:
        return f"{redact(self.url)}#{self.channel}" + (f"@{self.pin}" if self.pin else "")

    @property
    def name(self) -> ChannelName:
        folder = urlsplit(self.url).path.rstrip("/").rpartition("/")[2]
        return ChannelName(folder[:-4] if folder.endswith(".git") else folder, self.channel)

    def baseurl(self, snapshot: str) -> str:
        """The ordinary repository at which the server shows a snapshot and its kept packages."""
        parts = urlsplit(self.url)
        root = parts._replace(path=parts.path.rpartition("/git/")[0]).geturl()
        return join_url(root, f"repos/{self.name}/{snapshot}/")


def parse_source(text: str) -> Source:
    url, _, fragment = text.strip().partition("#")
    try:
        parts = urlsplit(url)
        usable = parts.scheme == "file" or (
            parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        )
    except ValueError:
        raise UsageError("the gitmeta URL has a malformed host or port") from None
    if not (usable and fragment):
        raise UsageError(f"{redact(url)!r} is not a URL like http://HOST/git/RELEASE.git#CHANNEL")
    channel, at, pin = fragment.partition("@")
    pin = check_selector(pin) if at else ""
    return Source(url, check_name(channel, "channel"), "" if pin == LATEST else pin)


def source_at(server: str, name: ChannelName, pin: str = "") -> Source:
    return Source(join_url(server, f"git/{name.release}.git"), name.channel, pin)


def source_of_baseurl(url: str) -> Optional[Source]:
    """Return the source behind a URL that has the form of a gitmeta server's baseurl."""
    match = _BASEURL.fullmatch(url)
    if not match:
        return None
    try:
        url = join_url(match[1] + (match[5] or ""), f"git/{check_name(match[2], 'release')}.git")
        return parse_source(f"{url}#{match[3]}@{unquote(match[4])}")
    except (UsageError, ValueError):
        return None


def with_selector(baseurl: str, selector: str) -> str:
    """Return the baseurl at which the same server has another snapshot of the same channel."""
    match = _BASEURL.fullmatch(baseurl)
    assert match
    return baseurl[: match.start(4)] + selector + baseurl[match.end(4) :]


def may_be_pinned(text: str) -> bool:
    """Whether a gitmeta= value has a pin, or a mistake that may be meant as one.

    A typing error must not lift a pin, so that is any stray @, and anything after a channel's name
    that is not another URL.
    """
    try:
        return any(
            source.pin or ".git@" in source.url for source in map(parse_source, split_list(text))
        )
    except UsageError:
        bare = re.sub(rf"(?<=://)[^/\s]*@|@{LATEST}(?![^\s,])", "", text)
        return bool(re.search(r"@|#[\w.-]*([^\w\s.,-]|[\s,]+[^\s,#/]+([\s,]|$))", bare))

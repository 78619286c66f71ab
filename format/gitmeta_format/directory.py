"""A server's directory: its channels, and all that a pinned machine may know one of them by.

URLs are listed as digests, since the query of a mirror list may hold a secret.
"""

import json
import posixpath
import re
from typing import Iterable, List, NamedTuple, Sequence
from urllib.parse import parse_qsl, unquote, urlsplit

from gitmeta_format.checksum import sha256
from gitmeta_format.errors import BadData, UsageError
from gitmeta_format.names import parse_channel
from gitmeta_format.static import LOOKUP_FOLDER
from gitmeta_format.tree import FORMAT_VERSION, check_format

DIRECTORY_PATH = f"{LOOKUP_FOLDER}/channels"
# Set if a release that this login may not read has one of the URLs or states that were asked for.
WITHHELD_HEADER = "Gitmeta-Withheld"

# These arguments of a mirror list describe the machine that asks, and not the repository.
_ABOUT_THE_MACHINE = ("cc", "content", "countme", "country", "infra", "protocol")


class DirectoryEntry(NamedTuple):
    """One channel, as the directory lists it."""

    names: Sequence[str]  # RELEASE/CHANNEL: today's first, then the former ones
    origin: str  # the start of its first snapshot's id, which no rename changes
    tags: Sequence[str]  # without locks
    urls: Sequence[str]  # digests of its upstream's URLs
    states: Sequence[str]  # SHA-256s of repomd.xml that it has had
    # The digest of its main URL, and the start of its newest state. Two channels that have one of
    # these in common mirror the same upstream.
    upstream: Sequence[str]


def url_digest(url: str, is_list: bool = False) -> str:
    """Return one digest for all spellings of a baseurl, or of the URL of a mirror list."""
    parts = urlsplit(url)
    host = re.sub(r"^.*@|:(80|443)$", "", parts.netloc.lower())
    path = posixpath.normpath("/" + unquote(parts.path).lstrip("/"))
    query = [pair for pair in parse_qsl(parts.query) if pair[0] not in _ABOUT_THE_MACHINE]
    return sha256(json.dumps([host, path, sorted(query) if is_list else []]).encode())[:16]


def render_directory(listings: Iterable[DirectoryEntry]) -> bytes:
    channels = [listing._asdict() for listing in listings]
    return json.dumps({"gitmeta": FORMAT_VERSION, "channels": channels}).encode() + b"\n"


def parse_directory(raw: bytes) -> List[DirectoryEntry]:
    """Parse a directory. Unknown keys are skipped, so that a later release can add some."""
    try:
        document = json.loads(raw.decode())
        check_format(document["gitmeta"])
        return [
            DirectoryEntry(
                [str(parse_channel(name)) for name in [each["names"][0], *each["names"][1:]]],
                str(each["origin"]),
                *(list(map(str, each[key])) for key in DirectoryEntry._fields[2:]),
            )
            for each in document["channels"]
        ]
    except (ValueError, TypeError, LookupError, AttributeError, RecursionError, UsageError):
        raise BadData("the reply is not a gitmeta server's directory of channels") from None

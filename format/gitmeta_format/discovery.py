"""The discovery file, which lies beside repodata/ and says where the static files are.

    gitmeta 1
    path gitmeta.d/epel-8
    channel Everything-x86_64
    end

The path is relative to the repository, so it holds in any copy of the tree. A mirror may serve
anything under this name, so the file can do no more than choose a folder on that same mirror.
"""

import itertools
import re
from typing import List
from urllib.parse import quote, unquote, urlsplit, urlunsplit

from gitmeta_format.errors import BadData, UsageError
from gitmeta_format.limits import check_size
from gitmeta_format.names import check_name
from gitmeta_format.tree import FORMAT_VERSION, check_format
from gitmeta_format.urls import redact

DISCOVERY_FILE = "gitmeta.txt"
DISCOVERY_BYTES = 4096  # the most that a client reads of it

_ESCAPED_NAME = re.compile(r"(?:[A-Za-z0-9._~-]|%[0-9A-Fa-f]{2})+")
_SEPARATOR_OR_CONTROL = re.compile(r"[/\\\x00-\x1f\x7f]")


def render_discovery(path: str, channel: str) -> bytes:
    """`path` leads from the repository to the folder that holds static/, named as the release."""
    escaped = quote(path, errors="surrogateescape")
    return f"gitmeta {FORMAT_VERSION}\npath {escaped}\nchannel {channel}\nend\n".encode()


def discovered_source(repository_url: str, raw: bytes) -> str:
    """Return the URL#CHANNEL that a repository's discovery file leads to.

    The result has the scheme, login, host, port and query of `repository_url`, and no pin.
    Unknown lines are skipped, so that a later release can add some.
    """
    mirror = urlsplit(repository_url)
    if mirror.scheme not in ("http", "https") or not mirror.netloc:
        raise BadData(f"{DISCOVERY_FILE} is only read from a web mirror")
    check_size(len(raw), DISCOVERY_BYTES, DISCOVERY_FILE)
    first, *lines = raw.decode("utf-8-sig", "replace").splitlines() or [""]
    version = re.fullmatch(r"gitmeta ([0-9]{1,9})", first.strip())
    if not version:
        raise BadData(f"{DISCOVERY_FILE} at {redact(repository_url)} is not a discovery file")
    check_format(int(version.group(1)))
    fields = {key: value for key, _, value in (line.strip().partition(" ") for line in lines)}
    if not {"path", "channel", "end"} <= set(fields):
        raise BadData(f"{DISCOVERY_FILE} is incomplete")
    folders = _follow([name for name in mirror.path.split("/") if name], fields["path"])
    try:
        check_name(folders[-1], "release")
        channel = check_name(fields["channel"], "channel")
    except UsageError as error:
        raise BadData(f"{DISCOVERY_FILE}: {error}") from None
    return urlunsplit(mirror._replace(path="/" + "/".join(folders), fragment=channel))


def _follow(start: List[str], path: str) -> List[str]:
    """Return the folders of the URL that `path` leads to. It may only go up before it goes down."""
    names = path.split("/")
    down = list(itertools.dropwhile(lambda name: name == "..", names))
    up = len(names) - len(down)
    if up > len(start) or not down or not all(map(_is_folder_name, down)):
        raise BadData(f"{DISCOVERY_FILE} names {path[:80]!r}, which is no folder on its mirror")
    return start[: len(start) - up] + down


def _is_folder_name(escaped: str) -> bool:
    name = unquote(escaped)
    is_plain = name not in (".", "..") and not _SEPARATOR_OR_CONTROL.search(name)
    return is_plain and bool(_ESCAPED_NAME.fullmatch(escaped))

"""Smart HTTP, protocol version 2: one request to find a commit, and one to fetch it.

`git fetch` would spend two more requests, could not be held to a size limit, and would need the
repository's secrets on its command line or in its environment.
"""

import contextlib
import re
from typing import Iterable, Iterator, List, Optional

from gitmeta_client.cache.store import Store
from gitmeta_client.transport.web import Web
from gitmeta_format.errors import BadData, DownloadError, Missing
from gitmeta_format.pktline import DELIMITER, pkt, read_pkts
from gitmeta_format.urls import join_url

_HEADERS = {"Content-Type": "application/x-git-upload-pack-request", "Git-Protocol": "version=2"}
_PACK_DATA, _ERROR = b"\1", b"\3"


@contextlib.contextmanager
def _command(
    web: Web, url: str, name: str, arguments: List[str], limit: int
) -> Iterator[Iterator[bytes]]:
    from gitmeta_client.cache.pack import Stream  # most pulls need none of it

    lines = b"".join(pkt(f"{argument}\n".encode()) for argument in arguments)
    body = pkt(f"command={name}\n".encode()) + DELIMITER + lines + pkt(None)
    with web.open(join_url(url, "git-upload-pack"), limit, _HEADERS, body) as reply:
        stream = Stream(reply.chunks)
        yield _checked(read_pkts(lambda size: stream.take(size) if stream.has_more() else b""))


def _checked(lines: Iterable[Optional[bytes]]) -> Iterator[bytes]:
    for line in filter(None, lines):
        if line.startswith((b"ERR ", _ERROR)):
            raise DownloadError(f"the git server says: {line[:200].decode(errors='replace')}")
        yield line


def find_ref(web: Web, url: str, ref: str) -> str:
    with _command(web, url, "ls-refs", [f"ref-prefix {ref}"], web.limits.repomd_bytes) as lines:
        for line in list(lines):
            match = re.fullmatch(r"([0-9a-f]{40}) (\S+)\n?", line.decode("latin-1"))
            if match and match[2] == ref:
                return match[1]
    raise Missing(f"the server has no {ref}")


def fetch(web: Web, url: str, store: Store, commit: str, have: Optional[str]) -> None:
    """Fetch at depth 1: the net change from `have`, in any direction and between views."""
    arguments = ["thin-pack", "ofs-delta", "no-progress", "deepen 1", f"want {commit}"]
    arguments += [f"shallow {have}", f"have {have}"] if have else []
    _fetch(web, url, store, arguments)


def fetch_objects(web: Web, url: str, store: Store, ids: List[str]) -> None:
    """Fetch single files or types of a snapshot, whole."""
    _fetch(web, url, store, ["ofs-delta", "no-progress", *(f"want {id}" for id in ids)])


def _fetch(web: Web, url: str, store: Store, arguments: List[str]) -> None:
    with _command(web, url, "fetch", [*arguments, "done"], web.limits.download_bytes) as lines:
        if b"packfile\n" not in lines:
            raise BadData("the git server's reply holds no pack")
        pack = (line[1:] for line in lines if line.startswith(_PACK_DATA))
        store.unpack(pack, web.limits.open_bytes)

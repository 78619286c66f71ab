"""One HTTP request and its reply, as libcurl and the fallback both see them."""

from typing import Callable, Dict, Iterator, NamedTuple, Optional

from gitmeta_client.network import Network


class Exchange(NamedTuple):
    url: str  # without a login
    headers: Dict[str, str]
    body: Optional[bytes]  # None for a GET
    limit: int  # of the reply's body, in bytes
    seconds: float  # the longest that it may take
    network: Network
    note_bytes: Callable[[int], None]  # is told how many were sent or received


class Reply(NamedTuple):
    status: int
    header: Callable[[str], Optional[str]]
    chunks: Iterator[bytes]

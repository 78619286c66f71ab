"""One HTTP request and its reply, as both ways of sending it see them."""

from typing import Callable, Dict, Iterator, NamedTuple, Optional

from gitmeta_client.network import Network
from gitmeta_format.limits import Limits


class Pace:
    """The time and bytes of one download, redirects included.

    A server that drips bytes never trips a plain timeout, so each wait is charged to a budget.
    """

    def __init__(self, network: Network, limits: Limits, count: Callable[[int], None]) -> None:
        self._network = network
        self._limits = limits
        self.count = count  # is told of every byte, sent or received
        self._received = 0
        self._waited = 0.0

    def received(self, size: int, seconds: float) -> None:
        """Record a wait and what it brought. Raises OSError once the budget is spent."""
        self._received += size
        self._waited += seconds
        self.count(size)
        network = self._network
        if self._waited > network.timeout + self._received / max(network.minrate, 1):
            raise OSError(f"slower than {network.minrate:,} bytes a second")
        if self._waited > self._limits.seconds:
            raise OSError(f"took longer than the limit of {self._limits.seconds:g} seconds")


class Exchange(NamedTuple):
    url: str  # without a login
    headers: Dict[str, str]
    body: Optional[bytes]  # None for a GET
    limit: int  # of the reply's body, in bytes
    proxy: str  # the one to use for this URL; empty for none
    network: Network
    pace: Pace


class Reply(NamedTuple):
    status: int
    header: Callable[[str], Optional[str]]
    chunks: Iterator[bytes]

"""What the requests of one run share: open connections, and the pauses that servers ask for."""

import contextlib
import os
import signal
import threading
from typing import Dict, Iterator, List, Tuple

from gitmeta_client.network import Exchange, Network, Reply
from gitmeta_client.transport import curl
from gitmeta_format.urls import origin

Pauses = Dict[object, Tuple[float, str]]  # by URL or origin: until when, and the refusal

_lock = threading.Lock()


class Connections:
    """The open connections of one run. Threads may share it."""

    def __init__(self) -> None:
        self.pauses: Pauses = {}
        self._idle: Dict[object, List[curl.VoidPointer]] = {}  # by origin
        self._bundles: Dict[Network, str] = {}
        self._cleanup = contextlib.ExitStack()

    def close(self) -> None:
        """Close the idle connections.

        A connection that is in use stays open: after Ctrl-C, its thread may still be running.
        """
        with _lock, _without_sigpipe():
            for idle in self._idle.values():
                while idle:
                    curl.close(idle.pop())
        self._bundles = {}
        self._cleanup.close()

    @contextlib.contextmanager
    def send(self, exchange: Exchange) -> Iterator[Reply]:
        with _lock:
            library, cas = curl.library(), self._cas(exchange)
            idle = self._idle.setdefault(origin(exchange.url), [])
            multi = idle.pop() if idle else None
        if library is None:
            from gitmeta_client.transport import plain  # slow to import

            with plain.send(exchange, cas) as reply:
                yield reply
            return
        multi = multi or library.curl_multi_init()
        try:
            with _without_sigpipe(), curl.Transfer(library, multi, exchange) as transfer:
                yield transfer.reply(cas)
        finally:
            idle.append(multi)

    def _cas(self, exchange: Exchange) -> str:
        """Return the one file of CAs to check the server against; none stands for the system's."""
        network = exchange.network.route
        if not (network.extra_cas and exchange.url.startswith("https:")):
            return network.sslcacert or os.environ.get("SSL_CERT_FILE", "")
        if network not in self._bundles:
            import tempfile  # slow to import, and seldom needed

            bundle = self._cleanup.enter_context(tempfile.NamedTemporaryFile(buffering=0))  # noqa: SIM115
            bundle.write(network.all_cas())
            self._bundles[network] = bundle.name
        return self._bundles[network]


@contextlib.contextmanager
def _without_sigpipe() -> Iterator[None]:
    """Keep a write to a closed connection from ending dnf, which does not ignore that signal."""
    earlier = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGPIPE])
    try:
        yield
    finally:
        signal.sigtimedwait([signal.SIGPIPE], 0)
        signal.pthread_sigmask(signal.SIG_SETMASK, earlier)

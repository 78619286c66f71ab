"""A TCP relay on loopback that counts every byte, and can act as a slow, distant link."""

import asyncio
import re
import threading
from contextlib import suppress
from dataclasses import dataclass
from typing import Self

_REQUEST_LINE = re.compile(rb"(?:GET|HEAD|POST) (\S+) HTTP/1\.[01]\r\n")
_LONGEST_REQUEST_LINE = 8192
_READ_BYTES = 256 * 1024
_SLICE_SECONDS = 0.01  # A limited link forwards this much of its rate at a time.
_READS_IN_FLIGHT = 256


@dataclass(frozen=True)
class Shape:
    """A link's rate in each direction (None is unlimited) and its round-trip time."""

    mbit: float | None = None
    rtt_ms: float = 0

    def __str__(self) -> str:
        if self.mbit is None and not self.rtt_ms:
            return "loopback"
        rate = "no limit" if self.mbit is None else f"{self.mbit:g} Mbit/s"
        return f"{rate}, {self.rtt_ms:g} ms"


@dataclass(frozen=True)
class Traffic:
    """TCP payload as the client sees it, and the path of each HTTP request."""

    sent: int = 0
    received: int = 0
    paths: tuple[str, ...] = ()

    @property
    def total(self) -> int:
        return self.sent + self.received


class _Direction:
    """One direction of the link. All connections share its rate."""

    def __init__(self) -> None:
        self.count = 0
        self._busy_until = 0.0

    def arrival(self, size: int, now: float, shape: Shape) -> float:
        """Count `size` bytes that are sent now, and return when the last of them arrives."""
        self.count += size
        sending = size * 8 / (shape.mbit * 1e6) if shape.mbit else 0
        self._busy_until = max(self._busy_until, now) + sending
        return self._busy_until + shape.rtt_ms / 2000


class Link:
    """Relays connections from `url` to a loopback port. `shape` may be changed between runs.

    A new connection costs one round trip. Slow start, loss and TLS are not modelled.
    """

    def __init__(self, port: int) -> None:
        self.shape = Shape()
        self._port = port
        self._up, self._down = _Direction(), _Direction()
        self._paths: list[str] = []
        self._relays: set[asyncio.Task[None]] = set()
        self._ready = threading.Event()
        self._thread = threading.Thread(target=lambda: asyncio.run(self._serve()), daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        self._ready.wait()
        return self

    def __exit__(self, *exception: object) -> None:
        self._loop.call_soon_threadsafe(self._stop.set)
        self._thread.join()

    def take(self) -> Traffic:
        """The traffic since the last call."""
        return asyncio.run_coroutine_threadsafe(self._take(), self._loop).result()

    async def _take(self) -> Traffic:
        traffic = Traffic(self._up.count, self._down.count, tuple(self._paths))
        self._up.count = self._down.count = 0
        self._paths.clear()
        return traffic

    async def _serve(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._stop = asyncio.Event()
        server = await asyncio.start_server(self._accept, "127.0.0.1", 0, limit=_READ_BYTES)
        self.url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        self._ready.set()
        await self._stop.wait()
        server.close()

    def _accept(self, client: asyncio.StreamReader, to_client: asyncio.StreamWriter) -> None:
        """Keep the task, since asyncio holds only a weak reference to one that waits."""
        relay = asyncio.create_task(self._relay(client, to_client))
        self._relays.add(relay)
        relay.add_done_callback(self._relays.discard)

    async def _relay(self, client: asyncio.StreamReader, to_client: asyncio.StreamWriter) -> None:
        writers = [to_client]
        # Either side may hang up at any time, which only ends this connection.
        with suppress(OSError, ExceptionGroup, asyncio.CancelledError):
            await asyncio.sleep(self.shape.rtt_ms / 1000)
            server, to_server = await asyncio.open_connection(
                "127.0.0.1", self._port, limit=_READ_BYTES
            )
            writers.append(to_server)
            async with asyncio.TaskGroup() as tasks:
                for way, reader, writer in (
                    (self._up, client, to_server),
                    (self._down, server, to_client),
                ):
                    flight: asyncio.Queue[tuple[float, bytes]] = asyncio.Queue(_READS_IN_FLIGHT)
                    tasks.create_task(self._send(way, reader, flight))
                    tasks.create_task(self._deliver(flight, writer))
        for writer in writers:
            writer.close()

    async def _send(
        self,
        way: _Direction,
        reader: asyncio.StreamReader,
        flight: asyncio.Queue[tuple[float, bytes]],
    ) -> None:
        unmatched = b""
        while True:
            mbit = self.shape.mbit
            size = int(mbit * 1e6 / 8 * _SLICE_SECONDS) + 1 if mbit else _READ_BYTES
            data = await reader.read(size)
            if way is self._up:
                unmatched = self._note_requests(unmatched + data)
            await flight.put((way.arrival(len(data), self._loop.time(), self.shape), data))
            if not data:
                return

    async def _deliver(
        self, flight: asyncio.Queue[tuple[float, bytes]], writer: asyncio.StreamWriter
    ) -> None:
        while True:
            arrival, data = await flight.get()
            await asyncio.sleep(arrival - self._loop.time())
            if not data:
                writer.write_eof()
                return
            writer.write(data)
            await writer.drain()

    def _note_requests(self, data: bytes) -> bytes:
        """Record the request lines in `data`, and return the tail that may begin another."""
        end = 0
        for match in _REQUEST_LINE.finditer(data):
            self._paths.append(match[1].decode(errors="replace"))
            end = match.end()
        return data[end:][-_LONGEST_REQUEST_LINE:]

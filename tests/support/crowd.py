"""Many clients at once that ask for something and then read nothing."""

import contextlib
import socket
import urllib.request
from urllib.parse import urlsplit

from gitmeta_format.checksum import sha256


@contextlib.contextmanager
def crowd(url, paths):
    """One connection for each path. They all hang up when the block ends."""
    address = urlsplit(url)
    with contextlib.ExitStack() as stack:
        peers = []
        for path in paths:
            peer = stack.enter_context(socket.socket())
            peer.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1024)
            peer.settimeout(120)
            peer.connect((address.hostname, address.port))
            peer.sendall(f"GET {path} HTTP/1.1\r\nHost: {address.netloc}\r\n\r\n".encode())
            peers.append(peer)
        yield peers


def status_of(peer):
    """Read no more of a reply than its status."""
    return int(peer.recv(12, socket.MSG_WAITALL)[9:])


def get(url):
    with urllib.request.urlopen(url, timeout=120) as reply:
        return reply.read()


def big_rpm(timeline, name, size):
    """Put a file upstream that no socket's buffer holds, and return its record."""
    record, body = timeline.rpm(name, "1"), bytes(size)
    path = timeline.upstream / f"{name}-1-1.noarch.rpm"
    small = sha256(path.read_bytes())
    path.write_bytes(body)
    return record.replace(small.encode(), sha256(body).encode())

"""pkt-line, the framing of git's smart protocol."""

import re
from typing import Callable, Iterator, Optional

from gitmeta_format.errors import BadData

DELIMITER = b"0001"


def pkt(line: Optional[bytes]) -> bytes:
    """One packet; None is the flush packet."""
    return b"0000" if line is None else b"%04x" % (len(line) + 4) + line


def read_pkts(read: Callable[[int], bytes]) -> Iterator[Optional[bytes]]:
    """The packets of a stream; None for a flush or a delimiter."""
    for header in iter(lambda: read(4), b""):
        if not re.fullmatch(rb"[0-9a-fA-F]{4}", header):
            raise BadData(f"expected the length of a git packet, got {header!r}")
        length = int(header, 16) - 4
        line = read(length) if length > 0 else b""
        if len(line) < length:
            raise BadData("a git packet is truncated")
        yield line if length >= 0 else None

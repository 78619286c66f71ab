"""Finding the packages or advisories in a piece of XML without parsing it.

Text that only looks like a start tag, in a comment or a CDATA section, is found too. A count may
therefore be too high but never too low, so comparing totals with a real parser's shows any error.
"""

from typing import Iterator, NamedTuple

_AFTER_NAME = (b" ", b"\t", b"\r", b"\n", b">", b"/")


class Outline(NamedTuple):
    """What can be said of a shard without reading it again."""

    records: int
    starts_with_record: bool


def record_element(type: str) -> bytes:
    return b"update" if type == "updateinfo" else b"package"


def record_starts(type: str, xml: bytes) -> Iterator[int]:
    """Yield the offset of each record's start tag."""
    opening = b"<" + record_element(type)
    at = xml.find(opening)
    while at >= 0:
        if xml.startswith(_AFTER_NAME, at + len(opening)):
            yield at
        at = xml.find(opening, at + 1)


def outline(type: str, xml: bytes) -> Outline:
    starts = list(record_starts(type, xml))
    return Outline(len(starts), starts[:1] == [0])

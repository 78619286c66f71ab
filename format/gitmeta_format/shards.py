"""Cutting a metadata file into shards.

The file is never parsed, only cut, so every cut is correct and joining is concatenation.
Where the cuts fall decides only how small the deltas are.
"""

import re
import zlib
from typing import Dict, Iterable, Iterator, List, Match, NamedTuple, Optional, Pattern, Set, Tuple

from gitmeta_format.limits import MIB

NAMES_PER_SHARD = 32
SOFT_CAP_BYTES = 2 * MIB  # past this, cut before the next record
MAX_SHARD_BYTES = 8 * MIB  # at this, cut wherever it falls

_LOOKAHEAD = 1024  # how far into a record its name is sought


class _Syntax(NamedTuple):
    marker: bytes  # a literal that opens a record; far quicker to find than a pattern
    start: Pattern[bytes]  # matches at the marker, and captures the record's name


def _syntax(marker: bytes, rest: bytes) -> _Syntax:
    return _Syntax(marker, re.compile(re.escape(marker) + rest, re.DOTALL))


_NAME_ATTRIBUTE = rb"""(?=\s)[^>]*?\sname=["']([^"']*)"""
_PACKAGE = _syntax(b"<package", _NAME_ATTRIBUTE)
_DELTA = _syntax(b"<newpackage", _NAME_ATTRIBUTE)
_COMPS = _syntax(b"<", rb"(?:group|category|environment)[^>]*>\s*<id>([^<]*)")
_SYNTAX = {
    "primary": _syntax(b"<package", rb"[\s>].*?<name>([^<]*)"),
    "updateinfo": _syntax(b"<update", rb"[\s>].*?<id>([^<]*)"),
    "modules": _syntax(b"---", rb"\r?\ndocument:.*?\n +(?:name|module): *(\S*)"),
    "prestodelta": _DELTA,
    "deltainfo": _DELTA,
    "group": _COMPS,
    "group_gz": _COMPS,
}  # filelists, other and most unknown types list <package name="...">

_NOT_MARKUP = rb"!--.*?(?:-->|\Z)|!\[CDATA\[.*?(?:\]\]>|\Z)"
_RECORD_TAGS = {
    type: re.compile(
        rb"<(?:(?P<start>%s[\s>])|(?P<end>/%s\s*>)|%s)" % (tag, tag, _NOT_MARKUP), re.DOTALL
    )
    for type, tag in (("primary", b"package"), ("updateinfo", b"update"))
}


class Shard(NamedTuple):
    name: str
    data: bytes
    records: int


def _record_starts(
    syntax: _Syntax, data: bytes, start: int, stop: int
) -> Iterator[Tuple[int, bytes]]:
    """The offset and name of each record that opens in data[start:stop]."""
    end = stop + len(syntax.marker) - 1
    at = data.find(syntax.marker, start, end)
    while at >= 0:
        match = syntax.start.match(data, at, at + _LOOKAHEAD)
        if match:
            yield at, match.group(1)
        at = data.find(syntax.marker, at + 1, end)


def _tags(type: str, data: bytes) -> Iterator[Match[bytes]]:
    """The tags that open and close the type's records, outside comments and CDATA."""
    return (found for found in _RECORD_TAGS[type].finditer(data) if found.lastgroup)


def records(type: str, shard: bytes) -> List[bytes]:
    """The records of a shard. Each runs up to the next, so the last may hold the file's footer.

    In primary and updateinfo this also finds a record whose name comes too late to cut at.
    """
    if type in _RECORD_TAGS:
        starts = [tag.start() for tag in _tags(type, shard) if tag.lastgroup == "start"]
    else:
        syntax = _SYNTAX.get(type, _PACKAGE)
        starts = [at for at, _ in _record_starts(syntax, shard, 0, len(shard))]
    return [shard[start:end] for start, end in zip(starts, [*starts[1:], len(shard)])]


def element(type: str, record: bytes) -> bytes:
    """A record of primary or updateinfo, without what follows its end tag."""
    ends = (tag.end() for tag in _tags(type, record) if tag.lastgroup == "end")
    return record[: next(ends, len(record))]


def _pieces(type: str, chunks: Iterable[bytes]) -> Iterator[Tuple[Optional[bytes], bytes]]:
    """The stream in pieces, each with the name of the record that it opens, if it opens one."""
    syntax = _SYNTAX.get(type, _PACKAGE)
    stream = iter(chunks)
    data = b""
    more = True
    while more:
        chunk = next(stream, None)
        more = chunk is not None
        data += chunk or b""
        # Holding back the lookahead makes the result independent of how the input was chunked.
        stop = max(0, len(data) - _LOOKAHEAD) if more else len(data)
        done, name = 0, None
        for at, following in _record_starts(syntax, data, 0, stop):
            yield name, data[done:at]
            done, name = at, following
        yield name, data[done:stop]
        data = data[stop:]


class _Cutter:
    """Gathers pieces, and names the shards that they make."""

    def __init__(self, type: str) -> None:
        self._type = type
        self._uses: Dict[bytes, int] = {}
        self._taken: Set[str] = set()
        self._parts: List[bytes] = []
        self._first = b"_head"
        self._records = 0
        self.size = 0

    def add(self, piece: bytes, opens_record: bool) -> None:
        self._parts.append(piece)
        self._records += opens_record
        self.size += len(piece)

    def cut(self, next_first: bytes) -> Iterator[Shard]:
        if self.size:
            yield Shard(self._name(), b"".join(self._parts), self._records)
        self._parts, self._first, self._records, self.size = [], next_first, 0, 0

    def _name(self) -> str:
        """Git picks delta bases by the end of a path, so the suffix must differ between types."""
        while True:
            use = self._uses[self._first] = self._uses.get(self._first, 0) + 1
            repeat = b"+%d" % use if use > 1 else b""
            label = re.sub(rb"^[.-]|[^A-Za-z0-9._+-]", b"_", self._first[:48]) + repeat
            suffix = zlib.crc32(self._type.encode() + b"/" + self._first + repeat)
            name = f"{label.decode()}.{suffix:08x}"
            if name not in self._taken:
                self._taken.add(name)
                return name


def split(type: str, chunks: Iterable[bytes]) -> Iterator[Shard]:
    """Cut a stream into shards, holding one at a time.

    A cut falls before a name whose hash says so. Adding or removing a package therefore moves
    no other cut, and the versions of one name stay together.
    """
    cutter = _Cutter(type)
    previous: Optional[bytes] = None
    for name, piece in _pieces(type, chunks):
        if name is not None:
            boundary = name != previous and zlib.crc32(name) % NAMES_PER_SHARD == 0
            if previous is None or boundary or cutter.size >= SOFT_CAP_BYTES:
                yield from cutter.cut(name or b"_")
            previous = name
        opens_record = name is not None
        while cutter.size + len(piece) > MAX_SHARD_BYTES:
            room = MAX_SHARD_BYTES - cutter.size
            cutter.add(piece[:room], opens_record)
            yield from cutter.cut(previous or b"_")
            piece, opens_record = piece[room:], False
        cutter.add(piece, opens_record)
    yield from cutter.cut(b"")


def join(shards: Iterable[Shard]) -> Iterator[bytes]:
    """The inverse of `split`."""
    return (shard.data for shard in shards)

"""Giving the records of one .solv file the numbers that they have in another.

libsolv's src/repopack.h defines how each type of value is encoded.
"""

import functools
import re
from typing import Callable, Dict, List, NamedTuple, Optional, Pattern, Sequence, Tuple

from gitmeta_client.solv.job import UNKNOWN_RECORDS, Unpatchable
from gitmeta_client.solv.layout import (
    ARRAY_PATTERN,
    ID_PATTERN,
    IN_PAGES,
    Key,
    Layout,
    decode_element,
    decode_id,
    encode_element,
    encode_id,
)

_ID = re.compile(ID_PATTERN)
_FILE = re.compile(rb"(%s)([^\0]*\0)" % ID_PATTERN)  # a folder and a name
_FILES_PATTERN = rb"(?:[\x80-\xff]*[\x40-\x7f][^\0]*\0)*[\x80-\xff]*[\x00-\x3f][^\0]*\0"
_CHECKSUM_BYTES = {
    b"md5": 16,
    b"sha1": 20,
    b"sha224": 28,
    b"sha256": 32,
    b"sha384": 48,
    b"sha512": 64,
}
_TYPE_PREFIX = b"repokey:type:"


class Numbers(NamedTuple):
    """What each number becomes."""

    id: Callable[[int], int]  # of a string or a relation; their order must stay
    folders: Sequence[int]
    schemata_before: int


class _Field(NamedTuple):
    """How to find the end of a value, and how to renumber it."""

    pattern: Pattern[bytes]
    convert: Callable[[bytes], bytes]


class Renumbered:
    """The keys and the records of a file that has no pages. `strings` are its own, by id."""

    def __init__(self, layout: Layout, strings: List[bytes], data: bytes, to: Numbers) -> None:
        self._data, self._at, self._to = data, 0, to
        self._id = functools.lru_cache(maxsize=None)(lambda id: encode_id(to.id(decode_id(id))))
        types = [strings[key.type][len(_TYPE_PREFIX) :] for key in layout.keys]
        self.keys = [self._key(key, type) for key, type in zip(layout.keys, types)]
        fields = [self._field(type) for type in types]
        self._schemata = [[], *([fields[key - 1] for key in keys] for keys in layout.schemata)]

        own = self._schema()
        self.own = own[0] + self._values(own[1][:-1])  # the last key holds the other records
        self.records = [self._record() for _ in range(decode_id(self._take(_ID)))]
        if self._at != len(data) or len(self.records) != layout.record_count:
            raise Unpatchable(UNKNOWN_RECORDS)

    def _key(self, key: Key, type: bytes) -> Key:
        if key.storage == IN_PAGES:
            raise Unpatchable(UNKNOWN_RECORDS)
        size = self._to.id(key.size) if type == b"constantid" else key.size
        return Key(self._to.id(key.name), self._to.id(key.type), size, key.storage)

    def _field(self, type: bytes) -> Optional[_Field]:
        """A list of records, which may nest, gives None."""
        known: Dict[bytes, Tuple[bytes, Callable[[bytes], bytes]]] = {
            **dict.fromkeys((b"void", b"constant", b"constantid"), (b"", bytes)),
            **{name: (b".{%d}" % size, bytes) for name, size in _CHECKSUM_BYTES.items()},
            b"num": (ID_PATTERN, bytes),
            b"str": (rb"[^\0]*\0", bytes),
            b"id": (ID_PATTERN, self._id),
            b"idarray": (ARRAY_PATTERN, self._array),
            b"relidarray": (ARRAY_PATTERN, self._dependencies),
            b"dirstrarray": (_FILES_PATTERN, self._files),
        }
        if type == b"flexarray":
            return None
        if type not in known:
            raise Unpatchable(f"a record has a value of the unknown type {type.decode()}")
        pattern, convert = known[type]
        return _Field(re.compile(pattern, re.DOTALL), convert)

    def _take(self, pattern: Pattern[bytes]) -> bytes:
        match = pattern.match(self._data, self._at)
        if not match:
            raise Unpatchable(UNKNOWN_RECORDS)
        self._at = match.end()
        return match.group()

    def _schema(self) -> Tuple[bytes, List[Optional[_Field]]]:
        number = decode_id(self._take(_ID))
        return encode_id(number and number + self._to.schemata_before), self._schemata[number]

    def _record(self) -> bytes:
        schema, fields = self._schema()
        return schema + self._values(fields)

    def _values(self, fields: List[Optional[_Field]]) -> bytes:
        parts = []
        for field in fields:
            if field:
                parts.append(field.convert(self._take(field.pattern)))
            else:
                parts.append(self._take(_ID))
                parts += [self._record() for _ in range(decode_id(parts[-1]))]
        return b"".join(parts)

    def _array(self, encoded: bytes) -> bytes:
        elements = map(decode_element, _ID.findall(encoded))
        return b"".join(encode_element(self._to.id(id), is_last) for id, is_last in elements)

    def _dependencies(self, encoded: bytes) -> bytes:
        """Each is 1 plus its distance from the one before. A 0 is a marker, and starts anew."""
        parts, old, new = [], 0, 0
        for step, is_last in map(decode_element, _ID.findall(encoded)):
            if step:
                old, before = old + step - 1, new
                new = self._to.id(old)
                step = new - before + 1
            else:
                old = new = 0
            parts.append(encode_element(step, is_last))
        return b"".join(parts)

    def _files(self, encoded: bytes) -> bytes:
        files = ((*decode_element(folder), name) for folder, name in _FILE.findall(encoded))
        folders = self._to.folders
        return b"".join(encode_element(folders[id], is_last) + name for id, is_last, name in files)

"""Giving an advisory's record the numbers that its strings and schemata have in another file.

libsolv's src/repopack.h defines how each type of value is encoded.
"""

import itertools
from typing import Callable, Iterator, List

from gitmeta_client.solv.layout import Key, Layout, Reader, encode_array, encode_id, read_strings
from gitmeta_client.solv.seals import Unpatchable


class Renumberer:
    """Renumbers advisories for another file.

    `new_id` must keep the order of the ids. The other file has `schemata_before` of its own.
    """

    def __init__(self, layout: Layout, new_id: Callable[[int], int], schemata_before: int) -> None:
        self._new_id, self._schemata_before = new_id, schemata_before
        strings = [b"", *read_strings(layout)]
        types = [strings[key.type].rpartition(b":")[2] for key in layout.keys]
        self._schemata = [[], *([types[key - 1] for key in keys] for keys in layout.schemata)]
        self.keys = [
            Key(
                new_id(name), new_id(type), new_id(size) if kind == b"constantid" else size, storage
            )
            for (name, type, size, storage), kind in zip(layout.keys, types)
        ]

    def record(self, record: bytes) -> bytes:
        return b"".join(self._values(Reader(record)))

    def _values(self, reader: Reader) -> Iterator[bytes]:
        schema = reader.id()
        yield encode_id(schema and schema + self._schemata_before)
        for type in self._schemata[schema]:
            if type == b"id":
                yield encode_id(self._new_id(reader.id()))
            elif type == b"str":
                yield reader.text()
            elif type == b"num":
                yield reader.encoded_ids(1)
            elif type == b"relidarray":
                yield encode_array(self._dependencies(reader.array()))
            elif type == b"flexarray":  # a list of records
                count = reader.id()
                yield encode_id(count)
                for _ in range(count):
                    yield from self._values(reader)
            elif type not in (b"void", b"constant", b"constantid"):
                raise Unpatchable(f"a record has a value of the unknown type {type.decode()}")

    def _dependencies(self, steps: List[int]) -> List[int]:
        """Renumber a list of dependencies.

        Each is stored as 1 plus its distance from the one before.
        """
        ids = [0, *map(self._new_id, itertools.accumulate(step - 1 for step in steps))]
        return [id - before + 1 for before, id in zip(ids, ids[1:])]

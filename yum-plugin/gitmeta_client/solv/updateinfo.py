"""Patching updateinfo by appending, since libsolv is slow to load and write so large a file.

libsolv writes the added advisories alone. That file's tables are appended to the cache's, and its
records renumbered to match. A string or a relation may then stand twice, which libsolv allows.
Relations are numbered after the strings, so the cache keeps spare strings for later patches. Its
note has their number, and each record's length.
"""

import itertools
import marshal
from typing import BinaryIO, Tuple

from gitmeta_client.solv.changes import Changes
from gitmeta_client.solv.layout import Reader, encode_id, read_cache, read_span
from gitmeta_client.solv.library import SolvRepo
from gitmeta_client.solv.records import Records, cut, read_note
from gitmeta_client.solv.renumber import Renumberer
from gitmeta_client.solv.seals import Unpatchable

PATCHES_OF_ROOM = 16  # spare strings are made for so many patches like the one that needs them
MOST_KEYS = 1000  # each patch adds a few dozen

_SPARE = b"\0\0"  # an empty string, as the table holds it
_RESERVED = b"\xff\xff%07x"  # no XML gives such a string, and libsolv sorts these last


def patch(cache: int, changes: Changes, draft: BinaryIO) -> None:
    with SolvRepo() as repo:
        repo.parse("updateinfo", changes.added_xml(), len(changes.added))
        small = cut(repo, repo.solvables(), draft) if changes.added else None
    added = small.layout.string_count - 1 if small else 0  # there is no string 0
    old, spare = _with_room(cache, added, draft)
    changes.check_count(len(old.records))
    new = _appended(old, spare, small) if small else old
    lengths = [len(new.records[number]) for number in changes.order]
    new.write(changes.order, marshal.dumps((spare - added, new.own, lengths)), draft)


def _with_room(cache: int, strings: int, scratch: BinaryIO) -> Tuple[Records, int]:
    """Return the cache with at least so many spare strings, and their number.

    If libsolv has to write it again for that, what only removed advisories used is dropped too.
    """
    layout, _ = read_cache(cache)
    spare, own, lengths = read_note(cache, layout) or (-1, b"", [])
    if spare >= strings and len(layout.keys) < MOST_KEYS:
        data = memoryview(read_span(cache, layout.data))
        cuts = list(itertools.accumulate([len(data) - sum(lengths), *lengths]))
        return Records(layout, own, [data[a:b] for a, b in zip(cuts, cuts[1:])]), spare
    spare = PATCHES_OF_ROOM * max(strings, 100)
    with SolvRepo() as repo:
        repo.load(cache)
        repo.add_solvable_with(_RESERVED % number for number in range(spare))
        written, own, records = cut(repo, repo.solvables(), scratch)
    used, first, others = written.strings.rpartition(b"\0\0" + _RESERVED % 0 + b"\0")
    if not first or others.count(b"\0") != spare - 1:
        raise Unpatchable("libsolv wrote the strings in an unknown order")
    emptied = written._replace(
        userdata=layout.userdata,
        strings=used + b"\0" + _SPARE * spare,
        string_space=written.string_space - spare * len(_RESERVED % 0),
    )
    return Records(emptied, own, records[:-1]), spare


def _appended(cache: Records, spare: int, added: Records) -> Records:
    old, small = cache.layout, added.layout
    string_shift = old.string_count - spare - 1
    relation_shift = old.string_count + old.relation_count - small.string_count

    def new_id(id: int) -> int:
        return id and id + (string_shift if id < small.string_count else relation_shift)

    renumberer, reader = Renumberer(small, new_id, len(old.schemata)), Reader(small.relations)
    relations = (  # each is a name, a version and a byte of flags
        encode_id(new_id(reader.id())) + encode_id(new_id(reader.id())) + reader.take(1)
        for _ in range(small.relation_count)
    )
    records = [memoryview(renumberer.record(bytes(each))) for each in added.records]
    taken = small.string_count - 1
    used = old.strings[: len(old.strings) - len(_SPARE) * spare]
    grown = old._replace(
        strings=used + small.strings + _SPARE * (spare - taken),
        string_space=old.string_space + small.string_space - taken,
        relation_count=old.relation_count + small.relation_count,
        relations=old.relations + b"".join(relations),
        keys=old.keys + renumberer.keys,
        schemata=old.schemata + [[key + len(old.keys) for key in keys] for keys in small.schemata],
        longest_record=max(old.longest_record, *map(len, records)),
    )
    return Records(grown, cache.own, cache.records + records)

"""A primary or updateinfo cache that has room for more records.

Relations are numbered after the strings, so one more string would change every record. libsolv
therefore writes the cache once with spare strings, whose numbers later patches use. A trailer,
which libsolv does not read, says how many are left and how long each record is. When dnf writes
the cache itself, both are gone, and room is made again. That also drops all garbage.
"""

import itertools
import os
import re
import struct
import zlib
from array import array
from typing import NamedTuple, Optional, Sequence

from gitmeta_client.solv.job import UNKNOWN_RECORDS, Unpatchable
from gitmeta_client.solv.layout import Layout, Reader
from gitmeta_client.solv.library import REPOSITORY, Repo
from gitmeta_client.solv.pages import read_cache

SPARE = b"\0\0"  # an empty string, as the table holds it
PATCHES_OF_ROOM = 8  # of the size of the patch for which room is made

_MAGIC = b"gitmeta1"
_RESERVED = b"\xff\xff%07x"  # no XML gives such a string, and libsolv sorts these last
_MARK_KEY = b"pubkey:keyid"  # a name that every pool has already, and that no repodata uses


class Room(NamedTuple):
    """An open cache."""

    file: int
    layout: Layout  # its strings end with the spare ones
    spare: int
    starts: Sequence[int]  # where in the file each record is
    lengths: Sequence[int]
    pages: slice


def render_trailer(spare: int, lengths: Sequence[int]) -> bytes:
    """Return the magic, the number of spare strings, each record's length, and their CRC-32."""
    numbers = struct.pack(f">I{len(lengths)}I", spare, *lengths)
    return _MAGIC + numbers + struct.pack(">I", zlib.crc32(numbers))


def find_room(file: int) -> Optional[Room]:
    """Open a cache that an earlier patch wrote. Any other gives None."""
    layout, pages = read_cache(file)
    numbers = struct.Struct(f">I{layout.record_count}I")
    size = len(_MAGIC) + numbers.size + 4
    trailer = os.pread(file, size, pages.end).ljust(size)
    spare, *lengths = numbers.unpack_from(trailer, len(_MAGIC))
    if trailer != render_trailer(spare, lengths):
        return None
    first = layout.data.stop - sum(lengths)
    starts = array("Q", itertools.accumulate(itertools.chain([first], lengths[:-1])))
    paged = slice(layout.data.stop, pages.end)
    return Room(file, layout, spare, starts, array("I", lengths), paged)


def make_room(cache: int, strings: int, scratch: int) -> Room:
    """Have libsolv write a cache again, into `scratch`, with room for at least so many strings.

    To find where records end without reading them, it is made to write a random mark after each.
    """
    mark = os.urandom(8).hex().encode()
    with Repo() as repo:
        repo.load(cache)
        spare = PATCHES_OF_ROOM * strings
        if repo.has_file_provides():
            repo.drop_file_provides()  # dnf would not look for those paths in new packages
            spare = strings  # it will soon write the cache again
        repo.keep_strings(_RESERVED % number for number in range(spare))
        repo.append_attribute([REPOSITORY, *repo.solvables()], _MARK_KEY, mark)
        repo.write(scratch)
    layout, pages = read_cache(scratch)
    data = os.pread(scratch, layout.data.stop - layout.data.start, layout.data.start)
    marks = [found.span() for found in re.finditer(mark + b"\0", data)]
    if len(marks) != 1 + layout.record_count or marks[-1][1] != len(data):
        raise Unpatchable(UNKNOWN_RECORDS)
    starts = [end for _, end in marks[:-1]]
    counted = Reader(data, starts[0])  # the repository's own record ends with their number
    counted.id()
    starts[0] = counted.at
    return Room(
        scratch,
        _with_spares(_without_marks(layout, own_schema=Reader(data).id()), spare),
        spare,
        array("Q", (layout.data.start + start for start in starts)),
        array("I", (end - start for start, (end, _) in zip(starts, marks[1:]))),
        slice(layout.data.stop, pages.end),
    )


def _without_marks(layout: Layout, own_schema: int) -> Layout:
    """Take the marks' key out of the schemata. Only the packages may follow it in a record."""
    *_, mark_key, _packages = layout.schemata[own_schema - 1]
    others = (keys for number, keys in enumerate(layout.schemata, 1) if number != own_schema)
    if any(mark_key in keys[:-1] for keys in others):
        raise Unpatchable(UNKNOWN_RECORDS)
    schemata = [[key for key in keys if key != mark_key] for keys in layout.schemata]
    return layout._replace(schemata=schemata)


def _with_spares(layout: Layout, spare: int) -> Layout:
    """Empty the reserved strings, which dnf's pool then takes for one."""
    used, first, others = layout.strings.rpartition(b"\0\0" + _RESERVED % 0 + b"\0")
    if not first or others.count(b"\0") != spare - 1:
        raise Unpatchable("libsolv wrote the strings in an unknown order")
    return layout._replace(
        strings=used + b"\0" + SPARE * spare,
        string_space=layout.string_space - spare * len(_RESERVED % 0),
    )

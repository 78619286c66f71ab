"""A primary or updateinfo cache, cut into records that can be put in another order.

dnf matches the other caches to primary by position, so records must be in the XML's order, and
libsolv cannot reorder them. After the last one, where libsolv reads no further, a cache that
gitmeta has written holds a note for the next patch.
"""

import marshal
import os
from typing import Any, BinaryIO, List, NamedTuple, Sequence

from gitmeta_client.solv.layout import Layout, Reader, encode_id, read_cache, read_span
from gitmeta_client.solv.library import SolvRepo
from gitmeta_client.solv.seals import Unpatchable

_NOTE = b"gitmeta2"


class Records(NamedTuple):
    layout: Layout  # it has no pages: every value is in its record
    own: bytes  # the repository's own record, up to the number of the others
    records: List[memoryview]

    def write(self, order: Sequence[int], note: bytes, draft: BinaryIO) -> None:
        start, records = self.own + encode_id(len(order)), [self.records[each] for each in order]
        draft.seek(0, os.SEEK_END)  # libsolv has moved the descriptor, unknown to Python
        draft.seek(0)
        layout = self.layout._replace(record_count=len(order))
        layout.write(len(start) + sum(map(len, records)), draft)
        draft.writelines([start, *records, _NOTE, note])
        draft.truncate()


def cut(repo: SolvRepo, solvables: Sequence[int], scratch: BinaryIO) -> Records:
    """Have libsolv write its solvables with a random mark after each, and cut at the marks."""
    mark = os.urandom(8).hex().encode()
    repo.append_marks(solvables, mark)
    os.lseek(scratch.fileno(), 0, os.SEEK_SET)
    repo.write(scratch.fileno())
    repo.empty()
    layout, _ = read_cache(scratch.fileno())
    own, *records, rest = _split(read_span(scratch.fileno(), layout.data), mark + b"\0")
    count = encode_id(len(solvables))
    if rest or len(records) != len(solvables) or records[0][: len(count)] != count:
        raise Unpatchable("libsolv wrote the records in an unknown way")
    *_, mark_key, _others = layout.schemata[Reader(bytes(own)).id() - 1]
    schemata = [[key for key in keys if key != mark_key] for keys in layout.schemata]
    records[0] = records[0][len(count) :]
    return Records(layout._replace(schemata=schemata), bytes(own), records)


def _split(data: bytes, mark: bytes) -> List[memoryview]:
    """Split without a copy, which would double the peak of memory."""
    view, parts, start, end = memoryview(data), [], 0, data.find(mark)
    while end >= 0:
        parts.append(view[start:end])
        start, end = end + len(mark), data.find(mark, end + 1)
    return [*parts, view[start:]]


def read_note(cache: int, layout: Layout) -> Any:
    """Return the note of a sealed cache; None if dnf wrote the cache."""
    if os.pread(cache, len(_NOTE), layout.data.stop) != _NOTE:
        return None
    start = layout.data.stop + len(_NOTE)
    return marshal.loads(os.pread(cache, os.fstat(cache).st_size - start, start))

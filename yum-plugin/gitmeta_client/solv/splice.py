"""Patching primary and updateinfo: libsolv parses and writes, and the records are then reordered.

libsolv writes the added records last. They must stand where the XML has them, since dnf matches
other caches to primary by position. Records can be moved as bytes, and to find where one ends
without knowing any attribute's encoding, libsolv is made to write a random mark after it.
"""

import os
import re
from pathlib import Path
from typing import BinaryIO, List, Optional

from gitmeta_client.solv.changes import Changes
from gitmeta_client.solv.job import Unpatchable
from gitmeta_client.solv.layout import Layout, Reader, read_layout
from gitmeta_client.solv.library import FIRST_SOLVABLE, REPOSITORY, Repo
from gitmeta_client.solv.pages import read_cache

# A name that every pool has already, so that none is left behind, and that no repodata uses.
_MARK_KEY = b"pubkey:keyid"


def add_records(repo: Repo, type: str, cache: Path, changes: Changes) -> None:
    """Fill an empty repository with a cache's records, and then the added ones."""
    read_cache(cache)  # libsolv does not notice all damage
    repo.load(cache)
    if repo.count() != changes.old_count:
        raise Unpatchable("the cache and its XML have different numbers of records")
    if changes.added:
        repo.parse(type, changes.added_xml())
    if repo.count() != changes.old_count + len(changes.added):
        raise Unpatchable("the XML has text that only looks like a record")


def checksums(repo: Repo, changes: Changes) -> List[Optional[bytes]]:
    """Return the checksums of the old packages, followed by those of the added ones."""
    return repo.checksums(_solvables(changes.old_count + len(changes.added)))


def clear_repository(repo: Repo, changes: Changes) -> None:
    """Remove what primary's cache holds besides primary: repomd.xml, and dnf's file provides.

    dnf notes which paths it has added as provides, and would not look for them in new packages.
    """
    keys = repo.own_keys()
    if repo.id(b"repository:addedfileprovides") in keys:
        repo.drop_file_provides(_solvables(changes.old_count))
    repo.unset_own([key for key in keys if key != repo.id(b"repository:filteredfilelist")])


def write_in_order(repo: Repo, changes: Changes, userdata: bytes, draft: BinaryIO) -> None:
    """Write the new version's records, and free the repository."""
    runs, mark = _runs(changes.order), os.urandom(16).hex().encode()
    for number in changes.removed:
        repo.remove(FIRST_SOLVABLE + number)
    ends = [FIRST_SOLVABLE + run[-1] for run in runs]
    repo.append_attribute([REPOSITORY, *ends], _MARK_KEY, mark)
    repo.write(draft.fileno())
    repo.free()

    draft.seek(0)
    written = draft.read()
    layout = read_layout(Reader(written))
    data = _in_order(written, layout.data, runs, mark + b"\0")
    unmarked = _without_marks(layout, own_schema=Reader(written, layout.data.start).id())
    draft.seek(0)
    unmarked._replace(userdata=userdata).write(data, draft)
    draft.write(memoryview(written)[layout.data.stop :])  # the pages, whose offsets stay valid
    draft.truncate()


def _solvables(count: int) -> range:
    return range(FIRST_SOLVABLE, FIRST_SOLVABLE + count)


def _runs(order: List[int]) -> List[range]:
    """Split a list of numbers wherever one is not the successor of the one before."""
    cuts = [at for at in range(1, len(order)) if order[at] != order[at - 1] + 1]
    return [range(order[a], order[b - 1] + 1) for a, b in zip([0, *cuts], [*cuts, len(order)])]


def _in_order(written: bytes, data: slice, runs: List[range], mark: bytes) -> List[memoryview]:
    """Cut the data at the marks, and return the pieces in the order of `runs`."""
    view, pieces, start = memoryview(written), [], data.start
    for found in re.compile(mark).finditer(written, data.start, data.stop):
        pieces.append(view[start : found.start()])
        start = found.end()
    if start != data.stop or len(pieces) != 1 + len(runs):
        raise Unpatchable("libsolv wrote the records in an unknown way")
    own, first, *others = pieces
    count_size = len(Reader(bytes(first[:8])).encoded_ids(1))  # the count precedes the records
    by_start = dict(zip(sorted(run.start for run in runs), [first[count_size:], *others]))
    return [own, first[:count_size], *(by_start[run.start] for run in runs)]


def _without_marks(layout: Layout, own_schema: int) -> Layout:
    """Drop the marks' key. It is the last of all, and only the packages follow it in a record."""
    mark_key = len(layout.keys)
    for number, keys in enumerate(layout.schemata, 1):
        is_right = keys[-2:-1] == [mark_key] if number == own_schema else mark_key not in keys[:-1]
        if not is_right:
            raise Unpatchable("libsolv wrote the records in an unknown way")
    schemata = [[key for key in keys if key != mark_key] for keys in layout.schemata]
    return layout._replace(keys=layout.keys[:-1], schemata=schemata)

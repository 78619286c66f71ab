"""The table of folders in a cache, and how it grows without renumbering.

A folder's id is its place in the table. An entry is either the id of a folder's name, or it opens
a block of siblings by giving their parent's id plus the number of strings.
"""

import re
from typing import Callable, Dict, List

from gitmeta_client.solv.layout import ID_PATTERN, Layout, encode_id

_ROOT = 1
_CHUNK = re.compile(rb".{1,65536}(?<=[\x00-\x7f])", re.DOTALL)  # whole ids


class Folders:
    """Gives out the ids of a filelists cache's folders, and appends those that the cache lacks."""

    def __init__(
        self, layout: Layout, find_string: Callable[[bytes], int], find: Callable[[bytes], int]
    ) -> None:
        self._layout = layout
        self._find_string = find_string
        self._find = find
        self._ids: Dict[bytes, int] = {b"": _ROOT}
        self._new_strings: Dict[bytes, int] = {}
        self._new_entries: List[int] = []  # a parent is negative
        self._parent = 0  # of the last new entry

    def id(self, path: bytes) -> int:
        """As for libsolv, every path starts at the root and further slashes mean nothing."""
        known = self._ids.get(path)
        if known:
            return known
        folder, prefix = _ROOT, b""
        for name in filter(None, path.split(b"/")):
            prefix += b"/" + name
            if prefix not in self._ids:
                found = self._find(prefix) if folder < self._layout.folder_count else 0
                self._ids[prefix] = found or self._append(folder, name)
            folder = self._ids[prefix]
        return folder

    def grown(self) -> Layout:
        """Return the layout with the new folders and their names."""
        old, names = self._layout, self._new_strings
        string_count = old.string_count + len(names)
        entries = (string_count - entry if entry < 0 else entry for entry in self._new_entries)
        return old._replace(
            string_count=string_count,
            string_space=old.string_space + sum(len(name) + 1 for name in names),
            # The first byte of each says that it shares no prefix with the string before it.
            strings=old.strings + b"".join(b"\0%s\0" % name for name in names),
            folder_count=old.folder_count + len(self._new_entries),
            folders=_shift_parents(old, len(names)) + b"".join(map(encode_id, entries)),
        )

    def _append(self, parent: int, name: bytes) -> int:
        if parent != self._parent:
            self._parent = parent
            self._new_entries.append(-parent)
        unused = self._layout.string_count + len(self._new_strings)
        string = self._find_string(name) or self._new_strings.setdefault(name, unused)
        self._new_entries.append(string)
        return self._layout.folder_count + len(self._new_entries) - 1


def _shift_parents(layout: Layout, shift: int) -> bytes:
    """Encode the table for a file with `shift` more strings.

    It has hundreds of thousands of entries, so all but an id's last byte is looked up in a table.
    """
    if not shift:
        return layout.folders
    first = layout.string_count
    highest = (first + layout.folder_count + shift) // 128
    starts = [encode_id(high * 128)[:-1] for high in range(highest + 1)]
    values = {start: high * 128 for high, start in enumerate(starts)}
    ends = [bytes([low]) for low in range(128)]

    def shifted(chunk: bytes) -> bytes:
        numbers = [values[entry[:-1]] + entry[-1] for entry in re.findall(ID_PATTERN, chunk)]
        numbers = [number if number < first else number + shift for number in numbers]
        return b"".join([starts[number >> 7] + ends[number & 127] for number in numbers])

    return b"".join(map(shifted, _CHUNK.findall(layout.folders)))

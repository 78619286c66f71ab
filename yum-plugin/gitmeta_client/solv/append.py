"""Patching primary and updateinfo by appending, since libsolv is slow to write so large a file.

libsolv writes the added records alone, as a small file. Its tables are appended to the cache's, and
its records renumbered to match. A string or a relation may then stand twice, which libsolv allows:
it looks each one up as it loads. What only removed records used stays behind as garbage.
"""

import contextlib
import re
from typing import BinaryIO, Callable, Iterator, List, Tuple

from gitmeta_client.solv import room
from gitmeta_client.solv.changes import Changes
from gitmeta_client.solv.folders import merge_folders
from gitmeta_client.solv.job import Target, Unpatchable
from gitmeta_client.solv.layout import (
    ID_PATTERN,
    LONGEST_ID,
    Layout,
    Reader,
    decode_id,
    encode_id,
    read_layout,
    read_range,
    read_strings,
)
from gitmeta_client.solv.library import Checksums, Repo
from gitmeta_client.solv.renumber import Numbers, Renumbered

MOST_KEYS = 1000  # each patch adds a few dozen

_REPOMD_STRINGS = 1000  # kept free for the repository's own record
# Without any record, libsolv would leave attributes out of the repository's own.
_PLACEHOLDERS = {
    "primary": b"<metadata><package><name>x</name><url>x</url></package></metadata>",
    "updateinfo": b"<updates><update><id>x</id></update></updates>",
}


class Appender:
    """One cache on its way to the draft. Use it in a `with` block."""

    def __init__(self, type: str, target: Target, changes: Changes, draft: BinaryIO) -> None:
        self._type, self._target, self._changes, self._draft = type, target, changes, draft
        self._files = contextlib.ExitStack()
        self._added: List[bytes] = []

    def __enter__(self) -> "Appender":
        return self

    def __exit__(self, *_error: object) -> None:
        self._files.close()

    def add_records(self) -> Checksums:
        """Take in the added records, and return their checksums."""
        with Repo() as repo:
            repo.parse(self._type, self._changes.added_xml())
            if len(repo.solvables()) != len(self._changes.added):
                raise Unpatchable("the XML has text that only looks like a record")
            checksums = repo.checksums()
            small, data = self._written(repo)
        self._room = self._open(small.string_count + _REPOMD_STRINGS)
        if len(self._room.lengths) != self._changes.old_count:
            raise Unpatchable("the cache and its XML have different numbers of records")
        self._added = self._append(small, data).records[:-1]
        return checksums

    def write(self, repomd: bytes = b"") -> None:
        """Write the records in the XML's order: dnf matches other caches to primary by position.

        Primary's own record holds what `repomd` says.
        """
        with Repo() as repo:
            if repomd:
                repo.parse("repomd", repomd)
            own = self._append(*self._written(repo)).own
        order, old = self._changes.order, self._room
        known = [*old.lengths, *map(len, self._added)]
        lengths = [known[number] for number in order]
        opening = own + encode_id(len(order))
        layout = old.layout._replace(
            userdata=self._target.userdata,
            record_count=len(order),
            longest_record=max(len(own), *lengths) + LONGEST_ID,
        )
        layout.write(len(opening) + sum(lengths), self._draft)
        self._draft.write(opening)
        self._draft.writelines(self._records())
        self._draft.writelines(read_range(old.file, old.pages))
        self._draft.write(room.render_trailer(old.spare, lengths))

    def _written(self, repo: Repo) -> Tuple[Layout, bytes]:
        """Return the small file's layout and its records, the last of which is a placeholder."""
        repo.parse(self._type, _PLACEHOLDERS[self._type])
        repo.write(self._draft.fileno(), with_pages=False)
        self._draft.seek(0)
        written = self._draft.read()
        self._draft.seek(0)
        self._draft.truncate()
        layout = read_layout(Reader(written))
        return layout, written[layout.data]

    def _open(self, strings: int) -> room.Room:
        found = room.find_room(self._target.cache)
        if found and found.spare >= strings and len(found.layout.keys) < MOST_KEYS:
            return found
        import tempfile  # slow to import, and seldom needed

        scratch = tempfile.TemporaryFile(dir=str(self._target.path.parent))  # noqa: SIM115
        self._files.enter_context(scratch)
        return room.make_room(self._target.cache, strings, scratch.fileno())

    def _append(self, small: Layout, data: bytes) -> Renumbered:
        old, spare = self._room.layout, self._room.spare
        added = small.string_count - 1  # there is no string 0
        if added > spare:
            raise Unpatchable("repomd.xml holds more strings than there is room for")
        string_shift = old.string_count - spare - 1
        relation_shift = old.string_count + old.relation_count - small.string_count

        def renumbered(id: int) -> int:
            return id and id + (string_shift if id < small.string_count else relation_shift)

        strings = [b"", *read_strings(small)]
        grown, folders = merge_folders(old, small, strings, renumbered)
        new = Renumbered(small, strings, data, Numbers(renumbered, folders, len(old.schemata)))
        used = old.strings[: len(old.strings) - len(room.SPARE) * spare]
        grown = grown._replace(
            strings=b"".join([used, small.strings, room.SPARE * (spare - added)]),
            string_space=old.string_space + small.string_space - added,
            relation_count=old.relation_count + small.relation_count,
            relations=old.relations + _relations(small, renumbered),
            keys=old.keys + new.keys,
            schemata=old.schemata + [[key + len(old.keys) for key in s] for s in small.schemata],
        )
        self._room = self._room._replace(layout=grown, spare=spare - added)
        return new

    def _records(self) -> Iterator[bytes]:
        """Yield the records in their new order. Old ones that are neighbours are read as one."""
        old, count = self._room, self._changes.old_count
        start = stop = 0
        for number in self._changes.order:
            if number >= count or old.starts[number] != stop:
                yield from read_range(old.file, slice(start, stop))
                start = stop = old.starts[number] if number < count else 0
            if number < count:
                stop += old.lengths[number]
            else:
                yield self._added[number - count]
        yield from read_range(old.file, slice(start, stop))


def _relations(small: Layout, renumbered: Callable[[int], int]) -> bytes:
    """A relation is a name, a version and a byte of flags."""
    found = re.findall(b"(%s)(%s)(.)" % (ID_PATTERN, ID_PATTERN), small.relations, re.DOTALL)
    return b"".join(
        encode_id(renumbered(decode_id(name))) + encode_id(renumbered(decode_id(version))) + flags
        for name, version, flags in found
    )

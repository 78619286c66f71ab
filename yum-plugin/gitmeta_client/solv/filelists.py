"""Patching filelists by appending, since libsolv is slow to write so large a file again.

The cache has a record for each package of primary, in primary's order, with the offset and length
of its list of files. The lists are in pages. Old pages are copied as they are, so the lists of
removed packages stay behind as garbage.
"""

import re
from typing import BinaryIO, Callable, Dict, List, NamedTuple, Optional, Tuple
from xml.etree import ElementTree

from gitmeta_client.solv.changes import Changes
from gitmeta_client.solv.folders import Folders
from gitmeta_client.solv.layout import (
    ID_PATTERN,
    IN_PAGES,
    IN_RECORD,
    LONGEST_ID,
    Key,
    Layout,
    Reader,
    decode_id,
    encode_element,
    encode_id,
    read_cache,
    read_span,
)
from gitmeta_client.solv.library import Checksums, SolvRepo
from gitmeta_client.solv.seals import Unpatchable
from gitmeta_format.limits import MIB

# Shares of garbage among the lists. Past the first an idle run rebuilds, past the second any run.
UNTIDY_SHARE = 0.25
MOST_GARBAGE_SHARE = 0.5
HARMLESS_GARBAGE_BYTES = MIB

_NO_FILES = b"\0"  # the record of a package without a list
_PKGID = re.compile(rb"""\spkgid\s*=\s*["']([0-9a-fA-F]+)["']""")


class PackageOrder(NamedTuple):
    """The checksums of primary's packages, in its order. Filelists calls them pkgids."""

    old: Checksums
    new: Checksums


class Filelists:
    """One cache, loaded while the new XML is still being verified. `repo` must be empty."""

    def __init__(self, cache: int, repo: SolvRepo) -> None:
        self._cache = cache
        self._layout, self._pages = read_cache(cache)
        repo.load(cache, keep_ids=True)
        find_string, find_folder = repo.finders()
        self._schema = _list_schema(self._layout, find_string)
        self._folders = Folders(self._layout, find_string, find_folder)
        self._opening, self._records = _split_records(cache, self._layout, self._schema)

    def write(self, changes: Changes, packages: PackageOrder, draft: BinaryIO) -> bool:
        """Write the patched cache, and return whether it is untidy."""
        if len(self._records) != len(packages.old):
            raise Unpatchable("the cache has not as many packages as primary's")
        by_pkgid, lists = dict(zip(packages.old, self._records)), []
        end = self._pages.size + self._pages.padding
        for pkgid, record in _added_lists(changes, packages).items():
            files = _encode_list(record, self._folders)
            place = self._schema + encode_id(end) + encode_id(len(files))
            by_pkgid[pkgid], end = place if files else _NO_FILES, end + len(files)
            lists.append(files)
        records = [by_pkgid[pkgid] for pkgid in packages.new]
        garbage = _garbage_share(records, end)
        if garbage > MOST_GARBAGE_SHARE:
            raise Unpatchable("the cache holds too much garbage")

        old = self._layout
        patched = self._folders.grown()._replace(
            keys=[old.keys[0], old.keys[1]._replace(size=end)],
            record_count=len(records),
            longest_record=max(old.longest_record, LONGEST_ID + max(map(len, records))),
        )
        data = b"".join([self._opening, encode_id(len(records)), *records])
        patched.write(len(data), draft)
        draft.write(data)
        self._pages.write_extended(self._cache, b"".join(lists), draft)
        return garbage > UNTIDY_SHARE


def _added_lists(changes: Changes, packages: PackageOrder) -> Dict[Optional[bytes], bytes]:
    """Return the record of each new package, once sure that the others' lists are unchanged."""
    old, new = set(packages.old), set(packages.new)
    if None in old | new or (len(old), len(new)) != (len(packages.old), len(packages.new)):
        raise Unpatchable("not every package has a checksum of its own")
    added: Dict[Optional[bytes], bytes] = {_pkgid(record): record for record in changes.added}
    if len(added) != len(changes.added):
        raise Unpatchable("a package has two lists of files")
    if old & new & {*added, *map(_pkgid, changes.removed.values())}:
        raise Unpatchable("a package's list has changed, and its checksum has not")
    if new - old - set(added):
        raise Unpatchable("a new package has no new list of files")
    return {pkgid: added[pkgid] for pkgid in packages.new if pkgid not in old}


def _pkgid(record: bytes) -> bytes:
    match = _PKGID.search(record, 0, record.index(b">"))
    if not match:
        raise Unpatchable("a list of files names no package")
    return match.group(1).lower()


def _list_schema(layout: Layout, find_string: Callable[[bytes], int]) -> bytes:
    """Return the encoded schema of a package with files, once sure that there are no other keys."""

    def key(name: bytes, type: bytes, storage: int) -> Key:
        return Key(find_string(name), find_string(b"repokey:type:" + type), 0, storage)

    expected = [
        key(b"repository:solvables", b"flexarray", IN_RECORD),
        key(b"solvable:filelist", b"dirstrarray", IN_PAGES),
    ]
    if not layout.record_count:
        raise Unpatchable("the XML has no records")
    found = [each._replace(size=0) for each in layout.keys]
    if found != expected or sorted(layout.schemata) != [[1], [2]] or not layout.keys[1].size:
        raise Unpatchable("the cache holds other things than lists of files")
    return encode_id(layout.schemata.index([2]) + 1)


def _split_records(cache: int, layout: Layout, schema: bytes) -> Tuple[bytes, List[bytes]]:
    """Return the id of the repository's schema, and each package's record."""
    data = read_span(cache, layout.data)
    reader = Reader(data)
    opening, count = reader.encoded_ids(1), reader.id()
    pattern = re.compile(b"%s|%s%s%s" % (_NO_FILES, schema, ID_PATTERN, ID_PATTERN))
    records = pattern.findall(data, reader.at)
    if len(records) != count or reader.at + sum(map(len, records)) != len(data):
        raise Unpatchable("the cache has records of an unknown kind")
    return opening, records


def _garbage_share(records: List[bytes], size: int) -> float:
    """Return how much of `size` bytes no record refers to. A record's third id is a length."""
    ids = re.findall(ID_PATTERN, b"".join(each for each in records if each != _NO_FILES))
    garbage = size - sum(map(decode_id, ids[2::3]))
    return garbage / size if garbage > HARMLESS_GARBAGE_BYTES else 0.0


def _encode_list(record: bytes, folders: Folders) -> bytes:
    """Encode a package's files as libsolv does: a folder's id and a name, for each in turn."""
    try:
        children = list(ElementTree.fromstring(record))
    except ElementTree.ParseError as error:
        raise Unpatchable(f"a list of files cannot be parsed alone: {error}") from None
    if any(len(child) or child.tag not in ("file", "version") for child in children):
        raise Unpatchable("a list of files holds other things too")
    paths = [(child.text or "").encode() for child in children if child.tag == "file"]
    parts: List[bytes] = []
    previous, encoded = None, b""
    for path in paths:
        folder, _, name = path.rpartition(b"/")
        if folder != previous:
            previous, encoded = folder, encode_element(folders.id(folder), is_last=False)
        parts.append(encoded + name)
    if previous is None:
        return b""
    parts[-1] = encode_element(folders.id(previous), is_last=True) + parts[-1][len(encoded) :]
    return b"\0".join(parts) + b"\0"

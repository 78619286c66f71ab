"""repomd.xml, the index of an RPM repository."""

import posixpath
import re
from typing import Dict, Iterable, List, NamedTuple, Optional, Tuple
from urllib.parse import unquote
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

from gitmeta_format.checksum import Checksum, parse_checksum, sha256
from gitmeta_format.errors import BadData
from gitmeta_format.markup import child_number, child_text, children, local_name, parse_xml
from gitmeta_format.names import check_type

REPOMD_PATH = "repodata/repomd.xml"
SIGNATURE_PATH = REPOMD_PATH + ".asc"

# What dnf 4 downloads by default. If one of these is listed and absent, it rejects the repository.
DNF_TYPES = ("primary", "filelists", "updateinfo", "modules", "prestodelta", "group", "group_gz")

_COPY = re.compile(r"(.+)_(db|zck|gz|xz|bz2|zst)")


class Record(NamedTuple):
    """One metadata file. The `open` fields describe it decompressed."""

    type: str
    href: str
    checksum: Checksum
    open_checksum: Optional[Checksum] = None
    size: Optional[int] = None
    open_size: Optional[int] = None
    timestamp: Optional[int] = None
    base: str = ""  # xml:base


class Repomd(NamedTuple):
    raw: bytes
    records: Dict[str, Record]
    revision: str
    tags: Tuple[Element, ...]

    @property
    def sha256(self) -> str:
        return sha256(self.raw)

    @property
    def timestamp(self) -> int:
        """What snapshots are ordered by; <revision> is often absent or constant."""
        return max((record.timestamp or 0 for record in self.records.values()), default=0)

    @property
    def stored(self) -> Dict[str, Record]:
        """The records, without those that repeat another one in a second encoding."""
        return {name: record for name, record in self.records.items() if not self._is_copy(name)}

    def wanted(self, types: Optional[Iterable[str]]) -> Dict[str, Record]:
        """The stored records among `types`; all of them for None."""
        names = set(self.records if types is None else types)
        return {name: record for name, record in self.stored.items() if name in names}

    def download_bytes(self, types: Optional[Iterable[str]] = DNF_TYPES) -> int:
        """The stated size of what plain dnf would download to get `types`."""
        wanted = self.wanted(types)
        if "group" in wanted and "group_gz" in self.records:
            wanted["group"] = self.records["group_gz"]
        return sum(record.size or 0 for record in wanted.values())

    def copies(self, name: str) -> List[Record]:
        """Return the records that hold the same content as `name` in another compression."""
        names = (f"{name}_{suffix}" for suffix in ("zst", "xz", "gz", "bz2", "zck"))
        return [self.records[copy] for copy in names if copy in self.records]

    def is_part_of(self, other: "Repomd") -> bool:
        """Whether this is `other` with some records removed, as `modifyrepo_c --remove` leaves it.

        Its timestamp can be lower than the other's although it was published later.
        """
        mine, theirs = ({(r.type, r.checksum) for r in x.records.values()} for x in (self, other))
        return mine < theirs

    def _is_copy(self, name: str) -> bool:
        match = _COPY.fullmatch(name)
        if match is None:
            return False
        return match.group(1) in self.records or self._is_copy(match.group(1))


def parse_repomd(raw: bytes) -> Repomd:
    root = parse_xml(raw, "repomd", "repomd.xml")
    records: Dict[str, Record] = {}
    for element in children(root, "data"):
        record = _parse_record(element)
        records.setdefault(record.type, record)
    tags = tuple(tag for tags in children(root, "tags") for tag in tags)
    return Repomd(raw, records, child_text(root, "revision"), tags)


def _parse_record(element: Element) -> Record:
    name = check_type(element.get("type", ""))
    location = next((location.attrib for location in children(element, "location")), {})
    href = location.get("href", "")
    path = posixpath.normpath(unquote(href).replace("\\", "/"))
    if not href:
        raise BadData(f"repomd.xml gives no location for {name}")
    if path.startswith("/") or path.split("/")[0] == ".." or "://" in href or "\0" in path:
        raise BadData(f"repomd.xml puts {name} at {href!r}, which leaves the repository")
    checksum = _parse_checksum(element, "checksum")
    if checksum is None:
        raise BadData(f"repomd.xml gives no checksum for {name}, so nothing vouches for it")
    return Record(
        name,
        href,
        checksum,
        _parse_checksum(element, "open-checksum"),
        child_number(element, "size"),
        child_number(element, "open-size"),
        child_number(element, "timestamp"),
        location.get("{http://www.w3.org/XML/1998/namespace}base", ""),
    )


def _parse_checksum(element: Element, tag: str) -> Optional[Checksum]:
    for child in children(element, tag):
        if child.text and child.text.strip():
            return parse_checksum(child.get("type", ""), child.text)
    return None


def render_repomd(records: Iterable[Record], like: Optional[Repomd] = None) -> bytes:
    """A repomd.xml with the revision and tags of `like`. Equal input gives equal bytes."""
    root = Element("repomd", xmlns="http://linux.duke.edu/metadata/repo")
    if like and like.revision:
        SubElement(root, "revision").text = like.revision
    if like and like.tags:
        tags = SubElement(root, "tags")
        for tag in like.tags:
            SubElement(tags, local_name(tag), tag.attrib).text = tag.text
    for record in records:
        _render_record(SubElement(root, "data", type=record.type), record)
    for element in [root, *root]:
        element.tail = "\n"
    root.text = "\n"
    body = ElementTree.tostring(root, encoding="unicode")
    return ('<?xml version="1.0" encoding="UTF-8"?>\n' + body).encode()


def _render_record(data: Element, record: Record) -> None:
    for tag, checksum in (("checksum", record.checksum), ("open-checksum", record.open_checksum)):
        if checksum:
            SubElement(data, tag, type=checksum.kind).text = checksum.digest
    SubElement(data, "location", href=record.href)
    numbers = (
        ("timestamp", record.timestamp),
        ("size", record.size),
        ("open-size", record.open_size),
    )
    for tag, number in numbers:
        if number is not None:
            SubElement(data, tag).text = str(number)

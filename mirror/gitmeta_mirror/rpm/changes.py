"""Which packages differ between two snapshots."""

import itertools
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Literal
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from gitmeta_format import shards
from gitmeta_format.locations import Location
from gitmeta_format.tree import SnapshotTree
from gitmeta_mirror.rpm.evr import VersionKey, evr_key
from gitmeta_mirror.rpm.records import changed_records, record_start

Kind = Literal["added", "removed", "upgraded", "downgraded", "rebuilt"]
KINDS: tuple[Kind, ...] = ("upgraded", "added", "removed", "downgraded", "rebuilt")


@dataclass(frozen=True, slots=True)
class Package:
    """Two packages are equal if their NEVRA and checksum are."""

    name: str
    epoch: str
    version: str
    release: str
    arch: str
    pkgid: str
    checksum_type: str = field(default="", compare=False)
    href: str = field(default="", compare=False)
    base: str = field(default="", compare=False)  # xml:base
    size: int = field(default=0, compare=False)
    summary: str = field(default="", compare=False)

    @property
    def evr(self) -> str:
        epoch = "" if self.epoch == "0" else f"{self.epoch}:"
        return f"{epoch}{self.version}-{self.release}"

    @property
    def nevra(self) -> str:
        return f"{self.name}-{self.evr}.{self.arch}"

    @property
    def location(self) -> Location:
        return Location(self.href, self.base, self.pkgid)

    @property
    def order(self) -> tuple[VersionKey, ...]:
        return evr_key(self.epoch, self.version, self.release)


@dataclass(frozen=True, slots=True)
class Change:
    kind: Kind
    old: Package | None
    new: Package | None

    @property
    def package(self) -> Package:
        package = self.new or self.old
        assert package
        return package


@dataclass(frozen=True)
class PackageDiff:
    changes: list[Change]
    unreadable: list[str]  # the start of each changed record that could not be parsed


def parse_nevra(nevra: str) -> Package:
    """The package that `Package.nevra` describes, without a checksum."""
    name, version, rest = nevra.rsplit("-", 2)
    epoch, _, version = version.rpartition(":")
    release, _, arch = rest.rpartition(".")
    return Package(name, epoch or "0", version, release, arch, pkgid="")


def parse_package(record: bytes) -> Package | None:
    """Parse one record of primary. Return None if it is malformed, or has no checksum."""
    try:
        package = _outer_elements(shards.element("primary", record).decode(errors="replace"))
    except expat.ExpatError:
        return None
    parts = defaultdict(lambda: Element(""), {child.tag: child for child in reversed(package)})
    version, checksum, location = parts["version"], parts["checksum"], parts["location"]
    if package.tag != "package" or not checksum.text:
        return None
    size = parts["size"].get("package", "").strip()
    return Package(
        name=parts["name"].text or "",
        epoch=version.get("epoch") or "0",
        version=version.get("ver", ""),
        release=version.get("rel", ""),
        arch=parts["arch"].text or "",
        pkgid=checksum.text,
        checksum_type=checksum.get("type", ""),
        href=location.get("href", ""),
        base=location.get("xml:base", ""),
        size=int(size) if re.fullmatch("[0-9]{1,18}", size) else 0,
        summary="".join(parts["summary"].itertext()),
    )


def _outer_elements(text: str) -> Element:
    """Parse a record, but only check what is inside <format>, which is most of it."""
    # Without namespaces, since only the file's root element declares their prefixes.
    parser, builder = expat.ParserCreate(), TreeBuilder()
    rest, end, tail = text.rpartition("</format>")
    head, start, inside = rest.rpartition("<format>")
    pieces = [head + start, inside, end + tail] if start else [text]
    for number, piece in enumerate(pieces, 1):
        is_wanted = number != 2
        parser.StartElementHandler = builder.start if is_wanted else None
        parser.EndElementHandler = builder.end if is_wanted else None
        parser.CharacterDataHandler = builder.data if is_wanted else None
        parser.Parse(piece, number == len(pieces))
    return builder.close()


def diff_packages(old: SnapshotTree | None, new: SnapshotTree) -> PackageDiff:
    sides: dict[bool, set[Package]] = {False: set(), True: set()}
    unreadable = []
    for is_new, record in changed_records(old, new, "primary"):
        if package := parse_package(record):
            sides[is_new].add(package)
        elif is_new:
            unreadable.append(record_start(record))
    gone, come = sides[False], sides[True]
    return PackageDiff(pair_changes(gone - come, come - gone), unreadable)


def pair_changes(gone: Iterable[Package], come: Iterable[Package]) -> list[Change]:
    """Changes by name, architecture and RPM's version order.

    A new version that joins the old ones is `added`; it is `upgraded` only if one of them left.
    """
    groups: dict[tuple[str, str], tuple[list[Package], ...]] = defaultdict(lambda: ([], []))
    for side, packages in enumerate((gone, come)):
        for package in sorted(packages, key=lambda p: (p.order, p.pkgid), reverse=True):
            groups[package.name, package.arch][side].append(package)
    return [
        change
        for _, (old, new) in sorted(groups.items(), key=lambda group: group[0])
        for change in sorted(_pair(old, new), key=lambda c: (c.package.order, c.package.pkgid))
    ]


def _pair(gone: list[Package], come: list[Package]) -> Iterator[Change]:
    """Pair equal versions first, then the rest from the newest down."""
    by_version = defaultdict(list)
    for package in gone:
        by_version[package.order].append(package)
    others = []
    for package in come:
        if same := by_version.get(package.order):
            yield Change("rebuilt", same.pop(), package)
        else:
            others.append(package)
    left = itertools.chain.from_iterable(by_version.values())
    for old, new in itertools.zip_longest(left, others):
        if old and new:
            yield Change("upgraded" if new.order > old.order else "downgraded", old, new)
        else:
            yield Change("added" if new else "removed", old, new)

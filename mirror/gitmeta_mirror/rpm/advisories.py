"""Reading the records of updateinfo.xml, and telling a revised advisory from another one."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Literal
from xml.etree.ElementTree import Element

from gitmeta_format import shards
from gitmeta_format.checksum import sha256
from gitmeta_format.errors import BadData, UsageError
from gitmeta_format.markup import child_text, children, parse_xml
from gitmeta_mirror.dates import format_time, parse_time
from gitmeta_mirror.rpm.changes import Package

CVE = re.compile(r"\bCVE-[0-9]{4}-[0-9]{4,}\b", re.IGNORECASE)
_EPOCH = re.compile(r"[0-9]{1,11}(\.[0-9]*)?")
_COMPACT_DATE = re.compile(r"(19|20)[0-9]{6}")
_SEVERITIES = {"critical": 0, "important": 1, "high": 1, "moderate": 2, "medium": 2, "low": 3}
_UNRATED, _NOT_SECURITY = 4, 5


@dataclass(frozen=True, slots=True)
class Advisory:
    id: str
    digest: str  # of the whole record, so that any edit shows, but no change of order or layout
    type: str
    severity: str
    title: str
    issued: str | None
    updated: str | None
    is_retracted: bool  # whether it is withdrawn together with its packages, as SUSE does that
    has_epochs: bool  # if not, its NEVRAs show the epoch 0 whatever their true one is
    cves: list[str]  # all that it mentions
    referenced_cves: list[str]  # those in references of the type `cve`
    packages: list[str]  # NEVRAs
    streams: dict[str, list[str]]  # by a modular package's NEVRA, each NAME:STREAM that it is for

    @property
    def urgency(self) -> int:
        return urgency(self.type, self.severity)


@dataclass(frozen=True, slots=True)
class AdvisoryChange:
    kind: Literal["added", "removed", "changed"]
    id: str
    old: Advisory | None
    new: Advisory | None

    @property
    def advisory(self) -> Advisory:
        advisory = self.new or self.old
        assert advisory
        return advisory


def urgency(type: str, severity: str) -> int:
    """A sort key that puts security advisories first, from critical down to unrated."""
    is_security = type.lower() == "security"
    return _SEVERITIES.get(severity.lower(), _UNRATED) if is_security else _NOT_SECURITY


def parse_advisory(record: bytes) -> Advisory | None:
    """Parse one record of updateinfo. Return None if it is malformed, or has no id."""
    try:
        update = _element(record)
    except BadData:
        return None
    if not (id := child_text(update, "id")):
        return None
    packages = list(children(update, "pkglist", "collection", "package"))
    references = (r for r in children(update, "references", "reference") if r.get("type") == "cve")
    return Advisory(
        id=id,
        digest=_digest(update),
        type=update.get("type", ""),
        severity=child_text(update, "severity"),
        title=child_text(update, "title"),
        issued=_date(update, "issued"),
        updated=_date(update, "updated"),
        is_retracted=update.get("status") == "retracted",
        has_epochs=all(package.get("epoch", "").isdigit() for package in packages),
        cves=_cves(update),
        referenced_cves=_cves_in(text for each in references for text in each.attrib.values()),
        packages=sorted(set(map(_nevra, packages))),
        streams=_streams(update),
    )


def _streams(update: Element) -> dict[str, list[str]]:
    found = defaultdict(set)
    for collection in children(update, "pkglist", "collection"):
        for module in children(collection, "module"):
            for package in children(collection, "package"):
                found[_nevra(package)].add(f"{module.get('name', '')}:{module.get('stream', '')}")
    return {nevra: sorted(streams) for nevra, streams in sorted(found.items())}


def _element(record: bytes) -> Element:
    text = shards.element("updateinfo", record).decode(errors="replace").encode()
    return parse_xml(text, "update", "an advisory")


def _digest(update: Element) -> str:
    """A hash of all that the record says, in whatever order and with whatever indentation."""
    keys: dict[Element, str] = {}
    for element in reversed(list(update.iter())):  # children come before their parent
        words = [element.tag, (element.text or "").strip(), (element.tail or "").strip()]
        words += sorted(map("=".join, element.items()))
        if inside := sorted(map(keys.pop, element)):
            words.append(sha256("\1".join(inside).encode()))
        keys[element] = "\0".join(words)  # neither character can occur in XML
    return sha256(keys[update].encode())


def pair_advisories(old: Iterable[Advisory], new: Iterable[Advisory]) -> list[AdvisoryChange]:
    """The changes between two lists of records that share an id.

    Real repositories give one id to several records, so a new record counts as a revision of the
    old one that it is most like.
    """
    before, after = ({advisory.digest: advisory for advisory in side} for side in (old, new))
    gone = [before[digest] for digest in sorted(before.keys() - after.keys())]
    come = [after[digest] for digest in sorted(after.keys() - before.keys())]
    changes = []
    for likeness in _LIKENESSES:
        alike = defaultdict(list)
        for advisory in gone:
            alike[likeness(advisory)].append(advisory)
        unpaired = []
        for advisory in come:
            if same := alike.get(likeness(advisory)):
                changes.append(AdvisoryChange("changed", advisory.id, same.pop(), advisory))
            else:
                unpaired.append(advisory)
        gone, come = [advisory for same in alike.values() for advisory in same], unpaired
    changes += [AdvisoryChange("added", advisory.id, None, advisory) for advisory in come]
    return changes + [AdvisoryChange("removed", advisory.id, advisory, None) for advisory in gone]


_LIKENESSES: tuple[Callable[[Advisory], object], ...] = (
    lambda advisory: (advisory.title, advisory.issued, *advisory.packages),
    lambda advisory: tuple(advisory.packages),
    lambda advisory: (advisory.title, advisory.issued),
    lambda advisory: frozenset(nevra.rsplit("-", 2)[0] for nevra in advisory.packages),
    lambda advisory: advisory.id,
)


def parse_advisory_date(text: str) -> str | None:
    """An epoch, a date or a date-time as ISO 8601 in UTC; None for anything else."""
    text = text.strip().removesuffix("UTC").strip()
    if _EPOCH.fullmatch(text) and not _COMPACT_DATE.fullmatch(text):
        return format_time(datetime.fromtimestamp(float(text), UTC))
    try:
        moment = parse_time(text)
    except UsageError:
        return None
    return format_time(moment) if moment.year >= 1970 else None  # some write year 1 for "never"


def _date(update: Element, name: str) -> str | None:
    texts = (child.get("date") or child.text or "" for child in children(update, name))
    return parse_advisory_date(next(texts, ""))


def _cves(update: Element) -> list[str]:
    """Fedora names CVEs only in bug titles and prose. A bug fix's prose may name one in passing."""
    texts = [child_text(update, "title")]
    for reference in children(update, "references", "reference"):
        texts += reference.attrib.values()
    if update.get("type") == "security":
        texts.append(child_text(update, "description"))
    return _cves_in(texts)


def _cves_in(texts: Iterable[str]) -> list[str]:
    return sorted({cve.upper() for text in texts for cve in CVE.findall(text)})


def _nevra(package: Element) -> str:
    name, version, release, arch = (
        package.get(key, "") for key in ("name", "version", "release", "arch")
    )
    epoch = package.get("epoch", "")
    return Package(name, epoch if epoch.isdigit() else "0", version, release, arch, pkgid="").nevra

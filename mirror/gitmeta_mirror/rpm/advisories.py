"""Reading one record of updateinfo.xml."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime
from xml.etree.ElementTree import Element

from gitmeta_format.checksum import sha256
from gitmeta_format.errors import BadData, UsageError
from gitmeta_format.markup import child_text, children, parse_xml
from gitmeta_mirror.dates import format_time, parse_time
from gitmeta_mirror.rpm.changes import Package

_CVE = re.compile(r"\bCVE-[0-9]{4}-[0-9]{4,}\b", re.IGNORECASE)
_EPOCH = re.compile(r"[0-9]{1,11}(\.[0-9]*)?")
_COMPACT_DATE = re.compile(r"(19|20)[0-9]{6}")


@dataclass(frozen=True, slots=True)
class Advisory:
    id: str
    digest: str  # of the whole record, so that any edit shows
    type: str
    severity: str
    title: str
    issued: str | None
    updated: str | None
    cves: list[str]
    packages: list[str]  # NEVRAs


def parse_advisory(record: bytes) -> Advisory | None:
    """None if the record cannot be parsed.

    createrepo_c is not used here: it reads advisories only from files, and drops the time of day
    from ISO 8601 dates.
    """
    text = record[: record.rfind(b"</update>")].decode(errors="replace").encode() + b"</update>"
    try:
        update = parse_xml(text, "update", "an advisory")
    except BadData:
        return None
    if not (id := child_text(update, "id")):
        return None
    return Advisory(
        id=id,
        digest=sha256(text),
        type=update.get("type", ""),
        severity=child_text(update, "severity"),
        title=child_text(update, "title"),
        issued=_date(update, "issued"),
        updated=_date(update, "updated"),
        cves=_cves(update),
        packages=sorted(set(map(_nevra, children(update, "pkglist", "collection", "package")))),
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
    return sorted({cve.upper() for text in texts for cve in _CVE.findall(text)})


def _nevra(package: Element) -> str:
    name, version, release, arch = (
        package.get(key, "") for key in ("name", "version", "release", "arch")
    )
    return Package(name, package.get("epoch") or "0", version, release, arch, pkgid="").nevra

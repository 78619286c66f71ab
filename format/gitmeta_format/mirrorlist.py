"""Metalinks and mirrorlists, and the git sources that may ride in them.

dnf takes every <url> of a metalink for a package mirror, so a source has an element of its own.
In a mirrorlist it is a comment.
"""

import re
from typing import Iterable, List, NamedTuple, Optional, Tuple
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

from gitmeta_format.checksum import KINDS, Checksum, parse_checksum, sha256
from gitmeta_format.errors import BadData
from gitmeta_format.markup import children, parse_xml, refuse_html
from gitmeta_format.repomd import REPOMD_PATH, Repomd

_SOURCE_COMMENT = re.compile(r"#\s*gitmeta\s*=\s*(\S+)")


class MirrorList(NamedTuple):
    mirrors: List[str]  # base URLs, best first
    sources: List[str]  # gitmeta URLs
    # A metalink's hashes of repomd.xml: the current one, then its alternates.
    repomds: Tuple[Tuple[Checksum, ...], ...] = ()

    def rank(self, repomd: bytes) -> Optional[int]:
        """0 for the metalink's current repomd.xml, more for an alternate, None if unlisted."""
        for rank, hashes in enumerate(self.repomds):
            if max(hashes, key=lambda checksum: checksum.strength).matches(repomd):
                return rank
        return None


def _web_only(urls: Iterable[str]) -> List[str]:
    """A list from the network may not point at local files, and rsync mirrors are no use."""
    return [url for url in urls if url.startswith(("http://", "https://"))]


def parse_mirrorlist(raw: bytes) -> MirrorList:
    refuse_html(raw, "the mirrorlist")
    lines = [line.strip() for line in raw.decode("utf-8-sig", "replace").splitlines()]
    sources = [match.group(1) for match in map(_SOURCE_COMMENT.fullmatch, lines) if match]
    return MirrorList(_web_only(lines), _web_only(sources))


def parse_metalink(raw: bytes) -> MirrorList:
    root = parse_xml(raw, "metalink", "the metalink")
    for file in children(root, "files", "file"):
        if file.get("name") == "repomd.xml":
            break
    else:
        raise BadData("the metalink does not list repomd.xml")
    current, *alternates = map(_hashes, [file, *children(file, "alternates", "alternate")])
    if not current:
        raise BadData("the metalink gives no hash of repomd.xml")
    urls = sorted(children(file, "resources", "url"), key=_preference, reverse=True)
    return MirrorList(
        _web_only((url.text or "").strip().replace(REPOMD_PATH, "") for url in urls),
        _web_only((source.text or "").strip() for source in children(file, "source")),
        (current, *filter(None, alternates)),
    )


def _preference(url: Element) -> int:
    value = url.get("preference", "")
    return int(value) if re.fullmatch(r"[0-9]{1,9}", value) else 0


def _hashes(element: Element) -> Tuple[Checksum, ...]:
    return tuple(
        parse_checksum(hash.get("type", ""), hash.text or "")
        for hash in children(element, "verification", "hash")
        if hash.get("type") in KINDS
    )


def render_mirrorlist(mirrors: Iterable[str], sources: Iterable[str]) -> bytes:
    lines = [*(f"# gitmeta={source}" for source in sources), *mirrors]
    return "".join(f"{line}\n" for line in lines).encode()


def render_metalink(mirrors: List[str], sources: Iterable[str], repomds: List[Repomd]) -> bytes:
    """`repomds` is the current repomd.xml, then the alternates that lagging mirrors may have."""
    root = Element(
        "metalink",
        {
            "version": "3.0",
            "xmlns": "http://www.metalinker.org/",
            "xmlns:mm0": "http://fedorahosted.org/mirrormanager",
            "xmlns:gitmeta": "urn:gitmeta",
        },
    )
    file = SubElement(SubElement(root, "files"), "file", name="repomd.xml")
    _describe(file, repomds[0])
    if repomds[1:]:
        alternates = SubElement(file, "mm0:alternates")
        for repomd in repomds[1:]:
            _describe(SubElement(alternates, "mm0:alternate"), repomd)
    for source in sources:
        SubElement(file, "gitmeta:source").text = source
    resources = SubElement(file, "resources", maxconnections="1")
    for place, mirror in enumerate(mirrors):
        scheme, preference = mirror.partition(":")[0], str(max(1, 100 - place))
        url = SubElement(resources, "url", protocol=scheme, type=scheme, preference=preference)
        url.text = f"{mirror.rstrip('/')}/{REPOMD_PATH}"
    return ElementTree.tostring(root, encoding="unicode").encode() + b"\n"


def _describe(element: Element, repomd: Repomd) -> None:
    SubElement(element, "mm0:timestamp").text = str(repomd.timestamp)
    SubElement(element, "size").text = str(len(repomd.raw))
    verification = SubElement(element, "verification")
    SubElement(verification, "hash", type="sha256").text = sha256(repomd.raw)

"""Reading the two small XML documents, repomd.xml and the metalink."""

import re
from typing import List, Optional
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from gitmeta_format.errors import BadData

_HTML = re.compile(rb"<(!doctype\s+html|html)[\s>]", re.IGNORECASE)


class _NoDoctype(ElementTree.TreeBuilder):
    def doctype(self, *_declaration: object) -> None:
        raise ElementTree.ParseError("it has a DOCTYPE, whose entities could expand without bound")


def refuse_html(start: bytes, what: str) -> None:
    if _HTML.search(start[:1024]):
        raise BadData(f"{what} is an HTML page, not metadata; is a login page in the way?")


def parse_xml(data: bytes, root: str, what: str) -> Element:
    refuse_html(data, what)
    try:
        element = ElementTree.fromstring(data, ElementTree.XMLParser(target=_NoDoctype()))
    except (ElementTree.ParseError, LookupError, ValueError) as error:
        raise BadData(f"{what} is not valid XML: {error}") from error
    if local_name(element) != root:
        raise BadData(f"{what} has the root element <{local_name(element)}>, expected <{root}>")
    return element


def local_name(element: Element) -> str:
    """The tag without its namespace, which dnf ignores too."""
    return element.tag.rpartition("}")[2]


def children(element: Element, *path: str) -> List[Element]:
    found = [element]
    for name in path:
        found = [child for parent in found for child in parent if local_name(child) == name]
    return found


def child_text(element: Element, name: str) -> str:
    return next(((child.text or "").strip() for child in children(element, name)), "")


def child_number(element: Element, name: str) -> Optional[int]:
    """A size or a time. Some generators write fractions; anything else counts as absent."""
    match = re.fullmatch(r"([0-9]{1,18})(\.[0-9]*)?", child_text(element, name))
    return int(match.group(1)) if match else None

"""Reading .treeinfo, in which an installer finds its images and its other repositories."""

import configparser
import posixpath
from dataclasses import dataclass

from gitmeta_format.tree import TREEINFO_FILE, SnapshotTree
from gitmeta_mirror.rpm.changes import Package


@dataclass(frozen=True, slots=True)
class Image(Package):
    """A file that .treeinfo names. It is kept and served as a package is, by its checksum."""

    @property
    def nevra(self) -> str:
        return self.href


def parse_treeinfo(text: bytes) -> configparser.ConfigParser | None:
    """Parse a .treeinfo. Return None for anything else, such as a site's front page."""
    parser = configparser.ConfigParser(delimiters="=", interpolation=None, strict=False)
    parser.optionxform = str  # type: ignore[assignment,method-assign]
    try:
        parser.read_string(text.decode("utf-8-sig", errors="replace"))
    except configparser.Error:
        return None
    return parser if {"general", "tree"}.intersection(parser.sections()) else None


def installer_file(tree: SnapshotTree, name: str) -> bytes:
    """The content of one of the snapshot's installer files; none if it has no such file."""
    return tree.read(blob, "blob") if (blob := tree.installer_files.get(name)) else b""


def images(tree: SnapshotTree) -> dict[str, Image]:
    """The images by path, without any that lie outside the repository. Some have no checksum."""
    if not (parser := parse_treeinfo(installer_file(tree, TREEINFO_FILE))):
        return {}
    lists = (parser[name] for name in parser if name.startswith("images-") or name == "stage2")
    stated = {path: "" for section in lists for path in section.values()}
    stated |= parser["checksums"] if parser.has_section("checksums") else {}
    found = {}
    for written, checksum in stated.items():
        path, (kind, _, digest) = posixpath.normpath(written), checksum.partition(":")
        is_inside = not path.startswith(("/", ".", "repodata/")) and {*path}.isdisjoint(":%?#\\")
        if is_inside and path.isprintable():
            found[path] = Image(path, "0", "", "", "", digest.lower(), kind, path)
    return found

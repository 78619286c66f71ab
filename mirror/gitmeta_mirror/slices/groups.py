"""The groups and environments of comps that `@name` stands for."""

import fnmatch
import functools
import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from gitmeta_format.markup import child_text, children, parse_xml
from gitmeta_format.tree import SnapshotTree
from gitmeta_mirror.rpm.pieces import read_pieces

_RECORD = re.compile(rb"<!--.*?-->|<(group|environment)(?:\s[^>]*)?>.*?</\1\s*>", re.DOTALL)


class Group(NamedTuple):
    channel: str
    kind: str  # group or environment
    id: str
    name: str
    members: list[str]  # packages, or an environment's groups; the optional ones are left out
    record: bytes


class Groups:
    """The groups and environments that a slice takes. Comps is read only if one is asked for."""

    def __init__(self, trees: Mapping[str, SnapshotTree]) -> None:
        self._trees = trees
        self._taken: set[tuple[str, str]] = set()
        self.all = functools.cache(self._read)

    def take(self, glob: str) -> set[str] | None:
        """Take what has this id or name, and return its packages; None if there is nothing."""
        kinds = ["environment"] if glob.startswith("^") else ["group", "environment"]
        pattern = glob.removeprefix("^").lower()
        found = {
            (group.kind, group.id)
            for group in self.all()
            if group.kind in kinds
            and fnmatch.filter([group.id.lower(), group.name.lower()], pattern)
        }
        environments = (g for g in self.all() if g.kind != "group" and (g.kind, g.id) in found)
        found |= {("group", id) for environment in environments for id in environment.members}
        new = [group for group in self.all() if (group.kind, group.id) in found]
        self._taken |= found
        return {name for g in new if g.kind == "group" for name in g.members} if new else None

    def records(self, channel: str) -> Iterator[bytes]:
        """Return the records of the groups that were taken, in upstream's order."""
        groups = self.all() if self._taken else ()
        return (g.record for g in groups if g.channel == channel and (g.kind, g.id) in self._taken)

    def _read(self) -> list[Group]:
        found: list[Group] = []
        for channel, tree in self._trees.items():
            text = b"".join(piece.data for piece in read_pieces(tree, comps_type(tree)))
            found += (_parse(channel, m[1].decode(), m[0]) for m in _RECORD.finditer(text) if m[1])
        return found


def comps_type(tree: SnapshotTree) -> str:
    """Name the type that holds comps.

    Some repositories have comps only as `group_gz`, or the like.
    """
    return next((type for type in tree.types if type.partition("_")[0] == "group"), "group")


def _parse(channel: str, kind: str, record: bytes) -> Group:
    element = parse_xml(record, kind, f"a {kind} in comps of {channel}")
    packages = children(element, "packagelist", "packagereq")
    members = [each for each in packages if each.get("type") != "optional"]
    members += children(element, "grouplist", "groupid")
    members += (g for g in children(element, "optionlist", "groupid") if g.get("default") == "true")
    names = [(member.text or "").strip() for member in members]
    id, name = child_text(element, "id"), child_text(element, "name")
    return Group(channel, kind, id, name, names, record + b"\n")

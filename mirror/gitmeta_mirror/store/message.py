"""The message of a snapshot's commit, which says what changed."""

from collections import Counter

from gitmeta_format.text import printable
from gitmeta_format.tree import SnapshotTree
from gitmeta_mirror.rpm.changes import KINDS, Change, PackageDiff

_MOST_LINES = 50


def describe_change(change: Change) -> str:
    if change.old and change.new and change.kind != "rebuilt":
        name = f"{change.new.name}.{change.new.arch}"
        return printable(f"{change.kind} {name} {change.old.evr} -> {change.new.evr}")
    return printable(f"{change.kind} {change.package.nevra}")


def describe_first(packages: int) -> str:
    return f"First snapshot: {packages} package{'s' * (packages != 1)}"


def describe(old: SnapshotTree, new: SnapshotTree, diff: PackageDiff) -> str:
    counts = Counter(change.kind for change in diff.changes)
    types = sorted(t for t in {*old.types, *new.types} if old.folder_id(t) != new.folder_id(t))
    if old.repomd.raw == new.repomd.raw and old.signature != new.signature:
        types.append("signature")
    if old.installer_files != new.installer_files:
        types.append("installer files")
    changed = ", ".join(types) or "repomd.xml"
    subject = ", ".join(f"{counts[kind]} {kind}" for kind in KINDS if counts[kind])
    lines = [describe_change(change)[:200] for change in diff.changes[:_MOST_LINES]]
    if more := len(diff.changes) - len(lines):
        lines.append(f"and {more} more")
    if diff.unreadable:
        lines.append(f"records that could not be parsed: {len(diff.unreadable)}")
    if subject:
        lines.append(f"changed files: {changed}")
    return "\n".join([subject or f"Changed {changed}", "", *lines])

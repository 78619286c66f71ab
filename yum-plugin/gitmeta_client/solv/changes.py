"""Which records two versions of an XML file share, found by reading only the shards that differ.

No checksum covers where a server cuts a file, so a cut may fall anywhere. Shards are therefore
compared in groups: one that starts with a record, and all that follow it and do not.
"""

import collections
import re
from typing import Callable, Counter, Deque, Dict, Iterator, List, NamedTuple, Tuple

from gitmeta_client.solv.job import Unpatchable
from gitmeta_format.outline import Outline, record_element, record_starts

# What may precede the first record: nothing that changes how records are read, such as a DOCTYPE.
_HEAD = re.compile(
    rb"""(?:\xef\xbb\xbf)?
    (?:<\?xml \s+ version=["']1\.0["'] (?:\s+ encoding=["'](?i:utf-8)["'])?
              (?:\s+ standalone=["']\w+["'])? \s* \?>)?
    (?:\s | <!--(?:[^-]|-[^-])*-->)*
    <(metadata|filelists|updates) (?:\s[^<>]*)? > \s*""",
    re.VERBOSE,
)
# What may follow a record's end tag, after its name.
_TAIL = re.compile(rb"\s*>\s*(?:</(?:metadata|filelists|updates)\s*>\s*)?")

_Group = Tuple[str, ...]  # blob ids
_Fingerprint = Tuple[int, int]


class Shards(NamedTuple):
    """One version of a file."""

    outlines: List[Tuple[str, Outline]]  # with each shard's blob id, in file order
    read: Callable[[str], bytes]


class Changes(NamedTuple):
    """How to make the new version. The old records are numbered from 0, and the added ones next."""

    order: List[int]
    old_count: int
    added: List[bytes]
    removed: Dict[int, bytes]  # the start tag of each, by number
    head: bytes  # the new version up to its first record
    foot: bytes

    @property
    def is_empty(self) -> bool:
        return self.order == list(range(self.old_count))

    def added_xml(self) -> bytes:
        """Return a whole document that holds only the added records."""
        return b"".join([self.head, *self.added, self.foot])


def compare(type: str, old: Shards, new: Shards, most_added_bytes: int) -> Changes:
    old_groups, new_groups = _groups(old), _groups(new)
    _head(type, old, old_groups[0])
    head, foot = _head(type, new, new_groups[0])

    # The numbers of the old records: by group where a group stays, and else by content.
    staying: Counter[_Group] = collections.Counter(new_groups[1:])
    by_group: Dict[_Group, Deque[range]] = collections.defaultdict(collections.deque)
    by_content: Dict[_Fingerprint, Deque[int]] = collections.defaultdict(collections.deque)
    unmatched: Dict[int, bytes] = {}
    outlines, count = dict(old.outlines), 0
    for group in old_groups:
        if staying[group] and len(group) == 1:  # a cut through a start tag would spoil a sum
            staying[group] -= 1
            by_group[group].append(range(count, count + outlines[group[0]].records))
            count += outlines[group[0]].records
            continue
        for xml, start, end in _records(type, old, group):
            by_content[_fingerprint(xml, start, end)].append(count)
            unmatched[count] = xml[start : xml.index(b">", start) + 1]
            count += 1

    order: List[int] = []
    added: List[bytes] = []
    room = most_added_bytes
    for group in new_groups:
        if by_group.get(group):
            order += by_group[group].popleft()
            continue
        for xml, start, end in _records(type, new, group):
            same = by_content.get(_fingerprint(xml, start, end))
            if same:
                order.append(same.popleft())
                del unmatched[order[-1]]
            else:
                order.append(count + len(added))
                added.append(xml[start:end])
                room -= end - start
        if room < 0:
            raise Unpatchable("too much has changed")
    return Changes(order, count, added, unmatched, head, foot)


def _groups(shards: Shards) -> List[_Group]:
    groups: List[List[str]] = []
    for blob_id, outline in shards.outlines:
        if outline.starts_with_record or not groups:
            groups.append([])
        groups[-1].append(blob_id)
    if not any(outline.records for _, outline in shards.outlines):
        raise Unpatchable("the XML has no records")
    return [tuple(group) for group in groups]


def _head(type: str, shards: Shards, first: _Group) -> Tuple[bytes, bytes]:
    """Return what precedes the first record, and the tag that closes it."""
    xml = b"".join(map(shards.read, first))
    head = _HEAD.fullmatch(xml, 0, next(record_starts(type, xml), len(xml)))
    if not head:
        raise Unpatchable("the XML begins in an unusual way")
    return head.group(), b"</%s>" % head.group(1)


def _records(type: str, shards: Shards, group: _Group) -> Iterator[Tuple[bytes, int, int]]:
    """Yield the group's XML with the start and end of each record, which is thus not copied."""
    xml = b"".join(map(shards.read, group))
    closing = b"</" + record_element(type)
    starts = list(record_starts(type, xml))
    for start, following in zip(starts, [*starts[1:], len(xml)]):
        # The last group also holds the root's end tag, and "</updates>" begins like "</update".
        at = xml.rfind(closing, start, following)
        if xml.startswith(b"</updates", at):
            at = xml.rfind(closing, start, at)
        if at >= 0:
            at += len(closing)
        else:  # <package ... />
            at = xml.find(b"/>", start, following) + 1
        if not (at and _TAIL.fullmatch(xml, at, following)):
            raise Unpatchable("the XML has something unusual between its records")
        yield xml, start, xml.index(b">", at) + 1


def _fingerprint(xml: bytes, start: int, end: int) -> _Fingerprint:
    """Python's hash has 64 bits and a random key, and is several times quicker than SHA-256."""
    return end - start, hash(memoryview(xml)[start:end])

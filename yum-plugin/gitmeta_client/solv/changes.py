"""Which records two versions of an XML file share, found by reading only the shards that differ.

No checksum covers where a server cuts a file, so a cut may fall anywhere. Shards are therefore
compared in groups: one that starts with a record, and all that follow it and do not.
"""

import itertools
import re
from collections import defaultdict, deque
from typing import Callable, Deque, Dict, Iterator, List, NamedTuple, Optional, Set, Tuple

from gitmeta_client.solv.seals import Unpatchable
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
_Place = Tuple[_Group, int]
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

    def check_count(self, cached: int) -> None:
        if cached != self.old_count:
            raise Unpatchable("the cache and its XML have different numbers of records")

    def added_xml(self) -> bytes:
        """Return a whole document that holds only the added records."""
        return b"".join([self.head, *self.added, self.foot])


class _Shared(NamedTuple):
    """The old records with which a new group begins and ends, and the bytes between them."""

    before: range
    middle: Optional[slice]
    after: range


_NOTHING_SHARED = _Shared(range(0), slice(None), range(0))


def compare(type: str, old: Shards, new: Shards, most_added_bytes: int) -> Changes:
    old_groups, new_groups = _groups(old), _groups(new)
    _head(type, _xml(old, old_groups[0]))
    head, foot = _head(type, _xml(new, new_groups[0]))

    # A cut through a start tag would spoil a sum of outlines, so only single shards stay unread.
    staying = set(old_groups[1:]) & set(new_groups[1:])
    staying -= {group for group in staying if len(group) > 1}
    twins = dict(zip(_places(new_groups, staying), itertools.count()))
    outlines, records = dict(old.outlines), _OldRecords(type)
    shared: Dict[int, _Shared] = {}  # by the index of the new group
    for group, place in zip(old_groups, _places(old_groups, staying)):
        twin = twins.get(place)
        if twin is None:
            records.offer(_xml(old, group))
        elif group in staying and group == new_groups[twin]:
            shared[twin] = _Shared(records.keep(outlines[group[0]].records), None, range(0))
        else:
            shared[twin] = records.share(_xml(old, group), _xml(new, new_groups[twin]))

    order: List[int] = []
    added: List[bytes] = []
    room = most_added_bytes
    for index, group in enumerate(new_groups):
        before, middle, after = shared.get(index, _NOTHING_SHARED)
        order += before
        xml = _xml(new, group)[middle] if middle else b""
        for start, end in _records(type, xml):
            number = records.take(memoryview(xml)[start:end])
            order.append(records.count + len(added) if number is None else number)
            if number is None:
                added.append(xml[start:end])
                room -= end - start
        order += after
        if room < 0:
            raise Unpatchable("too much has changed")
    return Changes(order, records.count, added, records.unmatched, head, foot)


class _OldRecords:
    """Numbers the old records, which it must be given in order, and finds them again."""

    def __init__(self, type: str) -> None:
        self._type = type
        self._by_content: Dict[_Fingerprint, Deque[int]] = defaultdict(deque)
        self.count = 0
        self.unmatched: Dict[int, bytes] = {}  # their start tags

    def keep(self, count: int) -> range:
        """Number records that are known to stay."""
        self.count += count
        return range(self.count - count, self.count)

    def offer(self, xml: bytes) -> None:
        """Number records that may turn up anywhere."""
        for start, end in _records(self._type, xml):
            self._by_content[_fingerprint(memoryview(xml)[start:end])].append(self.count)
            self.unmatched[self.count] = xml[start : xml.index(b">", start) + 1]
            self.count += 1

    def share(self, old: bytes, new: bytes) -> _Shared:
        """Keep the records with which both versions of a group begin and end; offer the others."""
        cuts = [*record_starts(self._type, old), len(old)]
        if cuts[0]:  # it begins with the file's head
            cuts = [0, len(old)]
        parts = [memoryview(old)[start:end] for start, end in zip(cuts, cuts[1:])]
        first, last, growth = 0, len(parts), len(new) - len(old)
        while first + 1 < last and new.startswith(parts[first], cuts[first]):
            first += 1
        first = max(first - 1, 0)  # one stays in the middle, so that what follows it is checked
        while first + 1 < last and cuts[last - 1] + growth > cuts[first]:
            if not new.startswith(parts[last - 1], cuts[last - 1] + growth):
                break
            last -= 1
        before = self.keep(first)
        self.offer(old[cuts[first] : cuts[last]])
        after = self.keep(len(parts) - last)
        return _Shared(before, slice(cuts[first], cuts[last] + growth), after)

    def take(self, record: memoryview) -> Optional[int]:
        """Return the number of an offered record that equals this one, if any is left."""
        same = self._by_content.get(_fingerprint(record))
        if not same:
            return None
        del self.unmatched[same[0]]
        return same.popleft()


def _places(groups: List[_Group], staying: Set[_Group]) -> Iterator[_Place]:
    """Name each group after the last one that stays. Its other version gets the same name."""
    anchor: _Group = ()
    seen: Dict[_Group, int] = defaultdict(int)
    for group in groups:
        anchor = group if group in staying else anchor
        seen[anchor] += 1
        yield anchor, seen[anchor]


def all_records(type: str, shards: Shards) -> Iterator[bytes]:
    for group in _groups(shards):
        xml = _xml(shards, group)
        yield from (xml[start:end] for start, end in _records(type, xml))


def _xml(shards: Shards, group: _Group) -> bytes:
    return b"".join(map(shards.read, group))


def _groups(shards: Shards) -> List[_Group]:
    groups: List[List[str]] = []
    for blob_id, outline in shards.outlines:
        if outline.starts_with_record or not groups:
            groups.append([])
        groups[-1].append(blob_id)
    if not any(outline.records for _, outline in shards.outlines):
        raise Unpatchable("the XML has no records")
    return [tuple(group) for group in groups]


def _head(type: str, xml: bytes) -> Tuple[bytes, bytes]:
    """Return what precedes the first record, and the tag that closes it."""
    head = _HEAD.fullmatch(xml, 0, next(record_starts(type, xml), len(xml)))
    if not head:
        raise Unpatchable("the XML begins in an unusual way")
    return head.group(), b"</%s>" % head.group(1)


def _records(type: str, xml: bytes) -> Iterator[Tuple[int, int]]:
    """Yield the start and the end of each record."""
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
        yield start, xml.index(b">", at) + 1


def _fingerprint(record: memoryview) -> _Fingerprint:
    """Python's hash has 64 bits and a random key, and is several times quicker than SHA-256."""
    return len(record), hash(record)

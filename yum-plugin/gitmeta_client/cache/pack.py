"""Reading a git pack into the store, on two cores. gitformat-pack(5) describes the format.

`git unpack-objects` does the same on one core, and can store only what zlib has compressed.
"""

import collections
import io
import struct
import zlib
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Deque, Dict, Iterable, Iterator, Optional, Tuple, Union

from gitmeta_client.cache.objects import LooseObjects
from gitmeta_format.errors import BadData
from gitmeta_format.limits import MAX_OBJECT_BYTES, MIB, check_size

_HEADER = struct.Struct(">8sI")
_START = b"PACK\0\0\0\2"
_ID_BYTES = 20
_KINDS = {1: "commit", 2: "tree", 3: "blob", 4: "tag"}
_OFFSET_DELTA, _ID_DELTA = 6, 7
# The low bits of a copy say which bytes follow it, of a 32-bit start and a 24-bit length.
_COPY_SHIFTS = [[8 * bit for bit in range(7) if bits >> bit & 1] for bits in range(128)]
_LONGEST_NUMBER = 9
_PIECE_BYTES = 16384  # zlib copies what follows a stream's end, so it gets little at a time
_THREADS = 2
_OBJECTS_AHEAD = 4
_DELTAS_AHEAD = 32  # if they are small, as most are; one large result then holds up no others

_MOST_OBJECTS = 500_000
# Each object and each byte of a delta takes time, so their number must be earned by bytes sent.
_FREE_WORK, _WORK_PER_BYTE_SENT, _WORK_PER_OBJECT = 4 * MIB, 200, 512
_ABSENT = "0" * 40  # the id of an object whose base the store lacks

_Id = Union[str, "Future[str]"]


def unpack(pack: Iterable[bytes], objects: LooseObjects, most_bytes: int, sent: int = 0) -> None:
    """Store the objects of a pack, which with their bases may come to `most_bytes` in all.

    If the pack was compressed once more on its way, `sent` is the size that it had then.
    A change to an object that the store lacks is passed over, since a store need not hold every
    type. The pack's checksum is not compared: ids are computed here, and vouch for nothing.
    """
    stream = Stream(iter(pack))
    start, count = _HEADER.unpack(stream.take(_HEADER.size))
    if start != _START:
        raise BadData("it is not a git pack of version 2")
    if count > _MOST_OBJECTS:
        raise BadData(f"it has more than the limit of {_MOST_OBJECTS:,} objects")
    ids: Dict[int, _Id] = {}  # by offset
    running: Deque[int] = collections.deque()

    def wait(most_running: int) -> None:
        while len(running) > most_running:
            offset = running.popleft()
            ids[offset] = _known(ids[offset])

    total = work = 0
    with ThreadPoolExecutor(_THREADS) as pool:
        for _ in range(count):
            offset, first = stream.offset, stream.byte()
            type = first >> 4 & 7
            size = first & 15 | (stream.number() << 4 if first & 128 else 0)
            base: Optional[_Id] = None
            if type == _ID_DELTA:
                base = stream.take(_ID_BYTES).hex()
                if not objects.has(base):
                    wait(0)
            elif type == _OFFSET_DELTA:
                base = ids.get(offset - stream.distance())
            if not (base or type in _KINDS):
                raise BadData(f"the pack has a damaged entry at byte {offset}")
            data = stream.inflate(size)
            total += sum(_sizes(Stream.of(data))) if base else size
            check_size(total, most_bytes, "unpacked, it")
            work += _WORK_PER_OBJECT + (size if base else 0)
            if work > _FREE_WORK + _WORK_PER_BYTE_SENT * (sent or stream.offset):
                raise BadData("it asks for too much work for a pack of its size")
            if base:
                ids[offset] = pool.submit(_store_changed, objects, base, data)
            else:
                ids[offset] = pool.submit(objects.write, _KINDS[type], data)
            running.append(offset)
            wait(_DELTAS_AHEAD if base and size < _PIECE_BYTES else _OBJECTS_AHEAD)
        wait(0)
    stream.take(_ID_BYTES)
    if stream.has_more():
        raise BadData("the pack goes on after its last object")


def _known(id: _Id) -> str:
    return id if isinstance(id, str) else id.result()


def _store_changed(objects: LooseObjects, base: _Id, delta: bytes) -> str:
    base_id = _known(base)  # an earlier job, so it has begun
    if not objects.has(base_id):
        return _ABSENT
    kind, old = objects.load(base_id)
    return objects.write(kind, _apply(delta, memoryview(old)))


def _sizes(delta: "Stream") -> Tuple[int, int]:
    """Take the size of a delta's base, and that of its result."""
    sizes = delta.number(), delta.number()
    check_size(max(sizes), MAX_OBJECT_BYTES, "an object in the pack")
    return sizes


def _apply(delta: bytes, old: memoryview) -> bytes:
    """Follow a delta's instructions. Each inserts its own bytes, or copies a range of the base."""
    start_of_delta, new = Stream.of(delta), io.BytesIO()
    (base_size, size), at = _sizes(start_of_delta), start_of_delta.offset
    while at < len(delta) and delta[at] and new.tell() <= size:  # there is no code 0
        code, at = delta[at], at + 1
        if code < 128:
            new.write(delta[at : at + code])
            at += code
            continue
        shifts, numbers = _COPY_SHIFTS[code - 128], 0
        for shift, byte in zip(shifts, delta[at : at + 7]):
            numbers |= byte << shift
        start, at = numbers & 0xFFFFFFFF, at + len(shifts)
        new.write(old[start : start + (numbers >> 32 or 0x10000)])
    if (len(old), new.tell(), at) != (base_size, size, len(delta)):
        raise BadData("the pack has a delta that does not fit its base")
    return new.getvalue()


class Stream:
    """Takes one value after another from a pack, a delta or git's reply."""

    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks = filter(None, chunks)
        self._rest = memoryview(b"")
        self.offset = 0

    @classmethod
    def of(cls, data: bytes) -> "Stream":
        return cls(iter([data]))

    def has_more(self) -> bool:
        self._rest = self._rest or memoryview(next(self._chunks, b""))
        return bool(self._rest)

    def take(self, size: int) -> bytes:
        taken = b""
        while len(taken) < size:
            piece = self._peek(size - len(taken))
            self._skip(len(piece))
            taken += piece
        return taken

    def byte(self) -> int:
        return self.take(1)[0]

    def number(self) -> int:
        """Take a size: seven bits to a byte, the lowest first."""
        return sum(bits << 7 * place for place, bits in enumerate(self._groups()))

    def distance(self) -> int:
        """Take how far back a delta's base is: the highest bits first, and each byte adds one."""
        distance = -1
        for bits in self._groups():
            distance = (distance + 1) << 7 | bits
        return distance

    def inflate(self, size: int) -> bytes:
        check_size(size, MAX_OBJECT_BYTES, "an object in the pack")
        inflater, data = zlib.decompressobj(), io.BytesIO()
        while not inflater.eof and data.tell() <= size:
            piece = self._peek(_PIECE_BYTES)
            try:
                data.write(inflater.decompress(piece))
            except zlib.error as error:
                raise BadData(f"the pack has a damaged object: {error}") from None
            self._skip(len(piece) - len(inflater.unused_data))
        if data.tell() != size:
            raise BadData("the pack has an object of another size than it states")
        return data.getvalue()

    def _groups(self) -> Iterator[int]:
        for _ in range(_LONGEST_NUMBER):
            byte = self.byte()
            yield byte & 127
            if byte < 128:
                return
        raise BadData("the pack has a number that is too long")

    def _peek(self, most: int) -> memoryview:
        if not self.has_more():
            raise BadData("the pack is cut short")
        return self._rest[:most]

    def _skip(self, size: int) -> None:
        self._rest, self.offset = self._rest[size:], self.offset + size

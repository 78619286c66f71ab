"""Each reader as a function of bytes, with good inputs to start from.

A reader may refuse its input with one of gitmeta's errors. Any other error is a finding, and so
is a run that takes long or needs much memory.
"""

import contextlib
import io
import os
import struct
import tempfile
import zlib
from pathlib import Path

from gitmeta_client.cache.objects import LooseObjects, _id_of
from gitmeta_client.cache.pack import unpack
from gitmeta_client.solv import changes, layout
from gitmeta_client.solv.seals import Unpatchable
from gitmeta_format import static
from gitmeta_format.errors import BadData
from gitmeta_format.limits import MIB
from gitmeta_format.outline import outline
from tests.support import repos

BASE = bytes(range(256)) * 300
OLD, NEW = (repos.metadata({"a": 1, "b": version, "c": 1})["primary"] for version in (1, 2))


class Objects(LooseObjects):
    """A store in memory that holds BASE."""

    def __init__(self):
        self.held = {}
        self.write("blob", BASE)

    def has(self, id):
        return id in self.held

    def load(self, id):
        return self.held[id]

    def write(self, kind, content):
        self.held[_id_of(kind, content)] = kind, content
        return _id_of(kind, content)


def _entry(type, data, base=b""):
    size, head = len(data) >> 4, [type << 4 | len(data) & 15]
    while size:
        head[-1] |= 128
        head.append(size & 127)
        size >>= 7
    return bytes(head) + base + zlib.compress(data, 0)


def _pack(*entries):
    return b"PACK" + struct.pack(">II", 2, len(entries)) + b"".join(entries) + bytes(20)


def _delta_entry(delta):
    return _entry(7, delta, bytes.fromhex(_id_of("blob", BASE)))


def pack(data):
    with contextlib.suppress(BadData):
        unpack([data[:7], data[7:]], Objects(), 64 * MIB)


def delta(data):
    """zlib's checksum would keep a fuzzer from ever reaching a delta's steps."""
    pack(_pack(_delta_entry(data)))


def pointer(data):
    with contextlib.suppress(BadData):
        found = static.parse_pointer(data)
        assert static.parse_pointer(static.render_pointer(found)) == found
        static.route(found.base.sequence if found.base else 0, found.sequence)


def solv(data):
    with open(os.memfd_create("solv"), "wb", 0) as file, contextlib.suppress(Unpatchable):
        file.write(data)
        found, its_pages = layout.read_cache(file.fileno())
        found.write(0, io.BytesIO())
        list(layout.read_strings(found))
        if its_pages.size:
            its_pages.write_extended(file.fileno(), b"more", io.BytesIO())


def records(data):
    """Compare two versions of primary. Each NUL stands for a cut that the server has made."""

    def shards(pieces):
        outlines = [(piece, outline("primary", piece)) for piece in pieces]
        return changes.Shards(outlines, bytes)

    with contextlib.suppress(Unpatchable):
        old, new = shards(_cut(OLD).split(b"\0")), shards(data.split(b"\0"))
        found = changes.compare("primary", old, new, MIB)
        known = [*changes.all_records("primary", old), *found.added]
        assert [known[number] for number in found.order] == [*changes.all_records("primary", new)]


def _cut(xml):
    return xml.replace(b"<package ", b"\0<package ")


def _caches():
    from tests.client.solv.machine import Machine

    with tempfile.TemporaryDirectory() as folder:
        machine = Machine(Path(folder)).start(repos.metadata({"a": 1, "b": 1}))
        return [cache.read_bytes() for cache in machine.solv]


_DELTA = b"\x80\xd8\x04\x08\x03new\x91\x10\x05"  # the two sizes, an insert and a copy
_POINTER = static.Pointer("a" * 40, 9, "b" * 64, 1, 2, static.Base(8, ("c" * 40,)), ("d" * 12,))
GOOD_INPUTS = {
    pack: lambda: [
        _pack(_entry(3, b"blob"), _entry(6, b"\4\2\x90\2", b"\x10"), _delta_entry(_DELTA))
    ],
    delta: lambda: [_DELTA],
    pointer: lambda: [static.render_pointer(_POINTER)],
    solv: _caches,
    records: lambda: [NEW, _cut(NEW)],
}

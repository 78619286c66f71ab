"""A snapshot as a server's baseurl serves it, with a repomd.xml of the server's own.

That repomd.xml starts with a comment which names the snapshot, and so is under its signature:

    <!-- gitmeta repomd=SHA256 relocated=.above,.remote -->

The first value is the SHA-256 of the snapshot's own repomd.xml. The second lists the folders of
`locations` into which primary was made to point, and is mostly empty.
"""

import hashlib
import re
from typing import Dict, NamedTuple, Optional, Tuple

from gitmeta_format.limits import Limits
from gitmeta_format.locations import relocate
from gitmeta_format.repomd import Repomd
from gitmeta_format.tree import OPEN, ReadObject, SnapshotTree, StoredFile

MOVE_HEADER = "Gitmeta-Move"  # comes with a tag's repomd.xml, which several moves may share
GZIP_LEVEL = 4  # the first client waits for this

_NOTE = re.compile(rb"<\?xml[^>]*>\n<!-- gitmeta repomd=([0-9a-f]{64}) relocated=([a-z.,]*) ")


class Note(NamedTuple):
    repomd: str
    relocated: Tuple[str, ...] = ()


def add_note(repomd: bytes, note: Note) -> bytes:
    comment = f"\n<!-- gitmeta repomd={note.repomd} relocated={','.join(note.relocated)} -->\n"
    return repomd.replace(b"\n", comment.encode(), 1)


def read_note(repomd: bytes) -> Optional[Note]:
    match = _NOTE.match(repomd)
    if not match:
        return None
    return Note(match[1].decode(), tuple(filter(None, match[2].decode().split(","))))


class ServedTree(SnapshotTree):
    """A snapshot's shards under a baseurl's repomd.xml, which thus vouches for what is joined."""

    def __init__(
        self,
        read: ReadObject,
        tree_id: str,
        limits: Limits,
        repomd: Repomd,
        signature: Optional[bytes],
    ) -> None:
        super().__init__(read, tree_id, limits)
        note = read_note(repomd.raw)
        self._relocated = note.relocated if note else ()
        self._stored_ids: Dict[str, str] = {}
        self._read_stored = read
        self.read, self.repomd, self.signature = self._read, repomd, signature

    def file(self, type: str) -> StoredFile:
        stored = super().file(type)
        if not (type == "primary" and self._relocated and stored.encoding == OPEN):
            return stored
        return stored._replace(shards=[(name, self._own_id(id)) for name, id in stored.shards])

    def _own_id(self, stored_id: str) -> str:
        """Name a relocated shard. Readers take two shards with one id for the same bytes."""
        id = hashlib.sha1(" ".join([stored_id, *self._relocated]).encode()).hexdigest()
        self._stored_ids[id] = stored_id
        return id

    def _read(self, id: str, kind: str) -> bytes:
        if id not in self._stored_ids:
            return self._read_stored(id, kind)
        return relocate(self._read_stored(self._stored_ids[id], kind), self._relocated)

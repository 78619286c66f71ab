"""A snapshot's files as a server's baseurl has them."""

import hashlib
from typing import Dict, Optional

from gitmeta_format.limits import Limits
from gitmeta_format.locations import relocate
from gitmeta_format.repomd import Repomd
from gitmeta_format.served import read_note
from gitmeta_format.tree import OPEN, ReadObject, SnapshotTree, StoredFile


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

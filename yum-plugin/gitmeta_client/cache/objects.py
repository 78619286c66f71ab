"""The objects of a client's store, each in a file of its own.

Most are git's loose objects. Large shards are zstd frames instead: zlib would take a third of a
refresh, and such a frame goes into dnf's file as it is.
"""

import hashlib
import os
import re
import zlib
from pathlib import Path
from typing import Dict, Tuple

from gitmeta_format import files
from gitmeta_format.compression import zstd
from gitmeta_format.errors import BadData
from gitmeta_format.limits import MAX_OBJECT_BYTES

LARGE_BYTES = 16384

_HEADER = re.compile(rb"([a-z]+) ([0-9]+)\0")
_LONGEST_HEADER = 32
_ENTRY = re.compile(rb"([0-7]+) ([^\0]+)\0(.{20})", re.DOTALL)


class LooseObjects:
    """The objects of one store. Threads and processes may use it side by side."""

    def __init__(self, git_dir: Path) -> None:
        self.git_dir = git_dir
        self._loose, self._frames = git_dir / "objects", git_dir / "shards"

    def has(self, id: str) -> bool:
        return os.path.exists(f"{self._frames}/{id}") or self._loose_path(id).exists()

    def frame(self, id: str) -> bytes:
        """Return a blob as one zstd frame, or nothing if it is not stored so."""
        return files.read_file(self._frames / id)

    def load(self, id: str) -> Tuple[str, bytes]:
        """Return an object's kind and content. Upstream's checksums vouch for it, not its id."""
        frame, inflater = self.frame(id), zlib.decompressobj()
        try:
            if frame:
                return "blob", zstd.decompress(frame, MAX_OBJECT_BYTES)
            raw = inflater.decompress(
                files.read_file(self._loose_path(id)), MAX_OBJECT_BYTES + _LONGEST_HEADER
            )
        except (BadData, zlib.error):
            raw = b""
        header = _HEADER.match(raw)
        if not (header and inflater.eof):
            raise BadData(f"the object {id} is missing, damaged or too large")
        return header[1].decode(), raw[header.end() :]

    def read(self, id: str, kind: str) -> bytes:
        found, content = self.load(id)
        if found != kind:
            raise BadData(f"the object {id} is a {found}, not a {kind}")
        return content

    def write(self, kind: str, content: bytes) -> str:
        """Store an object, unless it is there, and return its id."""
        id = _id_of(kind, content)
        if self.has(id):
            return id
        if kind == "blob" and len(content) >= LARGE_BYTES and zstd.available():
            path, packed = self._frames / id, zstd.compress(content, 1)
        else:
            path, packed = self._loose_path(id), zlib.compress(_header(kind, content) + content, 1)
        with files.replacing(path) as file:
            file.write(packed)
        return id

    def entries(self, tree_id: str) -> Dict[str, Tuple[str, bool]]:
        """Return the id of each name in a tree, and whether it is a folder."""
        return {
            name.decode("latin-1"): (id.hex(), mode == b"40000")
            for mode, name, id in _ENTRY.findall(self.read(tree_id, "tree"))
        }

    def write_folder(self, blobs: Dict[str, str]) -> str:
        """Store a tree of plain files, given as ids by name, and return its id."""
        entries = (b"100644 %s\0%s" % (n.encode(), bytes.fromhex(blobs[n])) for n in sorted(blobs))
        return self.write("tree", b"".join(entries))

    def paths(self) -> Dict[str, Path]:
        """Return every object's file by its id. What a killed writer left is among them."""
        found = {path.parent.name + path.name: path for path in self._loose.glob("??/*")}
        return {**found, **{path.name: path for path in self._frames.glob("*")}}

    def is_intact(self, id: str) -> bool:
        """Whether an object's content has the hash that it is stored under."""
        try:
            return _id_of(*self.load(id)) == id
        except BadData:
            return False

    def _loose_path(self, id: str) -> Path:
        return self._loose / f"{id[:2]}/{id[2:]}"


def _header(kind: str, content: bytes) -> bytes:
    return b"%s %d\0" % (kind.encode(), len(content))


def _id_of(kind: str, content: bytes) -> str:
    digest = hashlib.sha1(_header(kind, content))
    digest.update(content)
    return digest.hexdigest()

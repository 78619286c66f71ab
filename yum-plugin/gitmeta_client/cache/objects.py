"""Git's loose objects, read and written in this process: a pipe to git costs more than the work."""

import hashlib
import re
import zlib
from pathlib import Path
from typing import Dict, Tuple

from gitmeta_format import files
from gitmeta_format.errors import BadData
from gitmeta_format.limits import MIB

OBJECT_BYTES = 32 * MIB  # well above a shard; nothing larger is inflated

_HEADER = re.compile(rb"([a-z]+) ([0-9]+)\0")
_LONGEST_HEADER = 32
_ENTRY = re.compile(rb"([0-7]+) ([^\0]+)\0(.{20})", re.DOTALL)


class LooseObjects:
    """The objects of one store. Threads and processes may read side by side."""

    def __init__(self, git_dir: Path) -> None:
        self.git_dir = git_dir

    def path(self, id: str) -> Path:
        return self.git_dir / "objects" / id[:2] / id[2:]

    def read(self, id: str, kind: str) -> bytes:
        """Return an object's content. It is not hashed: upstream's checksums vouch for it."""
        inflater = zlib.decompressobj()
        try:
            raw = inflater.decompress(self.path(id).read_bytes(), OBJECT_BYTES + _LONGEST_HEADER)
        except (FileNotFoundError, zlib.error):
            raw = b""
        header = _HEADER.match(raw)
        if not (header and inflater.eof and header[1].decode() == kind):
            raise BadData(f"the {kind} {id} is missing, damaged or too large")
        return raw[header.end() :]

    def write(self, kind: str, content: bytes) -> str:
        """Store an object, unless it is there, and return its id."""
        raw = b"%s %d\0%s" % (kind.encode(), len(content), content)
        id = hashlib.sha1(raw).hexdigest()
        if not self.path(id).exists():
            files.write_file(self.path(id), zlib.compress(raw, 1))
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
        return {path.parent.name + path.name: path for path in self.git_dir.glob("objects/??/*")}

    def is_intact(self, id: str) -> bool:
        """Whether an object's content has the hash that it is stored under."""
        try:
            raw = zlib.decompressobj().decompress(self.path(id).read_bytes(), 2 * OBJECT_BYTES)
        except zlib.error:
            return False
        return hashlib.sha1(raw).hexdigest() == id

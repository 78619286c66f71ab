"""Snapshot trees made in this process, for tests that need neither git nor a server."""

import hashlib

from gitmeta_format import shards
from gitmeta_format.checksum import Checksum, sha256
from gitmeta_format.repomd import Record, render_repomd
from gitmeta_format.tree import FORMAT_TEXT, OPEN, SnapshotTree, render_order


class MemoryObjects:
    """A store in a dict, which notes what was read."""

    def __init__(self):
        self.contents, self.asked = {}, set()

    def write(self, kind, content):
        id = hashlib.sha1(b"%s %d\0%s" % (kind.encode(), len(content), content)).hexdigest()
        self.contents[id] = content
        return id

    def read(self, id, kind):
        self.asked.add(id)
        return self.contents[id]


def repomd_of(content, timestamp=1):
    """A repomd.xml for {type: plain bytes}, whose compressed files exist nowhere."""
    return render_repomd(
        Record(
            type,
            f"repodata/{type}.xml.gz",
            Checksum("sha256", sha256(b"compressed" + plain)),
            Checksum("sha256", sha256(plain)),
            open_size=len(plain),
            timestamp=timestamp,
        )
        for type, plain in content.items()
    )


def write_tree(objects, content, repomd=None, cut=None):
    """Store {type: plain bytes} and return the tree's id. `cut(type, plain)` makes the shards."""

    def folder(blobs, folders):
        ids = [(b"100644", name, objects.write("blob", data)) for name, data in blobs.items()]
        ids += [(b"40000", name, id) for name, id in folders.items()]
        lines = (b"%s %s\0%s" % (mode, name.encode(), bytes.fromhex(id)) for mode, name, id in ids)
        return objects.write("tree", b"".join(lines))

    folders = {}
    for type, plain in content.items():
        pieces = cut(type, plain) if cut else [each.data for each in shards.split(type, [plain])]
        named = {str(number): piece for number, piece in enumerate(pieces)}
        folders[type] = folder({**named, ".order": render_order(OPEN, named)}, {})
    return folder({".gitmeta": FORMAT_TEXT, "repomd.xml": repomd or repomd_of(content)}, folders)


def snapshot_of(objects, content):
    return SnapshotTree(objects.read, write_tree(objects, content))

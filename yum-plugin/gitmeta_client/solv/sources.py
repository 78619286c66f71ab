"""Where the patcher gets the old and the new XML. It reads only what a checksum has vouched for."""

import os
from typing import BinaryIO, Optional

from gitmeta_client.cache.objects import LooseObjects
from gitmeta_client.solv.changes import Shards
from gitmeta_client.solv.seals import Unpatchable
from gitmeta_format.checksum import Digest
from gitmeta_format.compression import frames
from gitmeta_format.outline import outline
from gitmeta_format.repomd import Record
from gitmeta_format.tree import SnapshotTree


def in_frames(file: BinaryIO) -> Optional[Shards]:
    """Open a file that gitmeta wrote as zstd frames. Any other gives None."""
    listed = list(frames.list_frames(file.fileno()))
    if not listed or listed[-1].offset + listed[-1].length != os.fstat(file.fileno()).st_size:
        return None
    by_id = {frame.blob_id: frame for frame in listed}

    def read(blob_id: str) -> bytes:
        frame = by_id[blob_id]
        return frames.open_frame(os.pread(file.fileno(), frame.length, frame.offset))

    return Shards([(frame.blob_id, frame.outline) for frame in listed], read)


def in_store(objects: LooseObjects, tree: Optional[str], record: Record) -> Shards:
    """Read the whole file once, since a store may hold types that no pull has verified."""
    expected = record.open_checksum or record.checksum
    digest, outlines = Digest(expected.kind), []
    for _, blob_id in SnapshotTree(objects.read, tree).file(record.type).shards if tree else ():
        xml = objects.read(blob_id, "blob")
        digest.update(xml)
        outlines.append((blob_id, outline(record.type, xml)))
    if digest.checksum != expected:
        raise Unpatchable("the store does not hold the XML that the cache was built from")
    return Shards(outlines, lambda blob_id: objects.read(blob_id, "blob"))

"""Where the patcher gets the old and the new XML. It reads only what a checksum has vouched for."""

import os
from typing import BinaryIO, Optional

from gitmeta_client.solv.changes import Shards
from gitmeta_client.solv.job import Allowed, Job, Unpatchable
from gitmeta_format.compression import frames
from gitmeta_format.outline import outline


def open_allowed(allowed: Allowed) -> BinaryIO:
    try:
        return allowed.draft.open("rb")
    except FileNotFoundError:
        return allowed.final.open("rb")


def new_shards(file: BinaryIO) -> Shards:
    shards = _in_frames(file.fileno())
    if shards is None:
        raise Unpatchable("the XML was not written as zstd frames")
    return shards


def old_shards(job: Job, type: str) -> Shards:
    """Find the XML that a cache was built from, in gitmeta's own file or else in the store."""
    xml = job.targets[type].xml
    return (None if xml is None else _in_frames(xml)) or _in_store(job, type)


def _in_frames(descriptor: int) -> Optional[Shards]:
    listed = list(frames.list_frames(descriptor))
    if not listed or listed[-1].offset + listed[-1].length != os.fstat(descriptor).st_size:
        return None
    by_id = {frame.blob_id: frame for frame in listed}

    def read(blob_id: str) -> bytes:
        frame = by_id[blob_id]
        return frames.open_frame(os.pread(descriptor, frame.length, frame.offset))

    return Shards([(frame.blob_id, frame.outline) for frame in listed], read)


def _in_store(job: Job, type: str) -> Shards:
    """Read the whole file once, since a store may hold types that no pull has verified."""
    # These are slow to import, and needed only after dnf's own download.
    from gitmeta_client.cache.objects import LooseObjects
    from gitmeta_format.checksum import Checksum, Digest
    from gitmeta_format.tree import SnapshotTree

    if job.old_tree is None:
        raise Unpatchable("the store does not hold the XML that the cache was built from")
    objects, expected = LooseObjects(job.store), Checksum(*job.targets[type].xml_checksum)
    digest, outlines = Digest(expected.kind), []
    for _, blob_id in SnapshotTree(objects.read, job.old_tree).file(type).shards:
        xml = objects.read(blob_id, "blob")
        digest.update(xml)
        outlines.append((blob_id, outline(type, xml)))
    if digest.checksum != expected:
        raise Unpatchable("the store does not hold the XML that the cache was built from")
    return Shards(outlines, lambda blob_id: objects.read(blob_id, "blob"))

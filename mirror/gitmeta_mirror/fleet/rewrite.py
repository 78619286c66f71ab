"""Making a curated snapshot: the base's files with whole records of upstream's added and removed.

No record is altered. Only the shards that gain or lose one change, so the deltas stay small.
"""

import itertools
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator

from gitmeta_format import shards
from gitmeta_format import tree as layout
from gitmeta_format.checksum import Digest, sha256
from gitmeta_format.errors import BadData
from gitmeta_format.repomd import Record, render_repomd
from gitmeta_mirror.data import Data
from gitmeta_mirror.fleet.curation import Curation
from gitmeta_mirror.repos.signing import read_key, sign
from gitmeta_mirror.rpm.pieces import (
    PACKAGE_TYPES,
    Piece,
    as_xml,
    bare_record,
    read_pieces,
    record_key,
    record_name,
)
from gitmeta_mirror.rpm.records import changed_records
from gitmeta_mirror.solver.catalogue import Rpm
from gitmeta_mirror.store.curated import commit_curated, upstream_of
from gitmeta_mirror.store.release import Channel, Release, Snapshot

_NO_ADVISORIES = Piece("_head", b'<?xml version="1.0" encoding="UTF-8"?>\n<updates>\n</updates>\n')
_FEW_NAMES = 20  # up to here, searching a shard for each is quicker than cutting it into records
_COUNT = re.compile(rb"""(\spackages=["'])[0-9]*""")
_EMPTY_ROOT = re.compile(rb"<([\w:-]+)([^<>]*)/>\s*\Z")


def write_curated(
    data: Data,
    channel: Channel,
    base: Snapshot,
    curation: Curation,
    summary: str,
    current: Snapshot | None,
) -> Snapshot:
    """Commit one channel's part of a curation, unless `current` is the very same.

    Equal arguments give an equal id. No ref names it yet, so the caller holds `writing`.
    """
    release, name = channel.release, channel.name.channel
    tree = curation.catalogue.base[name]
    count = sum(curation.has(rpm) for rpm in curation.catalogue.rpms if rpm.channel == name)
    records = {type: tree.repomd.records[type] for type in tree.types}
    folders = {type: tree.folder_id(type) or "" for type in tree.types}
    key = data.settings.server.signing_key
    for type, pieces in _changed_files(curation, name, count):
        folders[type], records[type] = store_type(release, type, pieces, tree.repomd.timestamp)
    repomd = render_repomd(records.values(), like=tree.repomd)
    if (
        current
        and current.repomd == sha256(repomd)
        and upstream_of(channel, current) == upstream_of(channel, base)
        and bool(channel.tree(current).signature) == bool(key)
    ):
        return current
    signature = own_signature(data, repomd)
    tree_id = release.write_snapshot_tree(repomd, folders, signature, tree.installer_files)
    return commit_curated(channel, base, tree_id, sha256(repomd), count, summary)


def own_signature(data: Data, repomd: bytes) -> bytes | None:
    """The server's signature for a curated snapshot, if it has a key."""
    key = data.settings.server.signing_key
    return sign(repomd, read_key(key), repeatable=True).signature if key else None


def _changed_files(
    curation: Curation, channel: str, count: int
) -> Iterator[tuple[str, Iterable[Piece]]]:
    base, donor = curation.catalogue.base[channel], curation.catalogue.donor.get(channel)
    items = [item for item in (*curation.added, *curation.removed) if item.channel == channel]
    changes = [item for item in items if isinstance(item, Rpm)]
    for rpm in (rpm for rpm in changes if not rpm.pkgid):
        raise BadData(f"primary of {channel} gives no usable checksum for {rpm}")
    come = {rpm.pkgid for rpm in changes if rpm in curation.added}
    names = {as_xml(rpm.name) for rpm in changes}
    for type in (type for type in PACKAGE_TYPES if changes and base.folder_id(type)):
        differing = changed_records(base, donor, type) if donor and come else ()
        theirs = ((record_key(type, record), record) for new, record in differing if new)
        new = {key: bare_record(type, record) for key, record in theirs if key in come}
        drop = {rpm.pkgid for rpm in changes if rpm in curation.removed} | new.keys()
        edited = _edited(type, read_pieces(base, type), names, drop, new.values())
        yield type, recounted(edited, count)
    if advisories := curation.advisories[channel]:
        ids = {record_key("updateinfo", record) for record in advisories}
        pieces = read_pieces(base, "updateinfo")
        whole = itertools.chain([next(pieces, _NO_ADVISORIES)], pieces)
        yield (
            "updateinfo",
            _edited("updateinfo", whole, {id.encode() for id in ids}, ids, advisories),
        )
    if len(items) > len(changes):
        new_modules = (m for m in curation.catalogue.donor_modules if m in curation.added)
        modules = (*curation.catalogue.base_modules, *dict.fromkeys(new_modules))
        texts = (m.text for m in modules if m.channel == channel and curation.has(m))
        yield "modules", module_pieces(texts)


def module_pieces(documents: Iterable[bytes]) -> Iterator[Piece]:
    """A modules.yaml of these documents."""
    started = (text if text.startswith(b"---") else b"---\n" + text for text in documents)
    cut = shards.split("modules", (text.rstrip(b"\n") + b"\n" for text in started))
    return (Piece(shard.name, shard.data) for shard in cut)


def _edited(
    type: str,
    pieces: Iterable[Piece],
    names: Collection[bytes],
    drop: Collection[str],
    add: Iterable[bytes],
) -> Iterator[Piece]:
    """Drop the records with the keys `drop`, and add others. `names` are the names of all those.

    Each new record goes beside one of its name, for the smallest delta, or else at the end.
    """
    waiting = defaultdict(list)
    for record in add:
        waiting[record_name(type, record)].append(record)
    for piece, following in itertools.pairwise(itertools.chain(pieces, [None])):
        assert piece
        if following and len(names) <= _FEW_NAMES and not any(name in piece.data for name in names):
            yield piece
            continue
        body, footer = (piece.data, b"") if following else _split_footer(piece.data)
        records = shards.records(type, body)
        parts = [body[: len(body) - sum(map(len, records))]]
        for name, same in itertools.groupby(records, lambda record: record_name(type, record)):
            parts += (record for record in same if record_key(type, record) not in drop)
            parts += waiting.pop(name, ())
        if not following:
            parts += (*itertools.chain.from_iterable(waiting.values()), footer)
        edited = b"".join(parts)
        yield piece if edited == piece.data else Piece(piece.name, edited)


def _split_footer(data: bytes) -> tuple[bytes, bytes]:
    if b"</" not in data:
        data = _EMPTY_ROOT.sub(rb"<\1\2>\n</\1>\n", data)
    body, mark, rest = data.rpartition(b"</")
    return body, mark + rest


def recounted(pieces: Iterator[Piece], count: int) -> Iterator[Piece]:
    """Have the root element state this number of packages."""
    for head in itertools.islice(pieces, 1):
        yield Piece(head.name, _COUNT.sub(rb"\g<1>%d" % count, head.data, count=1))
    yield from pieces


def store_type(
    release: Release, type: str, pieces: Iterable[Piece], time: int
) -> tuple[str, Record]:
    """Write a type's folder. Its record describes the plain file, as no compressed one exists."""
    digest, blobs = Digest("sha256"), {}
    for piece in pieces:
        digest.update(piece.data)
        for at in range(0, len(piece.data), shards.MAX_SHARD_BYTES):
            name = f"{at // shards.MAX_SHARD_BYTES}+{piece.name}" if at else piece.name
            part = piece.data[at : at + shards.MAX_SHARD_BYTES]
            blobs[name] = piece.blob or release.write_blob(part)
    order = release.write_blob(layout.render_order(layout.OPEN, blobs))
    suffix = "yaml" if type == "modules" else "xml"
    record = Record(
        type,
        href=f"repodata/{type}.{suffix}",
        checksum=digest.checksum,
        open_checksum=digest.checksum,
        open_size=digest.size,
        timestamp=time,
    )
    return release.write_tree({layout.ORDER_FILE: order, **blobs}, {}), record

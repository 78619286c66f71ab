"""Generating the repodata of a time-travel baseurl. Equal input gives equal files."""

import codecs
import gzip
import logging
import lzma
import re
import tempfile
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from gitmeta_format import files, shards
from gitmeta_format.checksum import Digest
from gitmeta_format.compression.reading import decompressed
from gitmeta_format.errors import BadData
from gitmeta_format.locations import relocate
from gitmeta_format.repodata import RepodataWriter
from gitmeta_format.repomd import Record, Repomd, parse_repomd, render_repomd
from gitmeta_format.served import GZIP_LEVEL, Note, add_note
from gitmeta_format.text import printable
from gitmeta_format.tree import REPOMD_FILE, SIGNATURE_FILE, SnapshotTree, can_open
from gitmeta_mirror.repos.signing import sign
from gitmeta_mirror.rpm.programs import run_program

KEY_FILE = "repomd.xml.key"  # where zypper looks for it

_LEFT_OUT = ("prestodelta", "deltainfo")  # they list files that primary does not, and so no path
_XZ_TYPES = ("primary", "filelists", "updateinfo")
_DATABASES = ("primary", "filelists", "other")
# Without this, yum 3 passes a database over.
_DATABASE_START = re.compile(rb'<data type="(?:primary|filelists|other)_db">')
_DATABASE_VERSION = b"<database_version>10</database_version>"
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Recipe:
    prefix: str  # put before each file's name in repomd.xml
    yum3: bool  # add sqlite databases, and compress with nothing but gzip
    relocated: tuple[str, ...]  # see `locations`
    secret_key: bytes | None
    small: bool = False  # use xz for the XML, which is too slow for all but a slice
    snapshot: str = ""  # the SHA-256 by which a plugin can ask for deltas instead, if it can


def generate(tree: SnapshotTree, folder: Path, recipe: Recipe) -> None:
    """Fill `folder`. What another snapshot left there spares compressing the same shards again."""
    with RepodataWriter(folder, tree, 1 if recipe.small else GZIP_LEVEL) as writer:
        writer.add(type for type in tree.types if type not in _LEFT_OUT)
        writer.finish()
    written = parse_repomd(writer.repomd).records
    records = {type: _with_strong_open_checksum(folder, each) for type, each in written.items()}
    if relocated := recipe.relocated:
        primary = shards.split("primary", decompressed(_path(folder, records["primary"])))
        chunks = (relocate(shard.data, relocated) for shard in primary)
        records["primary"] = _replace(folder, records["primary"], chunks)
    for type in records.keys() & _XZ_TYPES if recipe.small else ():
        content = decompressed(_path(folder, records[type]))
        records[type] = _replace(folder, records[type], content, "xz")
    if recipe.yum3:
        records = _for_yum3(folder, records, tree.repomd)
    listed = (
        record._replace(href=f"repodata/{recipe.prefix}{_path(folder, record).name}")
        for record in records.values()
    )
    repomd = render_repomd(listed, like=tree.repomd)
    if recipe.snapshot:
        repomd = add_note(repomd, Note(recipe.snapshot, recipe.relocated))
    repomd = _DATABASE_START.sub(lambda start: start[0] + _DATABASE_VERSION, repomd)
    files.write_file(folder / REPOMD_FILE, repomd)
    if recipe.secret_key is not None:
        signed = sign(repomd, recipe.secret_key)
        files.write_file(folder / SIGNATURE_FILE, signed.signature)
        files.write_file(folder / KEY_FILE, signed.public_key)


def _path(folder: Path, record: Record) -> Path:
    return folder / record.href.removeprefix("repodata/")


def _with_strong_open_checksum(folder: Path, record: Record) -> Record:
    """Give a record a strong checksum of its content.

    A plugin checks the content alone, and upstream may have given only a SHA-1 for that.
    """
    if record.open_checksum is None or can_open(record):
        return record
    opened = Digest(record.checksum.kind)
    for chunk in decompressed(_path(folder, record)):
        opened.update(chunk)
    return record._replace(open_checksum=opened.checksum)


def _for_yum3(folder: Path, records: dict[str, Record], repomd: Repomd) -> dict[str, Record]:
    found = {}
    for type, record in records.items():
        found[type] = record
        if record.href.endswith((".zst", ".xz", ".bz2")):
            found[type] = _replace(folder, record, decompressed(_path(folder, record)))
        if type in _DATABASES and (database := _database(folder, found[type], repomd)):
            found[database.type] = database
    if "group" in found and found["group"].href.endswith(".gz"):
        found["group_gz"] = found["group"]._replace(type="group_gz")
    return found


def _database(folder: Path, source: Record, repomd: Repomd) -> Record | None:
    """Make a type's sqlite database. If its XML is malformed, yum 3 must read that itself."""
    with tempfile.TemporaryDirectory(prefix=files.TEMPORARY_PREFIX, dir=folder) as scratch:
        # A repository of this one file, so that a fault in another type does not cost its database.
        (repodata := Path(scratch, "repodata")).mkdir()
        with (repodata / "in.xml").open("w", encoding="utf-8") as file:
            chunks = decompressed(_path(folder, source))
            file.writelines(codecs.iterdecode(chunks, "utf-8", "replace"))  # as dnf reads Latin-1
        (repodata / "empty.xml").write_text("<metadata/>")  # the program insists on a primary
        listed = {"primary": source._replace(type="primary", href="repodata/empty.xml")}
        listed[source.type] = source._replace(href="repodata/in.xml")
        (repodata / REPOMD_FILE).write_bytes(render_repomd(listed.values(), like=repomd))
        try:
            run_program("sqliterepo_c", "--compress-type=gz", scratch)
        except BadData as error:
            _log.warning("yum 3 gets no database of %s: %s", source.type, printable(error))
            return None
        (database,) = repodata.glob(f"*{source.type}.sqlite.gz")
        record = source._replace(type=f"{source.type}_db")
        return _write(folder, record, ".sqlite", decompressed(database))


def _replace(folder: Path, old: Record, chunks: Iterable[bytes], kind: str = "gz") -> Record:
    new = _write(folder, old, "".join(Path(old.href).suffixes[:-1]), chunks, kind)
    if new.href != old.href:
        _path(folder, old).unlink()
    return new


def _write(
    folder: Path, record: Record, suffix: str, chunks: Iterable[bytes], kind: str = "gz"
) -> Record:
    opened, written = Digest("sha256"), Digest("sha256")
    with files.temporary(folder) as draft:
        with draft.open("wb") as file, _compressing(file, kind) as packed:
            packed.writelines(opened.watch(chunks))
        for chunk in files.read_chunks(draft):
            written.update(chunk)
        name = f"{written.checksum.digest}-{record.type}{suffix}.{kind}"
        draft.replace(folder / name)
    return record._replace(
        href=f"repodata/{name}",
        checksum=written.checksum,
        size=written.size,
        open_checksum=opened.checksum,
        open_size=opened.size,
    )


def _compressing(file: BinaryIO, kind: str) -> lzma.LZMAFile | gzip.GzipFile:
    if kind == "xz":
        return lzma.LZMAFile(file, "wb", preset=1)
    return gzip.GzipFile("", "wb", GZIP_LEVEL, file, 0)

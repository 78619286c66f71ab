"""Writing repodata, compressed at the levels that createrepo_c uses."""

import bz2
import lzma
import zlib
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Protocol

import pyzstd

from gitmeta_bench.series import Snapshot
from gitmeta_format import files
from gitmeta_format.checksum import Digest
from gitmeta_format.repomd import REPOMD_PATH, Record, render_repomd


class _Compressor(Protocol):
    def compress(self, data: bytes, /) -> bytes: ...
    def flush(self) -> bytes: ...


_COMPRESSORS: dict[str, Callable[[], _Compressor]] = {
    ".gz": lambda: zlib.compressobj(6, wbits=31),
    ".xz": lambda: lzma.LZMACompressor(preset=5),
    ".bz2": lambda: bz2.BZ2Compressor(5),
    ".zst": lambda: pyzstd.ZstdCompressor(10),
}


def suffix_like(record: Record) -> str:
    """The suffix that makes `write_file` compress as this file is, such as `.xml.gz`."""
    return "".join(Path(record.href).suffixes[-2:])


def write_file(
    folder: Path, type: str, suffix: str, chunks: Iterable[bytes], timestamp: int
) -> Record:
    """Write one metadata file into FOLDER/repodata, compressed as `suffix` says."""
    draft = folder / "repodata" / f"{type}{suffix}"
    draft.parent.mkdir(parents=True, exist_ok=True)
    opened, written = Digest("sha256"), Digest("sha256")
    chunks = opened.watch(chunks)
    if draft.suffix in _COMPRESSORS:
        chunks = _compressed(chunks, _COMPRESSORS[draft.suffix]())
    with draft.open("wb") as file:
        file.writelines(written.watch(chunks))
    href = f"repodata/{written.checksum.digest}-{draft.name}"
    draft.replace(folder / href)
    return Record(
        type, href, written.checksum, opened.checksum, written.size, opened.size, timestamp
    )


def write_repomd(folder: Path, records: Iterable[Record]) -> Snapshot:
    files.write_file(folder / REPOMD_PATH, render_repomd(records))
    return Snapshot(folder)


def _compressed(chunks: Iterable[bytes], compressor: _Compressor) -> Iterable[bytes]:
    yield from map(compressor.compress, chunks)
    yield compressor.flush()

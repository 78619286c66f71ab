"""Reading a metadata file in any compression that dnf reads."""

import bz2
import gzip
import io
import lzma
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path

import pyzstd

from gitmeta_format.errors import BadData
from gitmeta_format.limits import CHUNK_BYTES


def _open_zstd(path: Path) -> io.BufferedIOBase:
    # `zstd --long` writes windows that a decoder refuses by default.
    return pyzstd.ZstdFile(path, level_or_option={pyzstd.DParameter.windowLogMax: 31})


# File names lie about compression, and so does Content-Encoding; the first bytes do not.
_OPENERS: dict[bytes, Callable[[Path], io.BufferedIOBase]] = {
    b"\x1f\x8b": gzip.GzipFile,
    b"\xfd7zXZ\0": lzma.LZMAFile,
    b"BZh": bz2.BZ2File,
    b"\x28\xb5\x2f\xfd": _open_zstd,
    # A zstd file may start with any of 16 kinds of skippable frame, as those of pzstd do.
    **{bytes([0x50 + kind]) + b"\x2a\x4d\x18": _open_zstd for kind in range(16)},
}


def is_compressed(start: bytes) -> bool:
    return start.startswith(tuple(_OPENERS))


def first_bytes(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(1024)


def decompressed(path: Path, what: str = "") -> Iterator[bytes]:
    start = first_bytes(path)
    opener = next((opener for magic, opener in _OPENERS.items() if start.startswith(magic)), None)
    with opener(path) if opener else path.open("rb") as file:
        try:
            while chunk := file.read(CHUNK_BYTES):
                yield chunk
        except EOFError as error:
            raise BadData(f"{what or path} is truncated: {error}") from error
        except (OSError, zlib.error, lzma.LZMAError, pyzstd.ZstdError) as error:
            raise BadData(f"{what or path} cannot be decompressed: {error}") from error

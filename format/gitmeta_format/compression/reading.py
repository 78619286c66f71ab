"""Reading a metadata file in any compression that dnf reads, on the server and on the client."""

import bz2
import gzip
import lzma
import zlib
from pathlib import Path
from typing import Any, Callable, Dict, Iterator

from gitmeta_format import files
from gitmeta_format.compression import zchunk, zstd
from gitmeta_format.errors import BadData
from gitmeta_format.limits import CHUNK_BYTES

_Reader = Callable[[Path], Iterator[bytes]]


def _reader(open_file: Callable[[str], Any]) -> _Reader:
    def read(path: Path) -> Iterator[bytes]:
        with open_file(str(path)) as file:
            yield from iter(lambda: file.read(CHUNK_BYTES), b"")

    return read


# File names lie about compression, and so does Content-Encoding; the first bytes do not.
_READERS: Dict[bytes, _Reader] = {
    b"\x1f\x8b": _reader(gzip.GzipFile),
    b"\xfd7zXZ\0": _reader(lzma.LZMAFile),
    b"BZh": _reader(bz2.BZ2File),
    zchunk.MAGIC: zchunk.decompressed,
    **dict.fromkeys(zstd.STARTS, lambda path: zstd.decompress_stream(files.read_chunks(path))),
}


def first_bytes(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(1024)


def is_compressed(start: bytes) -> bool:
    return start.startswith(tuple(_READERS))


def decompressed(path: Path, what: str = "") -> Iterator[bytes]:
    """Yield a file's content. If it is damaged, raise BadData and call the file `what`."""
    start = first_bytes(path)
    readers = (read for magic, read in _READERS.items() if start.startswith(magic))
    try:
        yield from next(readers, files.read_chunks)(path)
    except EOFError as error:
        raise BadData(f"{what or path} is truncated: {error}") from None
    except (OSError, zlib.error, lzma.LZMAError, BadData) as error:
        raise BadData(f"{what or path} cannot be decompressed: {error}") from None

"""Reading a cached metadata file in any compression that dnf downloads."""

import bz2
import ctypes
import gzip
import lzma
import zlib
from ctypes import byref, c_bool, c_int, c_size_t, c_ssize_t, c_void_p
from pathlib import Path
from typing import Any, Callable, Dict, Iterator

from gitmeta_format import files
from gitmeta_format.compression import zstd
from gitmeta_format.errors import BadData
from gitmeta_format.limits import CHUNK_BYTES

_ZCHUNK_MAGIC = b"\0ZCK1"
_ZSTD_MAGICS = zstd.MAGIC, b"\x50\x2a\x4d\x18"  # gitmeta's own files open with a skippable frame
_OPENERS: Dict[bytes, Callable[[str], Any]] = {
    b"\x1f\x8b": gzip.GzipFile,
    b"\xfd7zXZ\0": lzma.LZMAFile,
    b"BZh": bz2.BZ2File,
}


def is_compressed(path: Path) -> bool:
    return _start(path).startswith((*_OPENERS, *_ZSTD_MAGICS, _ZCHUNK_MAGIC))


def decompressed(path: Path) -> Iterator[bytes]:
    """Yield a file's content, whatever its name says. Raises BadData if it is damaged."""
    start = _start(path)
    if start.startswith(_ZSTD_MAGICS):
        return zstd.decompress_stream(files.read_chunks(path))
    if start.startswith(_ZCHUNK_MAGIC):
        return _read_zchunk(path)
    for magic, opener in _OPENERS.items():
        if start.startswith(magic):
            return _read(opener, path)
    return files.read_chunks(path)


def _start(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(8)


def _read(opener: Callable[[str], Any], path: Path) -> Iterator[bytes]:
    try:
        with opener(str(path)) as file:
            yield from iter(lambda: file.read(CHUNK_BYTES), b"")
    except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
        raise BadData(f"{path.name} cannot be decompressed: {error}") from None


def _read_zchunk(path: Path) -> Iterator[bytes]:
    """A dnf that downloads zchunk files has libzck."""
    try:
        zck = ctypes.CDLL("libzck.so.1")
    except OSError:
        raise BadData(f"{path.name} cannot be read: libzck is not installed") from None
    zck.zck_create.restype, zck.zck_read.restype = c_void_p, c_ssize_t
    zck.zck_init_read.restype = c_bool
    context, room = c_void_p(zck.zck_create()), ctypes.create_string_buffer(CHUNK_BYTES)
    try:
        with path.open("rb") as file:
            size = 1 if zck.zck_init_read(context, c_int(file.fileno())) else -1
            while size > 0:
                size = zck.zck_read(context, room, c_size_t(CHUNK_BYTES))
                yield ctypes.string_at(room, max(size, 0))
    finally:
        zck.zck_free(byref(context))
    if size < 0:
        raise BadData(f"{path.name} is not a whole zchunk file")

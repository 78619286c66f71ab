"""Streamed zstd compression, which gives other bytes than compressing all at once."""

import ctypes
from ctypes import byref, c_char_p, c_int, c_size_t, c_ulonglong, c_void_p
from typing import Any, Iterable, Iterator, Optional

from gitmeta_format.compression import zstd
from gitmeta_format.limits import CHUNK_BYTES

_LEVEL, _CHECKSUM, _WORKERS = 100, 201, 400  # ZSTD_cParameter
_CONTINUE, _END = 0, 2  # ZSTD_EndDirective


class _Buffer(ctypes.Structure):
    _fields_ = [("data", c_char_p), ("size", c_size_t), ("position", c_size_t)]


def version() -> int:
    """Return libzstd's version number, or 0 if this machine lacks the library."""
    return int(zstd.library().ZSTD_versionNumber()) if zstd.available() else 0


def compress(
    chunks: Iterable[bytes], size: Optional[int], level: int, has_checksum: bool, is_threaded: bool
) -> Iterator[bytes]:
    """Yield one frame. It states `size`, if that is given."""
    context = c_void_p(_call("ZSTD_createCCtx", result=c_void_p))
    room = ctypes.create_string_buffer(CHUNK_BYTES)

    def feed(data: bytes, directive: int) -> Iterator[bytes]:
        source, is_busy = _Buffer(data, len(data), 0), True
        while is_busy:
            target = _Buffer(ctypes.cast(room, c_char_p), len(room), 0)
            arguments = context, byref(target), byref(source), c_int(directive)
            held_back = zstd.checked(_call("ZSTD_compressStream2", *arguments))
            is_busy = held_back > 0 if directive == _END else source.position < source.size
            yield ctypes.string_at(room, target.position)

    try:
        for key, value in ((_LEVEL, level), (_CHECKSUM, has_checksum), (_WORKERS, is_threaded)):
            # A library built without threads refuses the last; the checksum then decides.
            _call("ZSTD_CCtx_setParameter", context, c_int(key), c_int(value))
        if size is not None:
            _call("ZSTD_CCtx_setPledgedSrcSize", context, c_ulonglong(size))
        for chunk in chunks:
            yield from feed(chunk, _CONTINUE)
        yield from feed(b"", _END)
    finally:
        _call("ZSTD_freeCCtx", context)


def _call(name: str, *arguments: Any, result: Any = c_size_t) -> int:
    function = zstd.library()[name]
    function.restype = result
    return int(function(*arguments))

"""Zstandard, through the libzstd that rpm and libsolv need anyway.

Ask `available` first. The library runs without Python's global lock, so threads work in parallel.
"""

import contextlib
import ctypes
import functools
from ctypes import byref, c_char_p, c_int, c_size_t, c_uint, c_ulonglong, c_void_p
from typing import Callable, Iterable, Iterator, Optional

from gitmeta_format.errors import BadData
from gitmeta_format.limits import CHUNK_BYTES

MAGIC = b"\x28\xb5\x2f\xfd"
# A file may also start with any of 16 kinds of skippable frame, as pzstd's and gitmeta's do.
STARTS = (MAGIC, *(bytes([0x50 + kind]) + b"\x2a\x4d\x18" for kind in range(16)))

_WINDOW_LOG_MAX = 100  # ZSTD_dParameter
_LEVEL, _CHECKSUM, _WORKERS = 100, 201, 400  # ZSTD_cParameter
_CONTINUE, _END = 0, 2  # ZSTD_EndDirective

# Python's way for C code to get a bytes object to fill. It saves clearing and copying a buffer.
_new_bytes: Callable[[None, int], bytes] = ctypes.PYFUNCTYPE(
    ctypes.py_object, c_char_p, ctypes.c_ssize_t
)(("PyBytes_FromStringAndSize", ctypes.pythonapi))


class _Buffer(ctypes.Structure):
    """ZSTD_inBuffer and ZSTD_outBuffer, which have the same layout."""

    _fields_ = [("data", c_char_p), ("size", c_size_t), ("position", c_size_t)]


_SIGNATURES = {
    "ZSTD_isError": (c_uint, [c_size_t]),
    "ZSTD_getErrorName": (c_char_p, [c_size_t]),
    "ZSTD_compressBound": (c_size_t, [c_size_t]),
    "ZSTD_compress": (c_size_t, [c_void_p, c_size_t, c_char_p, c_size_t, c_int]),
    "ZSTD_getFrameContentSize": (c_ulonglong, [c_char_p, c_size_t]),
    "ZSTD_decompress": (c_size_t, [c_void_p, c_size_t, c_char_p, c_size_t]),
    "ZSTD_createDCtx": (c_void_p, []),
    "ZSTD_freeDCtx": (c_size_t, [c_void_p]),
    "ZSTD_DCtx_setParameter": (c_size_t, [c_void_p, c_int, c_int]),
    "ZSTD_DCtx_loadDictionary": (c_size_t, [c_void_p, c_char_p, c_size_t]),
    "ZSTD_decompressStream": (c_size_t, [c_void_p, c_void_p, c_void_p]),
    "ZSTD_createCCtx": (c_void_p, []),
    "ZSTD_freeCCtx": (c_size_t, [c_void_p]),
    "ZSTD_CCtx_setParameter": (c_size_t, [c_void_p, c_int, c_int]),
    "ZSTD_CCtx_setPledgedSrcSize": (c_size_t, [c_void_p, c_ulonglong]),
    "ZSTD_compressStream2": (c_size_t, [c_void_p, c_void_p, c_void_p, c_int]),
}


@functools.lru_cache(maxsize=None)
def _load() -> Optional[ctypes.CDLL]:
    with contextlib.suppress(OSError, AttributeError):
        loaded = ctypes.CDLL("libzstd.so.1")
        for name, (result, arguments) in _SIGNATURES.items():
            function = getattr(loaded, name)
            function.restype, function.argtypes = result, arguments
        return loaded
    return None


def available() -> bool:
    """Whether this machine has libzstd 1.4 or later."""
    return _load() is not None


def version() -> int:
    """Return libzstd's version number, or 0 if this machine lacks the library."""
    return int(_library().ZSTD_versionNumber()) if available() else 0


def _library() -> ctypes.CDLL:
    loaded = _load()
    if loaded is None:
        raise BadData("zstd data cannot be used: libzstd 1.4 or later is not installed")
    return loaded


def _checked(result: int) -> int:
    """Return a size that libzstd returned, or raise the error that it stands for."""
    if _library().ZSTD_isError(result):
        raise BadData(f"zstd: {_library().ZSTD_getErrorName(result).decode()}")
    return result


def compress(data: bytes, level: int) -> bytes:
    """Return one frame, which states the size of its content."""
    room = _new_bytes(None, _library().ZSTD_compressBound(len(data)))
    return room[: _checked(_library().ZSTD_compress(room, len(room), data, len(data), level))]


def decompress(frame: bytes, limit: int) -> bytes:
    """Return the content of one frame that `compress` made, if it has at most `limit` bytes."""
    size = _library().ZSTD_getFrameContentSize(frame, len(frame))
    if size > limit:  # the codes for "unknown" and "not a frame" are the largest numbers
        raise BadData(f"zstd: the frame is damaged, or holds more than {limit:,} bytes")
    content = _new_bytes(None, size)
    return content[: _checked(_library().ZSTD_decompress(content, size, frame, len(frame)))]


def compress_stream(
    chunks: Iterable[bytes], size: Optional[int], level: int, has_checksum: bool, is_threaded: bool
) -> Iterator[bytes]:
    """Yield one frame, which states `size` if that is given. Its bytes differ from `compress`'s."""
    zstd = _library()
    context = zstd.ZSTD_createCCtx()

    def feed(data: bytes, directive: int) -> Iterator[bytes]:
        source, is_busy = _Buffer(data, len(data), 0), True
        while is_busy:
            room = _new_bytes(None, CHUNK_BYTES)
            target = _Buffer(room, len(room), 0)
            arguments = context, byref(target), byref(source), directive
            held_back = _checked(zstd.ZSTD_compressStream2(*arguments))
            is_busy = held_back > 0 if directive == _END else source.position < source.size
            yield room[: target.position]

    try:
        for key, value in ((_LEVEL, level), (_CHECKSUM, has_checksum), (_WORKERS, is_threaded)):
            zstd.ZSTD_CCtx_setParameter(context, key, value)  # a build may lack threads
        if size is not None:
            zstd.ZSTD_CCtx_setPledgedSrcSize(context, size)
        for chunk in chunks:
            yield from feed(chunk, _CONTINUE)
        yield from feed(b"", _END)
    finally:
        zstd.ZSTD_freeCCtx(context)


def decompress_stream(chunks: Iterable[bytes], dictionary: bytes = b"") -> Iterator[bytes]:
    """Decompress a file of any number of frames, in pieces of at most CHUNK_BYTES.

    Raises EOFError if it ends inside a frame, as the standard library's readers do.
    """
    zstd = _library()
    context = zstd.ZSTD_createDCtx()
    is_inside_frame = True
    try:
        zstd.ZSTD_DCtx_setParameter(context, _WINDOW_LOG_MAX, 31)  # as `zstd --long` needs
        _checked(zstd.ZSTD_DCtx_loadDictionary(context, dictionary, len(dictionary)))
        for chunk in chunks:
            source = _Buffer(chunk, len(chunk), 0)
            is_full = False
            while source.position < source.size or (is_full and is_inside_frame):
                room = _new_bytes(None, CHUNK_BYTES)
                target = _Buffer(room, len(room), 0)
                wanted = _checked(zstd.ZSTD_decompressStream(context, byref(target), byref(source)))
                is_inside_frame, is_full = wanted > 0, target.position == target.size
                if target.position:
                    yield room[: target.position]
    finally:
        zstd.ZSTD_freeDCtx(context)
    if is_inside_frame:
        raise EOFError("zstd: the data is cut short")

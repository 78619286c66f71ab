"""Writing .zck files with libzck, cut as Fedora cuts them.

The `zck` command can cut only at a fixed string, and Fedora cuts where the source RPM changes.
"""

import ctypes
import re
from collections.abc import Iterable, Iterator
from functools import cache
from itertools import groupby
from pathlib import Path

from gitmeta_bench.records import PACKAGE_TYPES, Piece, pieces, pkgid
from gitmeta_bench.series import Snapshot
from gitmeta_bench.tools import ToolError, run

TOOLS = ("zckdl", "zck_gen_zdict", "zstd")

_LEVEL = 10
_FEWEST_CHUNKS_TO_TRAIN_ON = 32
_COMP_DICT, _MANUAL_CHUNK, _ZSTD_COMP_LEVEL = 100, 101, 1000  # from zck.h
_SOURCE_RPM = re.compile(rb"sourcerpm>([^<]+)<")


class ZckWriter:
    """Each dictionary is trained on the first snapshot and then kept, as it is for a release."""

    def __init__(self) -> None:
        self._dictionaries: dict[str, bytes] = {}

    def write(self, snapshot: Snapshot, paths: dict[str, Path]) -> None:
        """Write each of these types of a snapshot to its path."""
        has_primary = "primary" in snapshot.repomd.records
        sources = source_rpms(snapshot.read("primary") if has_primary else [])
        for type, path in paths.items():
            if type not in PACKAGE_TYPES:
                write_zck(path, snapshot.read(type), cut=False)
                continue
            if type not in self._dictionaries:
                count = write_zck(path, by_source_rpm(snapshot.read(type), sources), cut=True)
                enough = count >= _FEWEST_CHUNKS_TO_TRAIN_ON
                self._dictionaries[type] = train_dictionary(path) if enough else b""
            chunks = by_source_rpm(snapshot.read(type), sources)
            write_zck(path, chunks, cut=True, dictionary=self._dictionaries[type])


@cache
def _library() -> ctypes.CDLL:
    library = ctypes.CDLL("libzck.so.1")
    context, size, number = ctypes.c_void_p, ctypes.c_ssize_t, ctypes.c_int
    for name, result, arguments in (
        ("create", context, []),
        ("init_write", ctypes.c_bool, [context, number]),
        ("set_ioption", ctypes.c_bool, [context, number, size]),
        ("set_soption", ctypes.c_bool, [context, number, ctypes.c_char_p, size]),
        ("write", size, [context, ctypes.c_char_p, size]),
        ("end_chunk", size, [context]),
        ("close", ctypes.c_bool, [context]),
        ("is_error", number, [context]),
        ("get_error", ctypes.c_char_p, [context]),
        ("free", None, [ctypes.POINTER(context)]),
    ):
        function = getattr(library, f"zck_{name}")
        function.restype, function.argtypes = result, arguments
    return library


def write_zck(path: Path, chunks: Iterable[bytes], *, cut: bool, dictionary: bytes = b"") -> int:
    """Write a .zck file, and return how many `chunks` there were.

    With `cut` each of them becomes a chunk of the file; otherwise libzck chooses the cuts.
    """
    library = _library()
    context = ctypes.c_void_p(library.zck_create())

    def call(name: str, *arguments: object) -> None:
        getattr(library, f"zck_{name}")(context, *arguments)
        if library.zck_is_error(context):
            raise ToolError(
                f"libzck cannot write {path}: {library.zck_get_error(context).decode()}"
            )

    count = 0
    try:
        with path.open("wb") as file:
            call("init_write", file.fileno())
            call("set_ioption", _ZSTD_COMP_LEVEL, _LEVEL)
            call("set_ioption", _MANUAL_CHUNK, cut)
            if dictionary:
                call("set_soption", _COMP_DICT, dictionary, len(dictionary))
            for chunk in chunks:
                count += 1
                call("write", chunk, len(chunk))
                if cut:
                    call("end_chunk")
            call("close")
    finally:
        library.zck_free(ctypes.byref(context))
    return count


def train_dictionary(path: Path) -> bytes:
    """A dictionary for files like this .zck file."""
    run(["zck_gen_zdict", path.name], cwd=path.parent)
    trained = path.with_suffix(".zdict")
    dictionary = trained.read_bytes()
    trained.unlink()
    return dictionary


def source_rpms(primary: Iterable[bytes]) -> dict[bytes, bytes]:
    """The source RPM of each pkgid."""
    return {
        pkgid(piece.data): match[1]
        for piece in pieces(primary, "package")
        if (match := _SOURCE_RPM.search(piece.data))
    }


def by_source_rpm(file: Iterable[bytes], sources: dict[bytes, bytes]) -> Iterator[bytes]:
    """The head, each run of packages from one source RPM, and the tail."""

    def source(piece: Piece) -> bytes | None:
        if not piece.is_record:
            return None
        package = pkgid(piece.data)
        return sources.get(package, package)

    for _, run_of_pieces in groupby(pieces(file, "package"), source):
        yield b"".join(piece.data for piece in run_of_pieces)

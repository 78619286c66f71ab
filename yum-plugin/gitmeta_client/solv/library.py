"""The few calls into libsolv that patching needs. Its structures stay opaque."""

import contextlib
import ctypes
import functools
import os
from ctypes import byref, c_char_p, c_int, c_size_t, c_void_p
from typing import Any, Callable, Dict, Iterable, Iterator, List, Optional, Tuple

from gitmeta_client.solv.layout import IN_RECORD
from gitmeta_client.solv.seals import Unpatchable

_REPOSITORY = -1  # SOLVID_META, which stands for the repository's own attributes
_MARK_KEY = b"pubkey:keyid"  # a name that every pool has already, and that no repodata uses
_FIRST_SOLVABLE = 2  # in a new pool
_LOCAL_POOL = 4  # REPO_LOCALPOOL
_FROM_REPOMD = b"distros expire keywords repoid repomd revision timestamp updates".split()

Checksums = List[Optional[bytes]]  # of packages, in hex

_KeyFilter = ctypes.CFUNCTYPE(c_int, c_void_p, c_void_p, c_void_p)
_SIGNATURES: Dict[str, Tuple[Any, List[Any]]] = {
    "fdopen": (c_void_p, [c_int, c_char_p]),
    "fmemopen": (c_void_p, [c_char_p, c_size_t, c_char_p]),
    "fclose": (c_int, [c_void_p]),
    "queue_free": (None, [c_void_p]),
    "pool_create": (c_void_p, []),
    "pool_free": (None, [c_void_p]),
    "pool_errstr": (c_char_p, [c_void_p]),
    "pool_str2id": (c_int, [c_void_p, c_char_p, c_int]),
    "repo_create": (c_void_p, [c_void_p, c_char_p]),
    "repo_add_solv": (c_int, [c_void_p, c_void_p, c_int]),
    "repo_add_rpmmd": (c_int, [c_void_p, c_void_p, c_char_p, c_int]),
    "repo_add_updateinfoxml": (c_int, [c_void_p, c_void_p, c_int]),
    "repo_add_repomdxml": (c_int, [c_void_p, c_void_p, c_int]),
    "repo_add_repodata": (c_void_p, [c_void_p, c_int]),
    "repo_id2repodata": (c_void_p, [c_void_p, c_int]),
    "repo_add_solvable": (c_int, [c_void_p]),
    "repo_free_solvable": (None, [c_void_p, c_int, c_int]),
    "repo_lookup_type": (c_int, [c_void_p, c_int, c_int]),
    "repo_lookup_checksum": (c_char_p, [c_void_p, c_int, c_int, c_void_p]),
    "repo_lookup_deparray": (c_int, [c_void_p, c_int, c_int, c_void_p, c_int]),
    "repo_set_deparray": (None, [c_void_p, c_int, c_int, c_void_p, c_int]),
    "repo_internalize": (None, [c_void_p]),
    "repo_empty": (None, [c_void_p, c_int]),
    "repowriter_create": (c_void_p, [c_void_p]),
    "repowriter_set_keyfilter": (None, [c_void_p, _KeyFilter, c_void_p]),
    "repowriter_write": (c_int, [c_void_p, c_void_p]),
    "repowriter_free": (c_void_p, [c_void_p]),
    "repodata_add_poolstr_array": (None, [c_void_p, c_int, c_int, c_char_p]),
    "repodata_unset": (None, [c_void_p, c_int, c_int]),
    "repodata_set_str": (None, [c_void_p, c_int, c_int, c_char_p]),
    "repodata_str2dir": (c_int, [c_void_p, c_char_p, c_int]),
    "repodata_localize_id": (c_int, [c_void_p, c_int, c_int]),
}


class _Queue(ctypes.Structure):
    """libsolv's list of ids."""

    _fields_ = [("elements", c_void_p), ("count", c_int), ("alloc", c_void_p), ("left", c_int)]


@functools.lru_cache(maxsize=None)
def _library() -> ctypes.CDLL:
    """Load libsolvext, through which libsolv and the C library are found too."""
    try:
        library = ctypes.CDLL("libsolvext.so.1")
        for name, (result, arguments) in _SIGNATURES.items():
            function = getattr(library, name)
            function.restype, function.argtypes = result, arguments
    except (OSError, AttributeError) as error:
        raise Unpatchable(f"libsolv cannot be used: {error}") from None
    return library


def version() -> str:
    """Return libsolv's version, or raise Unpatchable if it is missing or of an unknown series."""
    major, minor, patch = (
        c_int.in_dll(_library(), f"solv_version_{part}").value
        for part in ("major", "minor", "patch")
    )
    if (major, minor) != (0, 7):
        raise Unpatchable(f"libsolv {major}.{minor}.{patch} is unknown; patching needs 0.7")
    return f"{major}.{minor}.{patch}"


class SolvRepo:
    """One repository in a pool of its own. Use it in a `with` block."""

    def __init__(self) -> None:
        self._lib = _library()
        self._pool = self._lib.pool_create()
        self._repo = self._lib.repo_create(self._pool, b"patched")

    def __enter__(self) -> "SolvRepo":
        return self

    def __exit__(self, *_error: object) -> None:
        self._lib.pool_free(self._pool)

    def load(self, cache: int, keep_ids: bool = False) -> None:
        """Load a cache. With `keep_ids`, its strings keep the numbers that they have in it."""
        os.lseek(cache, 0, os.SEEK_SET)
        with self._stream(self._lib.fdopen(os.dup(cache), b"r")) as stream:
            self._check(self._lib.repo_add_solv(self._repo, stream, _LOCAL_POOL * keep_ids))

    def parse(self, type: str, xml: bytes, records: int = 0) -> None:
        """Add primary, updateinfo or repomd, as libdnf does. It must have so many `records`."""
        before = len(self.solvables())
        with self._stream(self._lib.fmemopen(xml, len(xml), b"r")) as stream:
            if type == "primary":
                self._check(self._lib.repo_add_rpmmd(self._repo, stream, None, 0))
            else:
                self._check(getattr(self._lib, f"repo_add_{type}xml")(self._repo, stream, 0))
        if len(self.solvables()) != before + records:
            raise Unpatchable("the XML has text that only looks like a record")

    def write(self, descriptor: int) -> None:
        """Write the bulky values in their records too: compressing pages takes most of the time."""
        writer = self._lib.repowriter_create(self._repo)
        in_record = _KeyFilter(lambda *_: IN_RECORD)
        self._lib.repowriter_set_keyfilter(writer, in_record, None)
        try:
            with self._stream(self._lib.fdopen(os.dup(descriptor), b"w")) as stream:
                self._check(self._lib.repowriter_write(writer, stream))
        finally:
            self._lib.repowriter_free(writer)

    def empty(self) -> None:
        """Drop all that the repository holds. The pool keeps its numbers."""
        self._lib.repo_empty(self._repo, 1)

    def remove(self, solvables: Iterable[int]) -> None:
        for solvable in solvables:
            self._lib.repo_free_solvable(self._repo, solvable, 0)

    def replace_repomd(self, repomd: bytes) -> None:
        """Make the repository's own attributes those of a fresh parse with this repomd.xml."""
        layer = self._lib.repo_add_repodata(self._repo, 0)
        for name in (*_FROM_REPOMD, b"addedfileprovides"):
            self._lib.repodata_unset(layer, _REPOSITORY, self.id(b"repository:" + name))
        # libsolv would pass over a layer that only deletes. `append_marks` replaces this value.
        self._lib.repodata_set_str(layer, _REPOSITORY, self.id(_MARK_KEY), b"")
        self._lib.repo_internalize(self._repo)
        self.parse("repomd", repomd)

    def id(self, text: bytes) -> int:
        return int(self._lib.pool_str2id(self._pool, text, 1))

    def solvables(self) -> range:
        """Return the numbers of the solvables, by seeing which one another gets."""
        probe: int = self._lib.repo_add_solvable(self._repo)
        self._lib.repo_free_solvable(self._repo, probe, 1)
        return range(_FIRST_SOLVABLE, probe)

    def checksums(self) -> Checksums:
        look_up, key = self._lib.repo_lookup_checksum, self.id(b"solvable:checksum")
        kind = byref(c_int())
        return [look_up(self._repo, solvable, key, kind) for solvable in self.solvables()]

    def drop_file_provides(self) -> None:
        """Take out the paths that dnf has added to the packages' provides, if it has."""
        added = self.id(b"repository:addedfileprovides")
        if not self._lib.repo_lookup_type(self._repo, _REPOSITORY, added):
            return
        look_up, repo = self._lib.repo_lookup_deparray, self._repo
        key, marker = self.id(b"solvable:provides"), self.id(b"solvable:filemarker")
        queue = _Queue()
        pointer = byref(queue)
        for solvable in self.solvables():
            look_up(repo, solvable, key, pointer, marker)  # those after the marker
            if queue.count:
                self._lib.queue_free(pointer)  # a look-up adds to what the queue holds
                look_up(repo, solvable, key, pointer, -marker)  # those before it
                self._lib.repo_set_deparray(repo, solvable, key, pointer, 0)
                self._lib.queue_free(pointer)
        self._lib.queue_free(pointer)

    def add_solvable_with(self, strings: Iterable[bytes]) -> None:
        """Add a solvable that serves only to have these strings written."""
        solvable, key = self._lib.repo_add_solvable(self._repo), self.id(b"pubkey:signatures")
        layer = self._lib.repo_add_repodata(self._repo, 0)
        for string in strings:
            self._lib.repodata_add_poolstr_array(layer, solvable, key, string)
        self._lib.repo_internalize(self._repo)

    def append_marks(self, solvables: Iterable[int], mark: bytes) -> None:
        """Have `mark` written after the attributes of the repository, and of each of these."""
        layer, key = self._lib.repo_add_repodata(self._repo, 0), self.id(_MARK_KEY)
        for solvable in (_REPOSITORY, *solvables):
            self._lib.repodata_set_str(layer, solvable, key, mark)
        self._lib.repo_internalize(self._repo)

    def finders(self) -> Tuple[Callable[[bytes], int], Callable[[bytes], int]]:
        """Return functions that give a string's and a folder's id in the cache, or else 0."""
        lib, layer = self._lib, self._lib.repo_id2repodata(self._repo, 1)
        return (
            lambda text: lib.repodata_localize_id(layer, self.id(text), 0),
            lambda path: lib.repodata_str2dir(layer, path, 0),
        )

    @contextlib.contextmanager
    def _stream(self, stream: Optional[int]) -> Iterator[int]:
        if not stream:
            raise Unpatchable("a file could not be opened for libsolv")
        try:
            yield stream
        finally:
            has_failed = self._lib.fclose(stream)
        if has_failed:
            raise Unpatchable("libsolv's output could not be written")

    def _check(self, status: int) -> None:
        if status:
            message = self._lib.pool_errstr(self._pool).decode("utf-8", "replace")
            raise Unpatchable(f"libsolv: {message}")

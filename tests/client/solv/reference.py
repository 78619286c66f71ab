"""Caches built from scratch by real libsolv, with the calls that libdnf makes, and their dumps.

This shares no code with the patcher. It uses the libsolv and dumpsolv that the environment selects.
"""

import contextlib
import ctypes
import hashlib
import re
import subprocess
from ctypes import c_void_p

from gitmeta_format.repomd import parse_repomd

LOCALPOOL, EXTEND, NO_STORAGE_SOLVABLE = 4, 16, 1
CONFLICTS = re.compile(r"(?<=^solvable:conflicts:\n)(?:  .*\n)+", re.MULTILINE)

lib = ctypes.CDLL("libsolvext.so.1")
for _name in ("pool_create", "repo_create", "solv_xfopen", "repo_id2repodata", "repowriter_create"):
    getattr(lib, _name).restype = type("Pointer", (c_void_p,), {})
HAS_USERDATA = hasattr(lib, "repowriter_set_userdata")


@contextlib.contextmanager
def opened(path, mode=b"r"):
    stream = lib.solv_xfopen(bytes(path), mode)
    assert stream, path
    yield stream
    assert lib.fclose(stream) == 0


@contextlib.contextmanager
def new_repo():
    pool = lib.pool_create()
    lib.pool_setdisttype(pool, 0)
    yield pool, lib.repo_create(pool, b"reference")
    lib.pool_free(pool)


def cookie(folder):
    return hashlib.sha256(b"H000" + (folder / "repodata/repomd.xml").read_bytes()).digest()


def write(repo, path, folder, userdata, layers=None, flags=0):
    writer = lib.repowriter_create(repo)
    if userdata:
        lib.repowriter_set_userdata(writer, b"\0dnf\x001.0\0\0\0\0\x001.2" + cookie(folder), 48)
    if layers:
        lib.repowriter_set_repodatarange(writer, *layers)
    lib.repowriter_set_flags(writer, flags)
    draft = path.with_name("draft")
    with opened(draft, b"w") as stream:
        assert lib.repowriter_write(writer, stream) == 0
    lib.repowriter_free(writer)
    with draft.open("ab") as file:
        file.write(b"" if userdata else cookie(folder))
    draft.replace(path)


def build(folder, solv, userdata=HAS_USERDATA):
    """Parse folder/repodata into the caches `solv`."""
    records = parse_repomd((folder / "repodata/repomd.xml").read_bytes()).records
    solv.primary.parent.mkdir(parents=True, exist_ok=True)
    with new_repo() as (_, repo):
        with opened(folder / "repodata/repomd.xml") as stream:
            assert lib.repo_add_repomdxml(repo, stream, 0) == 0
        with opened(folder / records["primary"].href) as stream:
            assert lib.repo_add_rpmmd(repo, stream, None, 0) == 0
        write(repo, solv.primary, folder, userdata)
        if "filelists" in records:
            with opened(folder / records["filelists"].href) as stream:
                assert lib.repo_add_rpmmd(repo, stream, b"FL", EXTEND) == 0
            write(repo, solv.filelists, folder, userdata, (3, 4), NO_STORAGE_SOLVABLE)
    if "updateinfo" in records:
        with new_repo() as (_, repo):
            with opened(folder / records["updateinfo"].href) as stream:
                assert lib.repo_add_updateinfoxml(repo, stream, 0) == 0
            write(repo, solv.updateinfo, folder, userdata)


def add_file_provides(folder, solv, userdata=HAS_USERDATA):
    """Load the caches, resolve file dependencies and write primary's again, as dnf does."""
    with new_repo() as (pool, repo):
        for path, flags in ((solv.primary, 0), (solv.filelists, EXTEND | LOCALPOOL)):
            if path.exists():
                with opened(path) as stream:
                    assert lib.repo_add_solv(repo, stream, flags) == 0
        added = ctypes.create_string_buffer(64)  # an empty Queue
        lib.pool_addfileprovides_queue(pool, added, None)
        if not added[8:12].strip(b"\0"):  # its count
            return
        main = lib.repo_id2repodata(repo, 1)
        key = lib.pool_str2id(pool, b"repository:addedfileprovides", 1)
        lib.repodata_set_idarray(main, -1, key, added)
        lib.repodata_internalize(main)
        write(repo, solv.primary, folder, userdata, (1, 2))
        lib.queue_free(added)


def belongs(path, folder):
    """Whether libdnf would take the cache for this repomd.xml."""
    data = path.read_bytes() if path.exists() else bytes(8)
    return cookie(folder) == (data[56:88] if data[7] == 9 else data[-32:])


def dump(path):
    """Every attribute of the repository, and then of each solvable, all in order.

    Only the order of the repository's keys is no part of the data, and that of an advisory's
    conflicts: dnf never gives an advisory to the solver.
    """
    text = subprocess.check_output(["dumpsolv", str(path)]).decode("utf-8", "backslashreplace")

    def sorted_if_advisory(solvable):
        if "solvable:name: patch:" not in solvable:
            return solvable
        return CONFLICTS.sub(lambda found: "".join(sorted(found[0].splitlines(True))), solvable)

    own, *solvables = re.split(r"\nsolvable \d+ \(\d+\):\n", text)
    attributes = re.findall(r"^\w+:\w.*\n(?: .*\n)*", own, re.MULTILINE)
    unordered = [
        sorted(each.splitlines()) if "addedfile" in each else [each] for each in attributes
    ]
    return [sorted(unordered), *map(sorted_if_advisory, solvables)]

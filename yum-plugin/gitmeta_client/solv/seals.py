"""Telling which repomd.xml a cache belongs to, and keeping a cache in a form that shows damage.

A cache has no checksum of its own, and a patch would pass damage on for good. So a patch starts
from a seal: a hard link, made when the cache was new, whose name has the file's CRC-32. It also has
libsolv's version, since another may read the same XML differently. As a program, this calls
`seal_parsed` for the dnf5 plugin.
"""

import contextlib
import glob
import os
import sys
import zlib
from pathlib import Path
from typing import BinaryIO, Iterable, List

from gitmeta_format import files
from gitmeta_format.checksum import sha256
from gitmeta_format.errors import GitmetaError

# The stamp ends the user data of format version 9. libdnf before 0.67 has it at the file's end.
_STAMP_AT, _STAMP_BYTES = 56, 32


class Unpatchable(GitmetaError):
    """A cache is left for dnf to rebuild. The message says why."""


def stamp_for(repomd: bytes) -> str:
    """Return the checksum that dnf demands of a cache for this repomd.xml."""
    return sha256(b"H000" + repomd)


def stamp_of(cache: Path) -> str:
    """Return a cache's stamp; nothing if it has none."""
    with contextlib.suppress(OSError, ValueError), cache.open("rb") as file:
        file.seek(_STAMP_AT if _has_userdata(file) else cache.stat().st_size - _STAMP_BYTES)
        return file.read(_STAMP_BYTES).hex()
    return ""


def stamp(draft: BinaryIO, repomd: bytes) -> None:
    """Make a finished draft belong to a repomd.xml."""
    draft.seek(*(_STAMP_AT, os.SEEK_SET) if _has_userdata(draft) else (0, os.SEEK_END))
    draft.write(bytes.fromhex(stamp_for(repomd)))
    draft.flush()


def seal(cache: Path) -> None:
    """Seal a cache that is known to be good, in place of any earlier one."""
    with contextlib.suppress(OSError, Unpatchable):  # without a seal, dnf parses once more
        for old in seals_of(cache):
            old.unlink()
        os.link(str(cache), str(cache.with_name(_seal_name(cache, cache))))


def seal_parsed(earlier: Iterable[str]) -> None:
    """Seal the caches that dnf has just parsed. `earlier` has STAMP:PATH from before its load.

    A cache with the same stamp may have been written again, but from a file that nobody checked.
    """
    for old_stamp, _, path in (each.partition(":") for each in earlier):
        if stamp_of(Path(path)) not in ("", old_stamp):
            seal(Path(path))


def copy_sealed(cache: Path, target: Path) -> None:
    """Copy a cache and its seal, if it has one. dnf checks the stamp before it uses the copy."""
    for old in seals_of(target):
        old.unlink()
    sealed = [path for path in seals_of(cache) if stamp_of(path) == stamp_of(cache)]
    with contextlib.suppress(FileNotFoundError), files.replacing(target) as file:
        file.writelines(files.read_chunks([*sealed, cache][0]))
    for path in sealed:
        os.link(str(target), str(target.with_name(path.name)))


def seals_of(cache: Path) -> List[Path]:
    return list(cache.parent.glob(f".{glob.escape(cache.name)}@*"))


def open_sealed(cache: Path, repomd: bytes) -> BinaryIO:
    """Open a cache as it was sealed for this repomd.xml."""
    for path in seals_of(cache):
        if stamp_of(path) == stamp_for(repomd):
            if path.name != _seal_name(cache, path):
                raise Unpatchable("the cache is damaged, or from another version of libsolv")
            return path.open("rb")
    if stamp_of(cache) != stamp_for(repomd):
        raise Unpatchable("the cache belongs to another repomd.xml")
    raise Unpatchable("gitmeta did not see dnf build this cache")


def _seal_name(cache: Path, content: Path) -> str:
    """Name a seal. The name ends like a cache's, so that `dnf clean` removes the seal too."""
    from gitmeta_client.solv.library import version  # most runs need none of libsolv

    crc = 0
    for chunk in files.read_chunks(content):
        crc = zlib.crc32(chunk, crc)
    return f".{cache.name}@{version()}@{crc:08x}.solvx"


def _has_userdata(file: BinaryIO) -> bool:
    file.seek(0)
    return file.read(8) == b"SOLV\0\0\0\x09"


if __name__ == "__main__":
    seal_parsed(sys.argv[1:])

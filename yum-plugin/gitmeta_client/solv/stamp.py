"""The checksum by which dnf knows that a cache belongs to a repomd.xml.

It ends the cache's user data or, in the files of libdnf before 0.67, the whole file.
"""

import hashlib
import os

from gitmeta_client.solv.job import Unpatchable
from gitmeta_client.solv.layout import STAMP_BYTES, WHOLE_HEADER_BYTES, Reader, read_header


def check_stamp(cache: int, repomd: bytes) -> bytes:
    """Return the user data of an open cache, once sure that it belongs to this repomd.xml."""
    userdata = _userdata(cache)
    found = userdata or os.pread(cache, STAMP_BYTES, os.fstat(cache).st_size - STAMP_BYTES)
    if not found.endswith(_checksum(repomd)):
        raise Unpatchable("the cache belongs to another repomd.xml")
    return userdata


def stamp(draft: int, repomd: bytes) -> None:
    """Make a finished draft belong to a repomd.xml."""
    at = WHOLE_HEADER_BYTES - STAMP_BYTES if _userdata(draft) else os.fstat(draft).st_size
    if os.pwrite(draft, _checksum(repomd), at) != STAMP_BYTES:
        raise Unpatchable("the disk is full")


def _userdata(file: int) -> bytes:
    return read_header(Reader(os.pread(file, WHOLE_HEADER_BYTES, 0))).userdata


def _checksum(repomd: bytes) -> bytes:
    return hashlib.sha256(b"H000" + repomd).digest()

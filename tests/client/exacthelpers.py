"""What the tests of exact bytes share."""

import re
import zlib
from pathlib import Path

from tests.support import repos


def contents(folder):
    """Return {name: bytes} of a repository's repodata folder."""
    return {path.name: path.read_bytes() for path in (Path(folder) / "repodata").iterdir()}


def asked_types(site):
    """List the types of the metadata files that a site was asked for since the last call."""
    return sorted(re.findall(r"-(\w+)\.xml\S*", " ".join(site.take_log())))


def zlib_gzip(data, level, strategy=zlib.Z_DEFAULT_STRATEGY):
    """Compress as createrepo_c does, with no time or name in the header."""
    deflate = zlib.compressobj(level, zlib.DEFLATED, 31, 8, strategy)
    return deflate.compress(data) + deflate.flush()


def write_odd_repo(folder, files, timestamp, monkeypatch):
    """Write a repository whose gzip files come from a deflate that no recipe imitates."""
    with monkeypatch.context() as patch:
        patch.setitem(repos.COMPRESS, ".gz", lambda data: zlib_gzip(data, 6, zlib.Z_FIXED))
        return repos.write_repo(folder, files, timestamp)

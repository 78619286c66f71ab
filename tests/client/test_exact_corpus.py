"""Every real file comes back bit for bit, or is reported as not reproducible."""

import collections

import pytest

from gitmeta_client.exact.probe import probe
from gitmeta_client.exact.recipes import Content, format_of, usual_recipes
from gitmeta_client.exact.remake import remake
from gitmeta_format.checksum import Checksum, sha256
from gitmeta_format.compression.reading import decompressed
from gitmeta_format.errors import BadData
from gitmeta_format.repomd import Record, parse_repomd

pytestmark = [pytest.mark.corpus, pytest.mark.slow]

SUFFIXES = (".gz", ".bz2", ".xz", ".zst", ".zck")


def compressed_files(corpus):
    """Yield each distinct compressed file of a stored type, with its record."""
    found = {}
    for index in sorted(corpus.glob("**/repodata/repomd.xml")):
        try:
            records = parse_repomd(index.read_bytes()).stored.values()
        except BadData:
            continue
        for record in records:
            path = index.parent / record.href.rpartition("/")[2]
            if path.is_file() and record.checksum.matches(path.read_bytes()):
                found.setdefault(sha256(path.read_bytes()), (path, record))
    for path in sorted(path for path in corpus.glob("loose/**/*") if path.is_file()):
        digest = sha256(path.read_bytes())
        record = Record("loose", path.name, Checksum("sha256", digest), size=path.stat().st_size)
        if ".sqlite" not in path.name:
            found.setdefault(digest, (path, record))
    return [(path, record) for path, record in found.values() if path.suffix in SUFFIXES]


def outcome(path, record, made):
    """Try as a client with no earlier file does, and then as one whose sample is this file."""
    content = Content(lambda: decompressed(path))
    usual = usual_recipes(format_of(record.href))
    if remake(record, content, usual, made, seconds=float("inf")):
        return "without a sample"
    finding = probe(path)
    if finding and remake(record, content, [finding.recipe], made, seconds=0):
        return "with a sample"
    return "not reproducible"


def test_every_compressed_file(corpus, tmp_path):
    counts, made = collections.Counter(), tmp_path / "made"
    for path, record in compressed_files(corpus):
        result = outcome(path, record, made)
        counts[path.suffix, result] += 1
        if result == "not reproducible":
            print(result, path.relative_to(corpus))
            assert list(tmp_path.iterdir()) == []
            # zstd's output differs between its releases, and so does the gzip command's.
            assert path.suffix in (".zst", ".zck") or "opensuse-11.0" in str(path)
        else:
            assert made.read_bytes() == path.read_bytes()
            made.unlink()
    for (suffix, result), count in sorted(counts.items()):
        print(f"{suffix:5}{result:18}{count:5}")
    assert sum(counts.values()) > 500

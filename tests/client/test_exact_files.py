"""Making one file again, as the real compressors wrote it."""

import bz2
import gzip
import io
import lzma
import subprocess
import zlib

import pytest

from gitmeta_client.exact.originals import file_name
from gitmeta_client.exact.probe import probe
from gitmeta_client.exact.recipes import Content, usual_recipes
from gitmeta_client.exact.remake import remake
from gitmeta_format.checksum import Checksum, sha256
from gitmeta_format.compression import zstd
from gitmeta_format.repomd import Record
from tests.client.exacthelpers import zlib_gzip
from tests.support import repos

OLD, NEW = (repos.on_day(day, 700)["primary"] for day in (0, 5))


def by_python(level=9, name="", flush=False):
    def write(data, time):
        buffer = io.BytesIO()
        with gzip.GzipFile(name, "wb", level, buffer, mtime=time) as file:
            file.write(data)
            if flush:
                file.flush()
        return buffer.getvalue()

    return write


def by_zlib(level, strategy=zlib.Z_DEFAULT_STRATEGY):
    return lambda data, _time: zlib_gzip(data, level, strategy)


def by_command(*command):
    def write(data, _time):
        words = [word.format(size=len(data)) for word in command]
        return subprocess.run(words, input=data, stdout=subprocess.PIPE, check=True).stdout

    return write


WRITERS = {
    "zlib 1": by_zlib(1),
    "zlib 6": by_zlib(6),
    "zlib 9": by_zlib(9),
    "createrepo": by_python(name="work.xml"),
    "python 5": by_python(5),
    "pulp": by_python(name="primary.xml", flush=True),
    "gzip command": by_command("gzip", "-n"),
    "bzip2 3": lambda data, _time: bz2.compress(data, 3),
    "xz 2": lambda data, _time: lzma.compress(data, preset=2, check=lzma.CHECK_SHA256),
    "xz 1e": lambda data, _time: lzma.compress(data, preset=1 | lzma.PRESET_EXTREME),
    "zstd command": by_command("zstd", "-qc"),
    "zstd 7, sized": by_command("zstd", "-qc7", "--stream-size={size}"),
    "zstd 10, as createrepo_c": by_command("zstd", "-qc10", "--single-thread", "--no-check"),
}
DEFEATING = {
    "another deflate": by_zlib(6, zlib.Z_FIXED),
    "two gzip members": lambda data, _time: by_zlib(6)(data[:9], 0) + by_zlib(6)(data[9:], 0),
    "two bzip2 streams": lambda data, _time: bz2.compress(data[:999]) + bz2.compress(data[999:]),
    "threaded xz": by_command("xz", "-T2", "-1", "--block-size=100000"),
    "cut short": lambda data, _time: by_zlib(6)(data, 0)[:3000],
    "empty": lambda _data, _time: b"",
}


def zstd_command_version():
    """Return the version as libzstd numbers it."""
    major, minor, patch = subprocess.check_output(["zstd", "-qV"]).split(b".")
    return int(major) * 10000 + int(minor) * 100 + int(patch)


def record_of(packed, href="repodata/primary.xml.gz"):
    checksum = Checksum("sha256", sha256(packed))
    return Record("primary", href, checksum, None, len(packed), len(NEW), timestamp=5000)


def remade(packed, recipes, path):
    content = Content(lambda: [NEW[:1000], NEW[1000:]])
    return remake(record_of(packed), content, recipes, path, seconds=float("inf"))


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[pytest.mark.slow] * (name == "xz 1e")) for name in WRITERS]
)
def test_an_old_file_shows_how_to_make_the_new(name, tmp_path):
    if name.startswith("zstd") and zstd_command_version() != zstd.version():
        pytest.skip("this Python has a libzstd of another release than the zstd command")
    (tmp_path / "old").write_bytes(WRITERS[name](OLD, 1000))
    packed = WRITERS[name](NEW, 4990)  # begun ten seconds before the time in repomd.xml
    assert remade(packed, [probe(tmp_path / "old").recipe], tmp_path / "new")
    assert (tmp_path / "new").read_bytes() == packed


@pytest.mark.parametrize("name", ["zlib 6", "zlib 9", "pulp", "gzip command"])
def test_the_usual_settings_need_no_old_file(name, tmp_path):
    packed = WRITERS[name](NEW, 5000)
    assert remade(packed, usual_recipes("gzip"), tmp_path / "new")
    assert (tmp_path / "new").read_bytes() == packed


@pytest.mark.parametrize("name", DEFEATING)
def test_other_compressors_are_found_out_from_the_old_file(name, tmp_path):
    (tmp_path / "old").write_bytes(DEFEATING[name](OLD, 0))
    assert probe(tmp_path / "old") is None


def test_a_near_miss_leaves_no_file(tmp_path):
    packed = by_python(name="tmp8f3k2")(NEW, 5000)
    assert remade(packed, usual_recipes("gzip"), tmp_path / "new") is None
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    "href",
    [
        *("primary.xml.gz", "other/primary.xml.gz", "repodata/sub/x.gz", "repodata/../x.gz"),
        *("repodata/repomd.xml", "repodata/repomd.xml.key", "repodata/./repomd.xml.asc"),
        *("repodata/.hidden", "repodata/-x", "repodata/a%2Fb", "repodata/a\n", "repodata/"),
        "repodata/" + "a" * 300,
    ],
)
def test_only_plain_names_in_repodata_are_written(href):
    assert file_name(record_of(b"", href)) is None
    assert file_name(record_of(b"", "./repodata/1f-comps.x86_64.xml")) == "1f-comps.x86_64.xml"

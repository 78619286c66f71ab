import shutil
from dataclasses import replace

import createrepo_c
import pytest

from gitmeta_bench import product
from gitmeta_bench.inputs.channel import read_channel
from gitmeta_bench.inputs.folder import read_folder
from gitmeta_bench.inputs.generator import PROFILES, generate
from gitmeta_bench.inputs.replay import replay_repository
from gitmeta_bench.records import pieces, pkgid
from gitmeta_bench.servers import file_server
from gitmeta_format.errors import BadData, UsageError
from gitmeta_format.repomd import DNF_TYPES, parse_repomd
from gitmeta_mirror.data import Data

from .helpers import TINY, plain


def pkgids(snapshot, type="primary"):
    return [pkgid(data) for data, is_record in pieces(snapshot.read(type), "package") if is_record]


@pytest.mark.parametrize("size", [1, 7, 1000])
def test_pieces_do_not_depend_on_how_the_file_arrives(size):
    parts = [b"<updates>", b"\n <update a=''>1</update>", b"<update>2</update>", b"\n</updates>"]
    file = b"".join(parts)
    chunks = (file[at : at + size] for at in range(0, len(file), size))
    assert list(pieces(chunks, "update")) == list(
        zip(parts, [False, True, True, False], strict=True)
    )


def test_the_seed_alone_decides_a_generated_series(tiny, tmp_path):
    again, other = (generate(TINY, seed, 2, DNF_TYPES, tmp_path / f"{seed}") for seed in (0, 1))
    assert again.newest.repomd.raw == tiny.snapshots[1].repomd.raw
    assert not set(pkgids(other.newest)) & set(pkgids(again.newest))


def test_createrepo_c_reads_generated_repodata(tiny):
    reader = createrepo_c.RepositoryReader.from_path(str(tiny.newest.folder))
    assert len(reader.advisories()) > 10
    packages = []
    filelists = tiny.newest.path(tiny.newest.repomd.records["filelists"])
    createrepo_c.xml_parse_filelists(str(filelists), pkgcb=packages.append)
    assert [package.pkgId.encode() for package in packages] == pkgids(tiny.newest)
    assert all(package.files for package in packages)


def test_a_generated_day_changes_some_packages_and_leaves_the_rest(tiny):
    before, after = (set(pkgids(snapshot)) for snapshot in tiny.snapshots[-2:])
    assert after - before
    assert len(before & after) > len(before) / 2


def test_generated_files_compress_about_as_fedoras_do(corpus, tmp_path):
    real = parse_repomd((corpus / "loose/fedora35-updates.repomd.xml").read_bytes()).records
    profile = replace(PROFILES["fedora-updates"], packages=600)
    made = generate(profile, 0, 2, ("primary", "filelists", "other"), tmp_path).newest
    for type, record in made.repomd.records.items():
        expected = real[type].open_size / real[type].size
        assert record.open_size / record.size == pytest.approx(expected, rel=0.3), type


def test_a_generated_series_still_says_so_when_read_from_its_folder(tiny):
    series = read_folder(tiny.newest.folder.parent, 3, DNF_TYPES)
    assert (series.kind, series.source) == ("generated", "profile tiny, seed 0")
    assert series.snapshots == tiny.snapshots[-3:]


def test_folders_are_taken_in_natural_order(tiny, tmp_path):
    for name in ("day10", "day9", "day100"):
        (tmp_path / name).symlink_to(tiny.newest.folder)
    (tmp_path / "dates.tsv").touch()
    series = read_folder(tmp_path, None, DNF_TYPES)
    assert [snapshot.label for snapshot in series.snapshots] == ["day9", "day10", "day100"]


def test_an_unusable_folder_is_refused_with_the_cause(tiny, tmp_path):
    def refused(folder, error, cause, types=DNF_TYPES):
        with pytest.raises(error, match=cause):
            read_folder(folder, None, types)

    refused(tmp_path / "absent", UsageError, "is not a folder")
    refused(tmp_path, UsageError, "holds no snapshot")
    refused(tiny.newest.folder, UsageError, "use --replay")
    shutil.copytree(tiny.newest.folder, tmp_path / "1")
    refused(tmp_path, UsageError, "takes two snapshots")
    shutil.copytree(tiny.newest.folder, tmp_path / "2")
    refused(tmp_path, UsageError, "none of the types modules", ("modules",))
    next(tmp_path.glob("2/repodata/*primary*")).unlink()
    refused(tmp_path, BadData, r"2 lacks repodata/\w+-primary")
    (tmp_path / "1/repodata/repomd.xml").write_text("<repomd")
    refused(tmp_path, BadData, "1/repodata/repomd.xml: .* not valid XML")


def test_a_replay_grows_day_by_day_into_the_live_repository(tiny, tmp_path):
    with file_server(tiny.newest.folder) as server:
        series = replay_repository(server.direct_url, 4, DNF_TYPES, tmp_path)
    assert series.kind == "replay"
    assert [snapshot.label[-5:] for snapshot in series.snapshots] == [
        f"01-0{day}" for day in "5678"
    ]
    for type in tiny.types:
        assert plain(series.newest, type) == plain(tiny.newest, type)
    before, after = series.snapshots[-2:]
    assert set(pkgids(after)) - set(pkgids(before)) == set(pkgids(tiny.newest)) - set(
        pkgids(tiny.snapshots[-2])
    )
    assert pkgids(before, "filelists") == pkgids(before)
    assert b'packages="%d"' % len(pkgids(before)) in plain(before, "primary")[:300]
    assert b'issued date="2025-01-08' not in plain(before, "updateinfo")
    assert b'issued date="2025-01-07' in plain(before, "updateinfo")


def test_a_channel_gives_back_its_last_snapshots_as_upstream_compressed_them(tiny, tmp_path):
    for snapshot in tiny.snapshots[:3]:
        product.sync(tmp_path / "data", snapshot, static=False)
    series = read_channel(Data(tmp_path / "data"), product.CHANNEL, 2, DNF_TYPES, tmp_path / "out")
    assert series.kind == "channel"
    assert [snapshot.repomd.records for snapshot in series.snapshots] == [
        snapshot.repomd.records for snapshot in tiny.snapshots[1:3]
    ]

import hashlib
import re
from dataclasses import replace

import pytest

from gitmeta_bench import servers, tools
from gitmeta_bench.inputs.folder import read_folder
from gitmeta_bench.inputs.generator import generate
from gitmeta_bench.methods.base import Client, WrongResult
from gitmeta_bench.methods.floor import Floor
from gitmeta_bench.methods.full import Full
from gitmeta_bench.methods.gitmeta import GitmetaStatic
from gitmeta_bench.methods.presto import Presto
from gitmeta_bench.methods.zchunk import Zchunk
from gitmeta_bench.prestocase import REPOSITORY, presto_case
from gitmeta_bench.walk import one_update, walk

from .helpers import plain

HEADER_BYTES = 600  # of one request and its reply


def test_full_costs_the_files_and_their_headers(tiny, tmp_path):
    result = walk(Full, tiny, tmp_path / "walk", updates=2)
    assert [cost.snapshot for cost in result.updates] == ["0007", "0008"]
    assert list(result.behind) == [1, 7]
    size = tiny.newest.repomd.download_bytes()
    for cost in (result.first, *result.behind.values()):
        assert cost.requests == 3
        assert size < cost.bytes < size + 3 * HEADER_BYTES
    assert result.noop.bytes == 0
    assert size <= result.client_disk_bytes < 2 * size


def test_a_zck_file_has_a_dictionary_and_a_chunk_for_each_source_rpm(tiny, tmp_path):
    with servers.file_server(tmp_path) as server:
        Zchunk(tmp_path, server, ("filelists",)).publish(tiny.newest)
    (path,) = tmp_path.iterdir()
    sources = set(re.findall(rb"sourcerpm>([^<]+)</", plain(tiny.newest, "primary")))
    header = tools.run(["zck_read_header", path]).stdout
    assert f"Chunk count: {len(sources) + 3}\n" in header  # with the dictionary, head and tail
    assert "No dictionary" not in header
    content = tools.run(["unzck", "--stdout", path]).stdout.encode()
    assert path.name.startswith(hashlib.sha256(content).hexdigest())


def test_zchunk_and_full_on_epel8_agree_with_zchunks_own_figure(corpus, tmp_path):
    series = read_folder(corpus / "series/epel8", 2, ("primary",))
    zchunk, full = (one_update(method, series, tmp_path / "walk") for method in (Zchunk, Full))
    assert zchunk.bytes == pytest.approx(122_800, rel=0.05)
    assert full.bytes == pytest.approx(2_471_700, rel=0.001)


def test_presto_pays_for_prestodelta_and_saves_on_the_package(with_rpms, tmp_path):
    presto, full = (walk(method, with_rpms, tmp_path / "walk") for method in (Presto, Full))
    assert presto.behind[1].requests == full.behind[1].requests + 1
    assert presto.mean_update_bytes > full.mean_update_bytes
    assert presto.packages.count == 1
    assert presto.packages.rpm_bytes > 60_000 > 10 * presto.packages.drpm_bytes


def test_the_floor_is_below_gitmeta(tiny, tmp_path):
    series = replace(tiny, snapshots=tiny.snapshots[-2:], types=("primary",))
    floor, ours = (one_update(kind, series, tmp_path / "walk") for kind in (Floor, GitmetaStatic))
    assert 0 < floor.bytes < ours.bytes < series.newest.repomd.download_bytes(["primary"]) / 3


def test_a_client_that_ends_with_other_metadata_is_not_measured(tiny, tmp_path):
    with servers.file_server(tmp_path / "site") as server:
        method = GitmetaStatic(tmp_path / "site", server, ("primary",))
        method.publish(tiny.snapshots[0])
        with pytest.raises(WrongResult, match="primary is not that of snapshot 0002"):
            method.fetch(Client(tmp_path / "client"), tiny.snapshots[1])


def test_the_presto_cases_repository_has_a_prestodelta_of_just_over_400_kb(tmp_path):
    snapshot = generate(REPOSITORY, 0, 2, ("prestodelta",), tmp_path).newest
    assert 400_000 < snapshot.repomd.download_bytes() < 440_000


@pytest.mark.slow
def test_the_presto_case_has_its_sizes_and_keeps_the_two_savings_apart(tmp_path):
    case = presto_case(tmp_path, replace(REPOSITORY, packages=200, changed_per_day=3))
    assert case.rpm_size == pytest.approx(13_400, rel=0.1)
    assert case.drpm_size == pytest.approx(3_000, rel=0.2)
    rpm, drpm, our_rpm, our_drpm = case.ways
    assert drpm.metadata_bytes - rpm.metadata_bytes > case.prestodelta_size
    assert rpm.package_bytes == our_rpm.package_bytes > case.rpm_size
    assert drpm.package_bytes == our_drpm.package_bytes < case.drpm_size + HEADER_BYTES
    assert our_drpm.total_bytes < our_rpm.total_bytes < rpm.total_bytes < drpm.total_bytes

"""A tree copied by real rsync and served by plain nginx, and real dnf that names no server."""

import shutil

import pytest

from gitmeta_bench.dnfrace import is_metadata_file
from gitmeta_bench.downstream import REPOSITORY, distribution, put_repository, update_bytes
from gitmeta_bench.inputs.folder import read_folder
from gitmeta_bench.inputs.generator import Profile, generate
from gitmeta_bench.series import Snapshot
from gitmeta_format.repomd import DNF_TYPES
from tests.support import repos
from tests.support.server import run


@pytest.fixture(scope="module")
def series(tmp_path_factory):
    return generate(Profile("test", 150, 3, 10), 0, 4, DNF_TYPES, tmp_path_factory.mktemp("series"))


def downloads(world):
    return [path for each in world.refresh() for path in each.paths if is_metadata_file(path)]


def held(world):
    (cache,) = world.dnf.cachedir.glob("epel-*/")
    return repos.read_repo(cache)["primary"]


def test_mirrors_that_take_turns_serve_deltas(series, tmp_path):
    with distribution(tmp_path, metalink=True) as world:
        assert update_bytes(world, series) < series.newest.repomd.download_bytes()
        assert held(world) == b"".join(series.newest.read("primary"))


def test_a_pointer_ahead_of_its_packs_costs_one_download_and_then_deltas_go_on(series, tmp_path):
    first, second, third, _ = series.snapshots
    with distribution(tmp_path, metalink=False) as world:
        world.publish(first)
        world.refresh()
        world.publish(second, "--exclude=packs/*")
        assert downloads(world)
        assert held(world) == b"".join(second.read("primary"))
        world.publish(third)
        assert downloads(world) == []
        assert held(world) == b"".join(third.read("primary"))


@pytest.mark.slow
def test_a_mirror_of_one_architecture_serves_deltas(series, tmp_path):
    first, second, *_ = series.snapshots
    with distribution(tmp_path, metalink=False) as world:
        put_repository(series.newest, (world.master / REPOSITORY).with_name("aarch64"))
        world.publish(first, "--exclude=aarch64/")
        world.refresh()
        world.publish(second, "--exclude=aarch64/")
        assert downloads(world) == []
        assert not list(world.copies[0].rglob("*aarch64*"))


def test_the_documented_filter_protects_a_mirrors_own_files(series, server, tmp_path):
    upstream, mirror = tmp_path / "upstream", tmp_path / "mirror"
    for path in ("r/kept", "r/dropped"):
        put_repository(series.newest, upstream / path)
    rsync = ["rsync", "-a", "--delete", "--exclude=gitmeta.txt", "--exclude=gitmeta.d/"]
    run(*rsync, f"{upstream}/", mirror)
    server.run("tree", mirror)
    published = set(mirror.glob("r/kept/gitmeta*/**/*"))
    shutil.rmtree(upstream / "r/dropped")
    run(*rsync, f"{upstream}/", mirror)
    assert published and set(mirror.glob("r/kept/gitmeta*/**/*")) == published
    assert server.run("tree", mirror).stdout.endswith(": 1 left, 1 unchanged\n")
    run(*rsync, f"{upstream}/", mirror)
    assert not (mirror / "r/dropped").exists()


@pytest.mark.slow
@pytest.mark.corpus
@pytest.mark.parametrize("metalink", [False, True])
def test_three_updates_of_epel8_cost_at_most_70_kb(corpus, tmp_path, metalink):
    epel8 = read_folder(corpus / "series/epel8", None, DNF_TYPES)
    with distribution(tmp_path, metalink) as world:
        for name in ("trivy-el7", "photon-php"):
            put_repository(Snapshot(corpus / "series" / name / "0001"), world.master / name)
        assert update_bytes(world, epel8) <= 70_000

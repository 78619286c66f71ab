"""The first update after dnf's own download is a delta: the store is cut from dnf's cache."""

import shutil

import pytest

from gitmeta_client.cache.state import read_state
from gitmeta_client.host.repo import Verdict
from gitmeta_client.trust import Need
from tests.support import repos
from tests.support.server import Server, run

DELTA_BYTES = 6000  # a clone of the test repository is ten times that


def fetched(repo):
    return read_state(repo.store).fetched_bytes


@pytest.fixture
def repo(host, history, mirror, upstream_on):
    """dnf has downloaded day 3, and upstream is at day 4."""
    repo = host.repo(upstream_on(4), gitmeta=mirror.source)
    host.download(repo, history.days[3])
    return repo


def test_the_store_is_cut_from_the_cache_and_again_after_a_fallback(
    host, history, repo, mirror, upstream_on
):
    for day in (4, 8):
        assert host.run(repo).verified
        assert host.holds(repo, history.files(day))
        packs = [name.split(".")[1] for name in mirror.take_log() if name.endswith(".xz")]
        assert packs == ["root", "f1"]
        host.download(repo, history.days[7])
        upstream_on(8)
    assert fetched(repo) < 2 * DELTA_BYTES


KINDS = (".xz", ".bz2", ".zst", "", "unvouched", "zchunk")


@pytest.fixture(scope="module")
def encodings(tmp_path_factory):
    folder = tmp_path_factory.mktemp("encodings")
    server = Server(folder / "data")
    days = [
        write(folder / f"{n}-{day}", 2 * n + day, kind)
        for n, kind in enumerate(KINDS)
        for day in (1, 2)
    ]
    server.sync_all("r/c", days)
    server.run("publish", folder / "site")
    return folder


def write(folder, day, kind):
    files = dict(repos.on_day(day), filelists=repos.on_day(0)["filelists"])
    suffix = kind if kind in repos.COMPRESS else ".gz"
    repos.write_repo(folder, files, day, suffix, opened=kind != "unvouched")
    if kind == "zchunk":
        repomd, records = folder / "repodata/repomd.xml", ""
        for type, plain in files.items():
            (folder / type).write_bytes(plain)
            run("zck", "-o", folder / f"repodata/{type}.xml.zck", folder / type)
            records += f'<data type="{type}_zck"><checksum type="sha256">{0:064}</checksum>'
            records += f'<location href="repodata/{type}.xml.zck"/></data>'
        repomd.write_text(repomd.read_text().replace("</repomd>", records + "</repomd>"))
    return folder


@pytest.mark.parametrize("kind", KINDS)
def test_any_compression_serves(host, encodings, make_site, kind):
    number, mirror = KINDS.index(kind), make_site(encodings / "site")
    old, new = encodings / f"{number}-1", encodings / f"{number}-2"
    repo = host.repo(f"file://{new}", gitmeta=f"{mirror.url}/git/r.git#c")
    downloaded = [f"{type}_zck" for type in repo.types] if kind == "zchunk" else repo.types
    host.download(repo._replace(types=downloaded), old)
    assert host.run(repo).verified
    assert host.holds(repo, repos.read_repo(new))
    assert [name for name in mirror.take_log() if "base" in name or "upload" in name] == []
    # librepo makes its own deltas from these, should gitmeta ever fail.
    assert len(list(repo.cache.glob("repodata/*.zck"))) == 3 * (kind == "zchunk")


@pytest.mark.parametrize("damage", ["cut short", "other content", "unknown"])
def test_a_damaged_or_unknown_cache_costs_a_clone(host, history, repo, mirror, damage):
    primary = repos.file_of(repo.cache, "primary")
    if damage == "unknown":
        host.download(repo, repos.write_repo(host.cachedir / "other", repos.on_day(0, 10)))
    else:
        other = repos.gzip_bytes(history.files(0)["primary"])
        primary.write_bytes(primary.read_bytes()[:5000] if damage == "cut short" else other)
    assert host.run(repo).verified
    assert host.holds(repo, history.files(4))
    assert any(name.startswith("base-") for name in mirror.take_log())


def test_a_type_that_dnf_did_not_download_is_fetched_alone(host, history, upstream_on):
    repo = host.repo(upstream_on(4), gitmeta=history.server.source())
    host.download(repo._replace(types=("primary", "filelists")), history.days[3])
    assert host.run(repo).verified
    assert host.holds(repo, history.files(4))
    assert fetched(repo) < DELTA_BYTES


def test_a_store_without_the_unwanted_types_goes_on_by_deltas(host, history, mirror, upstream_on):
    repo = host.repo(upstream_on(3), gitmeta=mirror.source, types=("primary", "other"))
    host.download(repo, history.days[2])
    for day in (3, 4):
        upstream_on(day)
        assert host.run(repo).verified
        assert host.holds(repo, history.files(day))
    assert fetched(repo) < 2 * DELTA_BYTES


def test_a_user_starts_from_roots_copy_and_is_on_because_root_is(host, history, repo, upstream_on):
    host.run(repo)
    upstream_on(5)
    mine = repo._replace(cache=host.cachedir.with_name("user") / repo.cache.name)
    assert host.run(mine, switch=False, system=host.cachedir).verified
    assert host.holds(mine, history.files(5))
    assert host.holds(repo, history.files(4))
    assert fetched(mine) < DELTA_BYTES


def test_an_empty_cache_of_a_large_repository_is_left_to_dnf(host, history, repo, mirror):
    shutil.rmtree(str(repo.cache))
    assert host.run(repo, clone_below=1000) == Verdict(stale=True)
    assert (mirror.log, host.warnings, read_state(repo.store).fallbacks) == ([], [], 0)
    host.download(repo, history.days[3])
    assert host.run(repo, switch=False, clone_below=1000).verified
    assert fetched(repo) < DELTA_BYTES


def test_it_stays_on_unless_told_not_to(host, history, repo, mirror, upstream_on):
    assert host.run(repo, switch=False) == Verdict()
    assert host.run(repo, Need.FRESH) == Verdict()  # the switch, while the cache is fresh
    assert host.run(repo, switch=False, stay_on=False) == Verdict()
    assert mirror.log == []
    assert host.run(repo, switch=False).verified
    upstream_on(5)
    assert host.run(repo, switch=False, stay_on=False) == Verdict(stale=True)
    shutil.rmtree(str(repo.store))
    assert host.run(repo, switch=False).verified

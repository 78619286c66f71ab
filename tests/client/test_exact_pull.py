"""`gitmeta-client pull --exact`, and the choice between making a file and downloading it."""

import functools
import shutil
import time

import pytest

from gitmeta_client.cache.state import read_state
from gitmeta_client.cache.store import Store
from gitmeta_client.cli import main
from gitmeta_client.exact import plan
from gitmeta_client.exact.memory import learn, recall
from gitmeta_client.exact.originals import Originals
from gitmeta_format.checksum import Checksum
from gitmeta_format.limits import DEFAULT_LIMITS, MIB
from gitmeta_format.repomd import Record, Repomd
from tests.client.exacthelpers import asked_types, contents, write_odd_repo, zlib_gzip
from tests.support import repos
from tests.support.server import run
from tests.support.web import dead_url

TYPES = ["filelists", "other", "primary", "updateinfo"]


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


def pull(source, out, *options):
    return main(["pull", "--exact", source, str(out), *map(str, options)])


def publish(server, make_site, folders):
    server.sync_all("r/c", folders)
    site = make_site()
    server.run("publish", site.folder)
    site.source = server.source(root=site.url)
    return site


def test_the_folder_becomes_upstreams_own(history, mirror, out, key, capsys):
    assert pull(mirror.source, out, "--gpgkey", key.public) == 0
    assert contents(out) == contents(history.days[-1])
    assert "repomd.xml.asc" in contents(out)
    assert pull(mirror.source, out, "--max-age", "0") == 0
    printed = capsys.readouterr()
    assert "up to date" in printed.out.splitlines()[1]
    assert printed.err.count("the server last checked upstream") == 1


def test_a_mirror_is_kept_current_by_deltas(history, mirror, upstream, upstream_on, out):
    shutil.copytree(str(history.days[8]), str(out))  # as rsync left it
    for day in (9, 10, 11):
        assert pull(mirror.source, out, "--baseurl", upstream_on(day)) == 0
        assert contents(out) == contents(history.days[day])
        assert asked_types(upstream) == []
    state = read_state(out / ".gitmeta")
    assert 0 < state.fetched_bytes < state.full_bytes / 10


def test_it_follows_an_ordinary_pull(history, mirror, upstream, upstream_on, out):
    assert main(["pull", mirror.source, str(out)]) == 0
    assert pull(mirror.source, out, "--baseurl", upstream_on(11)) == 0
    assert contents(out) == contents(history.days[11])
    assert asked_types(upstream) == []


def test_a_damaged_file_is_made_again(history, mirror, out):
    pull(mirror.source, out)
    repos.file_of(out, "primary").write_bytes(b"\x1f\x8b\x08 damaged")
    (out / ".gitmeta/exact.json").write_text('{"types": {"primary": 1}}')
    assert pull(mirror.source, out) == 0
    assert contents(out) == contents(history.days[-1])


def test_a_dead_source_means_a_download(history, upstream, upstream_on, out):
    assert pull(history.server.source(root=dead_url()), out, "--baseurl", upstream_on(11)) == 0
    assert contents(out) == contents(history.days[11])
    assert asked_types(upstream) == TYPES


def test_an_error_leaves_the_folder(history, mirror, upstream, upstream_on, out, other_key, capsys):
    shutil.copytree(str(history.days[3]), str(out))
    url = upstream_on(11)
    assert pull(mirror.source, out, "--baseurl", url, "--gpgkey", other_key.public) == 1
    upstream.answer("-other", 200, b"something else")
    assert pull(history.server.source(root=dead_url()), out, "--baseurl", url) == 1
    assert "other has the wrong checksum" in capsys.readouterr().err
    assert contents(out) == contents(history.days[3])
    assert sorted(path.name for path in out.iterdir()) == [".gitmeta", "repodata"]


def test_what_createrepo_c_writes(server, make_site, upstream, out, tmp_path, capsys):
    """It has SQLite databases, which no snapshot holds, and comps both plain and compressed."""
    (tmp_path / "comps.xml").write_text("<comps><group><id>a</id></group></comps>\n")
    run("createrepo_c", "--database", "--groupfile", tmp_path / "comps.xml", upstream.folder)
    site = publish(server, make_site, [upstream.folder])
    whole = contents(upstream.folder)
    assert pull(site.source, out) == 0
    assert contents(out) == {name: data for name, data in whole.items() if "sqlite" not in name}
    assert "left out primary_db: not reproducible" in capsys.readouterr().err
    assert pull(site.source, out, "--baseurl", upstream.url) == 0
    assert contents(out) == whole
    assert all("sqlite" in name or "repomd" in name for name in upstream.take_log())


def test_files_that_cannot_be_made(server, make_site, out, tmp_path, monkeypatch, capsys):
    days = [write_odd_repo(tmp_path / str(n), repos.on_day(n), n, monkeypatch) for n in (1, 2, 3)]
    site = publish(server, make_site, days)
    shutil.copytree(str(days[0]), str(out))
    assert pull(site.source, out, "--baseurl", make_site(days[1]).url) == 0
    assert contents(out) == contents(days[1])
    assert "downloaded primary: not reproducible" in capsys.readouterr().out
    with monkeypatch.context() as patch:
        patch.delattr(plan, "probe")  # the answer is remembered
        assert pull(site.source, out, "--baseurl", make_site(days[2]).url) == 0
    assert contents(out) == contents(days[2])
    assert site.take_log() == []
    assert pull(site.source, tmp_path / "alone") == 1
    assert "not reproducible" in capsys.readouterr().err
    assert not (tmp_path / "alone/repodata").exists()


def test_upstream_changes_its_level(server, make_site, out, tmp_path, monkeypatch):
    days = []
    for day, level in enumerate([6, 6, 1, 1]):
        with monkeypatch.context() as patch:
            patch.setitem(repos.COMPRESS, ".gz", functools.partial(zlib_gzip, level=level))
            files = {"primary": repos.on_day(day)["primary"]}
            days.append(repos.write_repo(tmp_path / str(day), files, day + 1))
    site, downloads = publish(server, make_site, days), []
    for day in days:
        upstream = make_site(day)
        assert pull(site.source, out, "--baseurl", upstream.url) == 0
        assert contents(out) == contents(day)
        downloads.append(asked_types(upstream))
    assert downloads == [[], [], ["primary"], []]


def large(type, suffix, size):
    checksum = Checksum("sha256", "0" * 64)
    return Record(type, f"repodata/{type}.xml{suffix}", checksum, checksum, size, 10 * size)


def planned(tmp_path, records, bandwidth, known=()):
    """Plan the first record. The types in `known` were made before, at their typical speed."""
    store = Store(tmp_path)
    for record in records:
        if record.type in known:
            recipe = plan.usual_recipes(plan.format_of(record.href))[0]
            learn(store.state, record, plan.Finding(recipe, plan.TYPICAL_SPEED[recipe.format]))
    repomd = Repomd(b"", {record.type: record for record in records}, "", ())
    planner = plan.Planner(repomd, Originals(tmp_path), store, bandwidth)
    return planner.plan(records[:1], DEFAULT_LIMITS).declined.get(records[0].type, "made")


@pytest.mark.parametrize(
    "suffix, bandwidth, outcome",
    [
        (".gz", 1e6, "made"),
        (".gz", 100e6, "compressing it would take 5.0 s, and downloading it 0.2 s"),
        (".xz", 1e6, "compressing it would take 100.0 s, and downloading it 20.0 s"),
        (".xz", 0.1e6, "made"),
    ],
)
def test_the_faster_way_wins(tmp_path, suffix, bandwidth, outcome):
    records = [large("primary", suffix, 20_000_000)]
    assert planned(tmp_path, records, bandwidth, ["primary"]) == outcome


def test_nothing_large_is_fetched_on_a_guess(tmp_path):
    primary, updateinfo = large("primary", ".gz", 9 * MIB), large("updateinfo", ".gz", 9000)
    assert planned(tmp_path, [primary], 1e6).startswith("no earlier file")
    assert planned(tmp_path, [updateinfo], 1e6) == "made"
    assert planned(tmp_path, [updateinfo, primary], 1e6).startswith("the rest of the snapshot")


def test_a_no_is_forgotten_after_a_month_or_with_another_format(tmp_path, monkeypatch):
    record = large("primary", ".gz", 9000)
    with Store(tmp_path).opened() as store:
        learn(store.state, record, None, is_final=True)
    assert recall(read_state(tmp_path), record).finding is None
    assert recall(read_state(tmp_path), large("primary", ".xz", 9000)) is None
    later = time.time() + 31 * 86400
    monkeypatch.setattr(time, "time", lambda: later)
    assert recall(read_state(tmp_path), record) is None

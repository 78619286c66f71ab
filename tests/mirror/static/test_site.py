"""The static files, their published copy, and growth."""

import pytest

from gitmeta_client.cli import main
from gitmeta_format.errors import UsageError
from gitmeta_mirror.data import open_data
from gitmeta_mirror.jobs import upkeep
from gitmeta_mirror.jobs.retire import retire
from gitmeta_mirror.static import bases
from gitmeta_mirror.static.publish import publish
from gitmeta_mirror.static.site import update_site
from tests.support import repos
from tests.support.server import run
from tests.support.syncing import NAME, exported, sync_day
from tests.support.tags import record_move


def names(folder, pattern="**/*"):
    return {str(path.relative_to(folder)) for path in folder.glob(pattern) if path.is_file()}


def pulled(site, folder, pin=""):
    assert main(["pull", f"{site.url}/git/r.git#c{pin}", str(folder)]) == 0
    return repos.read_repo(folder)


def test_the_base_is_made_again_only_when_the_deltas_have_grown(data):
    sequences = []
    for day in (0, 1, 2, 900):
        sync_day(data, day, 1000, static=True)
        sequences.append(bases.current_base(data.channel(NAME)).sequence)
    assert sequences == [1, 1, 1, 4]


def test_old_files_are_pruned_and_a_client_of_any_age_still_pulls(
    data, upstream, tmp_path, monkeypatch
):
    monkeypatch.setattr("gitmeta_mirror.static.site.WINDOW", 3)
    monkeypatch.setattr(bases, "LONGEST_CHAIN", 2)
    site, client = upstream.folder, tmp_path / "client"
    (site / "index.html").write_text("not gitmeta's")
    first = sync_day(data, 0, static=True).snapshot
    publish(data, site)
    pulled(upstream, client)
    early = names(site, "git/**/packs/base-*")
    record_move(data.channel(NAME), "prod", first)
    for day in range(1, 7):
        sync_day(data, day, static=True)
        publish(data, site)
    assert not early & names(site)
    assert (site / "index.html").exists()
    assert pulled(upstream, client) == repos.on_day(6)
    assert pulled(upstream, tmp_path / "pinned", "@prod") == repos.on_day(0)

    record_move(data.channel(NAME), "prod", data.channel(NAME).latest)
    update_site(data, data.channel(NAME))
    publish(data, site)
    upstream.take_log()
    assert pulled(upstream, tmp_path / "pinned", "@prod") == repos.on_day(6)
    assert len(upstream.take_log()) == 2


def test_publishing_copies_only_what_is_new_and_heads_last(data, tmp_path):
    sync_day(data, 0, static=True)
    publish(data, tmp_path / "site")
    assert publish(data, tmp_path / "site").written == 0
    sync_day(data, 1, static=True)
    result = publish(data, tmp_path / "site")
    assert 0 < result.written < result.files
    changed = {
        path: path.stat().st_ctime_ns for path in tmp_path.glob("site/git/**/*") if path.is_file()
    }
    heads = [time for path, time in changed.items() if path.name == "head"]
    assert min(heads) >= max(time for path, time in changed.items() if path.name != "head")


def test_a_private_release_is_not_published_unless_asked(server, data, tmp_path):
    sync_day(data, 0, static=True)
    assert publish(data, tmp_path / "site").files > 0
    server.configure('[releases.r]\ntokens = ["t"]\n')
    publish(open_data(server.data), tmp_path / "site")
    assert names(tmp_path / "site") == {".gitmeta-published"}
    assert publish(open_data(server.data), tmp_path / "site", private=True).files > 0


def test_the_server_repacks_by_itself(data, monkeypatch):
    monkeypatch.setattr(upkeep, "_LOOSE_FLOOR_BYTES", 0)
    first = sync_day(data, 0).snapshot
    data.release("r").write_blob(b"left by a sync that failed")
    sync_day(data, 1)
    objects = data.release("r").git_dir / "objects"
    assert (len(names(objects, "pack/*.pack")), names(objects, "??/*")) == (1, set())
    assert exported(data, first) == repos.on_day(0)


def test_repacking_often_costs_no_room_and_a_large_pack_is_left_alone(data, monkeypatch):
    for day in range(24):
        sync_day(data, day)
        upkeep.repack(data.release("r"))
    release = data.release("r")
    (often,) = (pack.stat().st_size for pack in release.git_dir.glob("objects/pack/*.pack"))
    run("git", "-C", release.git_dir, "repack", "-adf", "--window=5")
    (once,) = release.git_dir.glob("objects/pack/*.pack")
    assert often < 1.05 * once.stat().st_size

    monkeypatch.setattr(upkeep, "_FINAL_INDEX_BYTES", 0)
    upkeep.repack(release)
    kept = set(release.git_dir.glob("objects/pack/*.pack"))
    sync_day(data, 70)
    upkeep.repack(release)
    assert kept < set(release.git_dir.glob("objects/pack/*.pack"))
    assert exported(data) == repos.on_day(70)


def test_retire(server, data):
    sync_day(data, 0)
    server.configure('[channels."r/c"]\nbaseurl = "/srv/r"\n')
    with pytest.raises(UsageError, match="still list r/c"):
        retire(open_data(server.data), "r")
    server.configure("")
    retire(data, "r")
    assert list((data.folder / "releases").iterdir()) == []

"""Damage to one channel or release is reported, deletes nothing, and stops no other."""

import shutil
import threading

import pytest

from gitmeta_format.errors import Damaged
from gitmeta_mirror.jobs import check, upkeep
from gitmeta_mirror.jobs.retire import retire
from gitmeta_mirror.repos import kept_packages, pruning
from tests.support.repos import package
from tests.support.tags import record_move
from tests.support.timeline import Timeline

LISTINGS = ("/", "/metrics", "/api/v1/releases")
REF_DAMAGE = {
    "emptied": lambda path: path.write_text(""),
    "garbled": lambda path: path.write_bytes(bytes(41)),
    "dangling": lambda path: path.write_text("1" * 40 + "\n"),
    "deleted": lambda path: path.unlink(),
}


@pytest.fixture
def hurt(tmp_path, upstream):
    """A channel whose tagged package only the server still has."""
    timeline = Timeline(tmp_path / "data", upstream.folder, "r/hurt", upstream.url)
    timeline.configure(f'[channels."r/hurt"]\nbaseurl = "{upstream.url}"\nkeep_packages = true')
    tagged = timeline.add([timeline.rpm("a", "1")], date="2020-01-01")
    record_move(timeline.channel, "prod", tagged)
    kept_packages.fetch_all(timeline.data, timeline.channel, tagged)
    shutil.rmtree(timeline.channel.folder / "used")
    timeline.add([timeline.rpm("a", "2")], date="2020-01-02")
    return timeline


def beside(timeline, name):
    other = Timeline(timeline.folder, timeline.upstream.with_name("other"), name)
    other.add([package("b")])
    return other


def checked(data, name=None, repairing=False):
    """The problems, by the channel or release that has them."""
    reports = check.check_all(data, name, repairing)
    return {subject: " ".join(report.problems) for subject, report in reports}


@pytest.mark.parametrize("damage", REF_DAMAGE)
def test_a_lost_branch_loses_nothing_and_can_be_repaired(hurt, damage):
    sound, data, history = beside(hurt, "r/sound"), hurt.data, list(hurt.channel.history())
    release = data.release("r")
    REF_DAMAGE[damage](release.git_dir / "refs/heads/hurt")
    (release.folder / "packages/pruned").unlink(missing_ok=True)  # so that pruning is due

    assert sound.add([package("b", "2")]).sequence == 2
    with pytest.raises(Damaged):
        hurt.add([package("a", "3")])
    with pytest.raises(Damaged):
        pruning.prune(data, release)
    upkeep.repack(release)
    problems = checked(data, "r")
    assert (bool(problems["r/hurt"]), problems["r/sound"]) == (True, "")
    client = sound.client()
    for path in (*LISTINGS, "/api/v1/releases/r", "/repos/r/sound/latest/repodata/repomd.xml"):
        assert client.get(path).status_code == 200, path
    assert b"refs/heads/sound" in client.get("/git/r.git/info/refs?service=git-upload-pack").data
    assert 'gitmeta_damaged{channel="hurt",release="r"} 1.0' in client.get("/metrics").text

    assert checked(data, repairing=True) == {"r": "", "r/hurt": "", "r/sound": ""}
    assert list(hurt.channel.history()) == history
    assert len(list(release.folder.glob("packages/*/*/*.rpm"))) == 1


@pytest.mark.parametrize("damage", REF_DAMAGE)
def test_a_lost_tag_stops_pruning(hurt, damage):
    data, release = hurt.data, hurt.channel.release
    REF_DAMAGE[damage](release.git_dir / "refs/release-moves/prod")
    with pytest.raises(Damaged):
        pruning.prune(data, release)
    assert any(checked(data).values())
    assert len(list(release.folder.glob("packages/*/*/*.rpm"))) == 1


@pytest.mark.parametrize("ref", ["views/core/hurt", "tags/hurt/prod"])
def test_check_makes_a_damaged_derived_ref_again(hurt, ref):
    release = hurt.channel.release
    refs = release.refs.read_all()
    (release.git_dir / "refs" / ref).write_text("")
    assert (checked(hurt.data), release.refs.read_all()) == ({"r/hurt": ""}, refs)


@pytest.mark.parametrize("part", ["HEAD", "config", "objects", "."])
def test_a_release_that_does_not_open_hides_no_other(hurt, part):
    sound, data = beside(hurt, "sound/c"), hurt.data
    path = data.release("r").git_dir / part
    if part == "config":
        path.write_text("[cor")
    else:
        shutil.rmtree(path) if path.is_dir() else path.unlink()

    assert [sound.client().get(path).status_code for path in LISTINGS] == [200] * 3
    with pytest.raises(Damaged):
        hurt.add([package("a", "3")])
    problems = checked(data)
    assert ("git repository of r" in problems["r"], problems["sound/c"]) == (True, "")
    mended = not any(checked(data, repairing=True).values())
    assert mended == (part in ("HEAD", "config"))
    hurt.configure("")
    retire(hurt.data, "r")
    assert data.release_names() == ["sound"]


def test_check_drops_truncated_cache_files(hurt):
    client = hurt.client()
    paths = (
        "/repos/r/hurt/latest/repodata/repomd.xml",
        "/git/r.git/info/refs?service=git-upload-pack",
    )
    whole = [client.get(path).data for path in paths]
    cached = [path for path in hurt.folder.glob("releases/r/cache/**/*") if path.is_file()]
    assert {path.relative_to(hurt.folder).parts[3] for path in cached} == {"repos", "replies"}
    for path in cached:
        path.write_bytes(path.read_bytes()[:20])
    assert checked(hurt.data) == {"r/hurt": ""}
    assert [client.get(path).data for path in paths] == whole


def test_a_sync_goes_through_while_check_rebuilds_the_index(hurt, monkeypatch):
    rebuild, synced = check.update_index, []

    def sync_meanwhile(*args, **options):
        sync = threading.Thread(target=lambda: synced.append(hurt.add([package("a", "3")])))
        sync.start()
        sync.join(120)
        rebuild(*args, **options)

    monkeypatch.setattr(check, "update_index", sync_meanwhile)
    assert checked(hurt.data) == {"r/hurt": ""}
    assert [snapshot.sequence for snapshot in synced] == [3]

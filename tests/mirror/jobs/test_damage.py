"""Damage to one channel or release is reported, deletes nothing, and stops no other."""

import itertools
import shutil
import threading

import pytest

from gitmeta_format.errors import Damaged
from gitmeta_mirror.fleet import apply
from gitmeta_mirror.fleet.moving import MoveTo
from gitmeta_mirror.fleet.operations import Hold
from gitmeta_mirror.fleet.plan import MoveOptions
from gitmeta_mirror.history.states import channel_states
from gitmeta_mirror.jobs import check, upkeep
from gitmeta_mirror.jobs.retire import retire, retire_channel
from gitmeta_mirror.repos import kept_packages, pruning
from gitmeta_mirror.store import taglog
from gitmeta_mirror.store.moves import TagState
from gitmeta_mirror.store.tags import last_move
from tests.support.repos import package
from tests.support.server import run
from tests.support.tags import all_refs, record_move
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
    kept_packages.secure(timeline.data, timeline.channel, tagged)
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
    refs = all_refs(release)
    (release.git_dir / "refs" / ref).write_text("")
    assert (checked(hurt.data), all_refs(release)) == ({"r/hurt": ""}, refs)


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


@pytest.mark.parametrize("has_copies", [True, False])
def test_packed_refs_that_is_cut_anywhere_loses_nothing(hurt, has_copies):
    """Without copies it is as an earlier gitmeta left it. A branch then needs its own line."""
    hurt.add([hurt.rpm("a", "3")], date="2020-01-03")
    apply.run(hurt.data, "r", Hold("prod", ["a"]), MoveOptions())
    release = hurt.channel.release
    refs, path = all_refs(release), release.git_dir / "packed-refs"
    if not has_copies:
        del refs["refs/moves/hurt/prod"]  # an echo, which the tag no longer needs
    for cut in itertools.count(1 if has_copies else 2):
        run("git", "-C", release.git_dir, "pack-refs", "--all")
        lines = path.read_bytes().splitlines(keepends=True)
        if b"release-moves" in b"".join(lines[:cut]):
            break
        path.write_bytes(b"".join(lines[:cut]) + lines[cut][: 20 * (cut % 2)])
        if not has_copies:
            shutil.rmtree(release.git_dir / "copies")
        with pytest.raises(Damaged):
            pruning.prune(hurt.data, hurt.channel.release)
        assert "check --repair" in channel_states(hurt.data)[0].error
        assert not any(checked(hurt.data, repairing=True).values())
        assert all_refs(hurt.channel.release).items() >= refs.items()
    assert cut > 1


@pytest.mark.parametrize("ref", ["refs/heads/hurt", "refs/release-moves/prod"])
def test_repair_does_not_undo_a_write_that_was_killed_before_its_copy(hurt, ref):
    git_dir = hurt.channel.release.git_dir
    behind = (git_dir / "copies" / ref).read_bytes()
    newest = hurt.add([hurt.rpm("a", "3")], date="2020-01-03")
    apply.run(hurt.data, "r", MoveTo("prod", "latest"), MoveOptions())
    (git_dir / "copies" / ref).write_bytes(behind)
    assert not channel_states(hurt.data)[0].error

    (git_dir / ref).unlink()
    assert not any(checked(hurt.data, repairing=True).values())
    assert last_move(hurt.channel.release, "prod").on(hurt.channel) == newest


@pytest.mark.parametrize("is_back", [False, True])
def test_a_tag_that_names_a_vanished_channel_can_be_moved_again(hurt, is_back):
    """An earlier gitmeta left such a record when a promotion ran during a retire."""
    other, release = beside(hurt, "r/other"), hurt.channel.release
    state = TagState(snapshots={"hurt": hurt.channel.latest.parent, "other": "1" * 40})
    if not is_back:
        retire_channel(hurt.data, other.name)
    taglog.store_record(release, "qa", taglog.write_move(release, "qa", state, "Move to latest"))
    assert any(checked(hurt.data).values()) == is_back
    assert not any(checked(hurt.data, repairing=True).values())
    assert (
        len(apply.run(hurt.data, "r", MoveTo("qa", "latest"), MoveOptions()).after) == 1 + is_back
    )

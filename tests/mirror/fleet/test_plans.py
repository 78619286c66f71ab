"""A move does what its plan says, and a tag lists only the picks that it has."""

import resource
import shutil

import pytest

from gitmeta_mirror.data import open_data
from gitmeta_mirror.fleet import apply, moving, plan
from gitmeta_mirror.fleet.operations import Delete
from gitmeta_mirror.history.states import channel_states
from gitmeta_mirror.static import switch
from gitmeta_mirror.store.tags import last_move
from gitmeta_service.app import create_app
from tests.mirror.jobs.test_recovery import in_child
from tests.support.fleet import Rpm, advisory

pytestmark = pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
FIX = advisory("FIX-1", "web-2").replace("<title>", "<severity>Critical</severity><title>")
TAKEN = "this takes away the security fix FIX-1 [Critical: CVE-2026-1000]: web-2-1.noarch"


@pytest.fixture
def picked(fleet):
    """prod is at the first snapshots with web-2 picked. The second lack that, the third have it."""
    fleet.publish("apps", "web-1", "vim-1"), fleet.publish("os", "kernel-1", "zip-1")
    fleet.tag(), fleet.tag("old")
    fleet.publish("apps", "web-1", "vim-2"), fleet.publish("os", "kernel-2", "zip-2")
    fleet.tag("staging")
    fleet.publish("apps", "web-2", "vim-3", advisories=[FIX])
    fleet.pick("FIX-1")
    return fleet


@pytest.mark.parametrize("by_id", [False, True])
def test_a_pick_goes_with_its_channel_to_another_tag(picked, by_id):
    picked.tag("qa", picked.at()["apps"].id if by_id else "prod", channel="apps")
    picked.tag("qa", "staging", channel="apps")
    assert (picked.listed("qa"), picked.picks("qa")) == (["vim-2", "web-2"], ["FIX-1"])


def test_a_move_of_one_channel_lists_no_pick_of_another(picked):
    picked.tag("staging", "prod", channel="os")
    assert picked.picks("staging") == []
    picked.tag("prod", "staging")
    assert "web-2" in picked.listed()


def test_a_pick_in_two_channels_is_listed_as_far_as_it_came(fleet):
    arches = "aarch64", "x86_64"
    for version in (1, 2):
        for arch in arches:
            fix = [advisory("FIX-1", "web-2", arch=arch)] * (version - 1)
            fleet.publish(arch, Rpm(f"web-{version}", arch=arch), advisories=fix)
        fleet.tag("prod", "latest" if version == 1 else "prod")
    fleet.tag("qa", "prod"), fleet.pick("FIX-1", tag="qa")
    result = fleet.tag("prod", "qa", channel="x86_64")
    assert result.warnings == ["the pick FIX-1 is partial: no web-2-1.aarch64 in aarch64"]
    assert [pick.packages for pick in result.picks] == [["web-2-1.x86_64"]]
    assert fleet.tag("prod", "qa", channel="aarch64").warnings == []
    assert fleet.moves()[0].picks == fleet.moves("qa")[0].picks
    dropped = fleet.tag("qa", "qa", "x86_64", drop_picks=True)
    assert [pick.packages for pick in dropped.picks] == [["web-2-1.aarch64"]]
    fleet.do(Delete("prod", channel="x86_64"))
    assert [pick.packages for pick in fleet.moves()[0].picks] == [("web-2-1.aarch64",)]


@pytest.mark.parametrize("channel", ["", "apps"])
@pytest.mark.parametrize(("selector", "drop"), [("prod~1", False), ("prod", True), ("old", True)])
def test_a_fix_that_goes_is_named(picked, selector, drop, channel):
    result = picked.tag("prod", selector, channel, drop_picks=drop)
    assert result.warnings == ["the pick FIX-1 is dropped", TAKEN]
    assert (picked.at(), picked.picks()) == (picked.at("old"), [])


def test_a_fix_is_judged_by_versions_and_not_by_its_record(fleet):
    """Upstream drops an advisory with its package, and a pick by name brings none."""
    fleet.publish("os", "web-1")
    fleet.tag()
    fleet.publish("os", "web-2", advisories=[FIX])
    fleet.pick(packages=["web"])
    assert [fix.id for fix in fleet.tag("prod", "prod~1", dry_run=True).lost_fixes] == ["FIX-1"]
    fleet.tag()
    fleet.publish("os", "web-3")
    assert fleet.tag().lost_fixes == []
    assert [fix.id for fix in fleet.tag("prod", "latest~2").lost_fixes] == ["FIX-1"]


def test_a_move_of_one_channel_warns_of_what_a_pick_needs_from_another(fleet):
    fleet.publish("apps", "web-1"), fleet.publish("os", "ssl-1")
    fleet.tag(), fleet.tag("qa")
    fleet.publish("apps", Rpm("web-2", "ssl >= 2")), fleet.publish("os", "ssl-2")
    fleet.pick(packages=["web"])
    (warning,) = fleet.tag("qa", "prod", channel="apps").warnings
    assert "nothing provides ssl >= 2 needed by web-2" in warning
    assert fleet.tag("qa", "prod", channel="os").warnings == []


def test_a_hold_warns_of_what_it_keeps_from_a_new_channel_or_a_pick(picked):
    picked.hold("kernel")
    picked.pick(packages=["kernel"], tag="old")
    assert (
        "the pick kernel does not come: no kernel-2-1.noarch in os"
        in picked.tag("prod", "old").warnings
    )
    picked.publish("arm", Rpm("kernel-2", arch="aarch64"))
    assert picked.tag().warnings[0].startswith("arm joins prod with no kernel at all")


def test_dropping_the_picks_leaves_the_holds(picked):
    picked.hold("vim"), picked.tag("prod", "staging")
    picked.tag("prod", "prod", drop_picks=True)
    assert picked.listed() == ["kernel-2", "vim-1", "web-1", "zip-2"]


@pytest.mark.parametrize("whole", [False, True])
def test_a_channel_goes_back_whichever_moved_last(fleet, whole):
    first = fleet.publish("a", "x-1"), fleet.publish("b", "y-1")
    for name in [""] if whole else "ab":
        fleet.tag("w", channel=name)
    for name, package in (("a", "x-2"), ("b", "y-2")):
        newest = fleet.publish(name, package)
        fleet.tag("w", channel="" if whole else name)
    fleet.server.run("tag", "r/a", "w", "w~1")
    assert fleet.at("w") == {"a": first[0], "b": newest}
    assert fleet.server.run("tag", "r").stdout.startswith("w since")


def test_a_dry_run_rest_and_the_move_agree_to_the_signature(picked, key):
    picked.server.configure(f'[server]\nsigning_key = "{key.secret}"\nadmin_token = "t"\n')
    picked.hold("kernel")
    client, url = create_app(picked.data).test_client(), "/api/v1/releases/r/tags/prod"
    admin = {"Authorization": "Bearer t"}
    for changed in (True, False):
        stored = set(picked.release.git_dir.rglob("*"))
        plans = [
            picked.tag("prod", "staging", dry_run=True).model_dump(mode="json"),
            client.get(f"{url}/plan?to=staging").json,
            client.put(url, json={"snapshot": "staging", "dry_run": True}, headers=admin).json,
        ]
        assert set(picked.release.git_dir.rglob("*")) == stored
        done = client.put(url, json={"snapshot": "staging"}, headers=admin).json
        assert (plans, done["changed"]) == ([done] * 3, changed)
    assert client.delete(f"{url}?dry_run=true", headers=admin).json["after"] == {}
    assert picked.listed() == ["kernel-1", "vim-2", "web-2", "zip-2"]


def test_equal_moves_on_two_servers_differ(picked, tmp_path):
    twin = open_data(shutil.copytree(picked.server.data, tmp_path / "twin"))
    for data in (twin, picked.data):
        apply.run(data, "r", moving.MoveTo("new", "latest"), plan.MoveOptions())
    ours, theirs = (last_move(release, "new") for release in (picked.release, twin.release("r")))
    assert ours.release.commit(ours.id).tree_id != theirs.release.commit(theirs.id).tree_id


def test_a_move_on_a_full_disk_fails_only_if_the_tag_stays(picked):
    outcomes = set()
    for room in (0, 40, 120, 200, 300, 100_000):
        before, target = (
            picked.at("old"),
            "latest" if picked.at("old") != picked.at("latest") else "staging",
        )

        def move(room=room, target=target):
            resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))
            picked.tag("old", target)

        outcomes.add(failed := bool(in_child(move)))
        assert picked.at("old") == (before if failed else picked.at(target))
    assert outcomes == {True, False}


def test_a_move_whose_pointers_cannot_be_written_is_served_all_the_same(picked, monkeypatch):
    def full(*_):
        raise OSError(28, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(switch.TagFiles, "write", full)
        (warning,) = picked.tag().warnings
    assert warning.startswith("prod has moved")
    assert not list(picked.release.static.glob("*/*/at/prod"))
    reply = create_app(picked.data).test_client().get("/git/r.git/static/os/full/at/prod")
    assert picked.at("latest")["os"].id in reply.text
    assert all("prod are not as recorded" in s.error for s in channel_states(picked.data))
    assert "static files of prod were not as recorded" in picked.server.run("check").stdout
    assert [state.error for state in channel_states(picked.data)] == [None, None]

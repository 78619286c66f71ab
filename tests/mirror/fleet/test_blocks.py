"""Blocks: no tag lists a matching build, whatever is done to it."""

import fnmatch
import json
import random
import shutil

import pytest
import requests

from gitmeta_format.errors import Conflict, NotFound, UsageError
from gitmeta_mirror.fleet import apply, blocking
from gitmeta_mirror.fleet.moving import MoveTo
from gitmeta_mirror.fleet.operations import Lift
from gitmeta_mirror.fleet.preview import preview
from gitmeta_mirror.store.blocks import read_blocks, write_entry
from gitmeta_service.app import create_app
from tests.support.fleet import Fleet, Rpm, advisory, module
from tests.support.server import Server


@pytest.fixture
def bad(fleet):
    """prod and staging have xz-2, which has replaced xz-1."""
    fleet.keep_packages("os")
    fleet.publish("os", "xz-1", "zip-1")
    fleet.tag()
    fleet.publish("os", "xz-2", "zip-2")
    fleet.tag()
    fleet.tag("staging")
    return fleet


def test_the_last_good_build_comes_back_to_every_tag(bad):
    planned = bad.block("xz-2*", dry_run=True)
    assert bad.listed() == ["xz-2", "zip-2"] and not read_blocks(bad.release)
    result = bad.block("xz-2*", by="ann", note="backdoor")
    assert result == planned and result.warnings == result.tags["prod"].missing == []
    assert result.tags["prod"].lines == [
        "os: + xz-1-1.noarch (the last good build)",
        "os: - xz-2-1.noarch (blocked by xz-2*)",
    ]
    assert bad.listed() == bad.listed("staging") == ["xz-1", "zip-2"]
    assert bad.listed("latest") == ["xz-2", "zip-2"]
    move = bad.moves()[0]
    assert (move.summary, move.by, move.note) == ("Block xz-2*", "ann", "backdoor")
    assert not bad.block("xz-2*").changed and not bad.tag().changed


def test_it_holds_through_promotions_rollbacks_and_holds_until_a_good_build_comes(bad):
    bad.hold("xz")
    bad.block("xz-2*")
    bad.publish("os", "xz-2.1", "zip-3")
    bad.do(Lift("prod", ["xz"]))
    assert bad.tag().packages == {"upgraded": 1, "blocked": 1}
    assert bad.listed() == ["xz-1", "zip-3"]
    bad.tag(selector="prod~1")
    bad.tag("new", channel="os")
    assert (bad.listed(), bad.listed("new")) == (["xz-1", "zip-2"], ["xz-1", "zip-3"])
    bad.publish("os", "xz-3", "zip-3")
    bad.tag()
    assert bad.at() == bad.at("latest")


def test_lifting_moves_nothing_and_lets_the_next_promotion_bring_it(bad):
    bad.block("xz-2*", "zip-9*")
    assert preview(bad.data, bad.release, MoveTo("prod", "latest")).result.packages["blocked"]
    assert bad.unblock("xz-2*").blocks == ["zip-9*"] and bad.listed() == ["xz-1", "zip-2"]
    assert preview(bad.data, bad.release, MoveTo("prod", "latest")).result.changed
    bad.tag()
    assert bad.listed() == ["xz-2", "zip-2"]
    with pytest.raises(NotFound, match=r"no block xz-2\*; it has zip-9"):
        bad.unblock("xz-2*")
    bad.block("xz-2*")
    assert bad.listed() == ["xz-1", "zip-2"]


def test_a_block_may_name_what_does_not_exist_yet(bad):
    assert (
        bad.block("xz-3*", "new-*").warnings[0]
        == "xz-3* matches nothing in latest, which has xz-2-1.noarch"
    )
    bad.publish("os", "xz-3", "zip-3", "new-1")
    assert "prod loses new.noarch in os" in bad.tag().warnings[0]
    assert bad.listed() == ["xz-2", "zip-3"]


@pytest.mark.parametrize("glob", ["xz-2", "xz-2-1", "xz-0:2-1.noarch", "*z-2-?.noarch"])
def test_the_forms_of_a_build(bad, glob):
    bad.block(glob)
    assert bad.listed() == ["xz-1", "zip-2"]


@pytest.mark.parametrize(
    "glob", ["xz", "", "xz 2", "xz-2-1.noarch.rpm", "xz-libs", "CVE-2024-3094", "lang:1"]
)
def test_a_glob_that_cannot_match_is_refused(fleet, glob):
    fleet.publish("os", "xz-libs-2")
    with pytest.raises(UsageError, match=r"no version|not a glob"):
        fleet.block(glob)


def test_nothing_comes_back_where_upstream_lists_another_build(fleet):
    fleet.publish("os", "xz-1", "xz-2")
    fleet.publish("os", "xz-1", "xz-3")
    fleet.tag()
    fleet.block("xz-3*")
    assert fleet.listed() == ["xz-1"]


def xz(version):
    exact = f"xz-libs = {version}"
    return [Rpm(f"xz-{version}", exact), Rpm(f"xz-libs-{version}", provides=["abi = 5"])]


@pytest.mark.parametrize("glob", ["xz-2*", "xz-libs-2*"])
def test_what_is_tied_to_it_goes_back_too_and_what_else_needs_it_is_named(fleet, glob):
    for version in ("1", "2.0", "2.1"):
        fleet.publish("os", *xz(version), Rpm(f"user-{version}", "abi = 5"))
        devel = Rpm(f"xz-devel-{version}", f"xz-libs = {version}")
        fleet.publish("apps", devel, Rpm(f"app-{version}", f"xz >= {version}"))
    fleet.tag()
    result = fleet.block(glob)
    assert fleet.listed() == ["app-2.1", "user-2.1", "xz-1", "xz-devel-1", "xz-libs-1"]
    broken = [line for line in result.tags["prod"].warnings if line.startswith("broken")]
    assert broken == ["broken: nothing provides xz >= 2.1 needed by app-2.1-1.noarch"]
    assert ("xz-libs-2.1-1.noarch; block those too" in "".join(result.warnings)) == (
        glob == "xz-2*"
    )


def test_builds_come_back_from_several_snapshots_with_their_advisories(fleet):
    fleet.publish("os", "a-1", "b-1", advisories=[advisory("FIX-1", "a-1")])
    fleet.publish("os", "a-9", "b-2")
    fleet.publish("os", "a-9", "b-9")
    fleet.tag()
    fleet.block("*-9*")
    assert (fleet.listed(), fleet.advisories("os")) == (["a-1", "b-2"], ["FIX-1"])


def test_a_modules_build_goes_back_as_a_whole(fleet):
    other = module("lang", "2", 1, "lang-20")
    for version in (1, 2, 3):
        build = module("lang", "1", version, f"lang-{version}", f"lib-{version}", "doc-1")
        rpms = f"lang-{version}", f"lib-{version}", "doc-1", "lang-20"
        fleet.publish("os", *rpms, modules=[build, other])
    fleet.tag()
    fleet.block("lang-[23]-*")
    assert fleet.listed() == ["doc-1", "lang-1", "lang-20", "lib-1"]
    assert module("lang", "1", 1, "lang-1", "lib-1", "doc-1") in fleet.text("os", "modules")
    assert fleet.text("os", "modules").count("document:") == 2


def test_a_pick_takes_the_next_good_build_or_is_refused(fleet):
    fleet.publish("os", "xz-1", "web-1")
    fleet.tag()
    fixes = [advisory("FIX", "xz-2")]
    fleet.publish("os", "xz-2", Rpm("web-2", "xz >= 2"), advisories=fixes)
    fleet.block("xz-2*", note="backdoor")
    for asked in ({"packages": ["xz"]}, {"packages": ["web"]}):
        with pytest.raises(
            UsageError, match=r"xz-2-1.noarch, which is blocked by xz-2\*: backdoor"
        ):
            fleet.pick(**asked)
    with pytest.raises(UsageError, match=r"the fix for FIX is xz-2-1\.noarch, which is blocked"):
        fleet.pick("FIX", allow_broken=True)
    fleet.publish("os", "xz-2", "xz-3", "web-1", advisories=fixes)
    fleet.pick("FIX")
    assert fleet.listed() == ["web-1", "xz-3"]


def test_a_picked_build_that_is_blocked_gives_way_to_the_pick_before_it(fleet):
    fleet.publish("os", "xz-1")
    fleet.tag()
    for version in (2, 3):
        fleet.publish("os", f"xz-{version}", advisories=[advisory(f"F{version}", f"xz-{version}")])
        fleet.pick(f"F{version}")
    warnings = "\n".join(fleet.block("xz-3*").tags["prod"].warnings)
    assert "the pick F3 is dropped" in warnings and "takes away the security fix F3" in warnings
    assert (fleet.listed(), fleet.picks()) == (["xz-2"], ["F2"])
    fleet.tag(selector="prod~1")
    assert "xz-3" not in fleet.listed() and "F3" not in fleet.picks()


def test_latest_dates_and_locks_list_it_and_the_server_refuses_it(bad):
    bad.server.run("lock", "r", "--url", "http://127.0.0.1")
    (lock,) = (
        tag["name"] for tag in json.loads(bad.server.run("locks", "r", "--json").stdout)["items"]
    )
    said = bad.server.run("block", "r", "xz-2*", "-m", "a <b>backdoor").stderr
    assert f"the lock {lock} lists xz-2-1.noarch" in said
    client = create_app(bad.data).test_client()
    for selector in ("latest", "2099-01-01", lock, bad.moves()[1].selector, "prod"):
        assert ("xz-2" in bad.listed(selector)) == (selector != "prod")
        reply = client.get(f"/repos/r/os/{selector}/xz-2-1.noarch.rpm")
        assert reply.status_code == 403 and "blocked by xz-2*: a <b>backdoor" in reply.text
        assert client.get(f"/repos/r/os/{selector}/zip-2-1.noarch.rpm").status_code == 200
    assert "a &lt;b&gt;backdoor" in client.get("/releases/r").text
    result = bad.server.run("check", check=False)
    assert result.returncode == 1 and f"the lock {lock} lists xz-2-1.noarch" in result.stderr
    bad.server.run("block", "r", "--remove", "xz-2*", "-m", "false alarm")
    assert client.get("/repos/r/os/latest/xz-2-1.noarch.rpm").status_code == 200
    assert bad.server.run("block", "r").stdout == ""
    assert bad.server.run("block", "r", "--all").stdout.endswith(": false alarm\n")


def test_over_rest(bad):
    bad.server.configure('[server.admin_tokens]\nann = "a"\n')
    client, url = create_app(bad.data).test_client(), "/api/v1/releases/r/blocks"
    ann, body = {"Authorization": "Bearer a"}, {"globs": ["xz-2*"], "note": "bad"}
    assert client.post(f"{url}?dry_run=true", json=body, headers=ann).status_code == 400
    assert list(client.post(url, json=body, headers=ann).json["tags"]) == ["prod", "staging"]
    assert client.get(url).json == json.loads(bad.server.run("block", "r", "--json").stdout)
    assert client.delete(f"{url}/xz-2*", headers=ann).json["blocks"] == []
    (lifted,) = client.get(f"{url}?all=true").json["items"]
    assert (lifted["note"], lifted["lifted"]["by"]) == ("bad", "ann")


def test_the_next_sync_finishes_a_block_that_was_cut_short(bad):
    write_entry(bad.release, ["xz-2*"], "ann", "")
    bad.sync("os")
    assert bad.listed() == ["xz-1", "zip-2"] and bad.moves()[0].by == "ann"


def test_a_tag_that_is_made_while_the_block_runs_does_not_escape(bad, monkeypatch):
    def block_meanwhile(plan):
        monkeypatch.undo()
        bad.block("xz-2*")
        return []

    monkeypatch.setattr(apply, "_keep_packages", block_meanwhile)
    assert "a block came meanwhile" in bad.tag("new").warnings[-1]
    assert bad.listed("new") == ["xz-1", "zip-2"]


def test_a_tag_that_fails_stops_no_other_and_a_strict_one_moves(bad, monkeypatch):
    def run(data, name, operation, options, real=apply.run):
        if operation.tag == "prod":
            raise OSError("no room")
        return real(data, name, operation, options)

    bad.server.configure('[releases.r]\nstrict_tags = "staging"\n')
    bad.publish("os", "xz-2", Rpm("zip-3", "xz >= 2"))
    bad.tag("staging")
    monkeypatch.setattr(blocking.apply, "run", run)
    with pytest.raises(Conflict, match="prod may still list a blocked build: no room"):
        bad.block("xz-2*")
    assert bad.listed("staging") == ["xz-1", "zip-3"]


def test_an_inner_servers_own_blocks_and_tags(fleet, tmp_path):
    inner, file = Fleet(Server(tmp_path / "inner"), tmp_path), tmp_path / "bundle.tar"

    def carry(*rpms):
        fleet.publish("os", *rpms)
        fleet.tag()
        fleet.server.run("bundle", "create", "r", "prod", file)
        return inner.server.run("bundle", "load", file).stderr

    carry("xz-1", "zip-1")
    carry("xz-2", "zip-2")
    inner.tag("own", "prod")
    inner.block("zip-2*")
    fleet.block("xz-2*")
    assert "a block moves own: os: - xz-2-1.noarch" in carry("xz-2", "zip-2", "new-1")
    assert (inner.listed(), inner.listed("own")) == (["new-1", "xz-1", "zip-1"], ["xz-1", "zip-1"])
    fleet.unblock("xz-2*")
    carry("xz-2", "zip-3")
    assert inner.listed() == ["xz-2", "zip-3"]
    inner.server.run("check")


def test_a_lost_block_is_damage_until_it_is_repaired(bad):
    bad.block("xz-2*")
    (id,) = (block.id for block in read_blocks(bad.release))
    (bad.server.git_dir() / "objects" / id[:2] / id[2:]).unlink()
    url = bad.server.start("--workers=1").url
    assert requests.get(f"{url}/repos/r/os/latest/xz-2-1.noarch.rpm").status_code == 500
    assert bad.server.run("tag", "r", "prod", "latest", check=False).returncode == 1
    assert f"the block {id[:12]} is lost" in bad.server.run("check", "--repair").stdout


def test_a_rollback_goes_past_the_place_that_a_block_has_cleaned(bad):
    bad.block("xz-2*")
    bad.tag(selector="prod~1")
    assert bad.listed() == ["xz-1", "zip-1"]


def test_what_comes_back_brings_nothing_blocked(fleet):
    for v in (0, 1, 2):
        builds = (
            module("lang", "1", v, f"lang-{v}", requires="dep: [a]"),
            module("dep", "a", v, f"dep-{v}"),
        )
        twins = (Rpm(f"lib-{v}", arch=arch) for arch in ("x86_64", "i686"))
        fleet.publish("os", *twins, f"lang-{v}", f"dep-{v}", modules=builds)
    fleet.block("lib-1-1.x86_64", "lib-2*", "dep-*", "lang-2*")
    assert not any("dep-1" in line for line in fleet.tag().lines)
    assert fleet.listed() == ["lang-1", "lib-0", "lib-1"]


def test_with_a_frozen_channel_and_one_of_updates(fleet):
    fleet.publish("os", *xz("1"), "a-1", "a-9", "b-1")
    fleet.publish("updates", "b-2")
    fleet.publish("updates", *xz("2"), "b-9", Rpm("liblzma-2", source="b-9-1.src.rpm"))
    fleet.tag()
    warnings = fleet.block("xz-2*", "?-9*").tags["prod"].warnings
    assert fleet.listed() == ["a-1", "b-1", "b-2", "liblzma-2", "xz-1", "xz-libs-1"]
    assert not any("loses" in warning for warning in warnings)


def test_a_package_of_the_same_source_and_a_hold_on_a_lost_one_are_named(fleet):
    fleet.publish("os", *(Rpm(f"{name}-2", source="xz-2-1.src.rpm") for name in ("xz", "lzma")))
    fleet.tag()
    fleet.hold("xz")
    lost, kept, *_ = fleet.block("xz-2*").tags["prod"].warnings
    assert lost.endswith("no later one comes while it is held") and "keeps lzma-2-1.noarch" in kept


def test_a_retracted_build_does_not_come_back(bad):
    bad.publish("os", "xz-3", "zip-2", advisories=[advisory("FIX", "xz-2", status="retracted")])
    bad.block("xz-3*")
    bad.tag()
    assert bad.listed() == ["xz-1", "zip-2"]


def test_a_tag_whose_channels_move_one_by_one_stays_so(fleet):
    fleet.publish("os", "xz-1", "xz-2")
    fleet.publish("apps", "a-1")
    for channel in ("os", "apps"):
        fleet.tag(channel=channel)
    fleet.block("xz-2*")
    assert (fleet.moves()[0].channel, fleet.listed()) == ("os", ["a-1", "xz-1"])


def test_a_replica_keeps_a_block_that_its_primary_has_lost(bad, tmp_path):
    replica = Fleet(Server(tmp_path / "replica"), tmp_path)
    replica.server.configure(f'[server]\nprimary = "{bad.server.url}"\n')
    shutil.copytree(bad.server.data, tmp_path / "backup", symlinks=True)
    bad.block("xz-2*")
    bad.server.start("--workers=1")
    replica.server.run("sync")
    shutil.rmtree(bad.server.data)
    (tmp_path / "backup").rename(bad.server.data)
    assert "prod stays as it is" in replica.server.run("sync", check=False).stderr
    assert replica.listed() == ["xz-1", "zip-2"] and read_blocks(replica.release)
    replica.server.run("sync", "--allow-rollback")
    assert replica.listed() == ["xz-2", "zip-2"] and not read_blocks(replica.release)


@pytest.mark.parametrize("seed", range(4))
def test_after_any_operation_no_tag_lists_a_blocked_build_or_loses_a_name(fleet, seed):
    rng, versions, blocks = random.Random(seed), dict.fromkeys("abc", 1), set()

    def publish():
        fleet.publish("os", *(f"{name}-{version}" for name, version in versions.items()))

    publish()
    tags = ["prod", "staging"]
    for tag in tags:
        fleet.tag(tag)
    for _ in range(25):
        name, tag = rng.choice("abc"), rng.choice(tags)
        if rng.random() < 0.5:
            versions[name] += 1
            publish()
        glob = f"{name}-{max(2, versions[name] - rng.randint(0, 1))}"
        try:
            match rng.choice(["move", "move", "block", "block", "lift", "pick", "hold"]):
                case "move":
                    selector = rng.choice(["latest", "latest", *tags, f"{tag}~1", f"{tag}~2"])
                    fleet.tag(tag, selector, drop_picks=rng.random() < 0.2)
                case "block":
                    blocks = set(fleet.block(glob).blocks)
                case "lift":
                    blocks = set(fleet.unblock(min(blocks, default=glob)).blocks)
                case "pick":
                    fleet.pick(packages=[name], tag=tag)
                case "hold":
                    fleet.do(Lift("prod", [name])) if rng.random() < 0.5 else fleet.hold(name)
        except UsageError:
            continue
        for listed in map(fleet.listed, tags):
            assert [label[0] for label in listed] == ["a", "b", "c"]
            assert not any(fnmatch.filter(listed, glob) for glob in blocks)

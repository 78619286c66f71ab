"""A pick brings one fix, what it needs, and nothing else."""

import pytest

from gitmeta_format import shards
from gitmeta_format.errors import NotFound, UsageError
from gitmeta_mirror.history.selectors import resolve
from gitmeta_mirror.jobs.check import check
from gitmeta_mirror.store.curated import is_curated
from tests.support.fleet import Rpm, advisory, module
from tests.support.tags import all_refs

FIX = advisory("FIX-1", "web-2")


def before_and_after(fleet, old, new, advisories=(FIX,), **options):
    fleet.publish("os", *old, **options)
    fleet.tag()
    fleet.publish("os", *new, advisories=advisories, **options)


@pytest.fixture
def fixed(fleet):
    """Upstream has fixed web, which needs a new library from the other channel."""
    fleet.publish("os", "ssl-1", "zip-1")
    fleet.publish("apps", Rpm("web-1", "ssl"), "vim-1")
    fleet.tag()
    fleet.publish("os", "ssl-2", "zip-2", "new-1")
    other = advisory("FIX-2", "vim-2", cve="CVE-2026-2000")
    fleet.publish("apps", Rpm("web-2", "ssl", "new"), "vim-2", advisories=[FIX, other])
    return fleet


@pytest.mark.parametrize("name", ["FIX-1", "cve-2026-1000"])
def test_a_fix_comes_with_its_dependency_and_nothing_else(fixed, name):
    latest = fixed.at("latest")
    effect = fixed.pick(name)
    assert fixed.listed() == ["new-1", "ssl-1", "vim-1", "web-2", "zip-1"]
    assert fixed.advisories("apps") == ["FIX-1"]
    assert "os: + new-1-1.noarch (needed by web)" in effect.lines
    assert all(map(is_curated, fixed.at().values()))
    assert fixed.at("latest") == latest
    channel = fixed.release.channel("os")
    assert resolve(channel, fixed.at()["os"].id[:8]) == fixed.at()["os"]
    assert check(fixed.data, channel).problems == []
    assert not fixed.pick(name).changed


def test_a_dry_run_tells_the_same_and_changes_nothing(fixed):
    refs = all_refs(fixed.release)
    lines = fixed.pick("FIX-1", dry_run=True).lines
    assert all_refs(fixed.release) == refs
    assert lines == fixed.pick("FIX-1").lines != []


def test_a_rollback_restores_the_exact_earlier_state(fixed):
    before = fixed.at()
    fixed.pick("FIX-1")
    picked = fixed.at()
    fixed.tag("prod", "prod~1")
    assert (fixed.at(), fixed.moves()[0].picks) == (before, ())
    fixed.tag("prod", "prod~1")
    assert fixed.at() == picked


def test_a_pick_lasts_until_a_promotion_has_the_fix(fixed):
    fixed.tag("staging", "prod")
    fixed.tag("staging", "latest", channel="os")
    fixed.pick("FIX-1")
    fixed.tag("prod", "staging")
    assert fixed.listed() == ["new-1", "ssl-2", "vim-1", "web-2", "zip-2"]
    assert fixed.advisories("apps") == ["FIX-1"]
    assert not fixed.tag("prod", "staging").changed
    fixed.tag()
    assert (fixed.at(), fixed.moves()[0].picks) == (fixed.at("latest"), ())


def test_picks_can_be_dropped_and_never_in_silence(fixed):
    fixed.tag("staging", "prod")
    fixed.pick("FIX-1")
    assert fixed.tag("prod", "staging", drop_picks=True).warnings == [
        "the pick FIX-1 is dropped",
        "this takes away the security fix FIX-1 [CVE-2026-1000]: web-2-1.noarch",
    ]
    assert fixed.at() == fixed.at("staging")


def test_two_picks_add_up_and_a_package_is_picked_by_name(fixed):
    fixed.pick("FIX-2")
    fixed.pick(packages=["zip"])
    assert fixed.listed() == ["ssl-1", "vim-2", "web-1", "zip-2"]


@pytest.mark.parametrize(
    ("advisories", "packages"), [(["CVE-2026-100"], []), (["FIX"], []), ([], ["we*"])]
)
def test_what_upstream_lacks_cannot_be_picked(fixed, advisories, packages):
    with pytest.raises(NotFound, match="latest has"):
        fixed.pick(*advisories, packages=packages)


def test_a_held_package_is_not_picked(fixed):
    fixed.hold("web")
    with pytest.raises(UsageError, match=r"web-2-1.noarch, which prod holds"):
        fixed.pick("FIX-1")


CASES = {
    "a newer version of what it needs": (
        ["lib-1", Rpm("web-1", "lib")],
        ["lib-2", Rpm("web-2", "lib >= 2")],
        ["lib-2", "web-2"],
    ),
    "a chain of needs": (
        ["web-1"],
        [Rpm("web-2", "a"), Rpm("a-1", "b.so"), Rpm("b-1", provides=["b.so"]), "c-1"],
        ["a-1", "b-1", "web-2"],
    ),
    "a file that only filelists has": (
        ["web-1", "data-1"],
        [Rpm("web-2", "/usr/share/d+"), Rpm("data-2", files=["/usr/share/d+"])],
        ["data-2", "web-2"],
    ),
    "a rich dependency that the tag meets": (
        ["web-1", "b-1"],
        [Rpm("web-2", "(a or b)", "(c if d)"), "a-1", "b-2", "c-1"],
        ["b-1", "web-2"],
    ),
    "a rich dependency that it does not": (
        ["web-1", "b-1"],
        [Rpm("web-2", "(b >= 2 with b < 3)"), "b-2", "b-3"],
        ["b-2", "web-2"],
    ),
    "a weak dependency": (["web-1"], [Rpm("web-2", recommends=["a"]), "a-1"], ["web-2"]),
    "a package tied to the old version": (
        ["web-1", Rpm("web-devel-1", "web = 1")],
        ["web-2", Rpm("web-devel-2", "web = 2")],
        ["web-2", "web-devel-2"],
    ),
    "upstream keeps old versions": (
        ["web-1", Rpm("web-devel-1", "web = 1")],
        ["web-1", "web-2", "web-3", *(Rpm(f"web-devel-{n}", f"web = {n}") for n in (1, 2, 3))],
        ["web-1", "web-2", "web-devel-1", "web-devel-2"],
    ),
    "upstream has replaced the fix": (["web-1"], ["web-3", "web-4"], ["web-3"]),
    "the tag is past the fix": (["web-3"], ["web-2", "web-3"], ["web-3"]),
    "a conflict with an old version": (
        ["web-1", "a-1"],
        [Rpm("web-2", conflicts=["a < 2"]), "a-2"],
        ["a-2", "web-2"],
    ),
    "a need from outside the release": (
        [Rpm("web-1", "python >= 3")],
        [Rpm("web-2", "python >= 3.6", "a"), Rpm("a-1", "python")],
        ["a-1", "web-2"],
    ),
    "a package that was broken before": (
        ["web-1", Rpm("old-1", "web = 0")],
        ["web-2", Rpm("old-1", "web = 0")],
        ["old-1", "web-2"],
    ),
    "an empty channel": ([], ["web-2"], ["web-2"]),
}


@pytest.mark.parametrize("case", CASES)
def test_what_a_pick_brings(fleet, case):
    old, new, expected = CASES[case]
    before_and_after(fleet, old, new)
    fleet.pick("FIX-1")
    assert (fleet.listed(), fleet.advisories("os")) == (expected, ["FIX-1"])


@pytest.mark.parametrize(
    ("old", "new", "reason"),
    [
        (["web-1"], [Rpm("web-2", "ghost")], "nothing provides ghost needed by web-2"),
        (["web-1", "a-1"], [Rpm("web-2", "a >= 5"), "a-2"], "nothing provides a >= 5"),
        (["web-1", Rpm("a-1", "web = 1")], ["web-2"], "nothing provides web = 1 needed by a-1"),
        (
            [Rpm("web-1", files=["/opt/x"]), Rpm("a-1", "/opt/x")],
            ["web-2", Rpm("a-1", "/opt/x")],
            "nothing provides /opt/x needed by a-1",
        ),
    ],
)
def test_new_broken_dependencies_are_refused_with_the_reason(fleet, old, new, reason):
    before_and_after(fleet, old, new)
    refs = all_refs(fleet.release)
    for dry_run in (True, False):
        with pytest.raises(UsageError, match=reason):
            fleet.pick("FIX-1", dry_run=dry_run)
    assert all_refs(fleet.release) == refs
    assert reason in fleet.pick("FIX-1", allow_broken=True).warnings[0]


def test_each_architecture_gets_its_own_dependency(fleet):
    arches = "x86_64", "aarch64"
    for arch in arches:
        fleet.publish(arch, Rpm("web-1", arch=arch), Rpm("other-1", arch="i686"))
    fleet.tag()
    for arch in arches:
        rpms = Rpm("web-2", "lib", arch=arch), Rpm("lib-1", arch=arch), Rpm("lib-1", arch="i686")
        fleet.publish(arch, *rpms, advisories=[advisory("FIX-1", "web-2", arch=arch)])
    added = [line for line in fleet.pick("FIX-1").lines if "+ lib" in line]
    assert added == [f"{arch}: + lib-1-1.{arch} (needed by web)" for arch in sorted(arches)]


def test_a_32_bit_package_is_picked_beside_its_64_bit_twin(fleet):
    libs = [Rpm("lib-1", arch=arch, provides=[f"lib({arch})"]) for arch in ("x86_64", "i686")]
    web = Rpm("web-2", "lib(i686)", "tool", arch="i686")
    tool = Rpm("tool-1", "lib(x86_64)", arch="x86_64")
    before_and_after(fleet, [*libs, tool], [*libs, tool, web])
    assert fleet.pick(packages=["web"]).lines == ["os: + web-2-1.i686 (picked)"]


def test_a_module_comes_with_its_packages_and_other_streams_stay(fleet):
    first = module("web", "1.10", 1, "web-1", "cli-1", requires="perl: [5.30]")
    old = [first, module("web", "9", 1, "web-9")]
    fleet.publish("os", "web-1", "cli-1", "web-9", modules=old)
    fleet.tag()
    new = [
        module("web", "1.10", 2, "web-2", "cli-2", requires="perl: [5.30]"),
        module("web", "9", 2, "web-10"),
        module("perl", "5.30", 1, "perl-5"),
        module("perl", "6", 1, "perl-6"),
    ]
    rpms = Rpm("web-2", "perl"), "cli-2", "web-10", "perl-5", "perl-6"
    fleet.publish("os", *rpms, modules=new, advisories=[FIX])
    fleet.pick("FIX-1")
    assert fleet.listed() == ["cli-1", "cli-2", "perl-5", "web-1", "web-2", "web-9"]
    assert fleet.text("os", "modules") == "".join([*old, new[0], new[2]])


@pytest.mark.parametrize("options", [{"opened": False}, {"suffix": ""}, {"kind": "sha"}])
def test_files_are_edited_however_upstream_stores_them(fleet, options):
    before_and_after(fleet, ["a-1", "web-1"], ["a-2", "web-2"], **options)
    fleet.pick("FIX-1")
    assert fleet.listed() == ["a-1", "web-2"]


def test_a_record_that_spans_shards_is_kept_whole(fleet, monkeypatch):
    monkeypatch.setattr(shards, "MAX_SHARD_BYTES", 2000)
    files = [f"/usr/share/file{n}" for n in range(200)]
    old, new = ([Rpm(f"{name}-{n}", files=files) for name in ("a", "web", "z")] for n in (1, 2))
    before_and_after(fleet, old, new)
    fleet.pick("FIX-1")
    assert fleet.listed() == ["a-1", "web-2", "z-1"]
    assert new[1].filelist() in fleet.text("os", "filelists")


@pytest.mark.parametrize("selector", ["latest", "staging"])
def test_a_pick_outlasts_the_move_of_another_channel(fixed, selector):
    fixed.tag("staging", "prod")
    fixed.pick("FIX-1")
    fixed.tag("prod", selector, channel="os")
    assert fixed.picks() == ["FIX-1"]
    assert {"web-2", "new-1"} <= set(fixed.listed())
    fixed.tag("staging", "latest", channel="os")
    fixed.tag("prod", "staging")
    assert "web-2" in fixed.listed()


def test_a_pick_names_the_channels_that_the_tag_lacks(fleet):
    fleet.publish("os", "zip-1")
    fleet.tag()
    fleet.publish("apps", "web-2", advisories=[FIX])
    with pytest.raises(NotFound, match=r"in apps, which prod lacks.*gitmeta tag r/apps prod"):
        fleet.pick("FIX-1")

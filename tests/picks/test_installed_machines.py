"""Picks that would do for an empty root, and not for a machine that has packages."""

import re

import pytest

from gitmeta_format.errors import NotFound, UsageError
from tests.picks.machine import RealMachine
from tests.picks.run import exported
from tests.support.fleet import Rpm, advisory, default_stream, module


def z(version, arch, bits):
    return Rpm(f"z-{version}", arch=arch, provides=[f"z(x86-{bits}) = {version}"])


Z1, Z2 = ([z(version, "x86_64", 64), z(version, "i686", 32)] for version in (1, 2))
WEB1, ENFORCER = Rpm("web-1"), Rpm("enforcer-1")

# The tag, all of which the machine has; upstream, whose first package is the fix; what else comes.
CASES = {
    "a twin that the advisory omits": (Z1, Z2, ["z-2-1.i686"]),
    "the twin of a dependency": (
        [WEB1, *Z1],
        [Rpm("web-2", "z(x86-64) >= 2"), *Z2],
        ["z-2-1.i686", "z-2-1.x86_64"],
    ),
    "a need on a condition": (
        [WEB1, ENFORCER, Rpm("policy-1")],
        [Rpm("web-2", "(policy >= 2 if enforcer)"), Rpm("enforcer-2"), Rpm("policy-2")],
        ["policy-2-1.noarch"],
    ),
    "a conflict that the tag's package states": (
        [Rpm("kernel-1"), Rpm("driver-1", conflicts=["kernel >= 2"])],
        [Rpm("kernel-2"), Rpm("driver-2")],
        ["driver-2-1.noarch"],
    ),
    "a user of what is obsoleted": (
        [WEB1, Rpm("tool-1"), Rpm("addon-1", "tool = 1")],
        [
            Rpm("web-2", "tool-ng"),
            Rpm("tool-ng-2", obsoletes=["tool < 2"]),
            Rpm("addon-2", "tool-ng"),
        ],
        ["addon-2-1.noarch", "tool-ng-2-1.noarch"],
    ),
    "the other part of a split": (
        [Rpm("sd-1")],
        [Rpm("sd-2", obsoletes=["sd < 2"]), Rpm("udev-2", "kmod", obsoletes=["sd < 2"]), "kmod-1"],
        ["kmod-1-1.noarch", "udev-2-1.noarch"],
    ),
}


def added(effect):
    return sorted(re.findall(r"\+ (\S+\.\w+) \(", "\n".join(effect.lines)))


def publish(fleet, old, new, advisories, modules=((), ())):
    fleet.publish("os", *old, modules=modules[0])
    fleet.tag()
    fleet.publish("os", *new, advisories=advisories, modules=modules[1])


@pytest.mark.parametrize("case", CASES)
def test_real_dnf_upgrades_a_machine_that_has_the_whole_tag(fleet, tmp_path, case):
    old, new, others = CASES[case]
    publish(fleet, [*old, "idle-1"], [*new, "idle-2"], [advisory("FIX", new[0])])
    effect = fleet.pick("FIX")
    expected = sorted([repr(new[0]), *others])
    assert added(effect) == expected
    upgraded = RealMachine(tmp_path / "machine", old).upgrade(*exported(fleet, "prod"))
    assert upgraded == set(expected)


def test_what_obsoletes_a_held_package_is_refused(fleet):
    publish(fleet, ["db-1"], [Rpm("db-ng-2", obsoletes=["db < 2"])], [])
    fleet.hold("db")
    with pytest.raises(UsageError, match=r"db-ng-2-1\.noarch.*obsoletes.*db"):
        fleet.pick(packages=["db-ng"])
    assert fleet.listed() == ["db-1"]


def test_a_needed_package_that_is_held_is_named(fleet):
    fix = Rpm("web-2", "ssl >= 2")
    publish(fleet, ["web-1", "ssl-1"], [fix, "ssl-2"], [advisory("FIX", fix)])
    fleet.hold("ssl")
    with pytest.raises(UsageError, match=r"takes ssl-2-1\.noarch, which prod holds"):
        fleet.pick("FIX")


def test_a_refusal_names_what_upstream_lacks_further_down(fleet):
    publish(fleet, ["web-1"], [Rpm("web-2", "ssl"), Rpm("ssl-1", "ghost")], [])
    with pytest.raises(UsageError, match="with all of upstream, nothing provides ghost needed by"):
        fleet.pick(packages=["web"])


@pytest.mark.parametrize("stream", ["1", "2"])
def test_each_context_of_a_module_gets_the_fix(fleet, tmp_path, stream):
    langs = {s: Rpm(f"lang-{s}") for s in "12"}
    dbis = {(v, s): Rpm(f"dbi-{v}", release=f"1.module{s}") for v in (1, 2) for s in "12"}
    builds = [module("lang", s, 1, rpm) for s, rpm in langs.items()]
    builds += [
        module("dbi", "1", v, rpm, requires=f"platform: [], lang: [{s}]", context=f"c{s}")
        for (v, s), rpm in dbis.items()
    ]
    rpms = [*langs.values(), *dbis.values()]
    fix = advisory("FIX", *rpms[4:], stream="dbi:1")
    publish(fleet, rpms[:4], rpms, [fix], (builds[:4], builds))
    fleet.pick("FIX")
    streams = ("lang", stream), ("dbi", "1")
    machine = RealMachine(tmp_path / "machine", [langs[stream], dbis[1, stream]], streams)
    assert machine.upgrade(*exported(fleet, "prod")) == {repr(dbis[2, stream])}


def test_a_needed_stream_comes_though_it_lists_no_packages(fleet):
    old, new = module("dbi", "1", 1, "dbi-1"), module("lang", "5", 1)
    needy = module("dbi", "1", 2, "dbi-2", requires="platform: [], lang: [5]")
    fix = advisory("FIX", "dbi-2", stream="dbi:1")
    publish(fleet, ["dbi-1"], ["dbi-1", "dbi-2"], [fix], ([old], [old, needy, new]))
    fleet.pick("FIX")
    assert new in fleet.text("os", "modules")


def test_an_advisory_without_its_epoch_means_the_next_build(fleet):
    publish(fleet, ["bind-32:1"], ["bind-32:3"], [advisory("FIX", "bind-32:2", epochs=False)])
    assert added(fleet.pick("FIX")) == ["bind-32:3-1.noarch"]


@pytest.mark.parametrize(("retracted", "expected"), [("ssl-3", "ssl-2"), ("ssl-2", "ssl-3")])
def test_a_retracted_package_is_never_brought(fleet, retracted, expected):
    fix, bad = Rpm("web-2", "ssl >= 2"), advisory("BAD", retracted, cve="", status="retracted")
    publish(fleet, ["web-1", "ssl-1"], [fix, "ssl-2", "ssl-3"], [advisory("FIX", fix), bad])
    with pytest.raises(UsageError, match="upstream has retracted BAD"):
        fleet.pick("BAD")
    fleet.pick("FIX")
    assert fleet.listed() == [expected, "web-2"]


def test_a_picked_package_that_is_built_again_is_listed_once(fleet):
    fix = advisory("FIX", "web-2", "cli-2")
    publish(fleet, ["web-1", "cli-1"], ["web-2", "cli-2"], [fix])
    fleet.pick("FIX")
    fleet.publish("os", Rpm("web-2", rebuild="again"), "cli-1", "new-1")
    fleet.tag()
    assert fleet.listed() == ["cli-2", "new-1", "web-2"]


def test_a_package_that_upstream_has_no_fix_for_is_named(fleet):
    publish(fleet, ["web-1", "cli-1"], ["web-2", "cli-1"], [advisory("FIX", "web-2", "cli-2")])
    with pytest.raises(UsageError, match="strict: latest has no fix for cli-1"):
        fleet.pick("FIX", strict=True)
    assert "latest has no fix for cli-1-1.noarch, which FIX is about" in fleet.pick("FIX").warnings


def test_a_machine_that_upstream_fails_too_is_a_warning(fleet):
    old = ["web-1", Rpm("driver-1", conflicts=["web >= 2"])]
    publish(fleet, old, ["web-2", old[1]], [advisory("FIX", "web-2")])
    warning, _unsigned = sorted(fleet.pick("FIX").warnings)
    assert re.match("some machines cannot upgrade, nor could they from upstream: driver-1", warning)


def test_a_fix_is_not_named_as_the_twin_of_itself(fleet):
    publish(fleet, Z1, Z2[::-1], [advisory("FIX", *Z2)])
    assert [line.split(" (")[1] for line in fleet.pick("FIX").lines[1:3]] == ["for FIX)"] * 2


def test_a_part_of_a_split_that_cannot_come_is_named(fleet):
    parts = [Rpm("sd-2", obsoletes=["sd < 2"]), Rpm("udev-2", "ghost", obsoletes=["sd < 2"])]
    publish(fleet, ["sd-1"], parts, [])
    lost = "machines lose the files of udev-2-1.noarch, split from sd-1-1.noarch"
    assert lost in fleet.pick(packages=["sd"]).warnings
    assert fleet.listed() == ["sd-2"]


def test_the_default_stream_of_a_new_module_can_meet_a_need(fleet, tmp_path):
    fix, modules = (
        Rpm("web-2", "lang"),
        [module("lang", "1", 1, "lang-1"), default_stream("lang", 1)],
    )
    publish(fleet, [WEB1], [fix, "lang-1"], [advisory("FIX", fix)], ((), modules))
    fleet.pick("FIX")
    upgraded = RealMachine(tmp_path / "machine", [WEB1]).upgrade(*exported(fleet, "prod"))
    assert upgraded == {"web-2-1.noarch", "lang-1-1.noarch"}


@pytest.fixture
def retracted_later(fleet):
    """`staging` has FIX, and `picked` has picked it, from before upstream took it back."""
    publish(fleet, ["web-1"], ["web-2"], [advisory("FIX", "web-2")])
    fleet.tag("staging")
    fleet.tag("picked", "prod")
    fleet.pick("FIX", tag="picked")
    fleet.publish("os", "web-1", "new-1", advisories=[advisory("FIX", "web-2", status="retracted")])
    return fleet


def test_a_retraction_counts_for_a_pick_from_an_older_tag(retracted_later):
    with pytest.raises(UsageError, match="upstream has retracted FIX"):
        retracted_later.pick("FIX", source="staging")
    with pytest.raises(NotFound, match="staging has no package named web"):
        retracted_later.pick(packages=["web"], source="staging")


def test_a_carried_pick_that_is_retracted_is_named(retracted_later):
    warning = "a pick keeps web-2-1.noarch, which upstream has retracted"
    assert warning in retracted_later.tag("picked").warnings


@pytest.mark.parametrize("within", ["module", "twin"])
def test_a_retracted_package_does_not_come_with_another(fleet, within):
    if within == "module":
        old, new = ["a-1", "b-1"], ["a-2", "b-2"]
        modules = [module("m", "1", 1, *old)], [module("m", "1", 2, *new)]
    else:
        old, new, modules = Z1, Z2[::-1], ((), ())
    bad = advisory("BAD", new[1], cve="", status="retracted")
    publish(fleet, old, new, [advisory("FIX", new[0]), bad], modules)
    with pytest.raises(UsageError, match="which upstream has retracted"):
        fleet.pick("FIX")


def test_a_carried_pick_that_strands_machines_stops_the_promotion(fleet):
    publish(fleet, ["web-1", "cli-1"], ["web-2", "cli-1"], [advisory("FIX", "web-2")])
    fleet.pick("FIX")
    fleet.publish("os", "web-1", Rpm("cli-2", "web = 1"))
    with pytest.raises(
        UsageError, match=r"cli-2.*pick later builds that go with FIX, or use --drop"
    ):
        fleet.tag()
    fleet.tag(drop_picks=True)
    assert fleet.listed() == ["cli-2", "web-1"]


def test_a_rich_need_of_something_outside_is_excused_as_a_plain_one_is(fleet):
    need = "(ssl and outside)"
    publish(fleet, [Rpm("web-1", need), "ssl-1"], [Rpm("web-2", need), "ssl-1"], [])
    assert added(fleet.pick(packages=["web"])) == ["web-2-1.noarch"]

"""A held package stays while the rest is promoted."""

import pytest

from gitmeta_format.errors import NotFound, UsageError
from gitmeta_mirror.fleet import operations
from tests.support.fleet import Rpm, advisory, module


@pytest.fixture
def held(fleet):
    fleet.publish(
        "os", "kernel-1", "kernel-tools-1", "zip-1", advisories=[advisory("K", "kernel-1")]
    )
    fleet.publish("apps", "vim-1")
    fleet.tag()
    fleet.hold("kernel*")
    fleet.publish("os", "kernel-2", "kernel-extra-2", "zip-2")
    fleet.publish("apps", "vim-2")
    return fleet


def test_a_hold_lasts_through_promotions_until_it_is_lifted(held):
    held.tag()
    assert held.listed() == ["kernel-1", "kernel-tools-1", "vim-2", "zip-2"]
    assert held.advisories("os") == ["K"]
    assert held.at()["apps"] == held.at("latest")["apps"]
    assert not held.tag().changed
    held.publish("os", "kernel-3", "zip-3")
    held.tag(channel="os")
    assert held.listed() == ["kernel-1", "kernel-tools-1", "vim-2", "zip-3"]

    held.do(operations.Lift("prod", ["kernel*"]))
    assert "kernel-1" in held.listed()
    held.tag()
    assert held.at() == held.at("latest")


def test_a_hold_is_not_a_place_to_go_back_to(held):
    first = held.at()
    held.tag()
    held.hold("vim")
    held.tag("prod", "prod~1")
    assert held.at() == first
    assert held.moves()[0].holds == ("kernel*", "vim")


def test_a_dry_run_shows_what_is_kept_out(held):
    lines = held.hold("zip", dry_run=True).lines
    assert lines == ["os: holds zip-1-1.noarch", "os: keeps out upgraded zip.noarch 1-1 -> 2-1"]
    assert held.moves()[0].holds == ("kernel*",)


def test_a_mistyped_glob_is_refused(held):
    with pytest.raises(NotFound, match=r"kernle\* matches the name of no package"):
        held.hold("kernle*")
    with pytest.raises(UsageError, match="not a glob"):
        held.hold("a b")
    with pytest.raises(NotFound, match=r"no hold zip; it has kernel\*"):
        held.do(operations.Lift("prod", ["zip"]))


@pytest.mark.parametrize(
    ("old", "new", "reason"),
    [
        (["lib-1"], ["lib-2", Rpm("app-2", "lib >= 2")], "lib >= 2 needed by app-2"),
        ([Rpm("lib-1", "c = 1"), "c-1"], ["lib-2", "c-2"], "c = 1 needed by lib-1"),
        (["lib-1", "c-1"], ["lib-1", "lib-2", Rpm("c-2", "lib = 2")], "lib = 2 needed by c-2"),
        (["lib-1"], [Rpm("next-1", obsoletes=["lib < 2"])], "next-1-1.noarch obsoletes the held"),
    ],
)
def test_a_promotion_that_a_hold_would_break_is_refused(fleet, old, new, reason):
    fleet.publish("os", *old)
    fleet.tag()
    fleet.publish("os", *new)
    before = fleet.at()
    assert any(reason in warning for warning in fleet.hold("lib").warnings)
    with pytest.raises(UsageError, match=reason):
        fleet.tag()
    assert fleet.at() == before


def test_what_upstream_has_broken_itself_does_not_stop_a_promotion(fleet):
    fleet.publish("os", "lib-1")
    fleet.tag()
    fleet.hold("lib")
    fleet.publish("os", "lib-2", Rpm("app-1", "ghost", "lib"))
    fleet.tag()
    assert fleet.listed() == ["app-1", "lib-1"]


def test_a_module_is_held_as_a_whole(fleet):
    old, perl = module("web", "1", 1, "web-1", "cli-1"), module("perl", "5", 1, "perl-5")
    fleet.publish("os", "web-1", "cli-1", modules=[old])
    fleet.tag()
    fleet.hold("web")
    new = module("web", "1", 2, "web-2", "cli-2")
    fleet.publish("os", "web-2", "cli-2", "perl-5", modules=[new, perl])
    fleet.tag()
    assert fleet.listed() == ["cli-1", "perl-5", "web-1"]
    assert fleet.text("os", "modules") == perl + old

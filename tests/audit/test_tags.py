"""What an audit finds in a tag, why, and that the command which it gives brings the fix."""

import shlex
from datetime import UTC, datetime

import pytest

from gitmeta_format.errors import NotFound
from gitmeta_mirror.store import taglog
from tests.support.fleet import Rpm, advisory, module


def fix(number, *labels, **options):
    return advisory(f"FIX-{number}", *labels, cve=f"CVE-2026-{number:04}", **options)


def lacking(fleet, tag="prod", **options):
    return {int(each.id[-4:]): each.why for each in fleet.audit(tag, **options).items}


def follow_the_commands(fleet):
    """Each must end its finding."""
    while items := fleet.audit().items:
        for command in items[0].command.split(" && "):
            program, *arguments = shlex.split(command)
            assert program == "gitmeta"
            fleet.server.run(*arguments)
        assert items[0].id not in [each.id for each in fleet.audit().items]


def test_versions_decide_and_records_do_not(fleet):
    fleet.publish("os", "kernel-1", "ssl-1", "web-1", "xz-1", "zip-1")
    fleet.tag()
    fleet.hold("kern*")
    fleet.block("xz-2*")
    fixes = [fix(1, "kernel-2"), fix(2, "xz-2")]
    fleet.publish("os", "kernel-2", "ssl-1", "web-1", "xz-2", "zip-1", advisories=fixes)
    fleet.tag()
    fixes += [fix(3, "ssl-2"), fix(4, "web-2"), fix(5, "zip-2"), fix(6, "new-1")]
    rpms = "kernel-2", "ssl-2", Rpm("web-2", "ssl >= 2"), "xz-2", "zip-2", "new-1"
    fleet.publish("os", *rpms, advisories=fixes)
    fleet.pick("FIX-4")
    assert sorted(fleet.advisories("os")) == ["FIX-1", "FIX-2", "FIX-4"]
    assert lacking(fleet) == {1: "held", 2: "blocked", 5: "not promoted"}
    assert lacking(fleet, "latest") == {}
    follow_the_commands(fleet)
    assert fleet.moves()[0].holds == ("kern*",)


def test_a_fix_counts_after_upstream_drops_its_advisory_but_not_if_that_is_retracted(fleet):
    fleet.publish("os", "a-1", "b-1", "c-1", "d-1", "gone-1")
    fleet.tag()
    fixes = [fix(1, "a-2"), fix(2, "b-2"), fix(3, "c-2"), fix(5, "gone-2")]
    fleet.publish("os", "a-2", "b-2", "c-2", "d-1", "gone-2", advisories=fixes)
    revised = advisory("FIX-3", "c-2", cve="CVE-2026-0033")
    fixes = [fix(2, "b-2", status="retracted"), revised, fix(4, "d-3")]
    fleet.publish("os", "a-3", "b-2", "c-2", "d-2", advisories=fixes)
    assert lacking(fleet).keys() == {1, 5, 33}
    follow_the_commands(fleet)


def test_epochs(fleet):
    fleet.publish("os", "bind-32:1", "back-5", "gone-2:1", "up-1:1")
    fleet.tag()
    fixes = [fix(1, "bind-32:2", epochs=False), fix(2, "back-1:4"), fix(4, "up-9")]
    fixes.append(fix(3, "gone-2:2", epochs=False))
    fleet.publish("os", "bind-32:2", "back-1:4", "gone-2:3", "up-1:10", advisories=fixes)
    assert lacking(fleet).keys() == {1, 2, 3}


def test_each_architecture_is_judged_over_all_its_channels(fleet):
    def rpms(version, arch):
        return [Rpm(f"lib-{version}", arch=arch), Rpm(f"doc-{version}")]

    for arch in ("x86_64", "aarch64"):
        fleet.publish(f"os-{arch}", *rpms(1, arch))
    fleet.tag()
    for arch in ("x86_64", "aarch64"):
        fixes = [fix(n, rpm) for n, rpm in enumerate(rpms(2, arch), 1)]
        fleet.publish(f"updates-{arch}", *rpms(2, arch), advisories=fixes)
    fleet.tag(channel="updates-x86_64")
    found = fleet.audit()
    assert [p.has for f in found.items for p in f.packages] == ["lib-1-1.aarch64", "doc-1-1.noarch"]
    assert [each.channel for each in found.unknown_channels] == ["os-aarch64", "os-x86_64"]
    follow_the_commands(fleet)


def test_a_fix_concerns_its_own_stream_and_a_hold_holds_the_whole_build(fleet):
    def publish(version, *fixes):
        old, new = f"lang-1.{version}", f"lang-2.{version}"
        builds = (
            module("lang", "1", version, old, f"ext-{version}"),
            module("lang", "2", version, new),
        )
        fleet.publish(
            "os", old, new, f"ext-{version}", "lang-0.9", modules=builds, advisories=fixes
        )

    publish(1)
    fleet.tag()
    fleet.hold("ext")
    publish(2, fix(1, "lang-1.2", stream="lang:1"), fix(2, "lang-2.2"))
    assert lacking(fleet) == {1: "held", 2: "not promoted"}
    fleet.tag()
    assert [p.has for f in fleet.audit().items for p in f.packages] == ["lang-1.1-1.noarch"]
    follow_the_commands(fleet)


def test_since_when_and_a_past_date(fleet, monkeypatch):
    def on(day):
        class Then(datetime):
            now = staticmethod(lambda zone: datetime(2026, 3, day, 12, tzinfo=zone))

        fleet.date = f"2026-03-{day:02}"
        monkeypatch.setattr(taglog, "datetime", Then)

    on(1)
    fleet.publish("os", "a-1", "b-1", advisories=[fix(1, "a-2")])
    fleet.tag()
    on(3)
    fleet.publish("os", "a-2", "b-2", advisories=[fix(1, "a-2")])
    on(5)
    fleet.publish("os", "a-2", "b-2", advisories=[fix(1, "a-2"), fix(2, "b-2", severity="High")])
    on(7)
    fleet.tag()
    by_day = [lacking(fleet, at=f"2026-03-{day:02}").keys() for day in (2, 4, 6, 7)]
    assert by_day == [set(), {1}, {1, 2}, set()]
    assert [(f.severity, f.since) for f in fleet.audit(at="2026-03-06").items] == [
        ("important", datetime(2026, 3, 5, tzinfo=UTC)),
        ("unrated", datetime(2026, 3, 3, tzinfo=UTC)),
    ]
    assert fleet.audit("prod~1").items[0].command == ""
    with pytest.raises(NotFound, match="had no tag prod at 2026-03-01T06"):
        fleet.audit(at="2026-03-01T06:00")
    with pytest.raises(NotFound, match="prdo"):
        fleet.audit("prdo")


def test_a_lock_of_a_slice_is_audited_for_its_own_packages(fleet):
    fleet.publish("os", "a-1", "b-1", "c-1")
    fleet.server.run("lock", "r", "--url", "http://127.0.0.1", "--install", "a")
    fleet.publish("os", "a-2", "b-2", advisories=[fix(1, "a-2"), fix(2, "b-2")])
    assert lacking(fleet, *taglog.tag_names(fleet.release)) == {1: "locked"}


def test_a_fix_that_has_left_with_a_blocked_build_counts_as_blocked(fleet):
    for version in (1, 2):
        rpms = Rpm(f"xz-{version}", f"libs = {version}"), f"libs-{version}"
        fleet.publish("os", *rpms, advisories=[fix(1, "libs-2")])
    fleet.tag()
    fleet.block("xz-2*")
    assert lacking(fleet) == {1: "blocked"}
    follow_the_commands(fleet)

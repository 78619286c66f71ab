"""An audit that cannot know does not say that all is well."""

import pytest

from gitmeta_format.errors import UsageError
from gitmeta_mirror.store.status import update_status
from tests.support.fleet import Fleet, Rpm, advisory
from tests.support.server import Server

OLD = advisory("OLD", "a-1")


@pytest.fixture
def clean(fleet):
    fleet.publish("os", "a-1", Rpm("lib-1", arch="x86_64"), advisories=[OLD])
    fleet.tag()
    assert not unknown(fleet)
    return fleet


def unknown(fleet, **options):
    return {each.channel: each.reason for each in fleet.audit(**options).unknown_channels}


def test_a_channel_outside_the_tag_matters_if_it_shares_a_name(clean):
    clean.publish("tools", "t-2")
    clean.publish("updates", "a-2")
    assert list(unknown(clean)) == ["updates"]
    assert list(unknown(clean, installed="t-1-1.noarch")) == ["tools"]


def test_an_advisory_that_cannot_be_parsed_counts_while_it_is_listed(clean):
    clean.publish("os", "a-2", advisories=[OLD, bad := advisory("NEW &nbsp;", "a-2")])
    clean.publish("os", "a-3", advisories=[OLD, bad])
    assert unknown(clean) == {"os": "1 of its advisories cannot be parsed"}
    clean.publish("os", "a-3", advisories=[OLD])
    assert not unknown(clean)


@pytest.mark.parametrize("flaw", [(' arch="noarch"', ""), ('epoch="0"', 'epoch="None"')])
def test_an_advisory_with_a_flaw_still_counts(clean, flaw):
    clean.publish("os", "a-2", advisories=[advisory("NEW", "a-2").replace(*flaw)])
    assert [each.advisories for each in clean.audit().items] == [["NEW"]]


def test_a_channel_that_is_stale_or_comes_in_bundles(clean, tmp_path):
    update_status(clean.release.channel("os"), checked=1)
    assert (
        unknown(clean) == unknown(clean, at="2999-01-01") == {"os": "its last sync is too long ago"}
    )
    inner = Fleet(Server(tmp_path / "inner"), tmp_path)
    clean.server.run("bundle", "create", "r", "prod", tmp_path / "bundle.tar")
    inner.server.run("bundle", "load", tmp_path / "bundle.tar")
    assert "bundles" in unknown(inner)["os"]


@pytest.mark.parametrize(
    "installed",
    [
        "a-1-1.el9",
        "a-1-1.noarch.rpm",
        "0:a-1-1.noarch",
        "a-1-1.noarch lib-1-1.aarch64",
        "z-1-1.noarch",
    ],
)
def test_a_list_in_another_format_or_of_another_system_is_refused(clean, installed):
    with pytest.raises(UsageError, match="not the `rpm -qa` of a machine of r"):
        clean.audit(installed=installed)


def test_a_package_of_an_architecture_that_no_channel_has(clean):
    found = clean.audit(installed="lib-1-1.x86_64 lib-1-1.i686")
    assert found.unknown_packages == ["lib-1-1.i686"]

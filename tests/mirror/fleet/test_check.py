"""A promotion says what would then fail on machines, also on top of other releases."""

import pytest

from gitmeta_format.errors import GitmetaError, NotFound, UsageError
from gitmeta_mirror.solver import loading
from gitmeta_service.app import create_app
from tests.support.fleet import Fleet, Rpm, advisory

NGINX = Rpm("nginx-2", "openssl >= 2")
BROKEN = "broken: nothing provides openssl >= 2 needed by nginx-2-1.noarch"


@pytest.fixture
def half_synced(fleet):
    fleet.publish("baseos", "openssl-1")
    fleet.publish("appstream", Rpm("nginx-1", "openssl"))
    fleet.tag()
    fleet.publish("appstream", NGINX)
    return fleet


def fail_sync(fleet, channel):
    (fleet.folder / channel / "repodata/repomd.xml").write_text("<html>")
    with pytest.raises(GitmetaError):
        fleet.sync(channel)


def test_a_promotion_warns_and_goes_ahead(half_synced):
    fail_sync(half_synced, "baseos")
    failed, broken = half_synced.tag().warnings
    assert failed.startswith("the last sync of baseos failed") and broken == BROKEN
    assert half_synced.listed() == ["nginx-2", "openssl-1"]


def test_nothing_is_said_once_the_other_channel_has_caught_up(half_synced):
    fail_sync(half_synced, "baseos")
    half_synced.publish("baseos", "openssl-2")
    assert not half_synced.tag(strict=True).warnings


def test_one_channel_is_checked_against_the_rest_of_the_tag(half_synced):
    half_synced.publish("baseos", "openssl-2")
    assert list(half_synced.tag(channel="appstream").warnings) == [BROKEN]


@pytest.mark.parametrize("settings", ["", '[releases.r]\nstrict_tags = "prod"'])
def test_a_strict_move_or_tag_refuses(half_synced, settings):
    server, before = half_synced.server, half_synced.at()
    server.configure(settings)
    command = "tag", "r", "prod", "latest", *([] if settings else ["--strict"])
    refused = server.run(*command, check=False)
    assert refused.returncode == 1 and BROKEN in refused.stderr
    assert half_synced.at() == before
    assert BROKEN in server.run(*command, "--allow-broken").stderr
    assert half_synced.at() == half_synced.at("latest")


def test_a_strict_request_is_refused(half_synced):
    half_synced.server.configure('[server.admin_tokens]\nci = "c"')
    reply = (
        create_app(half_synced.data)
        .test_client()
        .put(
            "/api/v1/releases/r/tags/prod",
            json={"snapshot": "latest", "strict": True},
            headers={"Authorization": "Bearer c"},
        )
    )
    assert reply.status_code == 400 and BROKEN in reply.json["error"]["message"]


def test_a_needed_file_is_followed_from_move_to_move(fleet):
    app = Rpm("app-1", "/usr/share/lib")
    for version in (1, 2, 3):
        fleet.publish("os", app, Rpm(f"lib-{version}", files=["/usr/share/lib"]))
        assert not fleet.tag().warnings
    fleet.publish("os", app, "lib-4")
    assert "nothing provides /usr/share/lib needed by app-1" in fleet.tag().warnings[0]


def test_a_strict_tag_can_always_go_back(half_synced):
    half_synced.tag()
    half_synced.publish("baseos", "openssl-2")
    half_synced.tag()
    fail_sync(half_synced, "baseos")
    assert half_synced.tag("prod", "prod~1", strict=True).changed


def test_what_was_broken_before_or_comes_from_outside_is_not_named(fleet):
    fleet.publish("os", Rpm("web-1", "libc"), Rpm("old-1", "web = 0"))
    fleet.tag()
    fleet.publish("os", Rpm("web-2", "libc"), Rpm("old-1", "web = 0"), Rpm("new-1", "libc"))
    assert not fleet.tag().warnings


@pytest.mark.parametrize(
    ("kept", "problem"),
    [
        ([], "nothing provides lib = 1 needed by app-1-1.noarch"),
        (["lib-1"], "app-1-1.noarch needs lib = 1, but lib-2-1.noarch replaces lib-1-1.noarch"),
    ],
)
def test_a_package_that_is_left_behind_is_named(fleet, kept, problem):
    fleet.publish("os", "lib-1", app := Rpm("app-1", "lib = 1"))
    fleet.tag()
    fleet.publish("os", "lib-2", app, *kept)
    assert list(fleet.tag().warnings) == [f"broken: {problem}"]


@pytest.mark.parametrize(
    ("before", "after", "problem"),
    [
        (  # machines keep what upstream retires
            [Rpm("app-1", "lib.so.1"), Rpm("lib-1", provides=["lib.so.1"])],
            ["lib-2"],
            "nothing provides lib.so.1 needed by app-1",
        ),
        (
            ["a-1", "b-1"],
            [Rpm("a-2", conflicts=["b >= 2"]), "b-2"],
            "a-2-1.noarch conflicts with b",
        ),
        (
            ["lib-1", Rpm("devel-1", "lib = 1")],
            ["lib-2", "lib-3", Rpm("devel-2", "lib = 2")],
            "devel-2-1.noarch needs lib = 2, but lib-3",
        ),
    ],
)
def test_two_packages_that_go_together_no_longer_are_named(fleet, before, after, problem):
    fleet.publish("os", *before)
    fleet.tag()
    fleet.publish("os", *after)
    (warning,) = fleet.tag().warnings
    assert warning.startswith(f"broken: {problem}")


def test_packages_that_lack_the_same_thing_share_a_line(half_synced):
    half_synced.publish("appstream", NGINX, *(Rpm(f"z{n}-1", "openssl >= 2") for n in range(30)))
    assert list(half_synced.tag().warnings) == [f"{BROKEN} and 30 more"]


def test_a_pick_names_a_channel_whose_sync_failed(half_synced):
    half_synced.publish("appstream", "nginx-3")
    fail_sync(half_synced, "baseos")
    with pytest.raises(NotFound, match="CVE-2026-1; but the last sync of baseos failed"):
        half_synced.pick("CVE-2026-1")
    with pytest.raises(UsageError, match="strict: the last sync of baseos failed"):
        half_synced.pick(packages=["nginx"], strict=True)


def test_a_hold_is_not_blamed_for_what_the_tag_has_accepted(half_synced):
    half_synced.publish("baseos", "openssl-2")
    half_synced.hold("openssl")
    half_synced.tag(allow_broken=True)
    half_synced.publish("appstream", NGINX, "new-1")
    half_synced.tag()
    assert half_synced.listed() == ["new-1", "nginx-2", "openssl-1"]


def test_only_a_changed_channel_is_parsed_and_a_damaged_cache_does_no_harm(
    half_synced, monkeypatch
):
    parsed, parse = [], loading._parse_here
    monkeypatch.setattr(
        loading, "_parse_here", lambda repo, *rest: parsed.append(repo.name) or parse(repo, *rest)
    )
    cache = half_synced.release.folder / "cache/parsed"
    files = sorted(cache.iterdir())
    assert list(half_synced.tag(dry_run=True).warnings) == [BROKEN]
    assert parsed == ["appstream"] and sorted(cache.iterdir()) == files
    for path in files:
        path.write_bytes(path.read_bytes()[:60])
    assert list(half_synced.tag().warnings) == [BROKEN]


@pytest.fixture
def epel(server, tmp_path):
    """Its fix needs a symbol version that RHEL has at `latest`, and not at `prod`."""
    rhel, epel = (Fleet(server, tmp_path / name, name=name) for name in ("rhel", "epel"))
    rhel.publish("os", Rpm("libc-1", provides=["libc.so(V1)"]))
    rhel.tag()
    rhel.publish("os", Rpm("libc-2", provides=["libc.so(V1)", "libc.so(V2)"]))
    epel.publish("os", Rpm("web-1", "libc.so(V1)"))
    epel.tag()
    epel.publish("os", Rpm("web-2", "libc.so(V2)"), advisories=[advisory("FIX", "web-2")])
    return epel


@pytest.mark.parametrize("builds_on", ["[]", '"rhel"', '["rhel/prod"]'])
def test_a_need_that_the_release_beneath_does_not_meet_refuses_a_pick(epel, builds_on):
    epel.server.configure(f"[releases.epel]\nbuilds_on = {builds_on}")
    with pytest.raises(UsageError, match=r"nothing provides libc\.so\(V2\) needed by web-2"):
        epel.pick("FIX")


@pytest.mark.parametrize("how", ["named", "promoted", "untagged", "renamed"])
def test_a_pick_and_a_promotion_resolve_against_the_release_beneath(epel, how):
    name = "rhel/latest" if how == "named" else "rhel"
    epel.server.configure(f'[releases.epel]\nbuilds_on = "{name}"')
    if how != "named":
        epel.server.run("tag", "rhel", "prod", "--delete" if how == "untagged" else "latest")
    if how == "renamed":
        epel.server.run("rename", "rhel", "rhel-9")
    assert not epel.tag(dry_run=True).warnings
    epel.pick("FIX")
    assert epel.listed() == ["web-2"]


@pytest.mark.parametrize("name", ["nothing", "rhel/nothing", "epel"])
def test_a_wrong_builds_on_is_named(epel, name):
    epel.server.configure(f'[releases.epel]\nbuilds_on = "{name}"')
    with pytest.raises(UsageError, match="builds_on of epel names"):
        epel.pick("FIX")
    assert epel.tag().warnings[0].startswith("dependencies are not checked: builds_on of epel")


def test_with_builds_on_a_broken_package_excuses_no_other(epel):
    epel.server.configure('[releases.epel]\nbuilds_on = "rhel"')
    epel.publish("os", old := Rpm("old-1", "ghost"))
    epel.tag()
    epel.publish("os", old, Rpm("new-1", "ghost"))
    assert list(epel.tag().warnings) == ["broken: nothing provides ghost needed by new-1-1.noarch"]


def test_the_packages_of_a_private_release_beneath_are_not_named(epel):
    epel.server.configure('[releases.epel]\nbuilds_on = "rhel"\n[releases.rhel]\ntokens = "secret"')
    epel.publish("os", Rpm("web-2", "libc.so(V1)", conflicts=["libc"]))
    problem = "broken: web-2-1.noarch does not go with the packages of rhel"
    assert list(epel.tag().warnings) == [problem]


def test_these_settings_do_not_make_a_private_release_public(fleet):
    fleet.server.configure('[releases.r]\ntokens = "secret"')
    fleet.publish("os", "web-1")
    fleet.server.configure('[releases.r]\nstrict_tags = "prod"\nbuilds_on = []')
    fleet.publish("os", "web-2")
    assert fleet.data.is_private("r")

"""Pins and kept packages with real dnf5. `make test-dnf5` runs these."""

import os

import pytest

from tests.ship.dnf5.conftest import CACHE, primary, refusal, version, warm_up
from tests.support.repos import metalink

OLD_RPM = "hello-1-1.noarch.rpm"
TOKEN = "s3cret-0123456789abcdef"


@pytest.fixture
def keeper(world, server):
    """A server that keeps the packages of version 1 under a tag. The mirror has dropped them."""
    server.configure(f'[channels."r/c"]\nbaseurl = "{world.mirror.url}"\nkeep_packages = true\n')
    world.publish(1, synced=False)
    server.run("sync")
    server.run("tag", "r/c", "approved", "latest")
    server.run("packages", "fetch", "r/c", "--at", "approved")
    world.publish(2, synced=False)
    world.mirror.take_log()
    return server


def test_a_memo_ends_when_a_pin_is_added(world, pinned):
    world.add_repo()
    warm_up(world)
    world.add_repo(gitmeta=f"{world.source}@approved", gitmeta_trust=1)
    assert version(world) == "1"


def test_a_pin_holds_with_or_without_the_switch(world, pinned):
    for switch in (False, True):
        assert version(world, "--refresh", gitmeta=switch) == "1"
    assert version(world, "--setopt=*.metadata_expire=0") == "1"
    copy = world.run("reposync", "--destdir=/tmp/copy", "--download-metadata", check=False)
    assert (copy.returncode, "is pinned" in copy.stderr) == (1, True)
    world.dnf.meddle(f"rm {CACHE}/repodata/*primary*")
    assert "no cache" in refusal(world, "--setopt=*.skip_if_unavailable=1")
    assert world.mirror.take_log() == []


@pytest.mark.parametrize("form", ["--setopt=main-repo.gitmeta={}", "--setopt main-*.gitmeta={}"])
def test_a_pin_on_the_command_line_holds_for_that_run(world, pinned, form):
    world.add_repo(gitmeta_trust=1)
    warm_up(world)
    assert version(world, *form.format(f"{world.source}@approved").split(), gitmeta=False) == "1"
    assert version(world) == "2"


def test_a_pin_holds_in_a_section_whose_name_has_a_variable(world, pinned):
    file = world.dnf.root / "etc/yum.repos.d/main-repo.repo"
    file.write_text(file.read_text().replace("[main-repo]", "[a-$releasever]"))
    assert (version(world, gitmeta=False), world.mirror.take_log()) == ("1", [])


def test_a_pinned_package_that_the_mirror_dropped_comes_from_the_server(world, keeper):
    world.add_repo(gitmeta=f"{keeper.start().source()}@approved", gitmeta_trust=1)
    warm_up(world)
    world.run("install", "hello")
    assert (world.installed(), world.metadata_requests()) == ("1", [])


def test_a_pin_that_cannot_be_had_stops_only_commands_that_load_it(world, pinned):
    world.add_repo(gitmeta=f"{world.source}@no-such-tag", gitmeta_trust=1, skip_if_unavailable=1)
    assert "is pinned" in refusal(world, gitmeta=False)
    for command in (
        "clean all",
        "repo list",
        "list --installed",
        "repoquery --installed",
        "remove hello",
    ):
        assert "gitmeta:" not in world.run(*command.split(), check=False).stderr
    assert world.mirror.take_log() == []


def test_dnf5daemon_keeps_a_pin(world, pinned):
    assert world.dnf.ask_daemon("repoquery").stdout.split() == ["hello-0:1-1.noarch"]
    world.add_repo(gitmeta=f"{world.source}@no-such-tag", gitmeta_trust=1)
    refused = world.dnf.ask_daemon("-y", "install", "hello", check=False)
    assert (refused.returncode, "is pinned" in refused.stderr) == (1, True)
    assert world.mirror.take_log() == []


def test_one_line_pins_the_machine(world, pinned):
    world.add_repo()
    warm_up(world)
    world.dnf.set_plugin(pin="approved", gitmeta_trust=1)
    assert version(world, gitmeta=False) == "1"
    world.dnf.set_plugin(pin="no such tag", gitmeta_trust=1)
    assert "this machine is pinned" in refusal(world, gitmeta=False)
    assert world.metadata_requests() == []


@pytest.mark.parametrize("value", ["{} @approved", "{}@", "{}@app roved", "nonsense#c@approved"])
def test_a_mistake_that_may_mean_a_pin_stops_dnf5(world, pinned, value):
    world.add_repo(gitmeta=value.format(world.source), gitmeta_trust=1)
    assert "is pinned" in refusal(world, gitmeta=False)
    assert world.mirror.take_log() == []


def test_a_pinned_metalink_repository_gives_the_urls_of_its_packages(world, pinned, make_site):
    lists = make_site()
    (lists.folder / "metalink").write_bytes(metalink([world.mirror.url], world.repomd))
    source = f"{world.source}@approved"
    world.add_repo(baseurl=None, metalink=f"{lists.url}/metalink", gitmeta=source, gitmeta_trust=1)
    warm_up(world)
    assert lists.take_log() == []
    for command in ("download --url hello", "repoquery --location hello"):
        assert world.run(*command.split()).stdout.split() == [f"{world.mirror.url}/{OLD_RPM}"]


@pytest.mark.parametrize("listed", [False, True])
def test_kept_packages_are_asked_for_first_and_the_mirrors_next(world, keeper, make_site, listed):
    lists, upstream = make_site(), {}
    world.publish(1, synced=False)
    if listed:
        (lists.folder / "metalink").write_bytes(metalink([world.mirror.url], world.repomd))
        upstream = {"baseurl": None, "metalink": f"{lists.url}/metalink"}
    world.add_repo(gitmeta=f"{keeper.start().source()}@approved", gitmeta_trust=1, **upstream)
    warm_up(world)
    world.run("download", "--destdir=/tmp", "hello")
    assert world.mirror.take_log() == []
    keeper.stop()
    world.run("install", "hello")
    assert (world.installed(), world.mirror.take_log()) == ("1", [OLD_RPM])
    assert len(list(world.dnf.cachedir.glob("main-repo-*/solv"))) == 1


def test_the_token_for_kept_packages_shows_nowhere_and_reaches_no_mirror(world, keeper):
    settings = keeper.data / "gitmeta.toml"
    keeper.configure(f'{settings.read_text()}[releases.r]\ntokens = ["{TOKEN}"]\n')
    source = keeper.start().source().replace("://", f"://me:{TOKEN}@")
    world.add_repo(gitmeta=f"{source}@approved", gitmeta_trust=1)
    commands = (
        "repo info",
        "--dump-repo-config=* repoquery",
        "download --url hello",
        "install hello",
    )
    results = [world.run(*command.split()) for command in commands]
    assert (world.installed(), world.mirror.take_log()) == ("1", [])
    assert not any(TOKEN in result.stdout + result.stderr for result in results)
    written = [path for path in (world.dnf.root / "var").rglob("*") if path.is_file()]
    (memo,) = [path for path in written if TOKEN.encode() in path.read_bytes()]
    assert (memo.parent.name, memo.stat().st_mode & 0o777) == ("dnf5", 0o600)


def test_a_warm_run_never_mixes_two_moves_of_a_release_wide_tag(world):
    release = world.name.partition("/")[0]

    def promote(number):
        world.publish(number)
        world.server.run("sync", f"{release}/extra", "--from", world.mirror.url)
        world.server.run("tag", release, "prod", "latest")

    promote(1)
    world.add_repo(gitmeta=f"{world.source}@prod", gitmeta_trust=1)
    extra = f"{world.server.source(f'{release}/extra')}@prod"
    world.dnf.add_repo("extra", baseurl=world.mirror.url, gitmeta=extra, gitmeta_trust=1)
    warm_up(world)
    promote(2)
    os.utime(primary(world), (1, 1))
    assert version(world, "--repo=main-repo", gitmeta=False) == "2"
    found = world.run("repoquery", "--qf=%{repoid}:%{version} ").stdout
    assert found.split() == ["extra:2", "main-repo:2"]

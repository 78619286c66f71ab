"""Real dnf5 with the built RPMs. `make test-dnf5` makes the one chroot that these share."""

import os
import re
import shutil
import time

import pytest

from tests.dnf.conftest import World, repodata, shared_server  # noqa: F401
from tests.promises.conftest import released  # noqa: F401
from tests.ship.dnf5root import Dnf5Root
from tests.ship.packages import SID_RPMS, built
from tests.ship.sid import NOBODY
from tests.support.liar import Liar
from tests.support.repos import metalink
from tests.support.server import run
from tests.support.web import dead_url

RPM = "hello-2-1.noarch.rpm"
CACHE = "/var/cache/libdnf5/main-repo-*"


@pytest.fixture
def world(shared_server, upstream, repodata, tmp_path):  # noqa: F811
    return World(shared_server, upstream, Dnf5Root(tmp_path / "machine"), repodata)


@pytest.fixture
def signed(world, key):
    """Version 1 is in the cache, verified. Give the repository's options."""
    world.key = key
    world.publish(1)
    options = {"repo_gpgcheck": 1, "gpgkey": world.dnf.add_key(key)}
    world.add_repo(**options)
    world.run("makecache")
    assert world.metadata_requests() == []
    return options


@pytest.fixture
def forged(world, signed, other_key):
    """And now the mirror offers version 2, signed with the wrong key."""
    world.key = other_key
    world.publish(2, synced=False)


@pytest.fixture
def pinned(world):
    """Pinned to version 1, with version 2 out."""
    world.publish(1)
    world.server.run("tag", world.name, "approved", "latest")
    world.publish(2)
    world.add_repo(gitmeta=f"{world.source}@approved", gitmeta_trust=1)


def version(world, *args, **options):
    return world.run("repoquery", "--qf=%{version}", *args, **options).stdout


def refusal(world, *args, **options):
    result = world.run("repoquery", *args, check=False, **options)
    assert (result.returncode, result.stdout) == (1, "")
    return result.stderr


def primary(world):
    (path,) = world.dnf.cachedir.glob("main-repo-*/repodata/*primary*")
    return path


def starts_python(world, *args, gitmeta=True, **options):
    args = "-y", *["--enablerepo=gitmeta"] * gitmeta, *args
    return "/usr/bin/python3" in world.dnf.programs_started_by(*args, **options)


def warm_up(world, **options):
    world.run("makecache", **options)
    assert not starts_python(world, "repoquery", **options)


def test_upgrade_asks_the_mirror_for_repomd_and_the_rpm_only(world):
    world.publish(1)
    world.add_repo(gitmeta=world.source.replace("-42", "-$releasever"))
    world.run("install", "hello")
    assert (world.installed(), world.metadata_requests()) == ("1", [])
    world.publish(2)
    result = world.run("upgrade", "--refresh")
    assert (world.installed(), world.mirror.take_log()) == ("2", ["repomd.xml", RPM])
    assert re.search(r"^gitmeta: main-repo: fetched [\d.]+ kB \(full", result.stderr, re.MULTILINE)
    assert f"source:     {world.source}" in world.dnf.enter("gitmeta-client", "status").stdout


def test_with_a_metalink_the_mirror_is_asked_for_the_rpm_only(world, make_site):
    lists = make_site()
    world.add_repo(baseurl=None, metalink=f"{lists.url}/metalink?repo=a,b&arch=$basearch")
    for number, command in ((1, "install"), (2, "upgrade")):
        world.publish(number)
        (lists.folder / "metalink").write_bytes(metalink([world.mirror.url], world.repomd))
        world.run(command, "--refresh", "hello")
        assert world.mirror.take_log() == [f"hello-{number}-1.noarch.rpm"]
    assert world.installed() == "2"


def test_a_signed_repository_upgrades_and_gets_its_settings_back(world, signed):
    world.run("install", "hello", "--downloadonly")
    assert not starts_python(world, "install", "hello")
    world.publish(2)
    world.run("upgrade", "--refresh")
    assert (world.installed(), world.mirror.take_log()) == ("2", ["repomd.xml", RPM])
    assert re.search(r"Verify repodata *: true", world.run("repo", "info", "main-repo").stdout)
    assert (version(world, "-C"), version(world, gitmeta=False)) == ("2", "2")
    assert world.mirror.take_log() == []


def test_a_package_downloads_in_a_warm_run(world, signed):
    warm_up(world)
    assert not starts_python(world, "download", "--destdir=/tmp", "hello")
    assert world.mirror.take_log() == ["hello-1-1.noarch.rpm"]


def test_always_needs_no_switch_and_without_either_dnf5_downloads(world):
    world.publish(1)
    world.add_repo()
    assert "gitmeta" not in world.run("makecache", gitmeta=False).stderr
    assert world.metadata_requests()
    world.publish(2)
    world.dnf.set_plugin(always=1)
    assert (version(world, "--refresh", gitmeta=False), world.metadata_requests()) == ("2", [])


def test_the_source_can_be_given_in_an_override_file(world):
    world.publish(1)
    world.add_repo(gitmeta=None)
    world.dnf.write_section("etc/dnf/repos.override.d/a.repo", "main-*", {"gitmeta": world.source})
    assert (version(world), world.metadata_requests()) == ("1", [])


def test_commands_print_the_same_as_without_gitmeta(world):
    world.publish(2)
    world.add_repo()
    commands = {
        "search hello": "hello.noarch",
        "provides /usr/share/hello/version": "hello-2-1",
        "advisory info --all TEST-2026-1": "Fix",
        "group info greeters": "hello",
        "repoquery --changelogs hello": "hello",
    }
    world.run("install", "hello")
    ours = [world.run("-q", *command.split()).stdout for command in commands]
    assert world.metadata_requests() == []
    world.run("clean", "all")
    assert ours == [world.run("-q", *c.split(), gitmeta=False).stdout for c in commands]
    assert all(word in text for word, text in zip(commands.values(), ours, strict=True))


def test_expiry_and_cache_only(world):
    world.publish(1)
    world.add_repo(metadata_expire=1000)
    assert "no cache" in refusal(world, "-C")
    warm_up(world)
    world.publish(2)
    assert version(world) == "1"
    os.utime(primary(world), (1, 1))
    assert (version(world, "-C"), world.mirror.take_log()) == ("1", [])
    assert (version(world), world.mirror.take_log()) == ("2", ["repomd.xml"])
    warm_up(world)
    world.run("clean", "expire-cache")
    assert world.mirror.take_log() == []
    assert (version(world), world.mirror.take_log()) == ("2", ["repomd.xml"])


def test_a_warm_run_starts_no_process(world, signed):
    world.publish(2)
    world.run("--refresh", "provides", "/usr/share/hello/version")
    for command in ("repoquery", "--enablerepo=gitmeta search hello", "-C info hello", "repo list"):
        assert world.dnf.programs_started_by(*command.split()) == []
    assert world.mirror.take_log() == ["repomd.xml"]


def test_a_machine_that_does_not_use_gitmeta_starts_it_once(world):
    world.publish(1)
    world.add_repo(gitmeta=None, metadata_expire=0)
    world.run("makecache", gitmeta=False)
    world.publish(2)
    assert world.dnf.programs_started_by("--refresh", "provides", "/usr/share/hello/version") == []


def test_a_memo_ends_when_the_cache_expires(world):
    world.publish(1)
    world.add_repo(metadata_expire=3)
    world.run("makecache")
    world.publish(2)
    time.sleep(3)
    assert (version(world), world.mirror.take_log()) == ("2", ["repomd.xml"])


def test_tab_completion_asks_no_server_and_leaves_the_cache_whole(world, signed):
    world.run("install", "hello")
    os.utime(primary(world), (1, 1))
    world.publish(2)
    result = world.dnf.enter("dnf5", "--complete=2", "dnf5", "info", "hel")
    assert (result.stdout.split(), result.stderr) == (["hello", "hello-0:1-1.noarch"], "")
    assert (version(world, "-C"), world.mirror.take_log()) == ("1", [])
    assert "TEST-2026-1" in world.run("-C", "advisory", "list", "--all").stdout


def test_a_memo_ends_when_the_key_changes(world, signed, other_key):
    warm_up(world)
    world.dnf.add_key(other_key)
    assert "made with another key" in refusal(world)


def test_a_memo_ends_when_a_pin_is_added(world, pinned):
    world.add_repo()
    warm_up(world)
    world.add_repo(gitmeta=f"{world.source}@approved", gitmeta_trust=1)
    assert version(world) == "1"


def test_a_memo_ends_when_a_variable_changes(world):
    world.publish(1)
    world.add_repo(baseurl=f"{world.mirror.url}/$releasever")
    for release in ("42", "43"):
        (world.mirror.folder / release).symlink_to(".")
    warm_up(world)
    assert (version(world, "--releasever=43"), world.metadata_requests()) == ("1", [])
    assert len(list(world.dnf.cachedir.glob("gitmeta/*/git"))) == 2


def test_a_forged_shard_is_refused(world, make_site):
    world.publish(2)
    liar = Liar(world.server, make_site(), world.name)
    liar.replace("primary", b'ver="2"', b'ver="9"')
    liar.serve()
    world.add_repo(gitmeta=liar.source)
    result = world.run("repoquery", "--qf=%{version}")
    assert result.stderr.count("primary in the snapshot has the wrong checksum") == 1
    assert result.stdout == "2"
    assert any("primary" in name for name in world.metadata_requests())


def test_a_forged_signature_is_refused_by_gitmeta_and_then_by_dnf5(world, forged):
    world.sync()
    errors = refusal(world, "--refresh")
    assert "made with another key" in errors
    assert "GPG signature verification error" in errors
    assert world.metadata_requests() == []


def test_with_a_dead_server_dnf5_downloads_and_checks_as_usual(world, signed):
    world.publish(2)
    world.add_repo(gitmeta=world.server.source(world.name, dead_url()), **signed)
    result = world.run("install", "--refresh", "hello")
    assert (result.stderr.count("Connection refused"), world.installed()) == (1, "2")
    assert "repomd.xml.asc" in world.mirror.take_log()


def test_a_damaged_cache_is_written_again_from_the_store(world, signed):
    warm_up(world)
    path, before = primary(world), primary(world).stat()
    path.write_bytes(bytes(before.st_size))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert (version(world), world.metadata_requests()) == ("1", [])
    assert any(path.read_bytes())


@pytest.mark.parametrize("warm", [False, True])
def test_dnf5_cannot_download_while_the_check_is_off(world, forged, warm):
    if not warm:
        world.dnf.set_plugin(always=1)
    world.dnf.meddle(f"cd {CACHE}; mkdir -p attrs; touch attrs/expired")
    assert version(world) == "1"
    next(world.dnf.cachedir.glob("main-repo-*/attrs/expired")).unlink()
    world.dnf.meddle(f"rm {CACHE}/repodata/*primary*")
    assert "Cache-only enabled but no cache" in refusal(world)
    assert world.mirror.take_log() == []


def test_a_cache_that_is_replaced_while_the_check_is_off_is_not_used(world, forged):
    shutil.copytree(world.mirror.folder / "repodata", world.dnf.root / "tmp/forged")
    world.dnf.meddle(f"cd {CACHE}; rm -r repodata; cp -r /tmp/forged repodata")
    assert "was replaced while dnf5 loaded it" in refusal(world)
    world.dnf.stop_meddling()
    assert "no cache" in refusal(world, "-C")
    assert "GPG signature verification error" in refusal(world)


@pytest.mark.parametrize("setting", ["metadata_expire=0", "throttle=0", "repo_gpgcheck=1"])
def test_settings_on_the_command_line_cost_no_download(world, signed, setting):
    world.run(f"--setopt=main-repo.{setting}", "install", "hello")
    assert (world.installed(), world.metadata_requests()) == ("1", [])


def test_reposync_gets_a_delta_unless_it_copies_the_metadata(world, signed):
    world.publish(2)
    world.run("reposync", "--destdir=/tmp/copy")
    assert world.mirror.take_log() == ["repomd.xml", RPM]
    world.run("reposync", "--destdir=/tmp/copy", "--download-metadata")
    assert (world.dnf.root / "tmp/copy/main-repo/repodata/repomd.xml").read_bytes() == world.repomd


@pytest.mark.parametrize("options", [(), ("--download-metadata",)])
def test_reposync_refuses_a_forged_signature(world, forged, options):
    result = world.run("reposync", "--destdir=/tmp/copy", *options, check=False)
    assert "GPG signature verification error" in result.stderr
    assert world.metadata_requests() == []


def test_refresh_under_an_installroot(world, signed):
    args = "--installroot=/tmp/root", "--use-host-config"
    assert version(world, *args) == "1"
    world.publish(2)
    assert (version(world, *args), version(world, "--refresh", *args)) == ("1", "2")
    assert world.metadata_requests() == []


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


def test_if_the_client_cannot_run_only_commands_that_load_repositories_stop(world, pinned):
    world.run("makecache")
    world.dnf.write("usr/bin/python3", "")
    assert "--disable-plugin=gitmeta" in refusal(world, "--refresh")
    world.run("repoquery", "--installed")
    assert version(world, "--disable-plugin=gitmeta") == "2"


def test_a_pinned_package_that_the_mirror_dropped_comes_from_the_server(world, server):
    server.configure(f'[channels."r/c"]\nbaseurl = "{world.mirror.url}"\nkeep_packages = true\n')
    world.publish(1, synced=False)
    server.run("sync")
    server.run("tag", "r/c", "approved", "latest")
    server.run("packages", "fetch", "r/c", "--at", "approved")
    world.publish(2, synced=False)
    world.mirror.take_log()
    world.add_repo(gitmeta=f"{server.start().source()}@approved", gitmeta_trust=1)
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


def test_after_the_timer_another_user_reads_the_systems_copy(world, signed):
    world.publish(2)
    world.dnf.enter("/usr/libexec/gitmeta/refresh")
    assert world.mirror.take_log() == ["repomd.xml"]
    world.dnf.set_plugin(always=1)
    assert version(world, gitmeta=False, user=NOBODY) == "2"
    warm_up(world, gitmeta=False, user=NOBODY)
    assert world.mirror.take_log() == []
    (cache,) = world.dnf.root.glob("tmp/.cache/libdnf5/main-repo-*")
    assert (cache / "solv/main-repo.solv").is_symlink()


def test_the_repositorys_proxy_and_login_are_used(world, make_site):
    world.publish(1)
    world.server.run("publish", world.mirror.folder)
    proxy = make_site(world.mirror.folder)
    logins = {"username": "me", "password": "secret", "proxy_username": "p", "proxy_password": "q"}
    source = world.server.source(world.name, "http://127.0.0.1:2")
    world.add_repo(baseurl=dead_url(), gitmeta=source, proxy=proxy.url, **logins)
    assert version(world) == "1"
    assert {request.headers["Proxy-Authorization"] for request in proxy.log} == {"Basic cDpx"}
    assert [r.path for r in proxy.log if r.headers["Authorization"]] == ["/repodata/repomd.xml"]


def test_bad_settings_are_named_and_no_repository_at_all_is_no_error(world):
    world.publish(1)
    world.add_repo()
    world.dnf.set_plugin(alwys=1)
    assert "line 2: alwys: unknown setting" in world.run("makecache").stderr
    assert world.metadata_requests() == []
    shutil.rmtree(world.dnf.root / "etc/yum.repos.d")
    assert version(world, gitmeta=False) == ""


def test_dnf5daemon_reads_the_systems_copy_and_then_gets_deltas(world, signed):
    world.dnf.ask_daemon("-y", "install", "hello")
    assert (world.installed(), world.mirror.take_log()) == ("1", ["hello-1-1.noarch.rpm"])
    world.publish(2)
    os.utime(primary(world), (1, 1))
    world.dnf.ask_daemon("-y", "upgrade")
    assert (world.installed(), world.mirror.take_log()) == ("2", ["repomd.xml", RPM])


def test_dnf5daemon_keeps_a_pin(world, pinned):
    assert world.dnf.ask_daemon("repoquery").stdout.split() == ["hello-0:1-1.noarch"]
    world.add_repo(gitmeta=f"{world.source}@no-such-tag", gitmeta_trust=1)
    refused = world.dnf.ask_daemon("-y", "install", "hello", check=False)
    assert (refused.returncode, "is pinned" in refused.stderr) == (1, True)
    assert world.mirror.take_log() == []


def test_an_upgrade_from_the_released_packages_keeps_the_cache_and_no_old_hook(
    world,
    key,
    released,  # noqa: F811
    tmp_path,
):
    def install(folder):
        for name in ("client", "dnf5"):
            shutil.copy(built(name, folder), machine.root / f"tmp/{name}.rpm")
            machine.enter("rpm", "-U", "--nodeps", f"/tmp/{name}.rpm")

    machine = world.dnf = Dnf5Root(tmp_path / "upgraded", packages=())
    run("make", "-C", released.folder, "rpm")
    install(released.folder / "dist/rpm")
    world.key = key
    world.publish(1)
    world.add_repo(repo_gpgcheck=1, gpgkey=machine.add_key(key))
    assert (version(world), version(world), world.metadata_requests()) == ("1", "1", [])
    (hook,) = machine.root.rglob("gitmeta.actions")
    hook.write_text(hook.read_text() + "# An administrator's note.\n")

    install(SID_RPMS)
    assert [*machine.root.rglob("*.actions"), *machine.root.rglob("*-load")] == []
    assert (version(world, "-C"), version(world), world.mirror.take_log()) == ("1", "1", [])
    assert machine.programs_started_by("repoquery") == []
    world.publish(2)
    assert (version(world, "--refresh"), world.mirror.take_log()) == ("2", ["repomd.xml"])

"""Real dnf5 with the built RPMs. `make test-dnf5` runs these."""

import os
import re
import shutil

import pytest

from gitmeta_client.cache.state import read_state
from gitmeta_client.request import SolvFiles
from tests.promises.conftest import released  # noqa: F401
from tests.ship.chroot import NOBODY
from tests.ship.dnf5.conftest import CACHE, RPM, primary, refusal, starts_python, version, warm_up
from tests.ship.dnf5.machine import Dnf5Root
from tests.ship.packages import SID_RPMS, built
from tests.support.keys import Certificate
from tests.support.liar import Liar
from tests.support.repos import metalink
from tests.support.server import run
from tests.support.web import dead_url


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
    # With an empty cache, repomd.xml tells whether a clone or dnf5's own download is quicker.
    for number, command, index in ((1, "install", ["repomd.xml"]), (2, "upgrade", [])):
        world.publish(number)
        (lists.folder / "metalink").write_bytes(metalink([world.mirror.url], world.repomd))
        world.run(command, "--refresh", "hello")
        assert world.mirror.take_log() == [*index, f"hello-{number}-1.noarch.rpm"]
    assert world.installed() == "2"


def test_a_signed_repository_upgrades_and_gets_its_settings_back(world, signed):
    world.run("install", "hello", "--downloadonly")
    assert not starts_python(world, "install", "hello")
    world.publish(2)
    world.run("upgrade", "--refresh")
    assert (world.installed(), world.mirror.take_log()) == ("2", ["repomd.xml", RPM])
    assert re.search(r"Verify repodata *: true", world.run("repo", "info", "main-repo").stdout)
    assert "repo_gpgcheck = 1" in world.run("--dump-repo-config=main-repo").stdout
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
    world.add_repo(metadata_expire=100_000)
    warm_up(world)
    assert not starts_python(world, "repoquery")
    # Touching the cache would end the memo by itself, so the memo's own time is set back.
    (memo,) = world.dnf.cachedir.glob("gitmeta/dnf5/main-repo-*")
    expires = re.search(rb"expires\W(\d+)", memo.read_bytes())[1]
    assert int(expires) == pytest.approx(primary(world).stat().st_mtime + 100_000, abs=2)
    memo.write_bytes(memo.read_bytes().replace(expires, b"1" * len(expires)))
    assert starts_python(world, "repoquery")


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
    assert "made with another key" in world.run("repoquery").stderr
    assert world.metadata_requests(), "only dnf5's own keyring still has the old key"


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


def test_a_key_that_was_accepted_under_assumeyes_serves_a_later_fallback(world, signed):
    world.publish(2, synced=False)
    query = "--assumeno", "--refresh", "repoquery", "--qf=%{version}"
    assert world.dnf.enter("dnf5", *query).stdout == "2"
    assert world.metadata_requests() != []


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


def test_if_the_client_cannot_run_only_commands_that_load_repositories_stop(world, pinned):
    world.run("makecache")
    world.dnf.write("usr/bin/python3", "")
    assert "--disable-plugin=gitmeta" in refusal(world, "--refresh")
    world.run("repoquery", "--installed")
    assert version(world, "--disable-plugin=gitmeta") == "2"


def test_after_the_timer_another_user_reads_the_systems_copy(world, signed):
    world.publish(2)
    world.dnf.enter("/usr/libexec/gitmeta/refresh")
    assert world.mirror.take_log() == ["repomd.xml"]
    world.dnf.set_plugin(always=1)
    assert version(world, gitmeta=False, user=NOBODY) == "2"
    warm_up(world, gitmeta=False, user=NOBODY)
    assert world.mirror.take_log() == []
    (cache,) = world.dnf.root.glob("tmp/.cache/libdnf5/main-repo-*")
    assert list(cache.glob("repodata/gitmeta-*.json"))


def test_a_user_takes_roots_own_signed_download_and_asks_nobody(world, signed):
    world.publish(2, synced=False)
    assert version(world, "--refresh") == version(world, user=NOBODY) == "2"  # both have the key
    world.run("clean", "metadata", user=NOBODY)
    world.mirror.take_log()
    assert (version(world, user=NOBODY), world.mirror.take_log()) == ("2", [])


def test_the_repositorys_proxy_and_login_are_used(world, make_site):
    world.publish(1)
    world.server.run("publish", world.mirror.folder)
    proxy = make_site(world.mirror.folder)
    logins = {"username": "me", "password": "secret", "proxy_username": "p", "proxy_password": "q"}
    logins["proxy_auth_method"] = "basic"  # else libcurl waits until the proxy asks, for dnf5 too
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
    for path in world.dnf.root.glob("var/cache/*/main-repo-*/repodata/*primary*"):
        os.utime(path, (1, 1))
    world.dnf.ask_daemon("-y", "upgrade")
    assert (world.installed(), world.mirror.take_log()) == ("2", ["repomd.xml", RPM])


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


def test_it_starts_from_dnf5s_own_download_and_stays_on(world):
    world.publish(1)
    world.add_repo()
    world.dnf.set_plugin(clone_below=0)
    world.run("makecache")
    assert world.metadata_requests()
    assert world.dnf.programs_started_by("repoquery") == []
    world.publish(2)
    assert (version(world, "--refresh", gitmeta=False), world.metadata_requests()) == ("2", [])
    assert world.dnf.programs_started_by("repoquery") == []
    world.dnf.set_plugin(stay_on=0)
    world.run("--refresh", "makecache", gitmeta=False)
    assert world.metadata_requests()


def test_dnf5_loads_patched_solv_files_and_answers_as_from_its_own(world):
    query = "repoquery", "--qf=%{full_nevra} %{provides} %{files} %{location}", "/usr/share/hello/*"
    world.publish(1)
    world.add_repo()
    world.run(*query)
    world.publish(2)
    log = world.dnf.root / "var/log/dnf5.log"
    log.write_text("")
    ours = world.run("--refresh", *query).stdout
    (cache,) = world.dnf.cachedir.glob("main-repo-*")
    state = read_state(cache.parent / "gitmeta" / cache.name)
    assert (state.patched, state.declined) == (["filelists", "primary", "updateinfo"], {})
    loaded = re.findall(r'Loading solv cache file: ".*/(.*)"', log.read_text())
    assert {path.name for path in SolvFiles.of_dnf5(cache, "main-repo")} <= set(loaded)
    world.run("clean", "all")
    assert "hello-0:2-1" in ours
    assert ours == world.run("--disable-plugin=gitmeta", *query, gitmeta=False).stdout


def test_a_crash_in_libsolv_costs_dnf5_one_run(world, pinned):
    assert version(world) == "1"
    (library,) = world.dnf.root.rglob("gitmeta_client/solv/library.py")
    library.write_text(f"{library.read_text()}\nSolvRepo.parse = lambda *_: ctypes.string_at(0)\n")
    world.server.run("tag", world.name, "approved", "latest")
    assert "the client gave no answer" in refusal(world, "--refresh")
    assert version(world, "--refresh") == "2"
    assert world.metadata_requests() == []


def test_a_type_that_the_cache_lacks_is_an_error_under_cache_only(world, signed):
    query = "-C", "--file=/usr/share/hello/version"
    assert "no cache" in refusal(world, *query)
    assert "no cache" in refusal(world, "--disable-plugin=gitmeta", *query, gitmeta=False)


@pytest.mark.parametrize(
    ("command", "user"),
    [("system-upgrade status", 0), ("versionlock list", 0), ("up", NOBODY)],
)
def test_a_command_that_loads_no_repository_asks_nobody(world, command, user):
    world.publish(1)
    world.add_repo()
    world.run(*command.split(), user=user, check=False)
    assert world.mirror.take_log() == []


def test_upstream_and_the_server_may_have_different_private_cas(world, make_site):
    world.publish(1)
    certificates = {}
    for name in ("upstream", "server"):
        certificates[name] = Certificate(world.dnf.root, name)
    mirror = make_site(world.mirror.folder, certificates["upstream"].server_context())
    site = make_site(tls=certificates["server"].server_context())
    world.server.run("publish", site.folder)

    def tls(name):
        cert, key = f"/{name}.pem", f"/{name}.key"
        return {"sslcacert": cert, "sslclientcert": cert, "sslclientkey": key}

    world.dnf.set_plugin(**tls("server"))
    source = world.server.source(world.name, site.url)
    options = {"sslverifystatus": 1, "ip_resolve": "ipv4", "user_agent": "probe/1"}
    world.add_repo(baseurl=mirror.url, gitmeta=source, **tls("upstream"), **options)
    world.run("install", "hello")
    assert {request.headers["User-Agent"] for request in mirror.log} == {"probe/1"}
    assert mirror.take_log() == ["repomd.xml", "hello-1-1.noarch.rpm"]


def test_countme_reaches_the_metalink_when_dnf5s_cookie_says_that_it_is_due(world, make_site):
    lists = make_site()
    world.publish(1)
    (lists.folder / "metalink").write_bytes(metalink([world.mirror.url], world.repomd))
    world.add_repo(baseurl=None, metalink=f"{lists.url}/metalink?repo=a", countme=1)
    world.run("makecache")
    (cookie,) = world.dnf.root.glob("var/lib/dnf/repos/main-repo-*/countme")
    cookie.write_text("0 0 345600 1")
    lists.take_log()
    world.run("--refresh", "makecache")
    assert [request.target for request in lists.log] == ["/metalink?repo=a&countme=1"]


@pytest.mark.parametrize("flag", ["-C", "--refresh"])
def test_a_run_that_fails_leaves_a_signed_cache_usable(world, signed, flag):
    world.add_repo(skip_if_unavailable=0, **signed)
    world.mirror.answer(".*", 404)
    refusal(world, flag, "--changelogs")
    assert version(world, "-C") == "1"

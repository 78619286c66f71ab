"""dnf gets its metadata from gitmeta, and its packages from the mirror."""

import json
import os
import re
import shutil
from pathlib import Path

import pytest

from tests.client.solv.test_real import content_of, thinned
from tests.support import repos
from tests.support.repos import metalink
from tests.support.server import run
from tests.support.web import dead_url

RPM = "hello-2-1.noarch.rpm"
OFFLINE = """
import sys, dnf
base = dnf.Base()
base.conf.read(sys.argv[1])
base.conf.cachedir = sys.argv[2]
base.conf.releasever = "42"
base.init_plugins()
base.read_all_repos()
base.configure_plugins()
print(*base.fill_sack_from_repos_in_cache(load_system_repo=False).query())
"""


def install_then_upgrade(world, after_publish=lambda: None, **options):
    world.publish(1)
    after_publish()
    world.add_repo(**options)
    world.run("install", "hello")
    assert (world.installed(), world.metadata_requests()) == ("1", [])
    world.publish(2)
    after_publish()
    result = world.run("upgrade", "--refresh")
    assert world.installed() == "2"
    assert "gitmeta" not in result.stderr
    return result


def test_upgrade_asks_the_mirror_for_repomd_and_the_rpm_only(world):
    source = world.source.replace("-42", "-$releasever")
    result = install_then_upgrade(world, gitmeta=source)
    assert world.mirror.take_log() == ["repomd.xml", RPM]
    line = r"^gitmeta: main-repo: fetched [\d.]+ kB \(full download: [\d.]+ kB\)$"
    assert len(re.findall(line, result.stdout, re.MULTILINE)) == 1


@pytest.mark.parametrize("where", ["file", "http"])
def test_upgrade_of_a_signed_repository(world, key, make_site, where):
    world.key = key
    url = f"file://{key.public}" if where == "file" else f"{make_site(key.home).url}/key.asc"
    install_then_upgrade(world, repo_gpgcheck=1, gpgkey=url)
    assert world.mirror.take_log() == ["repomd.xml", RPM]
    again = world.run("makecache")
    assert "up to date, fetched 0 B" in again.stdout
    assert "Importing GPG key" not in again.stderr
    for switch in (True, False):
        assert "hello-0:2" in world.run("-C", "repoquery", gitmeta=switch).stdout


def test_upgrade_with_a_metalink_whose_first_mirror_is_dead(world, make_site):
    lists = make_site()

    def write_metalink():
        text = metalink([dead_url(), world.mirror.url], world.repomd)
        (lists.folder / "metalink").write_bytes(text)

    install_then_upgrade(world, write_metalink, baseurl=None, metalink=f"{lists.url}/metalink")
    assert world.mirror.take_log() == [RPM]


@pytest.mark.parametrize("kind", ["mirrorlist", "metalink"])
def test_the_services_own_list_names_the_source_and_stock_dnf_reads_it(world, kind):
    url = f"{world.server.url}/{kind}/{world.name}"
    install_then_upgrade(world, baseurl=None, gitmeta=None, **{kind: url})
    assert world.metadata_requests() == []
    world.run("clean", "all")
    assert "hello-0:2" in world.run("--noplugins", "repoquery", gitmeta=False).stdout
    assert world.metadata_requests()


def test_one_server_line_covers_a_repository_and_always_needs_no_switch(world, make_site):
    world.publish(1)
    # A repomd.xml that no other test's channel has.
    (world.mirror.folder / "repodata/repomd.xml").write_bytes(world.repomd + b"<!-- only -->\n")
    world.sync()
    world.add_repo(gitmeta=None)
    unmirrored = make_site()
    shutil.copytree(world.mirror.folder, unmirrored.folder, dirs_exist_ok=True)
    (unmirrored.folder / "repodata/repomd.xml").write_bytes(world.repomd + b"\n")
    world.dnf.add_repo("other", baseurl=unmirrored.url)
    world.dnf.set_plugin(always=1, server=world.server.url)
    result = world.run("install", "hello", gitmeta=False)
    assert (world.installed(), world.metadata_requests()) == ("1", [])
    assert any("primary" in name for name in unmirrored.take_log())
    assert "gitmeta" not in result.stderr


def test_without_the_switch_dnf_downloads_as_usual(world):
    world.publish(1)
    world.add_repo()
    assert "gitmeta" not in world.run("makecache", gitmeta=False).stdout
    assert world.metadata_requests()


def test_commands_print_the_same_as_without_gitmeta(world):
    world.publish(2)
    world.add_repo()
    commands = {
        "search hello": "hello.noarch",
        "provides /usr/share/hello/version": "hello-2-1",
        "updateinfo list --all": "",
        "updateinfo info --all TEST-2026-1": "",
        "group info Greeters": "hello",
        "module list": "stable",
        "repoquery --changelogs hello": "Changelog for hello",
    }
    world.run("install", "hello")
    ours = [world.run("-q", *command.split()).stdout for command in commands]
    assert world.metadata_requests() == []
    world.run("clean", "all")
    assert ours == [world.run("-q", *c.split(), gitmeta=False).stdout for c in commands]
    assert all(word in text for word, text in zip(commands.values(), ours, strict=True))
    assert "TEST-2026-1" in ours[2]


def test_metadata_expire_refresh_and_cache_only(world):
    world.publish(1)
    world.add_repo(metadata_expire=1000)
    assert world.run("-C", "repoquery", check=False).returncode == 1
    world.run("makecache")
    world.publish(2)
    assert "hello-0:1" in world.run("repoquery").stdout

    for primary in world.dnf.cachedir.glob("main-repo-*/repodata/*primary*"):
        os.utime(primary, (1, 1))
    assert "hello-0:1" in world.run("-C", "repoquery").stdout
    assert "hello.noarch" in world.run("search", "hello").stdout
    assert world.mirror.take_log() == []
    assert "hello-0:2" in world.run("repoquery").stdout
    assert world.mirror.take_log() == ["repomd.xml"]

    solv = world.dnf.cachedir / "main-repo.solv"
    built = solv.stat().st_mtime_ns
    assert "up to date, fetched 0 B" in world.run("--refresh", "makecache").stdout
    assert world.mirror.take_log() == ["repomd.xml"]
    assert solv.stat().st_mtime_ns == built
    assert json.loads((world.dnf.cachedir / "expired_repos.json").read_text()) == []
    world.run("repoquery")
    assert world.mirror.take_log() == []


def test_nothing_is_cloned_while_dnfs_own_cache_is_current(world):
    world.publish(1)
    world.add_repo()
    world.run("makecache", gitmeta=False)
    world.mirror.take_log()
    assert "fetched 0 B" in world.run("install", "--refresh", "hello").stdout
    assert world.mirror.take_log() == ["repomd.xml", "hello-1-1.noarch.rpm"]
    assert not list(world.dnf.cachedir.glob("gitmeta/*/git"))
    world.publish(2)
    world.run("upgrade", "--refresh")
    assert (world.installed(), world.metadata_requests()) == ("2", [])


def test_a_lagging_mirror_costs_no_full_download(world):
    world.publish(1)
    world.publish(2)
    world.publish(1, synced=False)
    world.add_repo()
    world.run("install", "hello")
    assert (world.installed(), world.metadata_requests()) == ("1", [])


def test_a_damaged_or_cleaned_cache_is_written_again_from_the_store(world):
    world.publish(1)
    world.add_repo()
    world.run("makecache")
    (primary,) = world.dnf.cachedir.glob("main-repo-*/repodata/*primary*")
    size = primary.stat().st_size
    primary.unlink()
    primary.write_bytes(bytes(size))
    assert "hello-0:1" in world.run("repoquery").stdout
    world.run("clean", "all")
    assert re.search(r"fetched \d+ B", world.run("makecache").stdout)
    assert world.metadata_requests() == []


def test_the_repositorys_proxy_carries_gitmeta_too_and_its_login_does_not(world, make_site):
    world.publish(1)
    world.server.run("publish", world.mirror.folder)
    proxy = make_site(world.mirror.folder)
    source = world.server.source(world.name, "http://127.0.0.1:2")
    login = {"username": "me", "password": "secret", "proxy_username": "p", "proxy_password": "q"}
    login["proxy_auth_method"] = "basic"  # else libcurl waits until the proxy asks, for dnf too
    world.add_repo(baseurl=dead_url(), gitmeta=source, proxy=proxy.url, **login)
    world.run("makecache")
    assert all(request.headers["Proxy-Authorization"] == "Basic cDpx" for request in proxy.log)
    with_login = [request.path for request in proxy.log if request.headers["Authorization"]]
    assert with_login == ["/repodata/repomd.xml"]
    assert [name for name in proxy.take_log() if not name.endswith(".xz")] == ["repomd.xml", "head"]


def test_the_repositorys_tls_settings_apply_to_gitmeta(world, make_site, certificate):
    world.publish(1)
    site = make_site(tls=certificate.server_context())
    world.server.run("publish", site.folder)
    tls = {"sslcacert": certificate.cert, "sslclientcert": certificate.cert}
    source = world.server.source(world.name, site.url)
    world.add_repo(gitmeta=source, sslclientkey=certificate.key, **tls)
    world.run("makecache")
    assert world.metadata_requests() == []
    assert "head" in site.take_log()


def test_two_releases_are_followed_at_once_and_an_unused_one_is_dropped(world):
    world.publish(1)
    for release in ("42", "43"):
        (world.mirror.folder / release).symlink_to(".")
    world.add_repo(baseurl=f"{world.mirror.url}/$releasever")
    world.run("makecache")
    (old,) = world.dnf.cachedir.glob("gitmeta/*")
    world.run("--releasever=43", "makecache")
    assert len(list(world.dnf.cachedir.glob("gitmeta/*/git"))) == 2
    os.utime(old, (1, 1))
    world.run("--releasever=43", "makecache")
    assert not old.exists()
    assert world.metadata_requests() == []


def test_a_user_searches_roots_copy(world, key):
    if run("unshare", "--user", "true", check=False).returncode:
        pytest.skip("posing as a user needs a user namespace, which is not allowed here")
    world.key = key
    world.add_repo(repo_gpgcheck=1, gpgkey=f"file://{key.public}")
    config = world.dnf.folder / "user.conf"
    text = world.dnf.config.read_text().replace("/var/cache/dnf", "/user-cache")
    config.write_text(f"{text}system_cachedir={world.dnf.cachedir}\n")
    command = world.dnf.command(f"--config={config}", "search", "--showduplicates", "hello")
    as_user = "unshare", "--map-user=1000", *command[command.index("dnf") :]
    for version in (1, 2):
        world.publish(version)
        world.run("--refresh", "group", "list")
        world.mirror.take_log()
        assert f"hello-{version}-1" in run(*as_user, env=world.dnf.env).stdout
        assert world.mirror.take_log() == []
        assert list(world.dnf.root.glob("user-cache/.main-repo.solv@*")), "it was not root's"
        assert not list(world.dnf.root.glob("user-cache/*/repodata/gen")), "dnf must write there"


def test_an_offline_upgrade_loads_a_signed_cache(world, key):
    world.key = key
    world.publish(1)
    world.add_repo(repo_gpgcheck=1, gpgkey=f"file://{key.public}")
    world.run("makecache")
    (world.dnf.folder / "python/offline.py").write_text(OFFLINE)
    python = Path(shutil.which("dnf")).read_text().split()[0].removeprefix("#!")
    args = world.dnf.config, world.dnf.cachedir
    assert run(python, "-m", "offline", *args, env=world.dnf.env).stdout == "hello-1-1.noarch\n"


@pytest.mark.corpus
@pytest.mark.slow
@pytest.mark.parametrize("name", ["centos7-dvd", "cs9-appstream", "rhel6-server"])
def test_repoquery_of_a_large_repository_is_the_same(world, corpus, name):
    real = corpus / "large" / name
    repos.write_repo(world.mirror.folder, thinned(content_of(real), seed=0))
    world.add_repo()
    world.sync()
    world.run("makecache")
    shutil.rmtree(world.mirror.folder / "repodata")
    (world.mirror.folder / "repodata").symlink_to(real / "repodata")
    world.sync()
    assert "gitmeta: main-repo: fetched" in world.run("makecache", "--refresh").stdout
    query = "-q", "repoquery", "--qf", "%{name}-%{evr}.%{arch} %{size} %{summary}"
    ours = world.run(*query).stdout
    assert world.metadata_requests() == []
    world.run("clean", "all")
    assert ours == world.run(*query, gitmeta=False).stdout
    assert ours.count("\n") > 3000


def test_stock_dnf_loads_an_export(world, tmp_path):
    world.publish(1)
    world.publish(2)
    first = run("git", "-C", world.server.git_dir(world.name.split("/")[0]), "rev-parse", "main~")
    world.server.run("export", world.name, tmp_path / "out", "--at", first.stdout[:10])
    world.add_repo(baseurl=f"file://{tmp_path}/out", gitmeta=None)
    assert "hello-0:1" in world.run("--noplugins", "repoquery", gitmeta=False).stdout

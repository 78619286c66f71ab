"""Real zypper with the built RPMs, in Debian sid. `make test-zypper` runs these."""

from urllib.parse import urlsplit

import pytest

from gitmeta_bench.link import Link
from tests.dnf.conftest import World, repodata, shared_server  # noqa: F401
from tests.ship.chroot import ChrootMachine
from tests.ship.packages import unpack
from tests.support.liar import Liar
from tests.support.web import Handler, dead_url

RPM = "hello-2-1.noarch.rpm"
INDEX = {"repomd.xml", "repomd.xml.asc"}
PROBES = {"media", "content", "repomd.xml.key"}  # zypper asks for these, and upstream has none


class ZypperMachine(ChrootMachine):
    def __init__(self, folder, key):
        super().__init__(folder)
        unpack(self.root, "client", "zypper")
        self.write("etc/pki/test.asc", key.public.read_text())
        self.write("etc/zypp/systemCheck", "")  # rpm knows of no glibc here
        self.enter("rpm", "--import", "/etc/pki/test.asc")

    def add_repo(self, id, **options):
        checks = {"repo_gpgcheck": 1, "pkg_gpgcheck": 0, "type": "rpm-md", "enabled": 1}
        self.write_section(f"etc/zypp/repos.d/{id}.repo", id, checks | options)

    def zypper(self, *args, check=True):
        return self.enter("zypper", "--non-interactive", *args, check=check)

    def versions(self):
        listing = self.zypper("--no-refresh", "search", "--details", "hello", check=False).stdout
        return [version for version in "123" if f" {version}-1 " in listing]


@pytest.fixture(autouse=True)
def answer_head(monkeypatch):
    """zypper finds a repository's kind by HEAD requests."""

    def head(handler):
        handler.reply(200 if handler.file.is_file() else 404)

    monkeypatch.setattr(Handler, "do_HEAD", head, raising=False)


@pytest.fixture
def world(shared_server, upstream, repodata, tmp_path, key):  # noqa: F811
    """zypper has downloaded version 1 of a signed repository itself, and gitmeta is not set up."""
    world = World(shared_server, upstream, ZypperMachine(tmp_path / "sid", key), repodata)
    world.key = key
    world.publish(1)
    world.add_repo(gitmeta=None)
    world.dnf.zypper("refresh")
    assert any("primary" in name for name in world.metadata_requests())
    world.add_repo()
    return world


def test_a_signed_repository_upgrades_with_no_metadata_request(world):
    machine = world.dnf
    machine.zypper("install", "hello")
    world.publish(2)
    assert "gitmeta: main-repo: " in machine.zypper("refresh").stdout
    machine.zypper("update")
    assert world.installed() == "2"
    assert set(world.mirror.take_log()) - PROBES == {*INDEX, RPM}
    report = machine.enter("gitmeta-client", "status").stdout
    assert f"main-repo (zypper)\n  source:     {world.source}\n" in report

    machine.zypper("clean", "--all")  # the store stays, and needs no old cache
    world.add_repo(gitmeta=None)
    machine.write("etc/zypp/gitmeta.conf", f"[main]\nserver={world.server.url}\n")
    machine.zypper("refresh")
    assert set(world.mirror.take_log()) - PROBES == INDEX
    assert machine.versions() == ["2"]


def test_a_repomd_with_a_wrong_signature_is_not_used(world, other_key):
    world.key = other_key
    world.publish(2)
    result = world.dnf.zypper("refresh", check=False)
    assert result.returncode != 0
    assert "gitmeta: main-repo: " in result.stdout and "fetched" in result.stdout
    assert world.dnf.versions() == ["1"]


def test_forged_shards_are_not_used(world, make_site):
    world.publish(2)
    liar = Liar(world.server, make_site(), world.name)
    liar.replace("primary", b'ver="2"', b'ver="3"')
    liar.serve()
    world.add_repo(gitmeta=liar.source)
    assert "has the wrong checksum" in world.dnf.zypper("refresh").stdout
    assert any("primary" in name for name in world.metadata_requests())
    assert world.dnf.versions() == ["2"]


def test_a_dead_server_gives_an_ordinary_run(world):
    world.publish(2)
    world.add_repo(gitmeta=world.server.source(world.name, dead_url()))
    assert "zypper downloads the metadata as usual" in world.dnf.zypper("refresh").stdout
    assert any("primary" in name for name in world.metadata_requests())
    assert world.dnf.versions() == ["2"]


def test_a_tags_baseurl_gets_deltas(world):
    with Link(urlsplit(world.server.url).port) as link:
        world.add_repo(
            gitmeta=None, baseurl=f"{link.url}/repos/{world.name}/prod/", repo_gpgcheck=0
        )
        for version in (1, 2):
            world.publish(version)
            world.server.run("tag", world.name, "prod", "latest")
            assert "gitmeta: main-repo: " in world.dnf.zypper("refresh").stdout
            assert world.dnf.versions() == [str(version)]
            assert not any("primary" in path for path in link.take().paths)


def test_a_pin_is_refused_and_the_baseurl_that_is_named_holds_it(world):
    world.server.run("tag", world.name, "prod", "latest")
    world.publish(2)
    world.add_repo(gitmeta=f"{world.source}@prod")
    result = world.dnf.zypper("refresh", check=False)
    baseurl = f"{world.server.url}/repos/{world.name}/prod/"
    assert result.returncode != 0
    assert f"set baseurl={baseurl}" in result.stdout + result.stderr
    assert world.dnf.versions() == ["1"]
    world.add_repo(gitmeta=None, baseurl=baseurl, repo_gpgcheck=0)
    world.dnf.zypper("refresh", "--force")
    assert world.dnf.versions() == ["1"]

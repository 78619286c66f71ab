"""A lock of a slice keeps only its RPMs, crosses an air gap, and can expire."""

import json
import re
import time

import pytest

from gitmeta_mirror.repos.package_files import stored_packages
from gitmeta_service.app import create_app
from tests.picks.machine import RealMachine
from tests.support.fleet import Fleet, Rpm
from tests.support.server import Server

WEB, SSL = Rpm("web-1", "ssl"), Rpm("ssl-1")


@pytest.fixture
def release(fleet):
    fleet.publish("baseos", SSL, *(f"idle{n}-1" for n in range(9)))
    fleet.publish("apps", WEB, "tool-1")
    fleet.publish("extras", "more-1")
    return fleet


def lock(fleet, *options, url=None):
    text = fleet.server.run("lock", "r", "--url", url or fleet.server.url, *options).stdout
    return text, re.search(r"lock-\w+", text)[0]


def locks(fleet):
    return json.loads(fleet.server.run("locks", "r", "--json").stdout)["items"]


def test_only_the_slices_rpms_are_kept_and_cross_an_air_gap(release, tmp_path):
    inner = Fleet(Server(tmp_path / "inner"), release.folder)
    text, name = lock(release, "--install", "web", url=inner.server.url)
    assert lock(release, "--install", "web", url=inner.server.url) == (text, name)
    assert len(stored_packages(release.release)) == 2 and "extras" not in text
    release.publish("baseos", "ssl-2")
    release.server.run("check")
    release.server.run("locks", "r", name, "--expires", "0")  # which the inner server passes over
    release.server.run("bundle", "create", "r", name, tmp_path / "lock.tar")
    inner.server.run("bundle", "load", tmp_path / "lock.tar")
    assert inner.listed(name) == ["ssl-1", "web-1"] and len(stored_packages(inner.release)) == 2
    inner.server.start()
    try:
        found = RealMachine(tmp_path / "machine", []).resolve(text, "install", "web")
    finally:
        inner.server.stop()
    assert found == {repr(WEB), repr(SSL)}
    baseos = re.search(r"baseurl=http://[^/]*(.*baseos.*)", text)[1]
    client = create_app(inner.data).test_client()
    assert client.get(baseos + SSL.file, buffered=True).data == SSL.content
    assert client.get(f"{baseos}idle1-1-1.noarch.rpm").status_code == 404


def test_a_lock_for_an_image_has_its_packages_too(release, tmp_path):
    (image := tmp_path / "image.txt").write_text("tool-0-1.noarch\n")
    _, name = lock(release, "--install", "ssl", "--installed", image)
    assert release.listed(name) == ["ssl-1", "tool-1"]


def test_locks_are_listed_with_their_size(release):
    _, name = lock(release, "--install", "web", "-m", "the shop")
    size = len(WEB.content + SSL.content)
    assert release.server.run("locks", "r").stdout == f"{name} 2 RPMs, {size} B: the shop\n"
    client = create_app(release.data).test_client()
    assert client.get("/api/v1/releases/r/locks").json["items"] == locks(release)
    assert f'"RPMs">{size} B' in client.get("/releases/r").text


def test_a_sync_deletes_an_expired_lock_and_locking_again_never_shortens_one(release):
    _, lasting = lock(release, "--install", "web")
    lock(release, "--install", "web", "--expires", "1s")
    _, brief = lock(release, "--install", "tool", "--expires", "30d", "-m", "a trial")
    assert {each["name"]: bool(each["expires"]) for each in locks(release)} == {
        lasting: False,
        brief: True,
    }
    release.sync("apps")
    shown = release.server.run("locks", "r", brief, "--expires", "0").stdout
    assert re.fullmatch(f"{brief} 1 RPMs, .*, expires {time.gmtime().tm_year}.*: a trial\n", shown)
    release.sync("apps")
    assert [each["name"] for each in locks(release)] == [lasting]
    assert release.moves(brief)[0].summary == "Expire"


def test_only_a_lock_can_expire(release):
    release.tag()
    refused = release.server.run("locks", "r", "prod", "--expires", "1d", check=False)
    assert refused.returncode == 1 and "prod is not a lock" in refused.stderr


def test_a_machine_takes_only_its_own_architectures_channel(fleet, tmp_path):
    fleet.publish("os-x86_64", "tz-1")
    fleet.publish("os-aarch64", "tz-2")
    text, _ = lock(fleet, "--install", "tz", url=fleet.server.start().url)
    assert RealMachine(tmp_path / "machine", []).resolve(text, "install", "tz") == {"tz-1-1.noarch"}
    assert "use --channel" in fleet.server.run("lock", "r", "--url", fleet.server.url).stderr

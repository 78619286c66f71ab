"""With the server down, slow or wrong, the user gets one warning and an ordinary dnf run."""

import shutil
import time

import pytest

from tests.support.liar import Liar
from tests.support.web import dead_url


def assert_falls_back(world, cause):
    result = world.run("install", "hello")
    warnings = [line for line in result.stderr.splitlines() if line.startswith("gitmeta")]
    assert len(warnings) == 1
    assert cause in warnings[0]
    assert world.installed() == "2"
    assert any("primary" in name for name in world.metadata_requests())


@pytest.fixture
def lie(world, make_site):
    def start(revision=None):
        world.publish(1)
        world.publish(2)
        liar = Liar(world.server, make_site(), world.name, revision)
        world.add_repo(gitmeta=liar.source)
        return liar

    return start


def test_a_forged_shard_is_not_used(world, lie):
    liar = lie()
    liar.replace("primary", b'ver="2"', b'ver="9"')
    liar.serve()
    assert_falls_back(world, "primary in the snapshot has the wrong checksum")


def test_a_missing_updateinfo_is_not_used(world, lie):
    liar = lie()
    shutil.rmtree(liar.work / "updateinfo")
    liar.serve()
    assert_falls_back(world, "lacks updateinfo")


def test_a_repomd_that_upstream_does_not_list_is_not_used(world, lie):
    lie("HEAD~").serve(claim=world.repomd)
    assert_falls_back(world, "is not the mirror's")


def test_a_bad_signature_is_not_used(world, lie, key, other_key):
    world.key = other_key
    liar = lie()
    liar.serve()
    key.sign(world.mirror.folder)
    world.add_repo(gitmeta=liar.source, repo_gpgcheck=1, gpgkey=f"file://{key.public}")
    assert_falls_back(world, "made with another key")


def test_after_a_refusal_dnf_still_checks_the_signature_itself(world, key, other_key):
    world.key = other_key
    world.publish(2)
    world.add_repo(repo_gpgcheck=1, gpgkey=f"file://{key.public}")
    result = world.run("install", "hello", check=False)
    assert result.returncode == 1
    assert "repomd.xml GPG signature verification error" in result.stderr


def test_a_fresh_cache_is_not_used_once_a_signature_is_demanded(world, key):
    world.publish(2)
    world.add_repo(metadata_expire="never")
    world.run("makecache")
    world.add_repo(metadata_expire="never", repo_gpgcheck=1, gpgkey=f"file://{key.public}")
    assert world.run("-C", "repoquery", check=False).returncode == 1


def test_a_server_that_is_behind_upstream_holds_nobody_back(world):
    world.publish(1)
    world.add_repo(metadata_expire=0)
    world.run("makecache")
    world.publish(2, synced=False)
    time.sleep(0.1)
    assert_falls_back(world, "has no snapshot with upstream's repomd.xml")


def test_a_dead_server_gives_one_warning_for_all_repositories(world):
    world.publish(2)
    source = world.server.source(world.name, dead_url())
    world.add_repo(gitmeta=source)
    world.dnf.add_repo("second", baseurl=world.mirror.url, gitmeta=source)
    assert_falls_back(world, "Connection refused")


def test_a_slow_server_is_given_up(world, make_site):
    world.publish(2)
    slow = make_site()
    slow.on("", lambda _: time.sleep(5))
    world.add_repo(gitmeta=world.server.source(world.name, slow.url))
    world.dnf.set_plugin(timeout=0.2)
    assert_falls_back(world, "too slow")


def test_a_malformed_url_is_named(world):
    world.publish(2)
    world.add_repo(gitmeta="gitmeta.example.invalid/r")
    assert_falls_back(world, "is not a URL like")


def test_a_pinned_repository_fails_and_does_not_move(world):
    world.publish(1)
    world.publish(2)
    world.add_repo(gitmeta=f"{world.source}@no-such-tag", gitmeta_trust=1)
    for switch in (True, False):
        result = world.run("install", "hello", check=False, gitmeta=switch)
        assert (result.returncode, "is pinned" in result.stderr) == (1, True)
    assert world.mirror.take_log() == []

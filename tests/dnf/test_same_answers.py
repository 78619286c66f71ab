"""Cases in which a cache that gitmeta has written could make dnf answer otherwise."""

import re

import pytest

from gitmeta_bench.dnfroot import DnfRoot
from tests.client.solv.test_equal import depending
from tests.client.solv.test_guards import flip
from tests.support import repos


def publish(world, *records):
    stamp = len(list(world.mirror.folder.glob("repodata/*")))
    repos.write_repo(world.mirror.folder, {"primary": repos.primary(records)}, stamp)
    world.sync()


@pytest.mark.parametrize("plugins", [[], ["--noplugins"]])
def test_a_type_that_the_cache_lacks_is_an_error_under_cache_only(world, plugins):
    world.publish(1)
    world.add_repo()
    world.run("makecache")
    result = world.run(*plugins, "-C", "repoquery", "--changelogs", gitmeta=False, check=False)
    assert result.returncode == 1
    assert "no cache" in result.stderr


def test_of_two_rivals_that_are_recommended_the_solver_takes_plain_dnfs(world, tmp_path):
    records = [depending("r1", "conflicts", 'name="r2"'), repos.package("r2")]
    records += [depending(f"user{number}", "requires", 'name="r2"') for number in range(5)]
    publish(world, *records)
    world.add_repo()
    world.run("makecache")
    publish(world, *records, depending("app", "recommends", 'name="r1"', 'name="r2"'))
    plain = DnfRoot(tmp_path / "plain")
    plain.add_repo("main-repo", baseurl=world.mirror.url)
    for machine in (world.dnf, plain):
        plan = machine.run("--refresh", "--assumeno", "install", "app", check=False).stdout
        assert re.findall(r"^ (\w+) +noarch", plan, re.MULTILINE) == ["app", "r2"]
        assert bool(world.metadata_requests()) == (machine is plain)


def test_a_changed_byte_in_a_solv_file_ends_with_the_next_change(world):
    kept = repos.package("kept", summary="A summary")
    publish(world, kept)
    world.add_repo()
    world.run("makecache")
    cache = world.dnf.cachedir / "main-repo.solv"
    flip(cache, cache.read_bytes().index(b"A summary"))
    query = "-q", "repoquery", "--qf=%{summary}", "kept"
    assert world.run(*query).stdout == "@ summary\n"
    publish(world, kept, repos.package("new"))
    assert world.run("--refresh", *query).stdout == "A summary\n"
    assert world.metadata_requests() == []


def test_what_clean_all_leaves_is_not_taken_for_a_cache(world):
    world.publish(1)
    world.add_repo()
    world.run("install", "hello")
    world.run("clean", "all")
    world.publish(2)
    world.run("upgrade", gitmeta=False)
    assert (world.installed(), world.metadata_requests()) == ("2", [])


@pytest.mark.parametrize("key_is", ["local", "remote"])
def test_a_key_that_was_accepted_under_assumeyes_serves_a_later_fallback(
    world, key, make_site, key_is
):
    world.key, host = key, make_site()
    (host.folder / "key").write_bytes(key.public.read_bytes())
    gpgkey = f"file://{key.public}" if key_is == "local" else f"{host.url}/key"
    world.publish(1)
    world.add_repo(repo_gpgcheck=1, gpgkey=gpgkey)
    world.run("makecache")
    assert world.metadata_requests() == []
    world.publish(2, synced=False)
    assert "hello-0:2" in world.run("--assumeno", "--refresh", "repoquery").stdout
    assert world.metadata_requests() != []


@pytest.mark.parametrize("flag", ["-C", "--refresh"])
def test_a_run_that_fails_leaves_a_signed_cache_usable(world, key, flag):
    world.key = key
    world.publish(1)
    world.add_repo(repo_gpgcheck=1, gpgkey=f"file://{key.public}")
    world.run("makecache")
    assert world.metadata_requests() == []
    world.mirror.answer(".*", 404)
    assert world.run(flag, "repoquery", "--changelogs", check=False).returncode == 1
    assert "hello-0:1" in world.run("-C", "repoquery").stdout


def test_the_groups_that_dnf_has_unpacked_go_with_their_snapshot(world):
    world.publish(1)
    world.add_repo()
    world.run("group", "list")
    (unpacked,) = world.dnf.cachedir.glob("main-repo-*/repodata/gen/groups.xml")
    world.publish(2)
    world.run("--refresh", "makecache")
    assert not unpacked.exists()

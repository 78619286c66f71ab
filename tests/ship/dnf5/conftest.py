"""The fixtures and helpers that the tests with real dnf5 share."""

import itertools

import pytest

from tests.dnf.conftest import World, fleet, machine, repodata, shared_server  # noqa: F401
from tests.ship.dnf5.machine import Dnf5Root

RPM = "hello-2-1.noarch.rpm"
CACHE = "/var/cache/libdnf5/main-repo-*"


@pytest.fixture
def world(shared_server, upstream, repodata, tmp_path):  # noqa: F811
    return World(shared_server, upstream, Dnf5Root(tmp_path / "machine"), repodata)


@pytest.fixture
def make_machine(tmp_path):
    numbers = itertools.count()
    return lambda: Dnf5Root(tmp_path / f"machine{next(numbers)}")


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

"""Nothing is lost: kills, a full disk, two syncs at once, and damage."""

import contextlib
import itertools
import multiprocessing
import os
import resource
import shutil
import signal
import subprocess
import sys

import pytest

from gitmeta_client.pull import pull
from gitmeta_client.request import Request
from gitmeta_client.source import parse_source
from gitmeta_format.errors import GitmetaError
from gitmeta_mirror.data import Data
from gitmeta_mirror.jobs.check import check
from gitmeta_mirror.static.publish import publish
from gitmeta_mirror.store.refs import Refs
from tests.support import repos
from tests.support.syncing import NAME, exported, sync_day, sync_from
from tests.support.tags import all_refs

OLD, NEW = repos.on_day(0, 40), repos.on_day(1, 40)
pytestmark = pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")


def in_child(function):
    child = multiprocessing.get_context("fork").Process(target=function)
    child.start()
    child.join()
    return child.exitcode


def killed_at(step, function):
    """Run it in a child that gets SIGKILL at its step-th change to the disk. Was it killed?"""

    def run():
        steps = itertools.count()

        def count(event, _args=()):
            if event in ("os.rename", "os.remove", "ref") and next(steps) == step:
                os.kill(os.getpid(), signal.SIGKILL)

        write = Refs.write
        Refs.write = lambda *args: (count("ref"), write(*args))
        sys.addaudithook(count)
        function()

    code = in_child(run)
    assert code in (0, -signal.SIGKILL)
    return code != 0


def pull_from(site, folder):
    source = parse_source(f"file://{site}/git/r.git#c")
    pull(Request(folder, folder / "store", (source,)))
    return repos.read_repo(folder)


def served(data):
    """What a new client gets from the static files."""
    site = data.folder / "site"
    shutil.rmtree(site, ignore_errors=True)
    publish(data, site)
    return pull_from(site, site / "client")


@pytest.fixture
def copies(data, tmp_path):
    """Copies of a data folder that holds OLD."""
    sync_day(data, 0, 40, static=True)
    return (Data(shutil.copytree(data.folder, tmp_path / str(n))) for n in itertools.count())


def test_a_sync_killed_at_any_point_leaves_a_whole_snapshot_and_is_repaired(copies):
    steps = itertools.chain(range(10), itertools.count(10, 5))
    for step, data in zip(steps, copies, strict=False):
        if not killed_at(step, lambda data=data: sync_day(data, 1, 40, static=True)):
            break
        assert exported(data) in (OLD, NEW)
        assert served(data) in (OLD, NEW)
        assert sync_day(data, 1, 40, static=True).snapshot.sequence == 2
        assert served(data) == NEW
    assert step > 20


def test_a_pull_killed_at_any_point_leaves_a_whole_repository_and_is_repaired(data, tmp_path):
    site, start = tmp_path / "site", tmp_path / "start"
    for day in (0, 1):
        sync_day(data, day, 40, static=True)
        publish(data, site)
        if day == 0:
            pull_from(site, start)
    for step in itertools.count():
        folder = shutil.copytree(start, tmp_path / str(step))
        if not killed_at(step, lambda folder=folder: pull_from(site, folder)):
            break
        assert repos.read_repo(folder) in (OLD, NEW)
        assert pull_from(site, folder) == NEW
        assert not list(folder.glob("repodata/.tmp*"))
    assert step > 10


@pytest.mark.parametrize("room", [0, 300, 1500, 5000])
def test_a_disk_that_refuses_writes(copies, tmp_path, room):
    data, upstream = next(copies), repos.write_repo(tmp_path / "upstream", NEW, timestamp=200)

    def run():
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))
        with contextlib.suppress(GitmetaError, OSError):
            sync_from(data, upstream, static=True)
            os._exit(7)
        os._exit(0)

    assert in_child(run) == 0
    assert served(data) in (OLD, NEW)
    sync_from(data, upstream, static=True)
    assert served(data) == NEW


def test_two_syncs_at_once_make_one_snapshot(server, data, upstream):
    repos.write_repo(upstream.folder, NEW)
    command = server.command("sync", "r/c", "--from", upstream.url)
    syncs = [subprocess.Popen(command) for _ in range(2)]
    assert [sync.wait() for sync in syncs] == [0, 0]
    assert (data.channel(NAME).latest.sequence, served(data)) == (1, NEW)


def test_stale_locks(copies):
    data = next(copies)
    for ref in ("heads/c", "views/core/c"):
        (data.release("r").git_dir / f"refs/{ref}.lock").touch()
    sync_day(data, 1, 40, static=True)
    assert served(data) == NEW


def test_check_rebuilds_what_is_derived(copies):
    data = next(copies)
    sync_day(data, 1, 40, static=True)
    release = data.release("r")
    refs = all_refs(release)
    shutil.rmtree(release.git_dir / "refs/views/core")
    release.refs.write("refs/views/files/c", refs["refs/heads/c"])
    shutil.rmtree(release.folder / "channels")
    for pack in release.static.glob("c/*/packs/*"):
        pack.write_bytes(pack.read_bytes()[:-9])
    report = check(data, data.channel(NAME))
    assert (report.snapshots, report.problems) == (2, [])
    assert (all_refs(release), served(data)) == (refs, NEW)


def test_check_names_the_damaged_snapshot(server, data):
    first = sync_day(data, 0, 40).snapshot
    second = sync_day(data, 1, 40).snapshot
    channel = data.channel(NAME)
    old, new = (set(channel.tree(s).file("primary").shards) for s in (first, second))
    ((_, blob),) = old - new
    objects, other = channel.release.git_dir / "objects", channel.release.write_blob(b"other")
    (objects / other[:2] / other[2:]).replace(objects / blob[:2] / blob[2:])
    result = server.run("check", check=False)
    assert result.returncode == 1
    assert f"snapshot {first.id}: primary in the snapshot has the wrong checksum" in result.stderr
    assert second.id not in result.stderr

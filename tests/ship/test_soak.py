"""Clients pull while snapshots are synced and repacks run, with SIGKILL on both sides.

Meanwhile crowds stall on the service, and now and then its disk is full. Nothing may be lost, and
/healthz must answer within a second whenever the service has not just been killed.

Run it with `make soak`. SOAK_CLIENTS, SOAK_SNAPSHOTS and SOAK_SEED change its size and its dice.
"""

import collections
import contextlib
import errno
import os
import random
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support import repos, warm
from tests.support.crowd import big_rpm, crowd, get, status_of
from tests.support.processes import descendants
from tests.support.server import run
from tests.support.timeline import Timeline

CLIENTS = int(os.environ.get("SOAK_CLIENTS", 50))
SNAPSHOTS = int(os.environ.get("SOAK_SNAPSHOTS", 200))
SEED = int(os.environ.get("SOAK_SEED", 1))
PACKAGES = 300
KILL_SHARE = 0.2
# All clients together, so that a machine with two cores still gets to sync.
PULLS_A_SECOND = 2
CROWD = 80
TIME_TRAVELLERS = 48
# In snapshots. They share no factor, so that the troubles meet in different ways.
FULL_DISK_EVERY, RESTART_EVERY, TIME_TRAVEL_EVERY = 19, 23, 49
BIG_BYTES = 8 << 20
KEPT = "/repos/r/kept/latest"


class Soak:
    def __init__(self, server, folder):
        self.server, self.folder = server, folder
        self.days = {repos.on_day(day, PACKAGES)["primary"]: day for day in range(SNAPSHOTS)}
        self.counts = collections.Counter()
        self.health_seconds = []
        self.done = threading.Event()
        self._crowds = contextlib.ExitStack()
        self._restarting = threading.Lock()
        self._counting = threading.Lock()

    def count(self, what):
        with self._counting:
            self.counts[what] += 1

    def start_service(self):
        url = self.server.start().url
        get(f"{url}{KEPT}/repodata/repomd.xml")
        for name in ("big", "slow"):
            self._crowds.enter_context(crowd(url, [f"{KEPT}/{name}-1-1.noarch.rpm"] * CROWD))

    def kill_service(self):
        for pid in [self.server.pid, *descendants(self.server.pid)]:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        self.server.stop()
        self._crowds.close()

    def keep_probing(self):
        while not self.done.wait(0.1):
            with self._restarting:
                started = time.monotonic()
                assert b"ok" in get(f"{self.server.url}/healthz")
                self.health_seconds.append(time.monotonic() - started)

    def sync_all(self):
        rng, longest, packs = random.Random(SEED), 0.5, set()
        upstream = self.folder / "upstream"
        command = self.server.command("sync", "r/c", "--from", upstream)
        for day in range(SNAPSHOTS):
            repos.write_repo(upstream, repos.on_day(day, PACKAGES), timestamp=100 + day)
            if (day + 1) % FULL_DISK_EVERY == 0:
                self.sync_on_a_full_disk(command, day, rng)
            while True:
                started = time.monotonic()
                result = warm.run(command, kill_after=moment_to_kill(rng, longest))
                if result.returncode != -signal.SIGKILL:
                    break
                self.count("syncs killed")
            longest = time.monotonic() - started
            assert result.returncode == 0, result.stderr
            packs |= set(self.server.git_dir().glob("objects/pack/*.pack"))
            if (day + 1) % TIME_TRAVEL_EVERY == 0:
                self.travel_in_time(rng)
            if (day + 1) % RESTART_EVERY == 0:
                with self._restarting:
                    self.kill_service()
                    self.start_service()
                self.count("services killed")
        self.counts["repacks"] = len(packs)

    def sync_on_a_full_disk(self, command, day, rng):
        """First with no room at all, then with so little that the sync fails somewhere later."""
        url, ballast = self.server.url, self.server.data / "ballast"
        fill(ballast)
        result = warm.run(command)
        if result.returncode == 0:  # another process freed room; the final check covers this day
            ballast.unlink()
            self.count("full disks that did not stay full")
            return
        assert result.returncode == 1 and result.stderr.startswith("error: "), result.stderr
        assert b'gitmeta_sync_failing{channel="c",release="r"} 1.0' in get(f"{url}/metrics")
        for path in ("/", "/api/v1/releases/r/channels/c/packages", f"{KEPT}/repodata/repomd.xml"):
            assert get(url + path)
        assert get(f"{url}{KEPT}/big-1-1.noarch.rpm") == bytes(BIG_BYTES)
        number = CLIENTS + self.counts["full disks"]  # a new client, by each transport in turn
        run(*self.pull_command(number))
        assert self.day_of(number) == day - 1

        os.truncate(ballast, ballast.stat().st_size - 4096 * rng.randrange(1, 40))
        result = warm.run(command)
        assert result.returncode == 0 or result.stderr.startswith("error: "), result.stderr
        ballast.unlink()
        self.count("full disks")

    def travel_in_time(self, rng):
        ids = run("git", "-C", self.server.git_dir(), "rev-list", "c").stdout.split()
        paths = [f"/repos/r/c/{id}/repodata/repomd.xml" for id in rng.sample(ids, TIME_TRAVELLERS)]
        with crowd(self.server.url, paths) as peers:
            assert set(map(status_of, peers)) == {200}
        self.count("crowds of time travellers")

    def pull_command(self, number):
        transport = ("auto", "static", "git")[number % 3]
        args = "pull", self.server.source(), str(self.folder / f"client{number}")
        return [sys.executable, "-m", "gitmeta_client", *args, f"--transport={transport}"]

    def day_of(self, number):
        """The day that a client holds. It fails unless that is one snapshot, whole."""
        folder = self.folder / f"client{number}"
        if not (folder / "repodata/repomd.xml").exists():
            return -1
        files = repos.read_repo(folder)
        day = self.days[files["primary"]]
        assert files == repos.on_day(day, PACKAGES)
        return day

    def keep_pulling(self, number):
        rng, held, longest = random.Random(SEED * 1000 + number), -1, 0.5
        while not self.done.wait(rng.uniform(0, 2 * CLIENTS / PULLS_A_SECOND)):
            started = time.monotonic()
            result = run_or_kill(self.pull_command(number), moment_to_kill(rng, longest))
            before, held = held, self.day_of(number)
            assert held >= before
            if result is None:
                self.count("pulls killed")
            elif result.returncode:
                assert result.stderr.startswith("error: "), result.stderr
                assert held == before
                self.count(f"pulls failed: {result.stderr.strip().rpartition(': ')[2]}")
            else:
                assert held >= 0
                longest = time.monotonic() - started
                self.count("pulls verified")

    def catch_up(self, number):
        run(*self.pull_command(number))
        return self.day_of(number)


def moment_to_kill(rng, longest):
    return rng.uniform(0, longest) if rng.random() < KILL_SHARE else None


def run_or_kill(command, seconds):
    """The finished process, or None if it was killed. Its children are left to run on."""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, **pipes) as process:
        try:
            _, errors = process.communicate(timeout=seconds)
        except subprocess.TimeoutExpired:
            process.kill()
            return None
    return subprocess.CompletedProcess(command, process.returncode, stderr=errors)


def fill(path):
    with pytest.raises(OSError) as caught, path.open("wb", buffering=0) as file:
        while True:
            file.write(bytes(1 << 20))
    assert caught.value.errno == errno.ENOSPC


@pytest.fixture
def soak(server, upstream, tmp_path):
    """The data folder is a small file system. r/kept has a big package and a stalled one."""
    run("mount", "-t", "tmpfs", "-o", "size=128m", "soak", server.data)
    soak = Soak(server, tmp_path)
    kept = Timeline(server.data, upstream.folder, "r/kept", upstream.url)
    kept.configure(f'[channels."r/kept"]\nbaseurl = "{upstream.url}"\nkeep_packages = true\n')
    kept.add([big_rpm(kept, "big", BIG_BYTES), kept.rpm("slow", "1")])
    upstream.on("slow-1", lambda _: soak.done.wait())
    soak.start_service()
    yield soak
    soak.kill_service()
    run("umount", "--lazy", server.data)
    print("", *(f"{count:6} {what}" for what, count in sorted(soak.counts.items())), sep="\n")
    seconds = soak.health_seconds
    print(f"{len(seconds):6} probes of /healthz, the slowest {max(seconds, default=0):.3f} s")


def test_soak(soak, server):
    with ThreadPoolExecutor(CLIENTS + 1) as pool:
        others = [pool.submit(soak.keep_pulling, number) for number in range(CLIENTS)]
        others.append(pool.submit(soak.keep_probing))
        try:
            soak.sync_all()
        finally:
            soak.done.set()
    for other in others:
        other.result()
    assert f"r/c: {SNAPSHOTS} snapshots verified" in server.run("check").stdout
    with ThreadPoolExecutor(2) as pool:
        assert set(pool.map(soak.catch_up, range(CLIENTS))) == {SNAPSHOTS - 1}
    assert all(soak.counts[what] for what in ("repacks", "syncs killed", "pulls killed"))
    assert soak.counts["full disks"] and max(soak.health_seconds) < 1

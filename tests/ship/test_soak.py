"""Clients pull while snapshots are synced and repacks run, with SIGKILL on both sides.

Run it with `make soak`. SOAK_CLIENTS, SOAK_SNAPSHOTS and SOAK_SEED change its size and its dice.
"""

import collections
import contextlib
import os
import random
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

from tests.support import repos
from tests.support.server import run

CLIENTS = int(os.environ.get("SOAK_CLIENTS", 50))
SNAPSHOTS = int(os.environ.get("SOAK_SNAPSHOTS", 200))
SEED = int(os.environ.get("SOAK_SEED", 1))
PACKAGES = 300
KILL_SHARE = 0.2
# All clients together, so that a machine with two cores still gets to sync.
PULLS_A_SECOND = 2


class Soak:
    def __init__(self, server, folder):
        self.server, self.folder = server, folder
        self.days = {repos.on_day(day, PACKAGES)["primary"]: day for day in range(SNAPSHOTS)}
        self.counts = collections.Counter()
        self.done = threading.Event()
        self._service = None
        self._lock = threading.Lock()

    def count(self, what):
        with self._lock:
            self.counts[what] += 1

    def run_or_kill(self, command, rng, longest):
        """The finished process, or None if it was killed. Its children are left to run on."""
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        with subprocess.Popen(command, **pipes) as process:
            try:
                limit = rng.uniform(0, longest) if rng.random() < KILL_SHARE else None
                _, errors = process.communicate(timeout=limit)
            except subprocess.TimeoutExpired:
                process.kill()
                return None
        return subprocess.CompletedProcess(command, process.returncode, stderr=errors)

    def start_service(self):
        command = self.server.command("serve", "--bind", self.server.url.partition("//")[2])
        self._service = subprocess.Popen(command, stderr=subprocess.DEVNULL, process_group=0)

    def kill_service(self):
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self._service.pid, signal.SIGKILL)
        self._service.wait()

    def sync_all(self):
        rng, longest = random.Random(SEED), 1.0
        packs = set()
        for day in range(SNAPSHOTS):
            upstream = self.folder / "upstream"
            repos.write_repo(upstream, repos.on_day(day, PACKAGES), timestamp=100 + day)
            command = self.server.command("sync", "r/c", "--from", upstream)
            started = time.monotonic()
            while (result := self.run_or_kill(command, rng, longest)) is None:
                self.count("syncs killed")
                started = time.monotonic()
            longest = time.monotonic() - started
            assert result.returncode == 0, result.stderr
            packs |= set(self.server.git_dir().glob("objects/pack/*.pack"))
            if rng.random() < 0.05:
                self.kill_service()
                self.count("services killed")
                self.start_service()
        self.counts["repacks"] = len(packs)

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
            result = self.run_or_kill(self.pull_command(number), rng, longest)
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


def test_soak(server, tmp_path):
    soak = Soak(server, tmp_path)
    soak.start_service()
    try:
        with ThreadPoolExecutor(CLIENTS) as pool:
            clients = [pool.submit(soak.keep_pulling, number) for number in range(CLIENTS)]
            try:
                soak.sync_all()
            finally:
                soak.done.set()
        for client in clients:
            client.result()
        assert f"{SNAPSHOTS} snapshots verified" in server.run("check").stdout
        for number in range(CLIENTS):
            run(*soak.pull_command(number))
            assert soak.day_of(number) == SNAPSHOTS - 1
    finally:
        soak.kill_service()
        print("", *(f"{count:6} {what}" for what, count in sorted(soak.counts.items())), sep="\n")
    assert all(soak.counts[what] for what in ("repacks", "syncs killed", "pulls killed"))

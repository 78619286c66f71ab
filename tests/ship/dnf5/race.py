"""Times real dnf5 with and without the plugin, in turns: race.py warm|refresh."""

import contextlib
import json
import shutil
import sys
import tempfile
from pathlib import Path
from statistics import median

from gitmeta_bench import product, usage
from gitmeta_bench.inputs.folder import read_folder
from gitmeta_bench.inputs.generator import GENERATED_NOTE, PROFILES, generate
from tests.ship.dnf5.machine import Dnf5Root
from tests.ship.packages import CHECKOUT
from tests.support.server import Server, run
from tests.support.web import Site

SERIES = CHECKOUT / "build/dnf5-series"
TYPES = ("primary", "updateinfo")  # dnf5 loads no filelists unless a command needs them
REFRESH_LAPS = 7
WARM_PAIRS = 40
PLAIN, GITMETA = "--disable-plugin=gitmeta", "--enablerepo=gitmeta"
DAYS = ("empty cache", "update that makes the store", "a day's update")

# This runs inside the chroot, since entering it takes longer than the plugin may.
_WARM_RATIOS = f"""
import subprocess, time

def seconds(*flags):
    start = time.perf_counter()
    subprocess.run(["dnf5", "-q", *flags, "repoquery"], stdout=subprocess.DEVNULL, check=True)
    return time.perf_counter() - start

def ratio(order):
    times = {{flags: seconds(*flags) for flags in [(), ("{PLAIN}",)][::order]}}
    return times[()] / times[("{PLAIN}",)]

print([ratio((-1) ** pair) for pair in range({WARM_PAIRS})])
"""


class Runner:
    """A machine that can go back to the cache that it had before today's first lap."""

    def __init__(self, folder, flag, **repo):
        self.machine, self._flag, self._saved = Dnf5Root(folder), flag, folder / "yesterday"
        self.machine.add_repo("bench", **repo)
        self.machine.cachedir.mkdir(parents=True)
        self.laps = []

    def start_day(self):
        shutil.rmtree(self._saved, ignore_errors=True)
        run("cp", "-a", self.machine.cachedir, self._saved)
        self.laps = []

    def lap(self):
        shutil.rmtree(self.machine.cachedir)
        run("cp", "-a", self._saved, self.machine.cachedir)
        command = self.machine.command("dnf5", self._flag, "--refresh", "makecache")
        self.laps.append(usage.measure(command))

    def median(self, figure):
        return median(getattr(lap, figure) for lap in self.laps)


def snapshots():
    """Return days of a repository the size of Fedora's updates. They are generated only once."""
    if not (SERIES / GENERATED_NOTE).exists():
        shutil.rmtree(SERIES, ignore_errors=True)
        generate(PROFILES["fedora-updates"], 1, len(DAYS), TYPES, SERIES)
    return read_folder(SERIES, None, TYPES).snapshots


def publish(snapshot, server, mirror):
    (mirror.folder / "current").unlink(missing_ok=True)
    (mirror.folder / "current").symlink_to(snapshot.folder)
    product.sync(server.data, snapshot)


def refresh(scratch, server, mirror, repo):
    plain, ours = (Runner(scratch / f"m{flag}", flag, **repo) for flag in (PLAIN, GITMETA))
    for day, snapshot in zip(DAYS, snapshots(), strict=True):
        publish(snapshot, server, mirror)
        plain.start_day()
        ours.start_day()
        for _ in range(REFRESH_LAPS):
            plain.lap()
            mirror.take_log()
            ours.lap()
            assert day == DAYS[0] or mirror.take_log() == ["repomd.xml"], "dnf5 fell back"
        print(f"{day}, plain dnf5 / with gitmeta:")
        for figure in ("seconds", "cpu_seconds", "peak_memory_bytes"):
            theirs, mine = plain.median(figure), ours.median(figure)
            print(f"  {figure}: {theirs:.4g} / {mine:.4g} = {theirs / mine:.2f}", flush=True)


def warm(scratch, server, mirror, repo):
    publish(snapshots()[0], server, mirror)
    machine = Dnf5Root(scratch / "machine")
    machine.add_repo("bench", **repo)
    machine.set_plugin(clone_below="1G")
    machine.run("repoquery", gitmeta=True)
    assert set(mirror.take_log()) == {"repomd.xml"}, "dnf5 fell back"
    assert machine.programs_started_by("-q", "repoquery") == []
    ratios = json.loads(machine.enter("python3", "-c", _WARM_RATIOS).stdout)
    print(f"warm repoquery, median of {WARM_PAIRS} pairs: {median(ratios) - 1:+.1%} with gitmeta")


def main(case):
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as stack:
        scratch = Path(folder)
        server = Server(scratch / "data").start()
        stack.callback(server.stop)
        mirror = stack.enter_context(contextlib.closing(Site(scratch / "mirror")))
        repo = {"baseurl": f"{mirror.url}/current", "gitmeta": product.channel_url(server.url)}
        {"refresh": refresh, "warm": warm}[case](scratch, server, mirror, repo)


if __name__ == "__main__":
    main(*sys.argv[1:])

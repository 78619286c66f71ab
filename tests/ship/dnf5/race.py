"""Times real dnf5 with and without the plugin, in turns. `make bench-dnf5` runs this."""

import contextlib
import json
import shutil
import tempfile
from pathlib import Path
from statistics import median

from gitmeta_bench import product, usage
from gitmeta_bench.inputs.generator import PROFILES, generate
from tests.ship.dnf5.machine import Dnf5Root
from tests.support.server import Server, run
from tests.support.web import Site

REFRESH_LAPS = 5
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


def race(scratch, server, mirror):
    types = ("primary", "updateinfo")  # dnf5 loads no filelists unless a command needs them
    series = generate(PROFILES["fedora-updates"], 1, len(DAYS), types, scratch / "series")
    repo = {"baseurl": f"{mirror.url}/current", "gitmeta": product.channel_url(server.url)}
    plain, ours = (Runner(scratch / f"m{flag}", flag, **repo) for flag in (PLAIN, GITMETA))
    for day, snapshot in zip(DAYS, series.snapshots, strict=True):
        (mirror.folder / "current").unlink(missing_ok=True)
        (mirror.folder / "current").symlink_to(snapshot.folder)
        product.sync(server.data, snapshot)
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
            print(f"  {figure}: {theirs:.4g} / {mine:.4g} = {theirs / mine:.2f}")

    assert ours.machine.programs_started_by("-q", "repoquery") == []
    ratios = json.loads(ours.machine.enter("python3", "-c", _WARM_RATIOS).stdout)
    print(f"warm repoquery, median of {WARM_PAIRS} pairs: {median(ratios) - 1:+.1%} with gitmeta")


def main():
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as stack:
        scratch = Path(folder)
        server = Server(scratch / "data").start()
        stack.callback(server.stop)
        race(scratch, server, stack.enter_context(contextlib.closing(Site(scratch / "mirror"))))


if __name__ == "__main__":
    main()

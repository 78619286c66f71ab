"""Times real dnf5, in turns with its peer: race.py warm|refresh|real|zchunk|slices."""

import contextlib
import json
import os
import shutil
import sys
import tempfile
from dataclasses import replace
from pathlib import Path
from statistics import median

from gitmeta_bench import product, servers, usage
from gitmeta_bench.compare import METALINK_MIRRORS
from gitmeta_bench.dnfrace import is_metadata_file
from gitmeta_bench.inputs.folder import read_folder
from gitmeta_bench.inputs.generator import PROFILES
from gitmeta_bench.targets import slices
from gitmeta_bench.targets.base import Inputs
from gitmeta_bench.week import DAYS, run_week
from tests.ship.chroot import ChrootMachine
from tests.ship.dnf5.machine import Dnf5Root
from tests.ship.dnf5.zchunk import machine_with_zchunk
from tests.ship.dnf5.zchunked import add_zchunk
from tests.ship.packages import CHECKOUT
from tests.support.server import run

KEPT = CHECKOUT / "build/dnf5-series"  # the series are made only once
INPUTS = Inputs(Path(os.environ.get("GITMETA_CORPUS", "corpus")), KEPT, Path(os.devnull))
FEDORA = PROFILES["fedora-updates"]
TYPES = ("primary", "updateinfo")  # dnf5 loads no filelists unless a command needs them
REFRESH_LAPS = 7
WARM_PAIRS = 40
PLAIN, GITMETA = "--disable-plugin=gitmeta", "--enablerepo=gitmeta"
FIRST_DAYS = ("empty cache", "update that makes the store", "a day's update")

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

    def __init__(self, machine, flag, **repo):
        self.machine, self._flag, self._saved = machine, flag, machine.root.with_name("yesterday")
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


class Stage(contextlib.ExitStack):
    """A mirror, and a gitmeta server that follows it."""

    def __init__(self, scratch):
        super().__init__()
        self._scratch = scratch
        self._mirror = self.enter_context(servers.file_server(scratch / "mirror"))
        server = self.enter_context(servers.gitmeta_server(scratch / "data"))
        source = product.channel_url(server.url)
        self.repo = {"baseurl": f"{self._mirror.url}/current", "gitmeta": source}

    def publish(self, snapshot):
        (self._scratch / "mirror/current").unlink(missing_ok=True)
        (self._scratch / "mirror/current").symlink_to(snapshot.folder)
        product.sync(self._scratch / "data", snapshot)

    def downloads(self):
        """The metadata files that the mirror was asked for since the last call."""
        return list(filter(is_metadata_file, self._mirror.link.take().paths))


def generated():
    return INPUTS.generated(FEDORA, DAYS + 1, TYPES)


def first_days(scratch, series, peer="plain dnf5", machine=Dnf5Root, suffix=".gz"):
    """Time a machine's first three refreshes. The peer must download files with this suffix."""
    with Stage(scratch) as stage:
        plain, ours = (
            Runner(machine(scratch / f"m{flag}"), flag, **stage.repo) for flag in (PLAIN, GITMETA)
        )
        for day, snapshot in zip(FIRST_DAYS, series.snapshots, strict=False):
            stage.publish(snapshot)
            plain.start_day()
            ours.start_day()
            for _ in range(REFRESH_LAPS):
                plain.lap()
                assert any(path.endswith(f"primary.xml{suffix}") for path in stage.downloads())
                ours.lap()
                assert not stage.downloads() or day == FIRST_DAYS[0], "dnf5 fell back"
            print(f"{day}, {peer} / with gitmeta:")
            for figure in ("seconds", "cpu_seconds", "peak_memory_bytes"):
                theirs, mine = plain.median(figure), ours.median(figure)
                print(f"  {figure}: {theirs:.4g} / {mine:.4g} = {theirs / mine:.2f}", flush=True)


def refresh(scratch):
    first_days(scratch, generated())


def real(scratch):
    first_days(scratch, INPUTS.centos7_copies(4, FEDORA.changed_per_day))


def zchunk(scratch):
    folder = INPUTS.made("zchunked", lambda out: add_zchunk(generated(), out))
    series = replace(read_folder(folder, None, TYPES), kind="generated")
    first_days(scratch / "days", series, "dnf5 with zchunk", machine_with_zchunk, ".zck")
    week = run_week(series, scratch / "week", METALINK_MIRRORS, [], machine=machine_with_zchunk)
    theirs, mine = week.plain_bytes, week.gitmeta_bytes
    print(f"a week's bytes, dnf5 with zchunk / with gitmeta: {theirs:,} / {mine:,}", end="")
    print(f" = {theirs / mine:.2f}")


def warm(scratch):
    with Stage(scratch) as stage:
        stage.publish(generated().snapshots[0])
        machine = Dnf5Root(scratch / "machine")
        machine.add_repo("bench", **stage.repo)
        machine.set_plugin(clone_below="1G")
        machine.run("repoquery", gitmeta=True)
        assert not stage.downloads(), "dnf5 fell back"
        assert machine.programs_started_by("-q", "repoquery") == []
        ratios = json.loads(machine.enter("python3", "-c", _WARM_RATIOS).stdout)
    print(f"warm repoquery, median of {WARM_PAIRS} pairs: {median(ratios) - 1:+.1%} with gitmeta")


def sliced(scratch):
    """Stock dnf5 with an empty cache. Each time includes entering the chroot."""

    def install(repo_file):
        shutil.rmtree(scratch / "machine", ignore_errors=True)
        machine = ChrootMachine(scratch / "machine")
        machine.write("etc/slice.d/el.repo", repo_file)
        options = "--releasever=42", "--disable-plugin=*", "--setopt=reposdir=/etc/slice.d"
        command = "dnf5", *options, "--assumeno", "install", *slices.INSTALL
        return slices.resolving(list(map(str, machine.command(*command))))

    for row in slices.race(INPUTS, scratch, 3, install):
        print(f"{row.what}: {row.detail} = {row.figure:.1f}")


def main(case):
    KEPT.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as folder:
        cases = {"refresh": refresh, "real": real, "zchunk": zchunk, "warm": warm, "slices": sliced}
        cases[case](Path(folder))


if __name__ == "__main__":
    main(*sys.argv[1:])

"""How long a user waits for dnf 4, and how much memory it takes, with gitmeta and without."""

from collections.abc import Generator, Iterator
from dataclasses import replace
from pathlib import Path
from statistics import median

from gitmeta_bench import dnfrace
from gitmeta_bench.dnfrace import MAKECACHE, Race
from gitmeta_bench.inputs.generator import PROFILES
from gitmeta_bench.link import Shape
from gitmeta_bench.results import DnfRun
from gitmeta_bench.series import Series
from gitmeta_bench.targets.base import Inputs, Row, ratio, require

_SHORT_RUNS_PER_REPEAT = 3  # Short runs are noisy.
_SEARCHES_PER_REPEAT = 8  # since their bound is tight
_LOOPBACK = Shape()
_LINKS = {Shape(10, 50): 2.5, Shape(100, 50): 1, Shape(1000, 50): 1}  # and the least speed-up
_CENTOS7_COPIES = 4  # which have as many packages as Fedora's updates
_MANY_REPOSITORIES = 10
_PATCHED_TYPES = ("primary", "filelists", "updateinfo")


def measure(inputs: Inputs, scratch: Path, repeats: int) -> Iterator[Row]:
    require(dnfrace.unavailable())
    profile = inputs.refreshed
    series = inputs.generated(profile, 3)
    with dnfrace.new_race(scratch / "race", synced=inputs.synced(series.snapshots[0])) as race:
        large = yield from _three_days(race, series, repeats)
        for shape, bound in _LINKS.items():
            yield _speed_up(race.compare(MAKECACHE, shape, 1), bound)
        yield from _after_the_timer(race, repeats)
        yield from _daily_upgrade(race, repeats)

    packages, changed = profile.packages // 10, max(1, profile.changed_per_day // 10)
    tenth = inputs.generated(replace(profile, packages=packages, changed_per_day=changed), 3)
    with dnfrace.racing(tenth, scratch / "race") as race:
        small = race.compare(MAKECACHE, _LOOPBACK, repeats * _SHORT_RUNS_PER_REPEAT)
    yield _speed_up(small, 1, f" of {packages:,} packages")
    for name, field in (("time", "seconds"), ("memory", "peak_memory_bytes")):
        ours, plain = (
            getattr(large, f"{side}_{field}") / getattr(small, f"{side}_{field}")
            for side in ("gitmeta", "full")
        )
        what = f"ten times the packages, growth of {name}: gitmeta / plain"
        yield ratio(what, ours, plain, "times", 1)


def measure_real(inputs: Inputs, scratch: Path, repeats: int) -> Iterator[Row]:
    series = inputs.centos7_copies(_CENTOS7_COPIES, inputs.refreshed.changed_per_day)
    require(dnfrace.unavailable())
    with dnfrace.new_race(scratch / "race", synced=inputs.synced(series.snapshots[0])) as race:
        yield from _three_days(race, series, repeats)
        yield from _daily_upgrade(race, repeats)


def measure_many(inputs: Inputs, scratch: Path, repeats: int) -> Iterator[Row]:
    require(dnfrace.unavailable())
    series = inputs.generated(PROFILES["small"], 2)
    with dnfrace.new_race(scratch / "race", _MANY_REPOSITORIES) as race:
        for snapshot in series.snapshots:
            race.follow(snapshot)
        race.advance(series.newest)
        run = race.compare(MAKECACHE, Shape(None, 50), repeats * _SHORT_RUNS_PER_REPEAT)
    yield _slow_down("ten unchanged repositories at 50 ms", run, 1)
    with dnfrace.racing(series, scratch / "race") as race:
        for shape in (_LOOPBACK, Shape(100, 50)):
            run = race.compare(MAKECACHE, shape, repeats * _SHORT_RUNS_PER_REPEAT)
            yield _speed_up(run, None, f" of {PROFILES['small'].packages} packages")


def _three_days(race: Race, series: Series, repeats: int) -> Generator[Row, None, DnfRun]:
    """Time a machine's first three refreshes. The third, which is returned, is an ordinary one."""
    runs = []
    for snapshot in series.snapshots:
        race.advance(snapshot)
        runs.append(race.compare(MAKECACHE, _LOOPBACK, repeats))
    empty, first, ordinary = runs
    yield _slow_down("an empty cache", empty, 1.3)
    yield _slow_down("the update that makes the store", first, 2)
    yield _speed_up(ordinary, 2)
    megabytes = ordinary.gitmeta_peak_memory_bytes / 1e6, ordinary.full_peak_memory_bytes / 1e6
    yield ratio("that refresh, peak memory: gitmeta / plain", *megabytes, "MB", 0.8)
    seconds = ordinary.gitmeta_cpu_seconds, ordinary.full_cpu_seconds
    yield ratio("that refresh, CPU: gitmeta / plain", *seconds, "s", None)
    patched, wanted = race.patched_caches(), series.newest.repomd.wanted(_PATCHED_TYPES)
    what, detail = "that refresh: caches left for dnf to parse", f"patched: {', '.join(patched)}"
    yield Row(what=what, detail=detail, figure=len(set(wanted) - set(patched)), unit="", bound=0)
    return ordinary


def _daily_upgrade(race: Race, repeats: int) -> Iterator[Row]:
    """Unlike makecache, an upgrade resolves file dependencies and writes primary's cache again."""
    race.use_caches(("upgrade",))
    run = race.compare(("upgrade", "--refresh"), _LOOPBACK, repeats)
    what = "that day by `upgrade --refresh`, after yesterday's upgrade: plain / gitmeta"
    yield ratio(what, run.full_seconds, run.gitmeta_seconds, "s", 1, at_least=True)
    megabytes = run.gitmeta_peak_memory_bytes / 1e6, run.full_peak_memory_bytes / 1e6
    yield ratio("that upgrade, peak memory: gitmeta / plain", *megabytes, "MB", None)


def _speed_up(run: DnfRun, bound: float | None, size: str = "") -> Row:
    what = f"a day's refresh{size}, {run.link}: plain / gitmeta"
    return ratio(what, run.full_seconds, run.gitmeta_seconds, "s", bound, at_least=True)


def _slow_down(what: str, run: DnfRun, bound: float) -> Row:
    return ratio(f"{what}: gitmeta / plain", run.gitmeta_seconds, run.full_seconds, "s", bound)


def _after_the_timer(race: Race, repeats: int) -> Iterator[Row]:
    laps = [
        race.lap(("search", "lib"), gitmeta)
        for _ in range(repeats * _SEARCHES_PER_REPEAT)
        for gitmeta in (True, False)
    ]
    ours, plain = (median(lap.usage.seconds for lap in laps[turn::2]) for turn in (0, 1))
    yield ratio("dnf search after the timer: gitmeta / plain", ours, plain, "s", 1.1)
    requests = sum(lap.requests for lap in laps[::2])
    yield Row(what="dnf search after the timer: requests", figure=requests, unit="", bound=0)

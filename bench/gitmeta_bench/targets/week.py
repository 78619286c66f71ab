"""Bytes that a real machine moves: over a week, and when it starts from dnf's own download."""

from collections.abc import Iterator
from pathlib import Path

from gitmeta_bench import dnfrace
from gitmeta_bench.compare import METALINK_MIRRORS
from gitmeta_bench.dnfrace import MAKECACHE, NO_PLUGINS
from gitmeta_bench.series import Series
from gitmeta_bench.targets.base import Inputs, Row, ratio, require
from gitmeta_bench.week import DAYS, run_week, zchunk_updates
from gitmeta_format.repomd import DNF_TYPES

_CENTOS7_CHANGED_PER_DAY = 48  # the share that changes in Fedora's updates


def measure(inputs: Inputs, scratch: Path, _repeats: int) -> Iterator[Row]:
    series = inputs.cs9(DAYS + 1, DNF_TYPES)
    require(dnfrace.unavailable())
    zchunk = zchunk_updates(series, scratch / "zchunk")
    for upstream, mirrors in (("baseurl", 0), ("metalink", METALINK_MIRRORS)):
        week = run_week(series, scratch / upstream, mirrors, zchunk)
        rivals = ("plain dnf", week.plain_bytes, 150), ("zchunk", week.zchunk_bytes, None)
        for rival, size, bound in rivals:
            if size:
                what = f"Stream 9's week, {upstream}: {rival} / gitmeta"
                yield ratio(what, size, week.gitmeta_bytes, "B", bound, at_least=True)


def measure_first_update(inputs: Inputs, scratch: Path, _repeats: int) -> Iterator[Row]:
    epel8, changed = inputs.epel8(), inputs.centos7_copies(1, _CENTOS7_CHANGED_PER_DAY)
    require(dnfrace.unavailable())
    for name, snapshots in (
        ("EPEL 8", epel8.snapshots[:2]),
        ("CentOS 7 with filelists", (inputs.centos7(), changed.snapshots[1])),
    ):
        with dnfrace.racing(Series("folder", name, snapshots, DNF_TYPES), scratch / "race") as race:
            delta, full = (race.lap(MAKECACHE, gitmeta).bytes for gitmeta in (True, False))
        with dnfrace.new_race(scratch / "race") as race:
            race.advance(snapshots[0])
            race.roots[True].run(NO_PLUGINS, *MAKECACHE)
            race.advance(snapshots[1])
            first = race.lap(MAKECACHE, gitmeta=True).bytes
        yield Row(
            what=f"{name}: the first update, beyond its delta / full download",
            detail=f"({first:,} - {delta:,}) / {full:,} B",
            figure=100 * (first - delta) / full,
            unit="%",
            bound=1,
        )

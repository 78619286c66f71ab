"""How long a user waits for dnf."""

from collections.abc import Iterator
from pathlib import Path
from statistics import median

from gitmeta_bench import dnfrace
from gitmeta_bench.dnfrace import MAKECACHE
from gitmeta_bench.link import Shape
from gitmeta_bench.targets.base import Inputs, Row, ratio, require

_WARM_RUNS_PER_REPEAT = 3  # They are short, and so noisy.


def measure(inputs: Inputs, scratch: Path, repeats: int) -> Iterator[Row]:
    require(dnfrace.unavailable())
    with dnfrace.racing(inputs.fedora_updates(), scratch / "race") as race:
        slow = race.compare(MAKECACHE, Shape(10, 50), repeats)
        what = f"dnf makecache at {slow.link}: full / gitmeta"
        yield ratio(what, slow.full_seconds, slow.gitmeta_seconds, "s", 2.5, at_least=True)
        fast = race.compare(MAKECACHE, Shape(), repeats)
        what = "dnf makecache on loopback: gitmeta / full"
        yield ratio(what, fast.gitmeta_seconds, fast.full_seconds, "s", 1.5)

        # Both caches are now as the timer leaves them.
        laps = [
            race.lap(("search", "lib"), gitmeta)
            for _ in range(repeats * _WARM_RUNS_PER_REPEAT)
            for gitmeta in (True, False)
        ]
    ours, stock = (median(lap.usage.seconds for lap in laps[turn::2]) for turn in (0, 1))
    yield ratio("dnf search after the timer: gitmeta / stock", ours, stock, "s", 1.1)
    requests = sum(lap.requests for lap in laps[::2])
    yield Row(what="dnf search after the timer: requests", figure=requests, unit="", bound=0)

"""Running the groups of targets by name."""

import shutil
from collections.abc import Callable, Iterator
from pathlib import Path

from gitmeta_bench.compare import machine
from gitmeta_bench.results import NotMeasured
from gitmeta_bench.targets import (
    audit,
    behind,
    fleet,
    history,
    nginx,
    prompt,
    scaling,
    size,
    slices,
    stockgit,
    tree,
    week,
    wire,
)
from gitmeta_bench.targets.base import Inputs, Row, TargetReport, Unavailable
from gitmeta_bench.walk import Progress, silent
from gitmeta_format.errors import UsageError

GROUPS: dict[str, Callable[[Inputs, Path, int], Iterator[Row]]] = {
    "week": week.measure,
    "first-update": week.measure_first_update,
    "wire": wire.measure,
    "behind": behind.measure,
    "prompt": prompt.measure,
    "prompt-real": prompt.measure_real,
    "prompt-many": prompt.measure_many,
    "tree": tree.measure,
    "downstream": tree.measure_downstream,
    "fleet": fleet.measure,
    "audit": audit.measure,
    "slices": slices.measure,
    "nginx": nginx.measure,
    "stock-git": stockgit.measure,
    "size": size.measure,
    "scaling": scaling.measure,
    "history": history.measure,
}


def measure_targets(
    names: tuple[str, ...], inputs: Inputs, scratch: Path, repeats: int, progress: Progress = silent
) -> Iterator[TargetReport]:
    """Measure the named groups, or all for none, and yield the report so far after each."""
    for name in names:
        if name not in GROUPS:
            raise UsageError(f"there is no group {name!r}: choose from {', '.join(GROUPS)}")
    report = TargetReport(machine=machine(), groups={})
    for name in names or GROUPS:
        progress(name)
        folder = scratch / name
        folder.mkdir(parents=True)
        try:
            report.groups[name] = list(GROUPS[name](inputs, folder, repeats))
        except Unavailable as reason:
            report.groups[name] = NotMeasured(not_measured=str(reason))
        shutil.rmtree(folder)
        yield report

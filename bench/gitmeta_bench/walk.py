"""Taking one method through a series: its server publishes each snapshot, and clients follow."""

import os
import shutil
import time
from collections.abc import Callable
from pathlib import Path

from gitmeta_bench.methods.base import Client, Method
from gitmeta_bench.results import Cost, MethodResult
from gitmeta_bench.series import Series
from gitmeta_bench.usage import disk_bytes

GAPS = (1, 7, 30)

Progress = Callable[[str], None]


def silent(_message: str) -> None:
    """The `Progress` that shows nothing."""


def _own_cpu_seconds() -> float:
    times = os.times()
    return time.process_time() + times.children_user + times.children_system


def walk(
    kind: type[Method],
    series: Series,
    scratch: Path,
    updates: int | None = None,
    progress: Progress = silent,
) -> MethodResult:
    """Measure the last `updates` single steps (None: all), the longer gaps, and a new client."""
    last = len(series.snapshots) - 1
    start = max(0, last - (updates or last))
    follower = Client(scratch / "follower")
    laggards = {gap: Client(scratch / f"behind-{gap}") for gap in GAPS[1:] if gap <= last}
    steps: list[Cost] = []
    site = scratch / "site"
    with kind.serve(site) as server:
        method = kind(site, server, series.types)
        for index, snapshot in enumerate(series.snapshots):
            laggard = laggards.get(last - index)
            if index < start and not laggard and not kind.keeps_history:
                continue
            progress(f"snapshot {index + 1} of {last + 1}")
            before = _own_cpu_seconds()
            method.publish(snapshot)
            publish_cpu_seconds = _own_cpu_seconds() - before
            if index >= start:
                steps.append(method.fetch(follower, snapshot))
            if laggard:
                method.fetch(laggard, snapshot)
        newest = series.newest
        result = MethodResult(
            updates=steps[1:],
            behind={1: steps[-1]}
            | {gap: method.fetch(one, newest) for gap, one in laggards.items()},
            noop=method.fetch(follower, newest),
            first=method.fetch(Client(scratch / "new"), newest),
            publish_cpu_seconds=publish_cpu_seconds,
            client_disk_bytes=disk_bytes(follower.folder),
            server_disk_bytes=disk_bytes(site),
            packages=method.packages(scratch / "packages"),
        )
    shutil.rmtree(scratch)
    return result


def one_update(kind: type[Method], series: Series, scratch: Path) -> Cost:
    """Only the step to the newest snapshot from the one before it."""
    site, client = scratch / "site", Client(scratch / "client")
    with kind.serve(site) as server:
        method = kind(site, server, series.types)
        for snapshot in series.snapshots[-2:]:
            method.publish(snapshot)
            cost = method.fetch(client, snapshot)
    shutil.rmtree(scratch)
    return cost

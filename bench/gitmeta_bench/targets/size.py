"""Sync and client at the size of Fedora Everything. Each figure is from one run."""

import hashlib
import time
from collections.abc import Iterator
from pathlib import Path

from gitmeta_bench import product, servers, usage
from gitmeta_bench.series import Snapshot
from gitmeta_bench.targets.base import Inputs, Row, ratio


def _seconds_to_read(snapshot: Snapshot) -> float:
    start = time.perf_counter()
    for type in snapshot.repomd.stored:
        digest = hashlib.sha256()
        for chunk in snapshot.read(type):
            digest.update(chunk)
    return time.perf_counter() - start


def measure(inputs: Inputs, scratch: Path, _repeats: int) -> Iterator[Row]:
    series, data = inputs.fedora_everything(), scratch / "data"
    syncs, pulls = [], []
    with servers.gitmeta_server(data) as server:
        pull = product.pull_command(server.direct_url, scratch / "client", series.types, "git")
        for snapshot in series.snapshots[-2:]:
            syncs.append(usage.measure(product.sync_command(data, snapshot, static=False)))
            baseline = _seconds_to_read(snapshot)
            pulls.append(usage.measure(pull))
    yield ratio("a day's sync / decompressing and hashing", syncs[1].seconds, baseline, "s", 5)
    whole = usage.measure(product.sync_command(scratch / "whole", series.newest, static=True))
    what = "a first sync with static files / decompressing and hashing"
    yield ratio(what, whole.seconds, baseline, "s", None)
    for what, used, bound in (
        ("first sync", syncs[0], 400),
        ("a day's sync", syncs[1], 400),
        ("first pull", pulls[0], 200),
        ("a day's pull", pulls[1], 200),
    ):
        yield Row(
            what=f"{what}: memory of all processes",
            figure=used.peak_memory_bytes / 1e6,
            unit="MB",
            bound=bound,
            detail=f"{used.seconds:.1f} s, {used.cpu_seconds:.1f} s of CPU",
        )

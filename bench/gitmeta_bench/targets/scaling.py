"""The same change in two repositories, one with ten times the packages."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from gitmeta_bench import product, servers, usage
from gitmeta_bench.inputs.generator import PROFILES, Repository
from gitmeta_bench.methods.base import Client
from gitmeta_bench.methods.gitmeta import Gitmeta
from gitmeta_bench.records import Spool
from gitmeta_bench.results import Cost
from gitmeta_bench.targets.base import Inputs, Row, ratio
from gitmeta_bench.usage import Usage

_TYPES = ("primary", "filelists")
_REBUILT_SOURCES = 15


def _one_update(packages: int, scratch: Path) -> tuple[Usage, Cost]:
    profile = replace(PROFILES["small"], packages=packages, types=_TYPES)
    with Spool(scratch) as spool:
        repository = Repository(profile, 0, spool)
        before = repository.write(scratch / "before", _TYPES)
        repository.next_day(rebuilding=range(_REBUILT_SOURCES))
        after = repository.write(scratch / "after", _TYPES)
    data, client = scratch / "data", Client(scratch / "client")
    with servers.gitmeta_server(data) as server:
        method = Gitmeta(data, server, _TYPES)
        method.publish(before)
        method.fetch(client, before)
        return usage.measure(product.sync_command(data, after, static=True)), method.fetch(
            client, after
        )


def measure(inputs: Inputs, scratch: Path, _repeats: int) -> Iterator[Row]:
    few, many = inputs.scaling_packages, 10 * inputs.scaling_packages
    small_sync, small_pull = _one_update(few, scratch / "few")
    large_sync, large_pull = _one_update(many, scratch / "many")
    sizes = f"{many:,} / {few:,} packages"
    for name, large, small in (("sync", large_sync, small_sync), ("pull", large_pull, small_pull)):
        yield ratio(f"{sizes}: {name} CPU", large.cpu_seconds, small.cpu_seconds, "s", 10)
        megabytes = large.peak_memory_bytes / 1e6, small.peak_memory_bytes / 1e6
        yield ratio(f"{sizes}: {name} memory", *megabytes, "MB", 10)
    yield ratio(f"{sizes}: bytes of the same change", large_pull.bytes, small_pull.bytes, "B", 1.5)

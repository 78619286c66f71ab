"""What a long history costs the server in disk, syncs and queries."""

import time
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from statistics import median

import requests

from gitmeta_bench import product, servers, usage
from gitmeta_bench.series import Snapshot
from gitmeta_bench.targets.base import Inputs, Row, ratio
from gitmeta_bench.tools import createrepo_library
from gitmeta_bench.usage import Usage

_TIMED_SYNCS = 5
_QUERIES_PER_REPEAT = 50
_PAGE = 10
_NOISE = 1.1  # Two equal times do not measure equal.


def _sync_all(data: Path, snapshots: tuple[Snapshot, ...]) -> Usage:
    """Build a channel, and return the median usage of its last syncs."""
    for snapshot in snapshots[:-_TIMED_SYNCS]:
        product.sync(data, snapshot)
    commands = (product.sync_command(data, one, static=True) for one in snapshots[-_TIMED_SYNCS:])
    used = sorted(map(usage.measure, commands), key=lambda one: one.cpu_seconds)
    return used[len(used) // 2]


def _milliseconds_to_parse(snapshot: Snapshot) -> float:
    primary = snapshot.path(snapshot.repomd.records["primary"])
    createrepo_c = createrepo_library()
    start = time.perf_counter()
    createrepo_c.xml_parse_primary(str(primary), pkgcb=lambda _: None)
    return (time.perf_counter() - start) * 1000


def _milliseconds_to_get(session: requests.Session, url: str) -> float:
    start = time.perf_counter()
    session.get(url).raise_for_status()
    return (time.perf_counter() - start) * 1000


def measure(inputs: Inputs, scratch: Path, repeats: int) -> Iterator[Row]:
    series = inputs.cs9(200)
    many, few = series.snapshots, series.snapshots[-max(2, len(series.snapshots) // 10) :]
    long, short = _sync_all(scratch / "many", many), _sync_all(scratch / "few", few)

    disk = usage.disk_bytes(product.git_folder(scratch / "many"))
    what = f"{len(many)} days of Stream 9: git repository / full download"
    yield ratio(what, disk, series.newest.repomd.download_bytes(), "B", 3)
    sizes = f"{len(many)} / {len(few)} snapshots"
    yield ratio(f"{sizes}: sync CPU", long.cpu_seconds, short.cpu_seconds, "s", 10)
    megabytes = long.peak_memory_bytes / 1e6, short.peak_memory_bytes / 1e6
    yield ratio(f"{sizes}: sync memory", *megabytes, "MB", 10)

    with ExitStack() as stack:
        session = stack.enter_context(requests.Session())
        session.trust_env = False
        apis = [
            stack.enter_context(servers.gitmeta_server(scratch / name)).direct_url
            + product.API_PATH
            for name in ("many", "few")
        ]
        newest = session.get(f"{apis[0]}/snapshots?limit={_PAGE}").json()["items"]
        diffs = [f"{apis[0]}/diff?to={one['id']}&limit=1000" for one in newest[:-1]]
        diff = median(_milliseconds_to_get(session, url) for url in diffs * repeats)
        parse = median(_milliseconds_to_parse(series.newest) for _ in range(repeats))
        yield ratio("REST diff of neighbours / parsing one primary", diff, parse, "ms", 1 / 20)

        package = session.get(diffs[0]).json()["items"][0]["new"]["name"]
        for name, query in (
            ("snapshot list", f"snapshots?limit={_PAGE}"),
            ("package history", f"packages/{package}/history?limit={_PAGE}"),
            ("daily deltas", f"deltas?limit={_PAGE}"),
        ):
            turns = apis * repeats * _QUERIES_PER_REPEAT
            times = [_milliseconds_to_get(session, f"{api}/{query}") for api in turns]
            yield ratio(
                f"{sizes}: REST {name}", median(times[::2]), median(times[1::2]), "ms", _NOISE
            )

"""Whole dnf runs after an update, with and without gitmeta, over a shaped link."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from gitmeta_bench import product, servers, tools, usage
from gitmeta_bench.dnfroot import DnfRoot
from gitmeta_bench.link import Shape
from gitmeta_bench.methods.base import WrongResult
from gitmeta_bench.results import DnfResult, DnfRun
from gitmeta_bench.series import Series, Snapshot
from gitmeta_bench.servers import Server
from gitmeta_bench.usage import Usage
from gitmeta_bench.walk import Progress, silent

MAKECACHE = ("makecache", "--refresh")
SEARCH = ("search", "--refresh", "lib")
DEFAULT_SHAPE = Shape(10, 50)


def unavailable() -> str | None:
    if reason := tools.missing("dnf"):
        return reason
    version = tools.run(["dnf", "--version"]).stdout
    return None if version.startswith("4.") else "the installed dnf is not dnf 4"


@dataclass(frozen=True)
class Lap:
    usage: Usage
    bytes: int
    requests: int


class Race:
    """Two dnf roots whose caches are one snapshot behind the servers."""

    def __init__(self, series: Series, scratch: Path, mirror: Server, service: Server) -> None:
        self._scratch = scratch
        self._mirror, self._service = mirror, service
        self.roots = {False: DnfRoot(scratch / "stock"), True: DnfRoot(scratch / "gitmeta")}
        self._publish(series.snapshots[-2])
        for gitmeta, root in self.roots.items():
            url = product.channel_url(service.url)
            root.add_repo("bench", baseurl=f"{mirror.url}/current", gitmeta=url)
            self.lap(MAKECACHE, gitmeta)
            tools.run(["cp", "-a", root.root, root.folder / "yesterday"])
        self._publish(series.newest)

    def rewind(self, gitmeta: bool) -> None:
        """Put yesterday's cache back. `cp -a` keeps the xattrs in which dnf caches digests."""
        root = self.roots[gitmeta]
        shutil.rmtree(root.root)
        tools.run(["cp", "-a", root.folder / "yesterday", root.root])

    def lap(self, args: tuple[str, ...], gitmeta: bool, shape: Shape | None = None) -> Lap:
        """One dnf run on the cache as it stands. Its traffic to both servers is counted."""
        links = self._mirror.link, self._service.link
        for link in links:
            link.shape = shape or Shape()
            link.take()
        root = self.roots[gitmeta]
        used = usage.measure(root.command(*args, gitmeta=gitmeta), env=root.env)
        mirror, service = (link.take() for link in links)
        # dnf falls back to a full download without failing, which would pass for a slow gitmeta.
        fallback = [path for path in mirror.paths if "repomd.xml" not in path]
        if gitmeta and fallback:
            raise WrongResult(f"dnf did not use gitmeta: it asked the mirror for {fallback[0]}")
        return Lap(used, mirror.total + service.total, len(mirror.paths + service.paths))

    def compare(self, args: tuple[str, ...], shape: Shape, repeats: int) -> DnfRun:
        """Run both in turns, so that a busy machine slows them alike."""
        laps: dict[bool, list[Lap]] = {False: [], True: []}
        for _ in range(repeats):
            for gitmeta, so_far in laps.items():
                self.rewind(gitmeta)
                so_far.append(self.lap(args, gitmeta, shape))
        full, ours = laps[False], laps[True]
        return DnfRun(
            command=args[0],
            link=str(shape),
            full_seconds=median(lap.usage.seconds for lap in full),
            gitmeta_seconds=median(lap.usage.seconds for lap in ours),
            full_cpu_seconds=median(lap.usage.cpu_seconds for lap in full),
            gitmeta_cpu_seconds=median(lap.usage.cpu_seconds for lap in ours),
            full_bytes=full[-1].bytes,
            gitmeta_bytes=ours[-1].bytes,
        )

    def _publish(self, snapshot: Snapshot) -> None:
        current = self._scratch / "mirror/current"
        current.unlink(missing_ok=True)
        current.symlink_to(snapshot.folder.absolute())
        product.sync(self._scratch / "data", snapshot)


@contextmanager
def racing(series: Series, scratch: Path) -> Iterator[Race]:
    with (
        servers.file_server(scratch / "mirror") as mirror,
        servers.gitmeta_server(scratch / "data") as service,
    ):
        yield Race(series, scratch, mirror, service)
    shutil.rmtree(scratch)


def break_even_mbit(unlimited: DnfRun) -> float | None:
    """The rate at which the saved bytes take as long as gitmeta's extra work, if it has any."""
    extra_seconds = unlimited.gitmeta_seconds - unlimited.full_seconds
    saved_bytes = max(0, unlimited.full_bytes - unlimited.gitmeta_bytes)
    return saved_bytes * 8 / 1e6 / extra_seconds if extra_seconds > 0 else None


def time_dnf(
    series: Series, scratch: Path, shape: Shape, repeats: int, progress: Progress = silent
) -> DnfResult:
    """Time both commands on loopback and on `shape`; then find the break-even rate, and try it."""
    runs: list[DnfRun] = []
    progress("filling the caches")
    with racing(series, scratch) as race:

        def compare(args: tuple[str, ...], link: Shape) -> DnfRun:
            progress(f"{args[0]}, {link}")
            runs.append(race.compare(args, link, repeats))
            return runs[-1]

        for args in (SEARCH, MAKECACHE):
            for link in (Shape(), shape):
                compare(args, link)
        mbit = break_even_mbit(compare(MAKECACHE, Shape(None, shape.rtt_ms)))
        if mbit:
            mbit = float(f"{mbit:.2g}")
            compare(MAKECACHE, Shape(mbit, shape.rtt_ms))
    return DnfResult(runs=runs, break_even_mbit=mbit, rtt_ms=shape.rtt_ms)

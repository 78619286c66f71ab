"""Whole dnf runs after an update, with and without gitmeta, over a shaped link."""

import itertools
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from statistics import median, median_low
from urllib.parse import unquote

from gitmeta_bench import product, servers, tools, usage
from gitmeta_bench.dnfroot import DnfRoot
from gitmeta_bench.link import Shape
from gitmeta_bench.methods.base import WrongResult
from gitmeta_bench.results import DnfResult, DnfRun
from gitmeta_bench.series import Series, Snapshot
from gitmeta_bench.servers import Server
from gitmeta_bench.usage import Usage
from gitmeta_bench.walk import Progress, silent
from gitmeta_client.cache.state import read_state
from gitmeta_client.host.repo import STORES
from gitmeta_format import files
from gitmeta_format.repomd import REPOMD_PATH

MAKECACHE = ("makecache", "--refresh")
SEARCH = ("search", "--refresh", "lib")
NO_PLUGINS = "--noplugins"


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


def is_metadata_file(path: str) -> bool:
    """Whether a request is for one of the files that gitmeta is there to spare."""
    return "/repodata/" in path and "/repomd.xml" not in path


class Race:
    """Two machines with the same repositories, of which one has gitmeta and one has no plugin.

    Both begin with an empty cache. `advance` publishes the next snapshot, and every run of
    `compare` starts from the caches as they were at that moment.
    """

    def __init__(self, scratch: Path, mirror: Server, service: Server, repositories: int) -> None:
        self._scratch = scratch
        self._mirror, self._service = mirror, service
        self._channels = [product.CHANNEL.channel, *(f"more{n}" for n in range(1, repositories))]
        self.roots = {False: DnfRoot(scratch / "stock"), True: DnfRoot(scratch / "gitmeta")}
        for root, channel in itertools.product(self.roots.values(), self._channels):
            url = product.channel_url(service.url, channel)
            root.add_repo(f"bench-{channel}", baseurl=f"{mirror.url}/{channel}", gitmeta=url)

    def advance(self, snapshot: Snapshot) -> None:
        for root in self.roots.values():
            _copy(root.root, root.folder / "before")
        for channel in self._channels:
            link = self._scratch / "mirror" / channel
            link.unlink(missing_ok=True)
            link.symlink_to(snapshot.folder.absolute())
            product.sync(self._scratch / "data", snapshot, channel=channel)

    def follow(self, snapshot: Snapshot) -> None:
        """Publish a snapshot and bring both machines up to it, without measuring."""
        self.advance(snapshot)
        for gitmeta in self.roots:
            self.lap(MAKECACHE, gitmeta)

    def use_caches(self, args: tuple[str, ...]) -> None:
        """Have both machines run a command on the caches from which `compare` starts."""
        for gitmeta, root in self.roots.items():
            self.rewind(gitmeta)
            self.lap(("--cacheonly", *args), gitmeta)
            _copy(root.root, root.folder / "before")

    def rewind(self, gitmeta: bool) -> None:
        root = self.roots[gitmeta]
        _copy(root.folder / "before", root.root)

    def lap(self, args: tuple[str, ...], gitmeta: bool, shape: Shape | None = None) -> Lap:
        """Run dnf once on the cache as it stands, and count its traffic to both servers."""
        links = self._mirror.link, self._service.link
        for link in links:
            link.shape = shape or Shape()
            link.take()
        root = self.roots[gitmeta]
        has_cache = root.cachedir.exists()
        command = root.command(*args, gitmeta=True) if gitmeta else root.command(NO_PLUGINS, *args)
        used = usage.measure(command, env=root.env)
        mirror, service = (link.take() for link in links)
        # dnf falls back to a full download without failing, which would pass for a slow gitmeta.
        fallback = list(filter(is_metadata_file, mirror.paths))
        if gitmeta and has_cache and fallback:
            raise WrongResult(f"dnf did not use gitmeta: it asked the mirror for {fallback[0]}")
        return Lap(used, mirror.total + service.total, len(mirror.paths + service.paths))

    def patched_caches(self) -> tuple[str, ...]:
        """Return the types whose .solv cache gitmeta patched in its last update."""
        (store,) = self.roots[True].cachedir.glob(f"{STORES}/bench-{self._channels[0]}-*")
        return tuple(read_state(store).patched)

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
            full_peak_memory_bytes=median_low(lap.usage.peak_memory_bytes for lap in full),
            gitmeta_peak_memory_bytes=median_low(lap.usage.peak_memory_bytes for lap in ours),
        )


def _copy(source: Path, target: Path) -> None:
    """`cp -a` keeps the extended attributes in which dnf caches digests."""
    shutil.rmtree(target, ignore_errors=True)
    tools.run(["cp", "-a", source, target])


@contextmanager
def new_race(scratch: Path, repositories: int = 1, synced: Path | None = None) -> Iterator[Race]:
    """Start the servers. `synced` is a data folder to copy, which saves a slow first sync."""
    scratch.mkdir(parents=True, exist_ok=True)
    if synced:
        _copy(synced, scratch / "data")
    with (
        servers.file_server(scratch / "mirror") as mirror,
        servers.gitmeta_server(scratch / "data") as service,
    ):
        yield Race(scratch, mirror, service, repositories)
    shutil.rmtree(scratch)


@contextmanager
def racing(series: Series, scratch: Path) -> Iterator[Race]:
    """A race in which both machines are one snapshot behind, and gitmeta has made its store."""
    *earlier, yesterday, today = series.snapshots
    with new_race(scratch) as race:
        race.follow(earlier[-1] if earlier else _republished(yesterday, scratch / "earlier"))
        race.follow(yesterday)
        race.advance(today)
        yield race


def _republished(snapshot: Snapshot, folder: Path) -> Snapshot:
    """The same files under another repomd.xml. A client makes its store only at a change."""
    for record in snapshot.repomd.records.values():
        link = folder / unquote(record.href)
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(snapshot.folder.absolute() / unquote(record.href))
    files.write_file(folder / REPOMD_PATH, snapshot.repomd.raw + b"\n")
    return Snapshot(folder)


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

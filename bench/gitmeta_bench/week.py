"""An ordinary week of one machine, with real dnf and default settings, counting every byte.

It starts from the cache that plain dnf left. Each day upstream publishes, the user refreshes,
and then dnf's own timer runs a plain `makecache`. A day passes in seconds, so the server's hourly
poll is brought on by restarting `gitmeta sync --watch`. On one day dnf asks before that poll.
"""

import contextlib
import time
from collections.abc import Callable
from pathlib import Path
from urllib.parse import unquote

from gitmeta_bench import product, servers
from gitmeta_bench.compare import OverBudget
from gitmeta_bench.dnfrace import MAKECACHE, NO_PLUGINS, is_metadata_file
from gitmeta_bench.dnfroot import DnfRoot
from gitmeta_bench.link import Traffic
from gitmeta_bench.methods.base import WrongResult
from gitmeta_bench.methods.zchunk import Zchunk
from gitmeta_bench.results import Input, Week, WeekDay
from gitmeta_bench.series import Series, Snapshot
from gitmeta_bench.servers import Server
from gitmeta_bench.walk import Progress, silent, walk
from gitmeta_format import files
from gitmeta_format.mirrorlist import render_metalink
from gitmeta_mirror.data import SETTINGS_FILE, Data
from gitmeta_mirror.store.status import read_status

DAYS = 7

_TIMER = ("makecache",)
_LONGEST_POLL_SECONDS = 1800


class _Upstream:
    """A mirror that shows one snapshot at a time, at a baseurl or behind a metalink."""

    def __init__(self, folder: Path, server: Server, mirrors: int) -> None:
        self._folder = folder
        self.server = server
        self._paths = [f"mirror{n}.example.org/pub/linux/updates/42/x86_64" for n in range(mirrors)]
        for path in self._paths:
            (folder / path).parent.mkdir(parents=True)
            (folder / path).symlink_to(folder / "current")

    @property
    def repo_options(self) -> dict[str, str]:
        if self._paths:
            return {"metalink": f"{self.server.url}/metalink"}
        return {"baseurl": f"{self.server.url}/current"}

    def publish(self, snapshot: Snapshot) -> None:
        (self._folder / "current").unlink(missing_ok=True)
        (self._folder / "current").symlink_to(snapshot.folder.absolute())
        urls = [f"{self.server.url}/{path}" for path in self._paths]
        files.write_file(self._folder / "metalink", render_metalink(urls, [], [snapshot.repomd]))

    def renew_metalink(self) -> None:
        """Fedora makes a metalink for each request, so no client may be told "not modified"."""
        (self._folder / "metalink").touch()

    def metadata_bytes(self, traffic: Traffic) -> int:
        """Return the size of the metadata files that were asked for."""
        paths = filter(is_metadata_file, traffic.paths)
        return sum((self._folder / unquote(path).lstrip("/")).stat().st_size for path in paths)


class _Watcher(contextlib.ExitStack):
    """`gitmeta sync --watch` at an interval of one hour. Its own traffic is not the machine's."""

    def __init__(self, data: Path, upstream: Server) -> None:
        super().__init__()
        self._data = data
        channel = f'[channels."{product.CHANNEL}"]\nbaseurl = "{upstream.direct_url}/current"\n'
        files.write_file(data / SETTINGS_FILE, f'{channel}interval = "1h"\n'.encode())
        self._channel = Data(data).release(product.CHANNEL.release).channel(product.CHANNEL.channel)

    def poll(self) -> None:
        self.close()
        started, command = time.time(), product.command(self._data, "sync", "--watch")

        def has_polled() -> bool:
            return read_status(self._channel).attempted > started

        self.enter_context(servers.running(command, has_polled, _LONGEST_POLL_SECONDS))
        if error := read_status(self._channel).error:
            raise WrongResult(f"the server's poll failed: {error}")
        with self._channel.lock("sync"):  # it is held until the static files are made
            pass


def run_week(
    series: Series,
    scratch: Path,
    mirrors: int,
    zchunk: list[int],
    progress: Progress = silent,
    machine: Callable[[Path], DnfRoot] = DnfRoot,
) -> Week:
    """Live through the snapshots of a series, one a day.

    `mirrors` is the length of the metalink, and `zchunk` is the result of `zchunk_updates`.
    `machine` may make another dnf that has the methods of DnfRoot.
    """
    first, *updates = series.snapshots
    plain, ours = machine(scratch / "plain"), machine(scratch / "gitmeta")
    progress("the first sync")
    product.sync(scratch / "data", first)
    with (
        servers.file_server(scratch / "upstream") as mirror,
        servers.gitmeta_server(scratch / "data") as service,
        _Watcher(scratch / "data", mirror) as watcher,
    ):
        upstream = _Upstream(scratch / "upstream", mirror, mirrors)
        upstream.publish(first)
        plain.add_repo("bench", **upstream.repo_options)
        ours.add_repo("bench", **upstream.repo_options, gitmeta=product.channel_url(service.url))
        for root in (plain, ours):
            root.run(NO_PLUGINS, *_TIMER)
        watcher.poll()
        days = []
        for number, snapshot in enumerate(updates):
            progress(f"day {number + 1} of {len(updates)}")
            upstream.publish(snapshot)
            before_poll = number == len(updates) // 2
            if not before_poll:
                watcher.poll()
            mirror.link.take()
            ours.run(*MAKECACHE, gitmeta=True)
            upstream.renew_metalink()
            ours.run(*_TIMER)
            our_traffic = mirror.link.take()
            for args in (MAKECACHE, _TIMER):
                plain.run(NO_PLUGINS, *args)
            plain_traffic = mirror.link.take()
            _check_holds(ours, snapshot)
            # With zchunk, dnf makes the same requests as without, except for the files themselves.
            other_bytes = plain_traffic.total - upstream.metadata_bytes(plain_traffic)
            day = WeekDay(
                snapshot=snapshot.label,
                before_poll=before_poll,
                plain_bytes=plain_traffic.total,
                zchunk_bytes=zchunk[number] + other_bytes if zchunk else None,
                gitmeta_bytes=our_traffic.total + service.link.take().total,
                fell_back=any(map(is_metadata_file, our_traffic.paths)),
            )
            days.append(day)
    return Week(input=Input.of(series), metalink_mirrors=mirrors, days=days)


def _check_holds(root: DnfRoot, snapshot: Snapshot) -> None:
    """A client that saves bytes by staying behind must not pass."""
    (cache,) = root.cachedir.glob("bench-*/")
    held, wanted = (s.repomd.records["primary"] for s in (Snapshot(cache), snapshot))
    if not {held.checksum, held.open_checksum} & ({wanted.checksum, wanted.open_checksum} - {None}):
        raise WrongResult(f"dnf's cache does not hold the primary of {snapshot.label}")


def zchunk_updates(series: Series, scratch: Path, progress: Progress = silent) -> list[int]:
    """Return the bytes that `zckdl` moves for each update, or none if it is not installed."""
    if Zchunk.unavailable(series):
        return []
    return [cost.bytes for cost in walk(Zchunk, series, scratch, progress=progress).updates]


def check_week_budget(week: Week, max_bytes: int) -> None:
    if week.gitmeta_bytes > max_bytes:
        raise OverBudget(
            f"gitmeta's week is {week.gitmeta_bytes:,} bytes, over the budget of {max_bytes:,}"
        )

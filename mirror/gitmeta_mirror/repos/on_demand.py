"""Fetching a package to keep when a client first asks for it.

The download has a thread of its own, which all requests for that package share. It outlives them,
so a client that gives up on a slow upstream finds the package there when it tries again.
"""

import threading
from collections.abc import Callable
from concurrent import futures
from pathlib import Path

from gitmeta_format.errors import Busy
from gitmeta_format.names import ChannelName
from gitmeta_mirror.data import Data
from gitmeta_mirror.repos.kept_packages import Keeper
from gitmeta_mirror.repos.waiting import waiting_for
from gitmeta_mirror.rpm.changes import Package

_MOST_DOWNLOADS = 128  # in one process
_CHECK_SECONDS = 0.5
_downloads: dict[tuple[Path, ChannelName, str], futures.Future[Path]] = {}
_downloads_lock = threading.Lock()


def fetch(data: Data, name: ChannelName, package: Package, gave_up: Callable[[], bool]) -> Path:
    """The kept file, once it is there. The wait ends with `Busy` as soon as `gave_up` says so."""
    with waiting_for(package.nevra):
        download = _start_or_join(data, name, package)
        while not futures.wait([download], _CHECK_SECONDS).done:
            if gave_up():
                raise Busy(f"{package.nevra} is still on its way from upstream")
        return download.result()


def _start_or_join(data: Data, name: ChannelName, package: Package) -> futures.Future[Path]:
    key = data.folder, name, package.pkgid
    download: futures.Future[Path] = futures.Future()

    def keep() -> Path:
        try:
            with Keeper(data, data.channel(name)) as keeper:
                return keeper.keep(package)
        finally:
            with _downloads_lock:
                del _downloads[key]

    def run() -> None:
        try:
            download.set_result(keep())
        except Exception as error:
            download.set_exception(error)

    with _downloads_lock:
        if key not in _downloads:
            if len(_downloads) >= _MOST_DOWNLOADS:
                raise Busy(f"{_MOST_DOWNLOADS} other packages are being fetched from upstream")
            threading.Thread(target=run, daemon=True).start()
            _downloads[key] = download
        return _downloads[key]

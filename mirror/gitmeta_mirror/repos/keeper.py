"""Downloading a channel's packages, in order to keep them."""

import contextlib
import os
import queue
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from gitmeta_format import files
from gitmeta_format.checksum import Checksum
from gitmeta_format.errors import BadData, DownloadError, GitmetaError, Missing
from gitmeta_format.urls import origin
from gitmeta_mirror.data import Data
from gitmeta_mirror.fetch.download import Downloader, Throttled
from gitmeta_mirror.fetch.upstream import Upstream
from gitmeta_mirror.repos.package_files import (
    path_for,
    usable_checksum,
)
from gitmeta_mirror.rpm.changes import Package
from gitmeta_mirror.settings import ChannelSettings
from gitmeta_mirror.store.release import Channel
from gitmeta_mirror.store.status import read_status

_DOWNLOADS_AT_ONCE = 4


def _sources(data: Data, channel: Channel) -> ChannelSettings:
    """Where the channel's packages come from: its settings, or else its last sync."""
    settings, status = data.settings.channel(channel.name), read_status(channel)
    folders = (status.folder,) if status.folder else ()
    if settings:
        baseurl = tuple(dict.fromkeys([*folders, *settings.baseurl]))
        return settings.model_copy(update={"baseurl": baseurl})
    if not (folders or status.mirrors):
        raise Missing(f"{channel.name} has no upstream to get packages from")
    # As in a sync with --from, the release's login is only for the upstreams that are configured.
    defaults = data.settings.release(channel.name.release).defaults
    return ChannelSettings(baseurl=(*folders, *status.mirrors), username=None).with_defaults(
        defaults
    )


class Keeper(contextlib.AbstractContextManager["Keeper"]):
    """Fetches a channel's packages, with its credentials and its mirrors."""

    def __init__(self, data: Data, channel: Channel) -> None:
        settings = _sources(data, channel)
        self._release = channel.release
        self._stack = contextlib.ExitStack()
        self._upstream = self._open(settings)
        self._anonymous = self._open(settings.without_login())

    def __exit__(self, *_error: object) -> None:
        self._stack.close()

    def _open(self, settings: ChannelSettings) -> Upstream:
        return Upstream(self._stack.enter_context(Downloader(settings, self._release.limits)))

    def keep(self, package: Package) -> Path:
        """The package's file. Of several callers at once, one downloads it."""
        checksum = usable_checksum(package.checksum_type, package.pkgid)
        if checksum is None:
            raise BadData(f"primary gives no usable checksum for {package.nevra}")
        path = path_for(self._release, checksum)
        path.parent.mkdir(parents=True, exist_ok=True)
        lock = path.with_name(f"{files.TEMPORARY_PREFIX}{checksum.digest}.lock")
        with (
            files.locked(path.parent, shared=True),  # so that prune leaves the draft alone
            files.locked(lock),
            files.temporary(path.parent) as draft,
        ):
            try:
                if not path.exists():
                    self._download(package, checksum, draft)
                    with draft.open("rb") as file:
                        os.fsync(file.fileno())  # it may soon be the only copy
                    draft.replace(path)
            finally:
                files.remove(lock)  # at worst, two callers then download the same bytes
        return path

    def _download(self, package: Package, checksum: Checksum, target: Path) -> None:
        size = package.size or None
        if url := package.location.remote_url:
            at_home = origin(url) in map(origin, self._upstream.listing.mirrors)
            (self._upstream if at_home else self._anonymous).download_url(
                url, checksum, size, target
            )
        else:
            self._upstream.download(package.href, checksum, size, target)


def fetch_each(
    data: Data, channel: Channel, packages: list[Package]
) -> Iterator[tuple[Package, GitmetaError | None]]:
    """Download a few at a time. Once upstream says to slow down, it is asked for no more."""
    idle: queue.SimpleQueue[Keeper] = queue.SimpleQueue()
    throttled: list[Throttled] = []

    def fetch(package: Package) -> GitmetaError | None:
        keeper = idle.get()
        try:
            if not throttled:
                keeper.keep(package)
                return None
        except Throttled as error:
            throttled.append(error)
        except (BadData, DownloadError) as error:
            return error
        finally:
            idle.put(keeper)
        return throttled[0]

    with contextlib.ExitStack() as stack:
        try:
            for _ in packages[:_DOWNLOADS_AT_ONCE]:
                idle.put(stack.enter_context(Keeper(data, channel)))
        except Missing as error:
            yield from ((package, error) for package in packages)
            return
        pool = ThreadPoolExecutor(_DOWNLOADS_AT_ONCE)
        stack.callback(pool.shutdown, cancel_futures=True)
        yield from zip(packages, pool.map(fetch, packages), strict=True)

"""Passing a replica's misses on to its primary, which can poll upstream."""

import contextlib
import time
from collections.abc import Iterable

from gitmeta_format.errors import BadData, DownloadError, Missing
from gitmeta_format.names import ChannelName
from gitmeta_format.static import pointer_path
from gitmeta_format.urls import join_url
from gitmeta_mirror.fetch.download import Downloader, NotYet
from gitmeta_mirror.settings import ChannelSettings, Settings

_LONGEST_WAIT_SECONDS = 60
_PAUSE_SECONDS = 0.2


def wait_for_primary(settings: Settings, name: ChannelName, repomds: Iterable[str]) -> None:
    """Ask the primary for these repomd.xml files, as a client would.

    Return when it has one of them or has refused them all. Failures are left to the fetch that
    follows, which reports them.
    """
    primary = settings.server.primary or ""
    static = join_url(primary, f"git/{name.release}.git/static")
    pending = [join_url(static, pointer_path(name.channel, "full", repomd)) for repomd in repomds]
    end = time.monotonic() + _LONGEST_WAIT_SECONDS
    downloader = Downloader(ChannelSettings(baseurl=(primary,)), settings.limits.value)
    with downloader, contextlib.suppress(BadData, DownloadError):
        while pending and time.monotonic() < end:
            for url in list(pending):
                try:
                    downloader.read(url)
                    return
                except NotYet:
                    pass
                except Missing:
                    pending.remove(url)
            time.sleep(_PAUSE_SECONDS if pending else 0)

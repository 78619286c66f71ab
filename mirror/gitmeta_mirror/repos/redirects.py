"""Choosing the mirror that a client is sent to for a package.

dnf tries a repository's mirrors in turn, but a redirect can name only one. So the server does the
trying, and remembers for a while which mirrors are down and which ones have a package.
"""

import time

from gitmeta_format.errors import BadData, DownloadError, Missing
from gitmeta_format.limits import DEFAULT_LIMITS
from gitmeta_format.urls import join_url
from gitmeta_mirror.fetch.download import Downloader
from gitmeta_mirror.repos.waiting import waiting_for
from gitmeta_mirror.settings import ChannelSettings

_MOST_TRIED = 6  # so that the answer comes before dnf's timeout of 30 seconds
_PROBE_LIMITS = DEFAULT_LIMITS._replace(seconds=3)
_NETWORK_SETTINGS = {"proxy", "sslcacert", "sslverify"}  # no login: the client is sent none


class _Recent:
    """A bounded set that forgets each member after two minutes."""

    _SECONDS = 120
    _MOST = 10_000

    def __init__(self) -> None:
        self._until: dict[str, float] = {}

    def add(self, url: str) -> None:
        if len(self._until) >= self._MOST:
            self._until.clear()
        self._until[url] = time.monotonic() + self._SECONDS

    def __contains__(self, url: str) -> bool:
        return self._until.get(url, 0) > time.monotonic()


_down_mirrors, _present_files, _absent_files = _Recent(), _Recent(), _Recent()


def package_url(mirrors: list[str], href: str, settings: ChannelSettings | None) -> str:
    """The package's address on the first mirror that sends it; failing that, on one that is up."""
    if len(mirrors) > 1:
        network = settings.model_dump(include=_NETWORK_SETTINGS) if settings else {}
        anonymous = ChannelSettings(baseurl=tuple(mirrors), **network)
        with waiting_for(href), Downloader(anonymous, _PROBE_LIMITS) as downloader:
            for mirror in _not_down(mirrors)[:_MOST_TRIED]:
                if _sends(downloader, mirror, url := join_url(mirror, href)):
                    return url
    return join_url((_not_down(mirrors) or mirrors)[0], href)


def _not_down(mirrors: list[str]) -> list[str]:
    return [mirror for mirror in mirrors if mirror not in _down_mirrors]


def _sends(downloader: Downloader, mirror: str, url: str) -> bool:
    if url not in _present_files and url not in _absent_files:
        try:
            with downloader.open(url, _PROBE_LIMITS.open_bytes):  # the body is left unread
                _present_files.add(url)
        except (Missing, BadData):
            _absent_files.add(url)
        except DownloadError:
            _down_mirrors.add(mirror)
    return url in _present_files

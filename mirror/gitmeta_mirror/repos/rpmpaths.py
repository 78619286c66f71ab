"""What a package's path under a time-travel baseurl leads to."""

import itertools
import logging
from collections.abc import Callable, Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path

from gitmeta_format.errors import BadData, DownloadError, Missing, NotFound
from gitmeta_format.locations import href_of
from gitmeta_format.names import LATEST, is_date
from gitmeta_format.text import printable
from gitmeta_mirror.data import Data
from gitmeta_mirror.dates import parse_time
from gitmeta_mirror.history.indexer import current_index
from gitmeta_mirror.history.selectors import resolve
from gitmeta_mirror.repos import kept_packages, on_demand
from gitmeta_mirror.repos.redirects import package_url
from gitmeta_mirror.rpm.changes import Package
from gitmeta_mirror.store.release import Channel, Snapshot
from gitmeta_mirror.store.status import package_mirrors, read_status
from gitmeta_mirror.store.taglog import moves, tag_names
from gitmeta_mirror.store.tags import changes

_MOST_MOVES = 8
_METADATA_LIFE = timedelta(days=2)  # how long dnf goes on using what it has, by default
_log = logging.getLogger(__name__)


def locate(
    data: Data,
    channel: Channel,
    selector: str,
    path: str,
    gave_up: Callable[[], bool] = lambda: False,
) -> Path | str:
    """The file to send, or the URL to redirect to. `gave_up` ends a wait for upstream."""
    snapshot, package = _find(channel, selector, path)
    if keeps := kept_packages.keeps_packages(data, channel):
        kept_packages.mark_used(channel, snapshot)
    if file := kept_packages.find_kept(channel.release, package):
        return file
    if keeps:
        try:
            return on_demand.fetch(data, channel.name, package, gave_up)
        except Missing as error:
            raise NotFound(f"{package.nevra} was not kept in time: {error}") from None
        except BadData as error:
            raise DownloadError(f"{package.nevra} cannot be kept: {error}") from None
        except OSError as error:  # a full disk: the client can still get it from upstream
            _log.error("%s: %s cannot be kept: %s", channel.name, printable(package.nevra), error)
    return _at_upstream(data, channel, package)


def _at_upstream(data: Data, channel: Channel, package: Package) -> Path | str:
    if url := package.location.remote_url:
        return url
    if folder := read_status(channel).folder:
        # The checksum is what stops an href or a link from handing out some other file.
        file = Path(folder, package.href.lstrip("/"))
        if kept_packages.is_package(file, package):
            return file
    if mirrors := package_mirrors(data.settings, channel):
        return package_url(mirrors, package.href, data.settings.channel(channel.name))
    raise NotFound(f"upstream no longer has {package.nevra}, and it was not kept")


def _find(channel: Channel, selector: str, path: str) -> tuple[Snapshot, Package]:
    current = resolve(channel, selector)
    with current_index(channel) as index:
        for snapshot in itertools.chain([current], _named_before(channel, selector, current)):
            if package := index.package_at(index.number(snapshot), href_of(path)):
                return snapshot, package
    raise NotFound(f"snapshot {current.id[:12]} of {channel.name} lists no package at {path}")


def _named_before(channel: Channel, selector: str, current: Snapshot) -> Iterator[Snapshot]:
    """What the selector meant a moment ago, when a client may have read its repodata."""
    if is_date(selector):
        moving = parse_time(selector, end_of_day=True) > datetime.now(UTC) - _METADATA_LIFE
    else:
        moving = selector == LATEST
    if moving:
        earlier = itertools.islice(channel.release.ancestry(current.parent), _MOST_MOVES)
        yield from (channel.snapshot(str(commit.id)) for commit in earlier)
    elif selector in tag_names(channel.release):
        earlier_moves = changes(moves(channel.release, selector), channel.name.channel)
        named = (move.on(channel) for move in itertools.islice(earlier_moves, _MOST_MOVES))
        yield from filter(None, named)

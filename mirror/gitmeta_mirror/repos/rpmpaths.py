"""What the path of a package, an image or a key under a time-travel baseurl leads to."""

import itertools
import logging
from collections.abc import Callable, Iterator
from pathlib import Path

from gitmeta_format.errors import BadData, Blocked, DownloadError, Missing, NotFound
from gitmeta_format.locations import href_of
from gitmeta_format.text import printable
from gitmeta_mirror.data import Data
from gitmeta_mirror.history.indexer import current_index
from gitmeta_mirror.history.selectors import RECENT_MOVES, is_moving_time, resolve
from gitmeta_mirror.repos import kept_packages, on_demand
from gitmeta_mirror.repos.redirects import package_url
from gitmeta_mirror.rpm.changes import Package
from gitmeta_mirror.rpm.treeinfo import Image, images, installer_file
from gitmeta_mirror.store.blocks import block_of, read_blocks
from gitmeta_mirror.store.release import Channel, Snapshot
from gitmeta_mirror.store.status import package_mirrors, read_status
from gitmeta_mirror.store.taglog import moves, tag_names
from gitmeta_mirror.store.tags import changes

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
    if not isinstance(package, Image) and (
        block := block_of(read_blocks(channel.release), package.nevra)
    ):
        raise Blocked(f"{package.nevra} is {block}")
    if keeps := kept_packages.keeps_packages(data, channel):
        kept_packages.mark_used(channel, snapshot)
    if file := kept_packages.find_kept(channel.release, package):
        return file
    if keeps and (package.pkgid or not isinstance(package, Image)):
        try:
            return on_demand.fetch(data, channel.name, package, gave_up)
        except Missing as error:
            raise NotFound(f"{package.nevra} was not kept in time: {error}") from None
        except BadData as error:
            raise DownloadError(f"{package.nevra} cannot be kept: {error}") from None
        except OSError as error:  # a full disk: the client can still get it from upstream
            _log.error("%s: %s cannot be kept: %s", channel.name, printable(package.nevra), error)
    return _at_upstream(data, channel, package)


def locate_key(data: Data, channel: Channel, selector: str, name: str) -> bytes | str:
    """Return a file RPM-GPG-KEY-*, or its URL at upstream if the snapshot does not hold it."""
    if recorded := installer_file(channel.tree(resolve(channel, selector)), name):
        return recorded
    if mirrors := package_mirrors(data.settings, channel):
        return package_url(mirrors, name, data.settings.channel(channel.name))
    raise NotFound(f"{channel.name} has no {name} at {selector}")


def _at_upstream(data: Data, channel: Channel, package: Package) -> Path | str:
    if url := package.location.remote_url:
        return url
    if isinstance(package, Image) and package not in images(channel.tree(channel.latest)).values():
        raise NotFound(f"upstream has replaced {package.nevra}, and it was not kept")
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
    if not path.endswith(".rpm") and (image := images(channel.tree(current)).get(href_of(path))):
        return current, image
    with current_index(channel) as index:
        for snapshot in itertools.chain([current], _named_before(channel, selector, current)):
            if package := index.package_at(index.number(snapshot), href_of(path)):
                return snapshot, package
    raise NotFound(f"snapshot {current.id[:12]} of {channel.name} lists no package at {path}")


def _named_before(channel: Channel, selector: str, current: Snapshot) -> Iterator[Snapshot]:
    """What the selector meant a moment ago, when a client may have read its repodata."""
    if is_moving_time(selector):
        earlier = itertools.islice(channel.release.ancestry(current.parent), RECENT_MOVES)
        yield from (channel.snapshot(str(commit.id)) for commit in earlier)
    elif selector in tag_names(channel.release):
        earlier_moves = changes(moves(channel.release, selector), channel.name.channel)
        named = (move.on(channel) for move in itertools.islice(earlier_moves, RECENT_MOVES))
        yield from filter(None, named)

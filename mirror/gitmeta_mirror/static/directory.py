"""Making the directory, by which a pinned machine finds the channel for each repository."""

from collections.abc import Iterable
from pathlib import Path

from gitmeta_format.directory import DirectoryEntry, url_digest
from gitmeta_format.names import is_plain_tag
from gitmeta_mirror.data import Data
from gitmeta_mirror.store.release import Channel
from gitmeta_mirror.store.status import read_status
from gitmeta_mirror.store.taglog import tag_names
from gitmeta_mirror.store.tags import last_move


def listings(data: Data, channels: Iterable[Channel]) -> list[DirectoryEntry]:
    """Describe these channels. Their `states` are left empty, for the caller to fill."""
    found = []
    tagged: dict[str, dict[str, set[str]]] = {}  # by release and tag, the channels' names
    for channel in channels:
        release, name = channel.name
        if release not in tagged:
            tags = filter(is_plain_tag, tag_names(channel.release))
            moves = filter(None, (last_move(channel.release, tag) for tag in tags))
            tagged[release] = {move.tag: set(move.ids) for move in moves}
        urls = upstream_digests(data, channel)
        listing = DirectoryEntry(
            names=list(map(str, [channel.name, *data.former_names(channel.name)])),
            origin=channel.origin,
            tags=[tag for tag, names in tagged[release].items() if name in names],
            urls=urls,
            states=[],
            upstream=[*urls[:1], channel.latest.repomd[:16]],
        )
        found.append(listing)
    return found


def upstream_digests(data: Data, channel: Channel) -> list[str]:
    """Return the digest of each URL that a machine may have for a channel, the main one first."""
    status, settings = read_status(channel), data.settings.channel(channel.name)
    lists = filter(None, [settings.metalink, settings.mirrorlist] if settings else [])
    baseurls = [*settings.baseurl, *settings.mirrors] if settings else []
    baseurls += [*status.mirrors, *filter(None, [status.folder])]
    digests = [
        *(url_digest(_as_url(location), is_list=True) for location in lists),
        *status.url_digests,
        *(url_digest(_as_url(location)) for location in baseurls),
    ]
    return list(dict.fromkeys(digests))


def _as_url(location: str) -> str:
    """Turn a path into a URL, also one that a sync would refuse."""
    return (
        location if "://" in location else Path(location.removeprefix("file:")).absolute().as_uri()
    )

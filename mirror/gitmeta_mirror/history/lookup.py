"""The part of the directory that answers one machine's question."""

import contextlib
from collections.abc import Collection, Iterable

from gitmeta_format.directory import DirectoryEntry
from gitmeta_format.errors import Damaged, NotFound
from gitmeta_mirror.data import Data
from gitmeta_mirror.history.selectors import known_repomds
from gitmeta_mirror.static.directory import listings, upstream_digests
from gitmeta_mirror.static.publish import has_left


def is_mirrored(data: Data, release: str, urls: Collection[str], states: Collection[str]) -> bool:
    """Whether a readable channel of the release has one of these URLs or states."""
    with contextlib.suppress(NotFound, Damaged):
        return any(
            {*urls} & {*upstream_digests(data, channel)} or known_repomds(channel, states)
            for channel in data.release(release).readable_channels()
        )
    return False


def look_up(
    data: Data, releases: Iterable[str], urls: Collection[str], states: Collection[str]
) -> list[DirectoryEntry]:
    """List the releases' channels, each with those of `urls` and `states` that are its own.

    Without `urls`, all of a channel's are listed. Damage raises, since a machine would take an
    absent channel to mean that its repository is not mirrored.
    """
    channels = []
    for name in releases:
        with contextlib.suppress(NotFound):  # its first sync has yet to end
            channels += [c for c in data.release(name).channels() if not has_left(data, c.name)]
    for damage in filter(None, (channel.damage for channel in channels)):
        raise Damaged(damage)
    return [
        listing._replace(
            urls=[url for url in listing.urls if url in urls or not urls],
            states=sorted(known_repomds(channel, states)),
        )
        for channel, listing in zip(channels, listings(data, channels), strict=True)
    ]

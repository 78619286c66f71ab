"""Which tags name which snapshots, read once for a whole release."""

from collections import defaultdict
from collections.abc import Collection

from gitmeta_mirror.store.release import Release
from gitmeta_mirror.store.release_tags import list_release_tags, release_tag_names
from gitmeta_mirror.store.tags import find_tag

Tagged = dict[tuple[str, str], list[str]]  # the names of tags, by channel name and snapshot id


def tags_of_channels(release: Release) -> list[tuple[str, str]]:
    """The channel and the name of every tag that a single channel has had."""
    refs = (ref.partition("/") for ref in release.ref_names("refs/moves/"))
    return [(channel, tag) for channel, _, tag in refs]


def read_tagged(release: Release, channels: Collection[str]) -> Tagged:
    """Find the tags of these channels. Asking each in turn would read all refs each time."""
    places = [
        (tag, channel, id)
        for tag, move in list_release_tags(release).items()
        for channel, id in move.ids.items()
    ]
    release_wide = set(release_tag_names(release))
    for channel, tag in tags_of_channels(release):
        is_own = channel in channels and tag not in release_wide
        if is_own and (snapshot := find_tag(release.channel(channel), tag)):
            places.append((tag, channel, snapshot.id))
    tagged: Tagged = defaultdict(list)
    for tag, channel, id in sorted(places):
        tagged[channel, id].append(tag)
    return tagged

"""The releases that a release builds on, as EPEL does on RHEL."""

from gitmeta_format.errors import NotFound, UsageError
from gitmeta_format.names import LATEST
from gitmeta_mirror.data import Data
from gitmeta_mirror.history.selectors import resolve_release
from gitmeta_mirror.store.release import Channel, Snapshot
from gitmeta_mirror.store.tags import last_move


def releases_beneath(data: Data, name: str, tag: str) -> list[tuple[Channel, Snapshot]]:
    """The snapshots that a machine on this tag has of the releases in `builds_on`.

    Unless the setting names a tag, that is their tag of the same name, or else `latest`.
    """
    found = []
    for entry in data.settings.release(name).builds_on:
        other, _, selector = entry.partition("/")
        try:
            release = data.release(other)
            has_tag = (move := last_move(release, tag)) and move.ids
            snapshots = resolve_release(release, selector or (tag if has_tag else LATEST))
        except NotFound as error:
            raise UsageError(f"builds_on of {name} names {entry}, but {error}") from None
        if release.name == name:
            raise UsageError(f"builds_on of {name} names that release itself")
        found += [(release.channel(channel), at) for channel, at in sorted(snapshots.items())]
    return found

"""Finding the snapshot that a user names."""

from gitmeta_format.errors import NotFound, UsageError
from gitmeta_format.names import LATEST, is_date, is_hash
from gitmeta_mirror.dates import parse_time
from gitmeta_mirror.store import Channel, Snapshot
from gitmeta_mirror.tags import find_tag


def resolve(channel: Channel, selector: str = LATEST) -> Snapshot:
    """`latest`, a tag, a snapshot id or its start, the SHA-256 of a repomd.xml, or a date.

    A date means the last snapshot at or before it; one without a time includes that whole day.
    """
    if selector == LATEST:
        return channel.latest
    if is_date(selector):
        moment = parse_time(selector, end_of_day=True)
        found = next((s for s in channel.history() if s.time <= moment), None)
    elif is_hash(selector) and len(selector) == 64:
        found = next((s for s in channel.history() if s.repomd == selector), None)
    elif is_hash(selector):
        matches = (s for s in channel.history() if s.id.startswith(selector))
        found = next(matches, None)
        if next(matches, None):
            raise UsageError(f"{selector} starts the id of more than one snapshot")
    else:
        found = find_tag(channel, selector)
    if found is None:
        raise NotFound(f"{channel.name} has no snapshot for {selector}")
    return found

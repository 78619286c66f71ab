"""Finding the snapshot that a user names."""

import contextlib
import sqlite3
from collections.abc import Callable, Iterable

from gitmeta_format.errors import NotFound, UsageError
from gitmeta_format.names import LATEST, is_date, is_hash
from gitmeta_mirror.dates import parse_time
from gitmeta_mirror.history.index import Entry, Index, connect
from gitmeta_mirror.store.release import Channel, Snapshot
from gitmeta_mirror.store.tags import find_tag


def resolve(channel: Channel, selector: str = LATEST) -> Snapshot:
    """`latest`, a tag, a snapshot id or its start, the SHA-256 of a repomd.xml, or a date.

    A date means the last snapshot at or before it; one without a time includes that whole day.
    """
    if selector == LATEST:
        return channel.latest
    if is_date(selector):
        moment = parse_time(selector, end_of_day=True)
        matches = _search(channel, lambda s: s.time <= moment, lambda i: [i.last_by(moment)])
    elif is_hash(selector) and len(selector) == 64:
        matches = _search(
            channel, lambda s: s.repomd == selector, lambda i: [i.with_repomd(selector)]
        )
    elif is_hash(selector):
        matches = list(
            _search(channel, lambda s: s.id.startswith(selector), lambda i: i.with_id(selector))
        )
        if len(matches) > 1:
            raise UsageError(f"{selector} starts the id of more than one snapshot")
    else:
        matches = filter(None, [find_tag(channel, selector)])
    for found in matches:
        return found
    raise NotFound(f"{channel.name} has no snapshot for {selector}")


def _search(
    channel: Channel,
    fits: Callable[[Snapshot], bool],
    ask: Callable[[Index], Iterable[Entry | None]],
) -> Iterable[Snapshot]:
    """Newest first. Clients wait for this, so what the index lacks is walked, and not indexed."""
    with contextlib.suppress(sqlite3.Error), connect(channel) as index:
        if (newer := index.lacks(channel)) is not None:
            indexed = [channel.snapshot(entry.id) for entry in ask(index) if entry]
            return dict.fromkeys([*filter(fits, newer), *indexed])
    return filter(fits, channel.history())

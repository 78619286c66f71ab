"""Moving a tag, so that every kind of client follows."""

from gitmeta_format.errors import UsageError
from gitmeta_mirror.data import Data
from gitmeta_mirror.static.site import update_site
from gitmeta_mirror.store.release import Channel, Snapshot
from gitmeta_mirror.store.tags import record_move


def move_tag(
    data: Data, channel: Channel, tag: str, snapshot: Snapshot | None, note: str = ""
) -> None:
    """Create, move or, without a snapshot, delete a tag."""
    if data.settings.server.primary:
        raise UsageError("this server is a replica; move the tag on its primary")
    record_move(channel, tag, snapshot, note)
    update_site(data, channel)

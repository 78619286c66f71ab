"""What happens when a client asks for a repomd.xml that the server lacks: a miss."""

import contextlib
from collections.abc import Callable

from gitmeta_format.errors import NotFound
from gitmeta_format.names import ChannelName
from gitmeta_mirror.data import Data
from gitmeta_mirror.history.selectors import resolve
from gitmeta_mirror.jobs.polls import Polls, watched_channels
from gitmeta_mirror.store.misses import count_miss
from gitmeta_mirror.store.release import Channel, Snapshot


class Pending(NotFound):
    """The repomd.xml is not here yet, and a poll that may bring it is due or under way."""

    def __init__(self, seconds: int) -> None:
        super().__init__("upstream is being polled for that repomd.xml; ask again")
        self.seconds = seconds


def find_or_poll(data: Data, channel: Channel, repomd: str, may_poll: bool = True) -> Snapshot:
    """Return the snapshot whose repomd.xml has this SHA-256, or have upstream polled for it.

    This never waits. It raises Pending if the client should ask again, and NotFound if not.
    """
    if may_poll:
        with contextlib.suppress(NotFound):
            return _find_served(channel, repomd)
        if seconds := Polls(data, channel.name).ask_for(repomd):
            count_miss(channel, repomd, refused=False)
            raise Pending(seconds)
    try:
        return resolve(channel, repomd)  # a poll may have ended since the first look
    except NotFound:
        count_miss(channel, repomd, refused=True)
        raise


def _find_served(channel: Channel, repomd: str) -> Snapshot:
    """Find a snapshot that has no pointer file. For the newest, a sync may be making its packs."""
    snapshot = resolve(channel, repomd)
    if snapshot == channel.head:
        try:
            with channel.lock("sync", wait=False):
                pass
        except BlockingIOError:
            raise Pending(1) from None
    return snapshot


def poll_all_for(data: Data, repomd: str, visible: Callable[[str], bool]) -> None:
    """Have every channel of the `visible` releases polled, and raise Pending until that ends."""
    names = [name for name in watched_channels(data) if visible(name.release)]
    waits = [Polls(data, name).ask_for(repomd) for name in names]
    if any(waits):
        raise Pending(min(filter(None, waits)))


def poll_now(data: Data, release: str, channel: str | None = None) -> list[ChannelName]:
    """Ask for a poll of a channel or a whole release, and return the channels that will get one."""
    names = [name for name in watched_channels(data) if name.release == release]
    return [n for n in names if channel in (None, n.channel) and Polls(data, n).ask()]

"""Learning the size of each snapshot's delta, for the history index."""

import contextlib
import sqlite3

from gitmeta_format import files
from gitmeta_format.static import delta_path
from gitmeta_mirror.static.packs import write_pack
from gitmeta_mirror.store.release import Channel
from gitmeta_mirror.store.views import view_commits

_MEASURED_VIEW = "files"  # what dnf 4 pulls
_MOST_PACKED = 4  # in one call, so that a lost index does not hold up a sync


def record_deltas(
    db: sqlite3.Connection, channel: Channel, measure: bool, again: bool = False
) -> None:
    """Store the sizes of the static packs, which are removed in time.

    With `measure`, the newest deltas that have neither a size nor a pack are packed to get one.
    With `again`, a size that is already stored is compared with its pack too.
    """
    wanted = "" if again else "AND delta_bytes IS NULL"
    sql = f"SELECT sequence, delta_bytes FROM snapshots WHERE sequence > 1 {wanted} ORDER BY 1 DESC"
    stored = dict(db.execute(sql))
    commits = view_commits(channel, _MEASURED_VIEW, min(stored) - 1) if stored else {}
    packs_left = _MOST_PACKED if measure else 0
    sizes = []
    for at in filter(commits.__contains__, stored):
        size = _static_size(channel, commits[at - 1])
        if size is None and stored[at] is None and packs_left:
            packs_left -= 1
            size = _packed_size(channel, commits[at - 1], commits[at])
        if size is not None:
            sizes.append((size, at))
    with db:
        db.execute("BEGIN")
        db.executemany("UPDATE snapshots SET delta_bytes = ? WHERE sequence = ?", sizes)


def _static_size(channel: Channel, start: str) -> int | None:
    delta = delta_path(channel.name.channel, _MEASURED_VIEW, start, 1)
    with contextlib.suppress(FileNotFoundError):
        return (channel.release.static / delta).stat().st_size
    return None


def _packed_size(channel: Channel, start: str, end: str) -> int:
    pack = channel.folder / "measured.xz"  # one name, under a lock, so that crashes strand one file
    with channel.lock("measure"):
        write_pack(channel.release, start, end, pack)
        size = pack.stat().st_size
        files.remove(pack)
    return size

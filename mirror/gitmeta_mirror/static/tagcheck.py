"""Finding the tags that a server does not serve as they are recorded. It reads no history."""

import contextlib
from collections.abc import Iterator

from gitmeta_format import files
from gitmeta_format.errors import BadData, Damaged
from gitmeta_format.names import is_lock
from gitmeta_mirror.data import Data
from gitmeta_mirror.static.switch import switching
from gitmeta_mirror.static.tagfiles import shows
from gitmeta_mirror.store import taglog
from gitmeta_mirror.store.facts import require_finished
from gitmeta_mirror.store.moves import Move
from gitmeta_mirror.store.refs import REPAIR
from gitmeta_mirror.store.release import Channel, Release
from gitmeta_mirror.store.tags import last_move, served_tags, unrecorded_tags


def tag_problems(
    data: Data, release: Release, channels: list[Channel], locks: bool = True
) -> dict[str, list[str]]:
    """What is wrong with the tags on these channels, by channel name. No text holds a path.

    A release may have hundreds of `locks`, so what runs on each request leaves those out.
    """
    shared: list[str] = []
    moves: dict[str, Move | None] = {}
    try:
        require_finished(release)
        names = {*taglog.tag_names(release), *(t for c in channels for t in served_tags(c))}
        for tag in sorted(name for name in names if locks or not is_lock(name)):
            try:
                moves[tag] = last_move(release, tag)
            except Damaged as error:
                shared.append(f"the tag {tag} cannot be read: {error}")
        if data.settings.server.primary:
            shared += _behind_the_primary(release, locks)
    except BadData as error:
        shared.append(str(error))
    return {
        channel.name.channel: [
            *shared,
            *filter(None, (_problem(channel, tag, move) for tag, move in moves.items())),
        ]
        for channel in channels
    }


def _behind_the_primary(release: Release, locks: bool) -> Iterator[str]:
    refs = release.incoming(lambda ref: locks or not is_lock(ref.rpartition("/")[2]))
    for tag, theirs in taglog.records_among(release, refs).items():
        with contextlib.suppress(Damaged):
            there, here = next(taglog.moves(release, tag, theirs)), last_move(release, tag)
            if not here or (here.ids, here.joint_selector) != (there.ids, there.joint_selector):
                yield (
                    f"the tag {tag} is not where the primary has it; it moves once each of its "
                    "channels here has synced without a warning"
                )


def _problem(channel: Channel, tag: str, move: Move | None) -> str | None:
    try:
        if shows(channel, tag, move) or _is_being_written(channel, tag):
            return None
        if tag in unrecorded_tags(channel):
            return str(taglog.lost_record(channel.release, tag))
    except Damaged as error:
        return f"the tag {tag} cannot be served: {error}; {REPAIR}"
    return f"the static files of the tag {tag} are not as recorded; run `gitmeta check`"


def _is_being_written(channel: Channel, tag: str) -> bool:
    """Whether a move or a sync is writing the pointers, or has just done so."""
    try:
        with (
            switching(channel.release, shared=True, wait=False),
            files.locked(channel.folder / "sync.lock", shared=True, wait=False),
        ):
            return shows(channel, tag, last_move(channel.release, tag))
    except OSError as error:
        return isinstance(error, BlockingIOError)

"""Taking another server's record, which a replica has fetched or a bundle has brought.

Its objects are here already. A ref follows once what it names is verified, and is known to
continue what this server has.
"""

import functools
import itertools
from collections.abc import Mapping

from gitmeta_format.errors import BadData
from gitmeta_mirror.data import Data
from gitmeta_mirror.dates import format_time
from gitmeta_mirror.jobs.check import verify_snapshot
from gitmeta_mirror.progress import Progress
from gitmeta_mirror.static.switch import switch_tag
from gitmeta_mirror.store import blocks, taglog
from gitmeta_mirror.store.curated import curated_ref, is_curated, snapshot_ids
from gitmeta_mirror.store.release import Channel, Release
from gitmeta_mirror.store.tags import tag_lock
from gitmeta_mirror.store.views import keep_curated, update_views


class Waiting(BadData):
    """A tag cannot move yet, since a channel here lacks the snapshot that it is to name."""


class Intake:
    """The snapshots and moves that another server offers.

    `refs` are the sender's, with the channel names of this server. Messages call it `sender`.
    """

    def __init__(
        self,
        release: Release,
        refs: Mapping[str, str],
        sender: str,
        progress: Progress,
        is_bundle: bool = False,
    ) -> None:
        self._is_bundle = is_bundle  # a server that loads one makes moves of its own too
        self._release = release
        self._refs = refs
        self._sender = sender
        self._progress = progress
        self._verified: set[object] = set()
        self._known = functools.cache(lambda name: snapshot_ids(release.channel(name)))

    def new_snapshots(self, channel: Channel) -> list[str] | None:
        """What the sender has added to the branch, oldest first; None if the sender is behind."""
        release = self._release
        ours, theirs = release.refs.read(channel.branch), self._refs.get(channel.branch)
        new = list(itertools.takewhile(lambda c: str(c.id) != ours, release.ancestry(theirs)))
        if ours is None or not new or new[-1].parent_ids:
            return [str(commit.id) for commit in reversed(new)]
        if any(str(commit.id) == theirs for commit in release.ancestry(ours)):
            return None
        raise BadData(
            f"{self._sender}'s {channel.name} does not continue this server's; to drop the history "
            f"here and take {self._sender}'s, run `gitmeta retire {channel.name}`"
        )

    def take_snapshots(self, channel: Channel) -> int | None:
        """Returns how many the branch gained, or None if the sender is behind.

        The caller holds the channel's sync lock and the release's `writing`.
        """
        new, head = self.new_snapshots(channel), channel.head
        for done, id in enumerate(new or ()):
            self._progress(f"verify {channel.name}", done, len(new or ()))
            self._verify(channel, id, (head.sequence if head else 0) + done + 1)
        if new:
            self._release.refs.write(channel.branch, new[-1])
        update_views(channel)  # before a tag can name any of it
        self._take_curated(channel)
        return None if new is None else len(new)

    def take_blocks(self, drop_others: bool = False) -> None:
        ids = {id for ref, id in self._refs.items() if ref.startswith(blocks.BLOCK_REFS)}
        blocks.take_entries(self._release, ids)
        for id in set(blocks.entry_ids(self._release)) - ids if drop_others else ():
            self._release.refs.write(blocks.BLOCK_REFS + id, None)

    def tags(self) -> dict[str, taglog.Record]:
        return taglog.records_among(self._release, self._refs)

    def followed(self, tag: str, theirs: taglog.Record, force: bool) -> taglog.Record:
        """The record that the tag is to have. With `force`, moves made here may be lost."""
        record = taglog.followed_record(self._release, tag, theirs)
        if not force and (time := taglog.dropped_move(self._release, tag, record, self._is_bundle)):
            raise BadData(
                f"the tag {tag} stays as it is, since {self._sender} lacks this server's move of "
                f"{format_time(time)}; --allow-rollback takes {self._sender}'s moves all the same"
            )
        return record

    def take_tag(self, data: Data, tag: str, theirs: taglog.Record, force: bool) -> list[str]:
        """Follow the sender's tag on the channels that this server has. Returns warnings."""
        release = self._release
        with tag_lock(release, tag):
            record = self.followed(tag, theirs, force)
            if record == taglog.read_record(release, tag):
                return []  # each channel's sync sees to its pointers
            for move in itertools.islice(taglog.moves(release, tag, record), 1):
                for name, id in move.ids.items():
                    if release.channel(name).exists and id not in self._known(name):
                        raise Waiting(f"{self._sender} moves {tag} to a snapshot that {name} lacks")
            return switch_tag(data, release, tag, record)

    def _take_curated(self, channel: Channel) -> None:
        prefix = curated_ref(channel)
        theirs = {id for ref, id in self._refs.items() if ref.startswith(prefix)}
        new = theirs - set(self._release.refs.names(prefix))
        upstream = {snapshot.id: snapshot for snapshot in channel.history()} if new else {}
        for snapshot in map(channel.snapshot, sorted(new)):
            if origin := upstream.get(snapshot.parent or ""):  # or it is yet to come
                self._verify(channel, snapshot.id, origin.sequence, curated=True)
                keep_curated(channel, snapshot)

    def _verify(self, channel: Channel, id: str, sequence: int, curated: bool = False) -> None:
        snapshot = channel.snapshot(id)
        try:
            if snapshot.sequence != sequence:
                raise BadData(f"expected the number {sequence}, got {snapshot.sequence}")
            if is_curated(snapshot) != curated:
                raise BadData("a curated snapshot must be marked so, and be off the branch")
            verify_snapshot(channel, snapshot, self._verified)
        except BadData as error:
            raise BadData(f"{self._sender}'s snapshot {id} is refused: {error}") from error

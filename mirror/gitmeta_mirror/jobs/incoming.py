"""Taking another server's record, which a replica has fetched or a bundle has brought.

It arrives under refs/incoming/, which is never served, and moves to its real refs once it is
verified and known to continue what is here.
"""

import contextlib
import functools
import itertools
from collections.abc import Callable, Collection, Iterable, Iterator

from gitmeta_format import files
from gitmeta_format.errors import BadData, UsageError
from gitmeta_format.names import check_tag
from gitmeta_format.tree import trailers
from gitmeta_mirror.jobs.check import verify_snapshot
from gitmeta_mirror.progress import Progress
from gitmeta_mirror.store.curated import curated_ref, is_curated
from gitmeta_mirror.store.release import Channel, Release
from gitmeta_mirror.store.release_tags import RELEASE_MOVES, moves_from, set_tip
from gitmeta_mirror.store.tags import moves_ref, tag_lock
from gitmeta_mirror.store.views import update_views


def incoming(ref: str) -> str:
    return ref.replace("refs/", "refs/incoming/", 1)


def refspecs(refs: Iterable[str]) -> list[str]:
    return [f"+{ref}:{incoming(ref)}" for ref in refs]


@contextlib.contextmanager
def fetching(release: Release) -> Iterator[None]:
    """Hold this while git fetches. It clears away what a killed fetch has left."""
    with files.locked(release.folder / "fetch.lock"):
        for path in release.git_dir.glob("refs/incoming/**/*.lock"):
            files.remove(path)
        for path in release.git_dir.glob("objects/pack/*.keep"):
            if files.read_file(path):  # git names its process in them; upkeep's are empty
                files.remove(path)
        yield


class Intake:
    """Moves what has arrived to its real refs. `sender` is what messages call its origin."""

    def __init__(self, release: Release, sender: str, progress: Progress) -> None:
        self._release = release
        self._sender = sender
        self._progress = progress
        self._verified: set[object] = set()

    def take_snapshots(self, channel: Channel) -> int | None:
        """Returns how many the branch gained, or None if the sender is behind.

        The caller holds the channel's sync lock and the release's `writing`.
        """
        new, head = self._new_commits(channel.branch), channel.head
        for done, id in enumerate(new or ()):
            self._progress(f"verify {channel.name}", done, len(new or ()))
            self._verify(channel, id, (head.sequence if head else 0) + done + 1)
        if new:
            self._release.set_ref(channel.branch, new[-1])
        self._take_curated(channel)
        update_views(channel)  # before a tag can name any of it
        return None if new is None else len(new)

    def take_own_tags(self, channel: Channel, only: str | None = None) -> list[str]:
        """Returns warnings: a tag that cannot be followed must not hold back the snapshots."""

        def take(tag: str) -> None:
            if moves := self._new_moves(moves_ref(channel, tag)):
                named = {trailers(self._release.commit(id).message).get("Snapshot") for id in moves}
                if named - {"none", *_snapshot_ids(channel)}:
                    raise BadData(
                        f"{self._sender} moved it to a snapshot that is not in the channel"
                    )
                self._release.set_ref(moves_ref(channel, tag), moves[-1])

        with channel.lock("tags"):
            return self._each_tag(moves_ref(channel), take, only)

    def take_release_tags(self, channels: Collection[str], only: str | None = None) -> list[str]:
        """Take each move once all its snapshots are here; channels not listed are not awaited."""
        known = functools.cache(lambda name: _snapshot_ids(self._release.channel(name)))

        def is_here(tag: str, move: str) -> bool:
            ids = next(moves_from(self._release, tag, move)).ids
            return all(id in known(name) for name, id in ids.items() if name in channels)

        def take(tag: str) -> None:
            with tag_lock(self._release, tag):
                moves = self._new_moves(RELEASE_MOVES + tag)
                if ready := list(itertools.takewhile(functools.partial(is_here, tag), moves)):
                    set_tip(self._release, tag, ready[-1])

        return self._each_tag(RELEASE_MOVES, take, only)

    def _each_tag(self, prefix: str, take: Callable[[str], None], only: str | None) -> list[str]:
        warnings = []
        for tag in self._release.ref_names(incoming(prefix)):
            try:
                if only in (None, tag):
                    take(check_tag(tag))
            except (BadData, UsageError) as error:
                warnings.append(f"tag {tag} stays as it is: {error}")
        return warnings

    def _new_moves(self, ref: str) -> list[str]:
        moves = self._new_commits(ref)
        if moves is None:
            raise BadData(f"{self._sender} lacks its latest moves")
        return moves

    def _new_commits(self, ref: str) -> list[str] | None:
        """What the sender has added to a ref, oldest first; None if the sender is behind."""
        release = self._release
        ours, theirs = release.ref(ref), release.ref(incoming(ref))
        commits = release.ancestry(theirs)
        new = list(itertools.takewhile(lambda commit: str(commit.id) != ours, commits))
        if ours is None or not new or new[-1].parent_ids:
            return [str(commit.id) for commit in reversed(new)]
        if any(str(commit.id) == theirs for commit in release.ancestry(ours)):
            return None
        raise BadData(
            f"{self._sender}'s {ref} does not continue this server's; to drop the history here "
            f"and take {self._sender}'s, run `gitmeta retire {release.name}`"
        )

    def _take_curated(self, channel: Channel) -> None:
        release, prefix = self._release, curated_ref(channel)
        new = set(release.refs(incoming(prefix)).values()) - set(release.ref_names(prefix))
        upstream = {snapshot.id: snapshot for snapshot in channel.history()} if new else {}
        for id in sorted(new):
            if origin := upstream.get(channel.snapshot(id).parent or ""):  # or it is yet to come
                self._verify(channel, id, origin.sequence, curated=True)
                release.set_ref(curated_ref(channel, id), id)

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


def _snapshot_ids(channel: Channel) -> set[str]:
    curated = channel.release.ref_names(curated_ref(channel))
    return {*curated, *(snapshot.id for snapshot in channel.history())}

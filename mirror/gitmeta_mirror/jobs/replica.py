"""A replica: it takes a channel's record from the primary by git, and derives the rest itself.

The record arrives under refs/incoming/, which is never served, and moves to its real refs once
it is verified and known to continue what is here.
"""

import itertools

from gitmeta_format import files
from gitmeta_format.errors import BadData, NotFound, UsageError
from gitmeta_format.names import ChannelName, check_tag
from gitmeta_format.tree import trailers
from gitmeta_mirror.data import Data
from gitmeta_mirror.fetch.primary_server import Primary
from gitmeta_mirror.jobs.check import verify_snapshot
from gitmeta_mirror.jobs.driver import Outcome, SyncOptions, drive_sync
from gitmeta_mirror.progress import Progress
from gitmeta_mirror.store.release import Channel, Release
from gitmeta_mirror.store.status import update_status
from gitmeta_mirror.store.tags import moves_ref


def primary_channels(data: Data) -> dict[ChannelName, bool]:
    """The channels to follow, and whether each is private on the primary."""
    with Primary(data.settings) as primary:
        return primary.channels()


def follow(
    data: Data, listed: dict[ChannelName, bool], name: ChannelName, options: SyncOptions
) -> Outcome:
    """Bring one channel level with the primary. `listed` is from `primary_channels`."""
    if name not in listed:
        raise NotFound(f"the primary has no channel {name}, or shows it only with a login")
    if listed[name] and not data.settings.release(name.release).private:
        raise UsageError(
            f"{name.release} is private on the primary, and would be public here; "
            f'give it tokens or users under [releases."{name.release}"]'
        )

    def take(channel: Channel) -> Outcome:
        with Primary(data.settings) as primary:
            return _take(primary, channel, options.progress)

    return drive_sync(data, name, options, take)


def _take(primary: Primary, channel: Channel, progress: Progress) -> Outcome:
    # Before the fetch, so that `checked` is never about a later snapshot than the one fetched.
    head, mirrors = primary.head(channel.name), primary.package_mirrors(channel.name)
    progress(f"fetch {channel.name}", 0, None)
    _fetch(primary, channel)
    new = _new_commits(channel.release, channel.branch)
    if new is None:
        warning = "the primary is behind this replica, which keeps its newer snapshots"
        return Outcome("behind", channel.latest, (warning,), problem=warning)
    _verify_snapshots(channel, new, progress)
    if new:
        channel.release.set_ref(channel.branch, new[-1])
    warnings = _take_tags(channel)
    update_status(channel, mirrors=mirrors)
    if head and head.checked and head.sequence <= channel.latest.sequence:
        update_status(channel, checked=head.checked)
    problem = next(iter(warnings), None)
    return Outcome("new" if new else "unchanged", channel.latest, warnings, problem)


def _incoming(ref: str) -> str:
    return ref.replace("refs/", "refs/incoming/", 1)


def _fetch(primary: Primary, channel: Channel) -> None:
    release = channel.release
    with files.locked(release.folder / "fetch.lock"):
        for left_by_a_crash in ("refs/incoming/**/*.lock", "objects/pack/*.keep"):
            for path in release.git_dir.glob(left_by_a_crash):
                files.remove(path)
        refs = channel.branch, moves_ref(channel, "*")
        primary.fetch(release, [f"+{ref}:{_incoming(ref)}" for ref in refs])


def _new_commits(release: Release, ref: str) -> list[str] | None:
    """What the primary has added to a ref, oldest first; None if the primary is behind."""
    ours, theirs = release.ref(ref), release.ref(_incoming(ref))
    commits = release.ancestry(theirs)
    new = list(itertools.takewhile(lambda commit: str(commit.id) != ours, commits))
    if ours is None or not new or new[-1].parent_ids:
        return [str(commit.id) for commit in reversed(new)]
    if any(str(commit.id) == theirs for commit in release.ancestry(ours)):
        return None
    raise BadData(
        f"the primary's {ref} does not continue this replica's; "
        f"to drop the history here and take the primary's, run `gitmeta retire {release.name}`"
    )


def _verify_snapshots(channel: Channel, ids: list[str], progress: Progress) -> None:
    head = channel.head
    verified: set[object] = set()
    for done, id in enumerate(ids):
        progress(f"verify {channel.name}", done, len(ids))
        snapshot, expected = channel.snapshot(id), (head.sequence if head else 0) + done + 1
        try:
            if snapshot.sequence != expected:
                raise BadData(f"expected the number {expected}, got {snapshot.sequence}")
            verify_snapshot(channel, snapshot, verified)
        except BadData as error:
            raise BadData(f"the primary's snapshot {id} is refused: {error}") from error


def _take_tags(channel: Channel) -> tuple[str, ...]:
    """Returns warnings: a tag that cannot be followed must not hold back the snapshots."""
    warnings = []
    with channel.lock("tags"):
        for tag in channel.release.refs(_incoming(moves_ref(channel))):
            try:
                _take_tag(channel, moves_ref(channel, check_tag(tag)))
            except (BadData, UsageError) as error:
                warnings.append(f"tag {tag} stays as it is: {error}")
    return tuple(warnings)


def _take_tag(channel: Channel, ref: str) -> None:
    release = channel.release
    moves = _new_commits(release, ref)
    if moves is None:
        raise BadData("the primary lacks its latest moves")
    if moves:
        named = {trailers(release.commit(id).message).get("Snapshot") for id in moves}
        if named - {"none", *(snapshot.id for snapshot in channel.history())}:
            raise BadData("the primary moved it to a snapshot that is not in the channel")
        release.set_ref(ref, moves[-1])

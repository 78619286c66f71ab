"""The core and files views: histories derived from a channel's branch, commit for commit."""

import itertools
from collections.abc import Iterator

from pygit2.enums import FileMode

from gitmeta_format.errors import BadData, NotFound
from gitmeta_format.tree import VIEWS, in_view, trailers, view_ref
from gitmeta_mirror.store.curated import curated_ref, curated_snapshots, is_curated
from gitmeta_mirror.store.release import Channel, Snapshot


def update_views(channel: Channel, rebuild: bool = False) -> None:
    """Bring the views level with the branch. The caller holds the sync lock."""
    release = channel.release
    with release.writing():
        for view in VIEWS[:-1]:
            ref = view_ref(channel.name.channel, view)
            tip = None if rebuild else release.refs.read(ref)
            shown = trailers(release.commit(tip).message).get("Snapshot") if tip else None
            missing = _since(channel, shown)
            if missing and missing[-1].parent is None:
                tip = None
            for snapshot in reversed(missing):
                tip = _write(channel, snapshot, view, tip)
            if missing:
                release.refs.write(ref, tip)
        for snapshot in curated_snapshots(channel):
            _update_curated_views(channel, snapshot, rebuild)
    release.repair_head()


def keep_curated(channel: Channel, snapshot: Snapshot) -> None:
    """Make a curated snapshot one of the channel's. The caller holds `writing`."""
    with channel.lock("tags"):
        channel.release.refs.write(curated_ref(channel, snapshot.id), snapshot.id)
    _update_curated_views(channel, snapshot)


def _update_curated_views(channel: Channel, snapshot: Snapshot, rebuild: bool = False) -> None:
    for view in VIEWS[:-1]:
        ref = _curated_view_ref(channel, snapshot, view)
        if rebuild or not channel.release.refs.read(ref):
            with channel.lock("tags"):
                channel.release.refs.write(ref, _write(channel, snapshot, view, None))


def _curated_view_ref(channel: Channel, snapshot: Snapshot, view: str) -> str:
    return f"refs/curated-views/{channel.name.channel}/{snapshot.id}/{view}"


def _since(channel: Channel, snapshot_id: str | None) -> list[Snapshot]:
    return list(itertools.takewhile(lambda s: s.id != snapshot_id, channel.history()))


def _write(channel: Channel, snapshot: Snapshot, view: str, parent: str | None) -> str:
    entries = [e for e in channel.release.commit(snapshot.id).tree if in_view(e.name or "", view)]
    blobs, folders = (
        {entry.name or "": str(entry.id) for entry in entries if entry.filemode == mode}
        for mode in (FileMode.BLOB, FileMode.TREE)
    )
    # Every client downloads this message, so it is short.
    message = f"{view}\n\nView: {view}\nSnapshot: {snapshot.id}\nSequence: {snapshot.sequence}\n"
    tree = channel.release.write_tree(blobs, folders)
    return channel.release.write_commit(tree, parent, message, snapshot.time)


class ViewCommits:
    """Finds a view's commit for each snapshot, and reads the view only as far back as needed."""

    def __init__(self, channel: Channel, view: str) -> None:
        self._channel = channel
        self._view = view
        self._unread = _numbered(channel, view)
        self._by_sequence: dict[int, str] = {}

    def find(self, snapshot: Snapshot) -> str | None:
        """The commit, or None if the view has not reached the snapshot yet."""
        if self._view == "full":
            return snapshot.id
        if is_curated(snapshot):
            return self._channel.release.refs.read(
                _curated_view_ref(self._channel, snapshot, self._view)
            )
        while next(reversed(self._by_sequence), snapshot.sequence + 1) > snapshot.sequence:
            if not (older := next(self._unread, None)):
                break
            self._by_sequence[older[0]] = older[1]
        return self._by_sequence.get(snapshot.sequence)

    def __getitem__(self, snapshot: Snapshot) -> str:
        if commit := self.find(snapshot):
            return commit
        raise NotFound(
            f"the {self._view} view of {self._channel.name} has not reached snapshot {snapshot.id}"
        )


def view_commits(channel: Channel, view: str, oldest: int) -> dict[int, str]:
    """The view's commit ids by sequence number, from `oldest` on."""
    return dict(itertools.takewhile(lambda found: found[0] >= oldest, _numbered(channel, view)))


def view_commit(channel: Channel, view: str, snapshot: Snapshot) -> str:
    return ViewCommits(channel, view)[snapshot]


def _numbered(channel: Channel, view: str) -> Iterator[tuple[int, str]]:
    """The sequence number and id of each of the view's commits, newest first."""
    tip = channel.release.refs.read(view_ref(channel.name.channel, view))
    for commit in channel.release.ancestry(tip):
        try:
            yield int(trailers(commit.message)["Sequence"]), str(commit.id)
        except (KeyError, ValueError):
            raise BadData(f"commit {commit.id} is not a gitmeta snapshot") from None

"""The core and files views: histories derived from a channel's branch, commit for commit."""

import itertools

from pygit2.enums import FileMode

from gitmeta_format import files
from gitmeta_format.errors import BadData, NotFound
from gitmeta_format.tree import VIEWS, in_view, trailers, view_ref
from gitmeta_mirror.store.release import Channel, Snapshot


def update_views(channel: Channel, rebuild: bool = False) -> None:
    """Bring the views level with the branch. The caller holds the sync lock."""
    release = channel.release
    with release.writing():
        for view in VIEWS[:-1]:
            ref = view_ref(channel.name.channel, view)
            tip = None if rebuild else release.ref(ref)
            shown = trailers(release.commit(tip).message).get("Snapshot") if tip else None
            missing = _since(channel, shown)
            if missing and missing[-1].parent is None:
                tip = None
            for snapshot in reversed(missing):
                tip = _write(channel, snapshot, view, tip)
            if missing:
                release.set_ref(ref, tip)
    if release.repo.head_is_unborn:  # so that a stock clone checks something out
        files.write_file(release.git_dir / "HEAD", f"ref: {channel.branch}\n".encode())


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


def view_commits(channel: Channel, view: str, oldest: int) -> dict[int, str]:
    """The view's commit ids by sequence number, from `oldest` on."""
    found = {}
    tip = channel.release.ref(view_ref(channel.name.channel, view))
    for commit in channel.release.ancestry(tip):
        try:
            sequence = int(trailers(commit.message)["Sequence"])
        except (KeyError, ValueError):
            raise BadData(f"commit {commit.id} is not a gitmeta snapshot") from None
        if sequence < oldest:
            break
        found[sequence] = str(commit.id)
    return found


def view_commit(channel: Channel, view: str, snapshot: Snapshot) -> str:
    if view == "full":
        return snapshot.id
    if commit := view_commits(channel, view, snapshot.sequence).get(snapshot.sequence):
        return commit
    raise NotFound(f"the {view} view of {channel.name} has not reached snapshot {snapshot.id}")

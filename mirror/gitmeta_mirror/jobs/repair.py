"""Mending the damage to a release's git repository that what is left of it can make good."""

import contextlib
from collections.abc import Iterator

from gitmeta_format import files
from gitmeta_format.errors import BadData, Damaged
from gitmeta_format.tree import VIEWS, trailers, view_ref
from gitmeta_mirror.data import Data
from gitmeta_mirror.store.curated import curated_ref
from gitmeta_mirror.store.release import Channel, Release, Snapshot
from gitmeta_mirror.store.release_tags import RELEASE_MOVES, TIP_COPIES, release_tag_names, set_tip
from gitmeta_mirror.store.tags import tag_lock

_CONFIG = b"[core]\n\trepositoryformatversion = 0\n\tbare = true\n"
_DERIVED_REFS = ("refs/views/", "refs/curated-views/", "refs/incoming/")


def repair(data: Data, name: str) -> Iterator[tuple[str, str]]:
    """Mend a release as far as possible. Yields each mended part's name, and what was done."""
    try:
        release = data.release(name)
    except Damaged:
        git_dir = data.folder / "releases" / name / f"{name}.git"
        if not (git_dir / "objects").is_dir():
            return
        (git_dir / "refs").mkdir(exist_ok=True)
        files.write_file(git_dir / "HEAD", b"ref: refs/heads/_\n")
        files.write_file(git_dir / "config", _CONFIG)
        release = data.release(name)
        yield name, "git's HEAD and config were written again"
    for channel in release.channels():
        if channel.damage:
            with channel.lock("sync"):
                if snapshot := _newest_in_views(channel):
                    release.set_ref(channel.branch, snapshot.id)
                    yield str(channel.name), f"the branch is back at snapshot {snapshot.id[:12]}"
        for id in release.ref_names(curated_ref(channel)):
            if not _is_readable(release, curated_ref(channel, id)):
                release.set_ref(curated_ref(channel, id), channel.snapshot(id).id)
                yield str(channel.name), f"the curated snapshot {id[:12]} has its ref again"
    for tag in release_tag_names(release):
        with tag_lock(release, tag):
            refs = [RELEASE_MOVES + tag, TIP_COPIES + tag]
            readable = [ref for ref in refs if _is_readable(release, ref)]
            if len(readable) == 1 and (move := release.ref(readable[0])):
                set_tip(release, tag, move)
                yield name, f"the tag {tag} is back at move {move[:12]}"
    release.repair_head()


def drop_damaged_derived_refs(channel: Channel) -> None:
    """Clear the way for making them again. The caller holds the sync lock."""
    for ref in channel.ref_names():
        if ref.startswith(_DERIVED_REFS) and not _is_readable(channel.release, ref):
            channel.release.set_ref(ref, None)


def _is_readable(release: Release, ref: str) -> bool:
    with contextlib.suppress(Damaged):
        return bool(release.commit(release.ref(ref) or ""))
    return False


def _newest_in_views(channel: Channel) -> Snapshot | None:
    """Each commit of a view names the snapshot that it was derived from."""
    release, found = channel.release, []
    for view in VIEWS[:-1]:
        with contextlib.suppress(BadData, KeyError):
            if tip := release.ref(view_ref(channel.name.channel, view)):
                found.append(channel.snapshot(trailers(release.commit(tip).message)["Snapshot"]))
    return max(found, key=lambda snapshot: snapshot.sequence, default=None)

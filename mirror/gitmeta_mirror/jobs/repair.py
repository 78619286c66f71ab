"""Mending the damage to a release's git repository that what is left of it can make good."""

import contextlib
from collections.abc import Iterator

from gitmeta_format import files
from gitmeta_format.errors import BadData, Damaged
from gitmeta_format.tree import VIEWS, trailers, view_ref
from gitmeta_mirror.data import Data
from gitmeta_mirror.jobs import names
from gitmeta_mirror.jobs.repairtags import repair_tags
from gitmeta_mirror.jobs.retire import remove_leftovers
from gitmeta_mirror.store import blocks, privacy
from gitmeta_mirror.store.curated import curated_ref
from gitmeta_mirror.store.facts import FACTS_REF, read_facts
from gitmeta_mirror.store.refs import INCOMING
from gitmeta_mirror.store.release import Channel, Release, Snapshot
from gitmeta_mirror.store.views import update_views

_CONFIG = b"[core]\n\trepositoryformatversion = 0\n\tbare = true\n"
_DERIVED_REFS = ("refs/views/", "refs/curated-views/", INCOMING)


def repair(data: Data, name: str) -> Iterator[tuple[str, str]]:
    """Mend a release as far as possible. Yields each mended part's name, and what was done."""
    data.require_release(name)
    with names.alone_with(data, name) as data:
        remove_leftovers(data)
        names.move_release_folder(data, name := data.renames.current(name))
        if _mend_git_files(data, name):
            yield name, "git's HEAD and config were written again"
        release = data.release(name)
        yield from ((name, done) for done in release.refs.repair())
        for channel in release.channels():
            yield from ((str(channel.name), done) for done in _repair_channel(channel))
        if _drop_unreadable_facts(release):
            yield name, "its facts are lost; it is private until its table says otherwise"
        for id in blocks.drop_unreadable(release):
            yield name, f"the block {id[:12]} is lost; see `gitmeta block {name}`, and set it again"
        if change := names.finish(data, name):
            yield name, f"`gitmeta {change}` is finished"
        names.restore_names(data, name)
        yield from ((name, done) for done in repair_tags(data.current(), data.release(name)))
        release.repair_head()


def drop_damaged_derived_refs(channel: Channel) -> None:
    """Clear the way for making them again. The caller holds the sync lock."""
    for ref in channel.ref_names():
        if ref.startswith(_DERIVED_REFS) and not channel.release.refs.names_a_commit(ref):
            channel.release.refs.write(ref, None)


def _mend_git_files(data: Data, name: str) -> bool:
    git_dir = data.folder / "releases" / name / f"{name}.git"
    with contextlib.suppress(Damaged):
        Release(git_dir.parent, data.settings.limits.value)
        return False
    if has_objects := (git_dir / "objects").is_dir():
        (git_dir / "refs").mkdir(exist_ok=True)
        files.write_file(git_dir / "HEAD", b"ref: refs/heads/_\n")
        files.write_file(git_dir / "config", _CONFIG)
    return has_objects


def _repair_channel(channel: Channel) -> Iterator[str]:
    """Bring back the refs that were lost before they had a copy."""
    refs = channel.release.refs
    if channel.damage and (snapshot := _newest_in_views(channel)):
        refs.write(channel.branch, snapshot.id)
        yield f"the branch is back at snapshot {snapshot.id[:12]}"
    for id in refs.names(curated_ref(channel)):
        if not refs.names_a_commit(curated_ref(channel, id)):
            refs.write(curated_ref(channel, id), channel.snapshot(id).id)
            yield f"the curated snapshot {id[:12]} has its ref again"
    if not channel.damage:
        drop_damaged_derived_refs(channel)
        update_views(channel)


def _drop_unreadable_facts(release: Release) -> bool:
    with contextlib.suppress(Damaged):
        read_facts(release)
        return False
    privacy.mark_folder(release.folder)
    release.refs.write(FACTS_REF, None)
    return True


def _newest_in_views(channel: Channel) -> Snapshot | None:
    """Each commit of a view names the snapshot that it was derived from."""
    release, found = channel.release, []
    for view in VIEWS[:-1]:
        with contextlib.suppress(BadData, KeyError):
            if tip := release.refs.read(view_ref(channel.name.channel, view)):
                found.append(channel.snapshot(trailers(release.commit(tip).message)["Snapshot"]))
    return max(found, key=lambda snapshot: snapshot.sequence, default=None)

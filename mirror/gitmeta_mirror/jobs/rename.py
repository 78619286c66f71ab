"""Renaming a release, or a channel within its release, while it is served.

Snapshots keep their ids. renames.json leads the service and the settings from the old name to the
new; symbolic links do the same for nginx, and symbolic refs for git. If a rename is cut short,
doing it again finishes it.
"""

import contextlib
import shutil
from pathlib import Path

from gitmeta_format import files
from gitmeta_format.errors import NotFound, UsageError
from gitmeta_format.names import check_name, parse_channel
from gitmeta_format.tree import VIEWS, view_ref
from gitmeta_mirror.data import Data
from gitmeta_mirror.jobs import derive, upkeep
from gitmeta_mirror.repos import baseurls
from gitmeta_mirror.store.release import Channel, Release
from gitmeta_mirror.store.renames import write_renames
from gitmeta_mirror.store.status import read_status
from gitmeta_mirror.store.tags import rename_in_tags

_FORMER_RELEASES = "releases/.former"  # links for nginx, where no listing takes them for releases


def rename(data: Data, old: str, new: str) -> None:
    """Both names are `RELEASE`, or both are `RELEASE/CHANNEL`."""
    if "/" not in old + new:
        check_name(old, "release"), check_name(new, "release")
    elif parse_channel(old).release != parse_channel(new).release:
        raise UsageError("a channel can be renamed only within its release")
    if old == new:
        raise UsageError("the new name is the same as the old")
    with upkeep.upkeep_lock(data):
        (_rename_channel if "/" in old else _rename_release)(data, old, new)


def forget_former_name(data: Data, name: str) -> None:
    """End an old name's URLs, and free it for other use. The caller holds the upkeep lock."""
    _remove_links(data, name)
    write_renames(data.folder, data.renames.without(name))


def note_in_tags(data: Data, release: Release, old: str, new: str | None) -> None:
    """Record a channel's new name, or without `new` its end, in the release-wide tags.

    A replica waits for its primary's record: after a move of its own it could follow no other.
    """
    if not data.settings.server.primary:
        rename_in_tags(release, old, new)


def _remove_links(data: Data, name: str) -> None:
    release_name, _, channel = name.partition("/")
    if channel:
        release = data.release(release_name)
        _unlink(release.static / channel)
        for view in VIEWS:
            files.remove(release.git_dir / view_ref(channel, view))
    else:
        _unlink(data.folder / _FORMER_RELEASES / name)


def _rename_release(data: Data, old: str, new: str) -> None:
    source, target = (data.folder / "releases" / name for name in (old, new))
    with contextlib.ExitStack() as locks:
        if data.renames.current(old) != new:
            _require_current(data, old)
            release = data.release(old)
            release.require_whole()
            _make_room(data, old, new, taken=target.exists())
            for channel in release.channels():
                locks.enter_context(channel.lock("sync"))
            locks.enter_context(files.locked(source))
            # First, so that the release is never served under a name that its tokens miss.
            write_renames(data.folder, data.renames.adding(old, new))
        if not target.exists():
            _move(source / f"{old}.git", source / f"{new}.git")
            files.remove(source / "public")  # the settings may make the new name private
            source.rename(target)
        for former in data.renames.former(new):
            _link(data.folder / _FORMER_RELEASES / former, f"../{new}")


def _rename_channel(data: Data, old: str, new: str) -> None:
    release = data.release(parse_channel(old).release)
    source, target = (Channel(release, parse_channel(name).channel) for name in (old, new))
    old, new = str(source.name), str(target.name)
    with contextlib.ExitStack() as locks:
        if data.renames.current(old) != new:
            _require_current(data, old)
            if source.head is None:
                raise NotFound(f"there is no channel {old}")
            _make_room(data, old, new, taken=_is_taken(target, source))
            locks.enter_context(source.lock("sync"))
            with source.lock("tags"):
                for ref in source.ref_names():
                    release.set_ref(source.ref_for(ref, target), release.ref(ref))
            note_in_tags(data, release, source.name.channel, target.name.channel)
            write_renames(data.folder, data.renames.adding(old, new))
        _move(source.static, target.static)
        _move(source.folder, target.folder)
        baseurls.clear_cache(source)
        for former in data.renames.former(new):
            _lead(Channel(release, parse_channel(former).channel), target)
    with target.lock("sync"):
        derive.update(data.current(), data.channel(target.name))


def _is_taken(target: Channel, source: Channel) -> bool:
    """A rename that was cut short has left a copy of the branch, which has never synced."""
    if read_status(target).attempted:
        return True
    return bool(target.head) and target.latest not in source.history()


def _require_current(data: Data, name: str) -> None:
    if name in data.renames.table:
        raise UsageError(f"{name} is a former name of {data.renames.current(name)}")


def _make_room(data: Data, old: str, new: str, taken: bool) -> None:
    """Refuse a new name that is in use, unless it is a former name of the same thing."""
    if data.renames.current(new) == old:
        _remove_links(data, new)  # its entry stays until the rename, as the settings may use it
    elif taken or new in data.renames.table:
        raise UsageError(f"the name {new} is taken")


def _lead(former: Channel, channel: Channel) -> None:
    """Leave nothing of `former` but what leads nginx and git to `channel`."""
    release = channel.release
    views = {view_ref(former.name.channel, view) for view in VIEWS}
    for ref in former.ref_names():
        if ref not in views:
            release.set_ref(ref, None)
    for ref in views:
        files.write_file(release.git_dir / ref, f"ref: {former.ref_for(ref, channel)}\n".encode())
    release.repair_head()
    _link(former.static, channel.name.channel)


def _move(source: Path, target: Path) -> None:
    """A `target` that was made since a rename was cut short gains only what is not derived."""
    if source.is_dir() and not source.is_symlink():
        if target.exists():
            if (source / "used").is_dir():
                shutil.copytree(source / "used", target / "used", dirs_exist_ok=True)
            shutil.rmtree(source)
        else:
            source.rename(target)


def _link(path: Path, name: str) -> None:
    with files.temporary(path.parent) as draft:
        draft.symlink_to(name)
        draft.replace(path)


def _unlink(path: Path) -> None:
    if path.is_symlink():
        path.unlink()

"""Carrying out a change of names: a rename, a retired channel, or the end of a former name.

The change is first written to the release's facts. From then on it is only ever finished, by this
command or by `check --repair`, and every step is safe to repeat. renames.json leads the service
and the settings from a former name to today's; links do so for nginx, and symbolic refs for git.
"""

import contextlib
import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path

from gitmeta_format import files
from gitmeta_format.errors import BadData, Damaged
from gitmeta_format.names import check_name, parse_channel
from gitmeta_format.tree import VIEWS, view_ref
from gitmeta_mirror.data import Data
from gitmeta_mirror.fleet import apply
from gitmeta_mirror.fleet.apply import make_plan
from gitmeta_mirror.fleet.operations import FollowNames
from gitmeta_mirror.fleet.plan import MoveOptions
from gitmeta_mirror.repos import baseurls
from gitmeta_mirror.store import privacy, taglog
from gitmeta_mirror.store.facts import NameChange, read_facts, update_facts
from gitmeta_mirror.store.release import Channel, Release
from gitmeta_mirror.store.renames import Renames, write_renames

_FORMER_RELEASES = "releases/.former"  # links for nginx, where no listing takes them for releases


@contextlib.contextmanager
def alone_with(data: Data, *releases: str) -> Iterator[Data]:
    """Wait until nothing else writes to these releases, under these names or under today's."""
    with contextlib.ExitStack() as locks:
        locks.enter_context(files.locked(data.lock_file(".names")))
        names = {check_name(name, "release") for name in releases}
        for name in sorted(names | set(map(data.renames.current, names))):
            locks.enter_context(files.locked(data.lock_file(name)))
        yield data.current()


def begin(release: Release, change: NameChange) -> None:
    update_facts(release, f"Begin to {change}", unfinished=change)


def finish(data: Data, name: str) -> NameChange | None:
    """Finish the change that the release has begun, if any, and return it.

    Call it in `alone_with`.
    """
    move_release_folder(data, data.renames.current(name))
    facts = read_facts(release := data.release(name))
    if not (change := facts.unfinished):
        return None
    loaded = facts.loaded
    if "/" in change.old:
        old = Channel(release, parse_channel(change.old).channel)
        if change.action == "rename":
            new = Channel(release, parse_channel(change.new).channel)
            _rename_channel(data, old, new, change.by)
            loaded = tuple(new.name.channel if c == old.name.channel else c for c in loaded)
        elif change.action == "retire":
            _retire_channel(data, old, change.by)
            loaded = tuple(name for name in loaded if name != old.name.channel)
        else:
            _note_in_tags(data, release, {old.name.channel: release.current_name(old.name.channel)})
    if change.action == "forget":
        forget(data, change.old, data.is_private(release.name))
    lead_former_names(data, release := data.release(release.name))
    former = release.renames.leading_to(release.name)
    done = f"Did {change}" + (f" (by {change.by})" if change.by else "")
    update_facts(release, done, unfinished=None, loaded=loaded, former_names=former)
    return change


def forget(data: Data, name: str, private: bool = False) -> None:
    """End a former name's URLs, and free it for other use."""
    if private and "/" not in name:
        privacy.mark_name(data.folder, name)
    _remove_links(data, name)
    write_renames(data.folder, Renames({k: v for k, v in data.renames.table.items() if k != name}))


def names_to_restore(data: Data, release: Release) -> dict[str, str]:
    """The release's former names by its facts, and those of renames.json that agree with git."""
    recorded = {}
    for old, new in read_facts(release).former_names.items():
        if "/" in old:  # the backup may have been restored under another name
            recorded[f"{release.name}/{old.split('/')[1]}"] = f"{release.name}/{new.split('/')[1]}"
        elif data.renames.current(old) == release.name != old or not _is_taken(data, old):
            recorded[old] = release.name
    return {
        old: new
        for old, new in release.renames.leading_to(release.name).items()
        if old not in recorded.values() and ("/" not in old or _is_same_channel(release, old, new))
    } | recorded


def restore_names(data: Data, name: str) -> None:
    """Make renames.json and the release's facts agree. Call it within `alone_with`."""
    wanted = names_to_restore(data, release := data.release(name))
    write_renames(data.folder, Renames({**data.renames.without(release.name).table, **wanted}))
    update_facts(release, "Restore the former names", former_names=wanted)


def lead_former_names(data: Data, release: Release) -> None:
    """Reduce the release's former names to links that lead nginx and git to today's name."""
    _remove_links(data, release.name)  # it may have had this name before
    for old, new in release.renames.leading_to(release.name).items():
        if "/" not in old:
            _link(data.folder / _FORMER_RELEASES / old, f"../{new}")
            stray = release.folder.with_name(old)  # made by a request that began before the rename
            _move(stray / "packages", release.folder / "packages")
            shutil.rmtree(stray, ignore_errors=True)
            continue
        former, channel = (Channel(release, parse_channel(name).channel) for name in (old, new))
        views = {view_ref(former.name.channel, view) for view in VIEWS}
        for ref in set(former.ref_names()) - views:
            release.refs.write(ref, None)
        for ref in views:
            release.refs.alias(ref, former.ref_for(ref, channel))
        _move(former.static, channel.static)
        _move(former.folder, channel.folder)
        _link(former.static, channel.name.channel)
    release.repair_head()


def move_release_folder(data: Data, name: str) -> None:
    """Give a release's folder and repository the name that renames.json has for them."""
    target = data.folder / "releases" / name
    for source in map(target.with_name, data.renames.former(name)):
        if any(source.glob("*.git")) and not any(target.glob("*.git")):
            _move(source / f"{source.name}.git", source / f"{name}.git")
            files.remove(source / privacy.PUBLIC_MARK)  # the settings may make the new name private
            shutil.rmtree(target, ignore_errors=True)
            source.rename(target)


def remove_folder(folder: Path) -> None:
    if folder.is_symlink():  # to another disk
        shutil.rmtree(folder.resolve(), ignore_errors=True)
        folder.unlink()
    elif folder.exists():
        shutil.rmtree(folder)


def _is_taken(data: Data, release: str) -> bool:
    return release in data.renames.table or release in data.release_names()


def _is_same_channel(release: Release, old: str, new: str) -> bool:
    """Whether `old` has nothing that `new` lacks. A backup makes a branch of each former name."""
    former, channel = (Channel(release, parse_channel(name).channel) for name in (old, new))
    with contextlib.suppress(Damaged):
        tip = release.refs.read(former.branch)
        return channel.exists and (not tip or any(s.id == tip for s in channel.history()))
    return True


def _rename_channel(data: Data, old: Channel, new: Channel, by: str) -> None:
    release = old.release
    if data.renames.current(str(old.name)) != str(new.name):
        _remove_links(data, str(new.name))  # it may be a former name of the same channel
        for ref in old.ref_names():
            with contextlib.suppress(Damaged):  # a derived one; the others were read beforehand
                release.refs.write(old.ref_for(ref, new), release.refs.read(ref))
        write_renames(data.folder, data.renames.adding(str(old.name), str(new.name)))
    baseurls.clear_cache(old)
    lead_former_names(data, release := data.release(release.name))
    _note_in_tags(data, release, {old.name.channel: new.name.channel}, by)


def _retire_channel(data: Data, channel: Channel, by: str) -> None:
    """Delete a channel.

    The branch goes after all that is derived from it, or the rest would read as damage.
    """
    release, formers = channel.release, data.renames.former(str(channel.name))
    for former in formers:
        _remove_links(data, former)
    remove_folder(channel.static)
    baseurls.clear_cache(channel)
    for ref in reversed(channel.ref_names()):
        release.refs.write(ref, None)
    remove_folder(channel.folder)
    gone = [parse_channel(name).channel for name in (str(channel.name), *formers)]
    _note_in_tags(data, release, dict.fromkeys(gone, ""), by)
    write_renames(data.folder, data.renames.without(str(channel.name)))


def _note_in_tags(data: Data, release: Release, renamed: Mapping[str, str], by: str = "") -> None:
    """Record the new names in each tag that has known these channels."""
    for tag in taglog.tag_names(release):
        with contextlib.suppress(BadData), release.writing():  # `check` names such a tag
            known = taglog.recorded_channels(release, tag)
            if news := {old: new for old, new in renamed.items() if old in known and old != new}:
                operation = FollowNames(tag, renamed=news)
                apply.record(make_plan(data.current(), release, operation, MoveOptions(by)))


def _remove_links(data: Data, name: str) -> None:
    release_name, _, channel = name.partition("/")
    link = data.folder / _FORMER_RELEASES / name
    if channel:
        release = data.release(release_name)
        link = release.static / channel
        for view in VIEWS:
            release.refs.write(view_ref(channel, view), None)
    if link.is_symlink():
        link.unlink()


def _move(source: Path, target: Path) -> None:
    """Move a channel's folder.

    If a request has made the target meanwhile, that keeps its index and gains the rest.
    """
    if source.is_dir() and not source.is_symlink():
        if target.exists():
            skipped = shutil.ignore_patterns("index.sqlite*", "*.lock")
            shutil.copytree(source, target, ignore=skipped, dirs_exist_ok=True)
            shutil.rmtree(source)
        else:
            source.rename(target)


def _link(path: Path, name: str) -> None:
    with files.temporary(path.parent) as draft:
        draft.symlink_to(name)
        draft.replace(path)

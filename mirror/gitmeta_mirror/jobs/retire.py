"""Deleting a release or a channel with its history, or ending a former name."""

import contextlib
import time

from gitmeta_format import files
from gitmeta_format.errors import Damaged, NotFound, UsageError
from gitmeta_format.names import ChannelName, check_name
from gitmeta_mirror.data import Data
from gitmeta_mirror.jobs import names, upkeep
from gitmeta_mirror.jobs.tree.notes import mirrored_names
from gitmeta_mirror.repos import baseurls, pruning
from gitmeta_mirror.store import privacy
from gitmeta_mirror.store.facts import NameChange
from gitmeta_mirror.store.release import Channel
from gitmeta_mirror.store.renames import write_renames


def retire(data: Data, name: str, by: str = "") -> None:
    """Delete a release with all that was derived from it; of a former name, only the name."""
    releases = data.folder / "releases"
    if not any(releases.glob(f".retired-{check_name(name, 'release')}-*")):
        data.require_release(name)
    with names.alone_with(data, name) as data:
        with contextlib.suppress(Damaged, NotFound):  # such a release can only be given up
            if _ends(names.finish(data, name), name):
                return
        if name in data.renames.table:
            _end_former_name(data, name, by)
        else:
            _refuse_if_configured(_configured(data, f"{name}/"))
            _remove_release(data, name)


def retire_channel(data: Data, name: ChannelName, by: str = "") -> None:
    """Delete a channel's history, tags and files. A release goes with its last channel."""
    data.require_release(name.release)
    with names.alone_with(data, name.release) as data:
        finished = names.finish(data, name.release)
        release = data.release(name.release)
        channel = Channel(release, name.channel)
        full_name = str(channel.name)
        if not _ends(finished, full_name):
            if full_name in data.renames.table:
                _end_former_name(data, full_name, by)
                return
            if not (channel.ref_names() or channel.folder.is_dir() or channel.static.is_dir()):
                raise NotFound(f"there is no channel {name}")
            _refuse_if_configured([c for c in _configured(data, full_name) if c == full_name])
            for path in channel.static.glob("*/packs/*"):  # so that a full disk has room to begin
                files.remove(path)
            baseurls.clear_cache(channel)
            names.begin(release, NameChange(action="retire", old=full_name, by=by))
            names.finish(data, release.name)
        release = data.release(release.name)
        is_wanted = _configured(data, f"{release.name}/") or any(release.folder.glob("channels/*"))
        if not (is_wanted or release.channels()):
            _remove_release(data, release.name)
            return
        with contextlib.suppress(Damaged):  # of another channel; the room is then freed later
            with contextlib.suppress(pruning.PackagesInUse):  # the daily prune frees them
                pruning.prune(data, release)
            upkeep.drop_unreachable(release)


def remove_leftovers(data: Data) -> None:
    """Finish each retire of a release that was cut short. No name may change meanwhile."""
    for old, new in data.renames.table.items():
        release = new.partition("/")[0]
        is_retired = any(data.folder.glob(f"releases/.retired-{release}-*"))
        if is_retired and release not in data.release_names():
            if "/" not in old:
                names.forget(data, old)
            write_renames(data.folder, data.renames.without(old))
    for retired in data.folder.glob("releases/.retired-*"):
        names.remove_folder(retired)


def _ends(change: NameChange | None, name: str) -> bool:
    return bool(change and change.old == name and not change.new)


def _remove_release(data: Data, name: str) -> None:
    folder = data.folder / "releases" / name
    if data.may_be_private(name):
        for each in (name, *data.renames.former(name)):
            privacy.mark_name(data.folder, each)
    if folder.is_dir():
        with files.locked(folder):
            folder.rename(folder.with_name(f".retired-{name}-{time.time_ns()}"))
    remove_leftovers(data)


def _end_former_name(data: Data, name: str, by: str) -> None:
    """End a former name, unless the settings or a tree still use it."""
    now, then = data.renames, data.renames.without(name)
    for settings in data.written_settings():
        for used in (*settings.releases, *settings.channels):
            if now.current(used) != then.current(used):
                raise UsageError(
                    f"the settings still use the name {used}; first change it to "
                    f"{now.current(used)}, and send SIGHUP to `gitmeta serve` and `sync --watch`"
                )
    for path, used in mirrored_names(data):
        if now.current(used) != then.current(used):
            raise UsageError(
                f"a tree still mirrors {path} as {used}, and would start it anew; first give the "
                "tree another `release` or exclude that folder, and run it once"
            )
    release = data.release(name.partition("/")[0])
    names.begin(release, NameChange(action="forget", old=name, by=by))
    names.finish(data, release.name)


def _configured(data: Data, start: str) -> list[str]:
    written = data.written_settings()
    listed = {data.renames.current(name) for settings in written for name in settings.channels}
    return sorted(name for name in listed if name.startswith(start))


def _refuse_if_configured(channels: list[str]) -> None:
    if channels:
        raise UsageError(
            f"the settings still list {', '.join(channels)}; remove that first, "
            "or the next sync would bring it back"
        )

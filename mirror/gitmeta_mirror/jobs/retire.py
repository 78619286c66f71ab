"""Deleting a release or a channel. If that is cut short, doing it again finishes it."""

import contextlib
import shutil
import time
from pathlib import Path

from gitmeta_format import files
from gitmeta_format.errors import Damaged, NotFound, UsageError
from gitmeta_format.names import ChannelName, check_name
from gitmeta_mirror.data import Data
from gitmeta_mirror.jobs import upkeep
from gitmeta_mirror.jobs.rename import forget_former_name, note_in_tags
from gitmeta_mirror.repos import baseurls, pruning
from gitmeta_mirror.store.release import Channel
from gitmeta_mirror.store.renames import write_renames


def retire(data: Data, name: str) -> None:
    """Delete a release with all that was derived from it; of a former name, only the name."""
    folder = data.folder / "releases" / check_name(name, "release")
    leftovers = list(folder.parent.glob(f".retired-{name}-*"))
    if not (name in data.renames.table or folder.is_dir() or leftovers):
        raise NotFound(f"there is no release {name}")
    _refuse_if_configured([c for c in data.settings.channels if c.startswith(f"{name}/")])
    with upkeep.upkeep_lock(data):
        if name in data.renames.table:
            _retire_former_name(data, name)
            return
        if folder.is_dir():
            with files.locked(folder):
                folder.rename(folder.with_name(f".retired-{name}-{time.time_ns()}"))
        for former in data.renames.former(name):
            forget_former_name(data, former)
        write_renames(data.folder, data.renames.without(name))
        for retired in folder.parent.glob(".retired-*"):
            _remove_folder(retired)


def retire_channel(data: Data, name: ChannelName) -> None:
    """Delete a channel's history, tags and files. A release goes with its last channel."""
    release = data.release(name.release)
    channel = Channel(release, name.channel)
    if str(channel.name) in data.renames.table:
        with upkeep.upkeep_lock(data):
            _retire_former_name(data, str(channel.name))
        return
    if not (channel.ref_names() or channel.folder.is_dir() or channel.static.is_dir()):
        raise NotFound(f"there is no channel {name}")
    _refuse_if_configured([c for c in data.settings.channels if c == str(channel.name)])
    with upkeep.upkeep_lock(data):
        for former in data.renames.former(str(channel.name)):
            forget_former_name(data, former)
        note_in_tags(data, release, name.channel, None)
        _remove_channel(channel)
    in_settings = any(c.startswith(f"{release.name}/") for c in data.settings.channels)
    if not (in_settings or release.channels() or any(release.folder.glob("channels/*"))):
        retire(data, release.name)
        return
    with contextlib.suppress(Damaged):  # of another channel; the room is then freed later
        with contextlib.suppress(pruning.PackagesInUse):  # the daily prune frees them
            pruning.prune(data, release)
        with upkeep.upkeep_lock(data):
            upkeep.drop_unreachable(release)


def _retire_former_name(data: Data, name: str) -> None:
    """Refuse while the settings use the name, since their tokens would then guard nothing."""
    now, then = data.renames, data.renames.without(name)
    for settings in data.written_settings():
        for used in (*settings.releases, *settings.channels):
            if now.current(used) != then.current(used):
                raise UsageError(
                    f"the settings still use the name {used}; first change it to "
                    f"{now.current(used)}, and send SIGHUP to `gitmeta serve` and `sync --watch`"
                )
    forget_former_name(data, name)


def _remove_channel(channel: Channel) -> None:
    """The branch goes after all that is derived from it, or the rest would read as damage."""
    with channel.lock("sync"), channel.lock("static"):
        _remove_folder(channel.static)
        baseurls.clear_cache(channel)
        for ref in reversed(channel.ref_names()):
            channel.release.set_ref(ref, None)
        _remove_folder(channel.folder)
    channel.release.repair_head()


def _refuse_if_configured(channels: list[str]) -> None:
    if channels:
        raise UsageError(
            f"the settings still list {', '.join(channels)}; remove that first, "
            "or the next sync would bring it back"
        )


def _remove_folder(folder: Path) -> None:
    if folder.is_symlink():  # to another disk
        shutil.rmtree(folder.resolve(), ignore_errors=True)
        folder.unlink()
    elif folder.exists():
        shutil.rmtree(folder)

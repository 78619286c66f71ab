"""Renaming a release, or a channel within its release, while it is served."""

from gitmeta_format.errors import NotFound, UsageError
from gitmeta_format.names import check_name, parse_channel
from gitmeta_mirror.data import Data
from gitmeta_mirror.history.shapes import Lineage
from gitmeta_mirror.jobs import names
from gitmeta_mirror.store import privacy
from gitmeta_mirror.store.facts import NameChange
from gitmeta_mirror.store.release import Channel, Release
from gitmeta_mirror.store.renames import write_renames
from gitmeta_mirror.store.status import read_status


def rename(data: Data, old: str, new: str, by: str = "") -> None:
    """Rename a release or a channel.

    Both names are `RELEASE`, or both are `RELEASE/CHANNEL`. Snapshots keep their ids.
    """
    if "/" not in old + new:
        check_name(old, "release"), check_name(new, "release")
    elif parse_channel(old).release != parse_channel(new).release:
        raise UsageError("a channel can be renamed only within its release")
    if old == new:
        raise UsageError("the new name is the same as the old")
    first, second = (name.partition("/")[0] for name in (old, new))
    data.require_release(first)
    with names.alone_with(data, first, second) as data:
        names.finish(data, first)
        release = data.release(first)
        if "/" in old:
            old, new = (f"{release.name}/{parse_channel(name).channel}" for name in (old, new))
        if data.renames.current(old) != new:
            _check(data, release, old, new)
            if data.may_be_private(release.name) or ("/" not in new and data.may_be_private(new)):
                privacy.make_private(release)
            if "/" not in old:  # first, so that it is never served under a name its tokens miss
                write_renames(data.folder, data.renames.adding(old, new))
                names.move_release_folder(data, new)
        names.begin(data.release(first), NameChange(action="rename", old=old, new=new, by=by))
        names.finish(data, first)


def _check(data: Data, release: Release, old: str, new: str) -> None:
    if old in data.renames.table:
        raise UsageError(f"{old} is a former name of {data.renames.current(old)}")
    if "/" in old:
        source, target = (Channel(release, parse_channel(name).channel) for name in (old, new))
        if source.head is None:
            raise NotFound(f"there is no channel {old}")
        taken = target.exists or bool(read_status(target).attempted)
    else:
        taken = any((data.folder / "releases" / new).glob("*.git"))
    release.require_whole()
    if data.renames.current(new) != old and (taken or new in data.renames.table):
        raise UsageError(f"the name {new} is taken")


def renames_to_follow(data: Data, name: str, lineage: Lineage) -> list[tuple[str, str]]:
    """The renames of another server's release that this one has yet to make, the release's first.

    Only what began with the same snapshot as there is renamed.
    """
    firsts, table = lineage.first_snapshots, data.renames.table
    former = sorted(lineage.former_names.items())
    releases = {release.name: release for release in data.releases()} if former else {}
    found, release = [], releases.get(data.renames.current(name))
    for old, new in former:
        is_free = new == name and not release and name not in table
        if (
            is_free
            and old in releases
            and any(i in releases[old].repo.odb for i in firsts.values())
        ):
            found, release = [(old, new)], releases[old]
    channels = {c.name.channel: c for c in release.readable_channels()} if release else {}
    for old, new in former:
        was, now = (full.removeprefix(f"{name}/") for full in (old, new))
        is_free = release is not None and now not in channels and release.current_name(now) == now
        if was != old and was in channels and is_free and channels[was].first.id == firsts.get(now):
            found.append((f"{name}/{was}", f"{name}/{now}"))
            channels[now] = channels.pop(was)
    return found

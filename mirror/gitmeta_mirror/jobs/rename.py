"""Renaming a release, or a channel within its release, while it is served."""

from collections.abc import Mapping

from gitmeta_format.errors import NotFound, UsageError
from gitmeta_format.names import check_name, parse_channel
from gitmeta_mirror.data import Data
from gitmeta_mirror.jobs import names
from gitmeta_mirror.store import privacy
from gitmeta_mirror.store.facts import NameChange
from gitmeta_mirror.store.release import Channel, Release
from gitmeta_mirror.store.renames import write_renames
from gitmeta_mirror.store.status import read_status


def rename(data: Data, old: str, new: str, by: str = "") -> None:
    """Both names are `RELEASE`, or both are `RELEASE/CHANNEL`. Snapshots keep their ids."""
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
        if data.renames.current(old) == new:
            return
        _check(data, release, old, new)
        if data.may_be_private(release.name) or ("/" not in new and data.may_be_private(new)):
            privacy.make_private(release)
        names.begin(release, NameChange(action="rename", old=old, new=new, by=by))
        if "/" not in old:
            write_renames(data.folder, data.renames.adding(old, new))
        names.finish(data, release.name)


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


def renames_to_follow(data: Data, former_names: Mapping[str, str]) -> list[tuple[str, str]]:
    """The renames of one of another server's releases that this server has yet to make."""
    table = data.renames.table
    found: list[tuple[str, str]] = []
    here = {
        name for channel in data.channels() for name in (str(channel.name), channel.name.release)
    }
    for old, new in sorted(former_names.items(), key=lambda pair: "/" in pair[0]):
        earlier = {renamed: was for was, renamed in found}  # the release comes before its channels
        release, slash, _ = new.partition("/")
        local = data.renames.current(earlier.get(release, release))
        was, now = (f"{local}/{n.partition('/')[2]}" if slash else n for n in (old, new))
        if was in here and now not in here and now not in table and new not in earlier:
            found.append((old, new))
    return found

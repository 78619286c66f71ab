"""What an audit cannot know, and so must not call clean."""

from collections.abc import Collection, Iterator
from dataclasses import replace

from gitmeta_format.errors import UsageError
from gitmeta_mirror.audit.listed import Lists
from gitmeta_mirror.audit.shapes import UnknownChannel
from gitmeta_mirror.data import Data
from gitmeta_mirror.history.states import channel_names, is_stale
from gitmeta_mirror.rpm.changes import Package
from gitmeta_mirror.store.facts import is_loaded
from gitmeta_mirror.store.release import Channel, Release
from gitmeta_mirror.store.status import read_status

# These pass with the next good sync.
SYNC_TROUBLES = _NEVER, _FAILED, _STALE = (
    "it has never been synced",
    "its last sync failed",
    "its last sync is too long ago",
)


def unknown_channels(
    data: Data,
    release: Release,
    lists: Lists,
    tagged: Collection[str],
    installed: Collection[Package],
    is_now: bool,
) -> Iterator[UnknownChannel]:
    """List the channels that the audit cannot judge, each with the reason.

    A channel that is not `tagged` matters only if it shares a package name with the tag or machine.
    """

    def matters(channel: str) -> bool:
        ours = [p.name for p in installed] or (n for each in tagged for n, _ in lists.known(each))
        return channel in tagged or not {name for name, _ in lists.known(channel)}.isdisjoint(ours)

    for name in (name.channel for name in channel_names(data) if name.release == release.name):
        channel = release.channel(name)
        if is_loaded(channel):
            reason = "this server knows only what bundles have brought"
        elif not lists.has_advisories(name) and matters(name):
            reason = "upstream publishes no advisories for it"
        elif count := lists.unreadable_advisories(name):
            reason = f"{count} of its advisories cannot be parsed"
        else:
            reason = _sync_trouble(data, channel) if is_now else ""
        if reason:
            yield UnknownChannel(channel=name, reason=reason)


def _sync_trouble(data: Data, channel: Channel) -> str:
    if not channel.exists:
        return _NEVER
    status = read_status(channel)
    return _FAILED if status.error else _STALE if is_stale(data, channel.name, status) else ""


def unknown_packages(
    release: Release, lists: Lists, channels: Collection[str], installed: Collection[Package]
) -> list[str]:
    """List the installed NEVRAs whose name and architecture no channel has had.

    Raises if the whole list seems to come from another system.
    """
    known = set().union(*map(lists.known, channels))
    names, arches = ({pair[side] for pair in known} for side in (0, 1))

    def is_known(p: Package) -> bool:
        could_be_moved = p.arch == "noarch" or (p.arch in arches and (p.name, "noarch") in known)
        return (p.name, p.arch) in known or (p.name in names and could_be_moved)

    strangers = [package for package in installed if not is_known(package)]
    compiled = [p for p in installed if p.arch != "noarch" and p.name in names]
    if len(strangers) == len(installed) or (compiled and not any(map(is_known, compiled))):
        example = min(compiled or strangers, key=lambda package: package.name)
        raise UsageError(
            f"this is not the `rpm -qa` of a machine of {release.name}, which has no package "
            f"named {example.name} for the architecture {example.arch}"
        )
    return sorted(replace(package, epoch=package.epoch or "0").nevra for package in strangers)

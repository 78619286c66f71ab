"""What a tag is: a state, and the moves that led to it."""

import fnmatch
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from typing import Annotated

from pydantic import BaseModel, Field

from gitmeta_format.names import move_selector
from gitmeta_mirror.store.release import Channel, Release, Snapshot

_ChannelName = Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9._-]*$")]
_SnapshotId = Annotated[str, Field(pattern=r"^[0-9a-f]{40}$")]


class Pick(BaseModel, frozen=True):
    """A fix that a tag has ahead of the upstream snapshots that it is based on."""

    name: str  # the advisory, CVE or package, as it was asked for
    advisories: tuple[str, ...] = ()
    packages: tuple[str, ...] = ()  # NEVRAs, without what they need


class TagState(BaseModel, frozen=True):
    """A snapshot for each of a tag's channels, its holds and its picks. Empty once deleted."""

    snapshots: dict[_ChannelName, _SnapshotId] = {}
    holds: tuple[str, ...] = ()  # globs of package names
    picks: tuple[Pick, ...] = ()
    expires: datetime | None = None  # when a lock is deleted


@dataclass(frozen=True)
class Move:
    """One recorded change of a tag, with the state that it led to."""

    id: str
    tag: str
    time: datetime
    by: str
    note: str
    summary: str
    channel: str  # the one that moved; empty from the tag's first move as a whole on
    ids: Mapping[str, str]  # snapshot ids by today's channel names
    holds: tuple[str, ...]
    picks: tuple[Pick, ...]
    expires: datetime | None
    by_block: bool  # whether a block has made it
    is_last: bool = field(compare=False)
    release: Release = field(compare=False, repr=False)

    @property
    def selector(self) -> str:
        """A name for this move that is valid on every channel, and never moves."""
        return move_selector(self.id)

    @property
    def joint_selector(self) -> str:
        """The selector by which clients keep the channels together, once they have moved so."""
        return "" if self.channel else self.selector

    def on(self, channel: Channel) -> Snapshot | None:
        """The channel's snapshot, if it has one. Only a past move may name one that is gone."""
        id = self.ids.get(channel.name.channel)
        return (
            channel.snapshot(id) if id and (self.is_last or id in self.release.repo.odb) else None
        )

    @cached_property
    def snapshots(self) -> dict[str, Snapshot]:
        """The snapshots on the channels that this server has. A replica may have only some."""
        channels = (channel for channel in map(self.release.channel, self.ids) if channel.exists)
        return {c.name.channel: snapshot for c in channels if (snapshot := self.on(c))}


def is_held(name: str, holds: Collection[str]) -> bool:
    return any(fnmatch.fnmatchcase(name, glob) for glob in holds)

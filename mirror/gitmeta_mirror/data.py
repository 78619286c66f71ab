"""The server's data folder and its settings: the way in to everything else.

gitmeta.toml
releases/RELEASE/RELEASE.git        the record
releases/RELEASE/static/            derived: the static transport
releases/RELEASE/channels/CHANNEL/  derived: status, index, locks
releases/RELEASE/cache/             derived: replies
"""

import os
from dataclasses import dataclass, field
from pathlib import Path

from gitmeta_format.errors import NotFound
from gitmeta_format.names import ChannelName, check_name
from gitmeta_format.text import read_text
from gitmeta_mirror.settings import Settings, parse_settings
from gitmeta_mirror.store.release import Channel, Release

SETTINGS_FILE = "gitmeta.toml"


@dataclass(frozen=True)
class Data:
    folder: Path
    settings: Settings = field(default_factory=Settings)
    settings_file: Path | None = None

    def release(self, name: str, create: bool = False) -> Release:
        """Each call opens the repository anew. Do not share the result between threads."""
        folder = self.folder / "releases" / check_name(name, "release")
        return Release(folder, self.settings.limits.value, create)

    def channel(self, name: ChannelName) -> Channel:
        """A channel that has at least one snapshot."""
        channel = self.release(name.release).channel(name.channel)
        if channel.head is None:
            raise NotFound(f"there is no channel {name}")
        return channel

    def releases(self) -> list[Release]:
        """The releases that have a channel."""
        found = sorted(self.folder.glob("releases/[!.]*/*.git"))
        releases = (self.release(path.stem) for path in found if path.stem == path.parent.name)
        return [release for release in releases if release.channels()]

    def channels(self) -> list[Channel]:
        return [channel for release in self.releases() for channel in release.channels()]


def open_data(folder: Path, settings_file: Path | None = None) -> Data:
    """Without `settings_file`, settings come from gitmeta.toml in the folder, if it is there."""
    path = settings_file or folder / SETTINGS_FILE
    text = read_text(path) if settings_file or path.exists() else ""
    return Data(folder.absolute(), parse_settings(text, str(path), os.environ), path.absolute())

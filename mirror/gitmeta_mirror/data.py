"""The server's data folder and its settings: the way in to everything else.

gitmeta.toml
releases/RELEASE/RELEASE.git        the record
releases/RELEASE/static/            derived: the static transport
releases/RELEASE/channels/CHANNEL/  derived: status, index, locks
releases/RELEASE/cache/             derived: replies
"""

import contextlib
import os
from dataclasses import dataclass, field
from pathlib import Path

from gitmeta_format.errors import Damaged, NotFound, UsageError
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

    def release_names(self) -> list[str]:
        """Every release that has a folder, whatever state it is in."""
        return sorted(path.name for path in self.folder.glob("releases/[!.]*") if path.is_dir())

    def releases(self) -> list[Release]:
        """The releases that open and have a channel. `damage` names the others."""
        found = []
        for name in self.release_names():
            with contextlib.suppress(UsageError, Damaged):
                if (release := self.release(name)).channels():
                    found.append(release)
        return found

    def channels(self) -> list[Channel]:
        """The channels that can be read. `damage` names the others."""
        return [channel for release in self.releases() for channel in release.readable_channels()]

    def damage(self) -> dict[str, str]:
        """Why each damaged RELEASE or RELEASE/CHANNEL cannot be read. No text holds a path."""
        found: dict[str, str] = {}
        for name in self.release_names():
            try:
                channels = self.release(name).channels()
                found |= {str(c.name): damage for c in channels if (damage := c.damage)}
            except Damaged as error:
                found[name] = str(error)
            except UsageError:  # a stray folder
                continue
        return found


def open_data(folder: Path, settings_file: Path | None = None) -> Data:
    """Without `settings_file`, settings come from gitmeta.toml in the folder, if it is there."""
    path = settings_file or folder / SETTINGS_FILE
    text = read_text(path) if settings_file or path.exists() else ""
    return Data(folder.absolute(), parse_settings(text, str(path), os.environ), path.absolute())

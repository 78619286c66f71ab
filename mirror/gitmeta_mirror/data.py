"""The server's data folder and its settings: the way in to everything else.

gitmeta.toml
renames.json                        the former names of releases and channels
last-config                         the path last given as --config, for `publish` and `retire`
polls/, trees/                      derived: notes between the service, the scheduler and `tree`
releases/RELEASE/RELEASE.git        the record
releases/RELEASE/static/            derived: the static transport
releases/RELEASE/channels/CHANNEL/  derived: status, index, locks
releases/RELEASE/cache/             derived: replies
"""

import contextlib
import itertools
import os
from dataclasses import dataclass, field, replace
from pathlib import Path

from gitmeta_format import files
from gitmeta_format.errors import Damaged, NotFound, UsageError
from gitmeta_format.names import ChannelName, check_name, parse_channel
from gitmeta_format.text import read_text
from gitmeta_mirror.settings import Settings, parse_settings
from gitmeta_mirror.store.release import Channel, Release
from gitmeta_mirror.store.renames import Renames, read_renames

SETTINGS_FILE = "gitmeta.toml"
LAST_CONFIG_FILE = "last-config"


@dataclass(frozen=True)
class Data:
    folder: Path
    settings: Settings = field(default_factory=Settings)
    settings_file: Path | None = None

    @property
    def renames(self) -> Renames:
        return read_renames(self.folder)

    def reopen(self) -> "Data":
        """The same folder, with the settings as their file has them now."""
        path = self.settings_file or self.folder / SETTINGS_FILE
        # A file that is gone for a moment must not make private releases public.
        return _open(self.folder, path, required=bool(self.settings.releases))

    def current(self) -> "Data":
        """The same, with the settings of whatever has been renamed under today's names."""
        if not (renames := self.renames).table:
            return self
        releases = renames.applied_to(self.settings.releases)
        for name, table in self.settings.releases.items():
            releases[renames.current(name)] = releases[renames.current(name)].completed_by(table)
        settings = self.settings.model_copy(update={"releases": releases})
        channels = {
            name: channel.with_defaults(settings.release(name.partition("/")[0]).defaults)
            for name, channel in renames.applied_to(self.settings.channels).items()
        }
        return replace(self, settings=settings.model_copy(update={"channels": channels}))

    def written_settings(self) -> list[Settings]:
        """Read the settings with the names that their file uses, and those last given as --config.

        The latter count so that a forgotten --config cannot expose a private release.
        """
        own = self.settings_file
        found = [_read(own, required=False) if own else self.settings]
        last = Path(os.fsdecode(files.read_file(self.folder / LAST_CONFIG_FILE)))
        if last.name and last != own:
            try:
                found.append(_read(last, required=True))
            except UsageError as error:
                raise UsageError(
                    f"cannot tell which releases are private, so give --config: {error}"
                ) from None
        return found

    def current_name(self, name: ChannelName) -> ChannelName:
        return parse_channel(self.renames.current(str(name)))

    def former_names(self, name: ChannelName) -> list[ChannelName]:
        """Every other RELEASE/CHANNEL that leads to this channel."""
        renames = self.renames
        releases = [name.release, *renames.former(name.release)]
        channels = [parse_channel(each).channel for each in (str(name), *renames.former(str(name)))]
        return [ChannelName(*pair) for pair in itertools.product(releases, channels)][1:]

    def release(self, name: str, create: bool = False) -> Release:
        """Each call opens the repository anew. Do not share the result between threads."""
        renames = self.renames
        folder = self.folder / "releases" / renames.current(check_name(name, "release"))
        for former in renames.former(folder.name):
            if folder.with_name(former).exists():
                raise Damaged(
                    f"a rename is unfinished; run `gitmeta rename {former} {folder.name}`"
                )
        return Release(folder, self.settings.limits.value, create, renames)

    def channel(self, name: ChannelName) -> Channel:
        """A channel that has at least one snapshot."""
        channel = self.release(name.release).channel(name.channel)
        if channel.head is None:
            raise NotFound(f"there is no channel {name}")
        return channel

    def release_names(self) -> list[str]:
        """Every release that has a folder, whatever state it is in."""
        folders = filter(Path.is_dir, self.folder.glob("releases/[!.]*"))
        return sorted(set(map(self.renames.current, (folder.name for folder in folders))))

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
    data = _open(folder, settings_file or folder / SETTINGS_FILE, required=bool(settings_file))
    if settings_file:
        with contextlib.suppress(OSError):  # a read-only data folder can still be served
            files.write_file(folder / LAST_CONFIG_FILE, os.fsencode(settings_file.absolute()))
    return data


def _open(folder: Path, path: Path, required: bool) -> Data:
    return Data(folder.absolute(), _read(path, required), path.absolute()).current()


def _read(path: Path, required: bool) -> Settings:
    text = read_text(path) if required or path.exists() else ""
    return parse_settings(text, str(path), os.environ)

"""The server's data folder and its settings: the way in to everything else.

gitmeta.toml
last-config                         the path last given as --config
private/                            the names that private releases have had
signed-out/                         the sign-ins of browsers that have ended early
renames.json                        derived: the former names of releases and channels
locks/, polls/, trees/              derived: notes between commands, the service and the scheduler
releases/RELEASE/RELEASE.git        the record
releases/RELEASE/static/            derived: the static transport
releases/RELEASE/channels/CHANNEL/  derived: status, index, locks
releases/RELEASE/audits/            derived: each tag's audit in figures
releases/RELEASE/cache/             derived: replies, plans and parsed packages
"""

import contextlib
import itertools
import os
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from gitmeta_format import files
from gitmeta_format.errors import Damaged, GitmetaError, NotFound, UsageError
from gitmeta_format.names import ChannelName, check_name, parse_channel
from gitmeta_format.text import read_text
from gitmeta_mirror.settings import Settings, parse_settings
from gitmeta_mirror.store import privacy
from gitmeta_mirror.store.facts import require_finished, update_facts, was_private
from gitmeta_mirror.store.refs import REPAIR, copies_folder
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

    def last_config(self) -> Path | None:
        """The file last given as --config, unless that is the one in use."""
        last = _last_config(self.folder)
        return last if last != self.settings_file else None

    def written_settings(self) -> list[Settings]:
        """Read the settings with the names that their file uses, and those last given as --config.

        Whatever deletes or exports asks both, so that a forgotten --config does no harm.
        """
        own = self.settings_file
        is_readable = own and (own.is_file() or not own.exists())  # a pipe is read only once
        found = [_read(own, required=False) if own and is_readable else self.settings]
        if last := self.last_config():
            try:
                found.append(_read(last, required=True))
            except UsageError as error:
                raise UsageError(f"give --config, since the last one is needed: {error}") from None
        return found

    def every_settings(self) -> list[Settings]:
        """These settings and the written ones, all under today's names."""
        written = (Data(self.folder, each).current() for each in self.written_settings())
        return [each.settings for each in (self.current(), *written)]

    def is_private(self, name: str) -> bool:
        """Whether the release needs a login: its table has one, or it has been private."""
        if self.settings.release(name).private:
            return True
        try:
            names = check_name(name, "release"), *self.renames.former(name)  # a rename may be on
            marked = any(privacy.is_marked(self.folder, each) for each in names)
            return marked or was_private(self.release(name))
        except (UsageError, Damaged):
            return False

    def may_be_private(self, name: str) -> bool:
        """Whether these settings or the last --config make the release private.

        Ask before an export.
        """
        return self.is_private(name) or any(s.release(name).private for s in self.every_settings())

    def make_private(self, name: str) -> None:
        """Close a release that another server has private, unless its table here opens it."""
        table = self.current().settings.releases.get(name)
        if not (table and table.opens):
            with self.locked(name), contextlib.suppress(NotFound):
                privacy.make_private(self.release(name))

    def settle(self) -> None:
        """Record which releases are private, by settings that have just been read.

        Nothing else makes a release public. Data of an earlier gitmeta is taken over as well.
        """
        data = self.current()
        for name in data.release_names():
            folder, table = self.folder / "releases" / name, data.settings.releases.get(name)
            # A read-only or full disk, or damage, must not stop what is there from being served.
            with contextlib.suppress(GitmetaError, OSError):
                if table and table.private:
                    privacy.mark_folder(folder)
                if table or not copies_folder(folder / f"{name}.git").is_dir():
                    with data.locked(name, wait=False):
                        data._settle(data.release(name))

    def _settle(self, release: Release) -> None:
        if not copies_folder(release.git_dir).is_dir() and release.channels():
            update_facts(release, "Take over from files")
            release.refs.copy_all()
        if not self.is_private(release.name):
            return
        table = self.settings.releases.get(name := release.name)
        if (
            table
            and table.opens
            and not any(s.release(name).private for s in self.every_settings())
        ):
            privacy.make_public(release)
        else:
            privacy.make_private(release)

    def lock_file(self, name: str) -> Path:
        """Return the path of a release's lock.

        It lies outside the release's folder, which a rename or a retire takes away.
        """
        (self.folder / "locks").mkdir(parents=True, exist_ok=True)
        return self.folder / "locks" / name

    def require_release(self, name: str) -> None:
        """Raise unless the release has a folder, whatever state that is in."""
        if self.renames.current(check_name(name, "release")) not in self.release_names():
            raise NotFound(f"there is no release {name}")

    @contextlib.contextmanager
    def locked(self, name: str, alone: bool = False, wait: bool = True) -> Iterator["Data"]:
        """Hold a release's lock, and give the data with the names that hold meanwhile.

        A rename, a retire and a bundle's load hold it `alone`. All else that writes shares it.
        """
        while True:
            current = self.renames.current(check_name(name, "release"))
            with files.locked(self.lock_file(current), shared=not alone, wait=wait):
                if self.renames.current(name) == current:
                    yield self.current()
                    return

    @contextlib.contextmanager
    def using(self, name: str, create: bool = False, alone: bool = False) -> Iterator["Data"]:
        """Lock a release in order to write to it. That is refused while a rename is unfinished."""
        if not create:
            self.require_release(name)
        with self.locked(name, alone) as data:
            with contextlib.suppress(NotFound):
                require_finished(data.release(name))
            yield data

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
            if not any(folder.with_name(former).glob("*.git")):
                continue
            if any(folder.glob("*.git")):
                raise Damaged(
                    f"{former} is a former name of {folder.name}, and both have a repository; "
                    "move one of their two folders out of the data folder"
                )
            raise Damaged(f"`gitmeta rename {former} {folder.name}` was cut short; {REPAIR}")
        is_new = create and not any(folder.glob("*.git"))
        release = Release(folder, self.settings.limits.value, create, renames)
        if is_new:
            self._settle(release)
        return release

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
    """Open a data folder, and read its settings.

    Without `settings_file`, settings come from gitmeta.toml in the folder.

    If that is not there either, they come from the file that was last given, if it can be read.
    """
    path, last = settings_file or folder / SETTINGS_FILE, _last_config(folder)
    if not (settings_file or path.exists()) and last and os.access(last, os.R_OK):
        path = last
    data = _open(folder, path, required=bool(settings_file))
    if settings_file:
        with contextlib.suppress(OSError):  # a read-only data folder can still be served
            files.write_file(folder / LAST_CONFIG_FILE, os.fsencode(settings_file.absolute()))
    # A `sudo gitmeta status` must leave no file that the server's own user cannot change.
    if folder.is_dir() and (os.geteuid() != 0 or folder.stat().st_uid == 0):
        data.settle()
    return data


def _last_config(folder: Path) -> Path | None:
    path = files.read_file(folder / LAST_CONFIG_FILE)
    is_pipe = path.startswith((b"/dev/fd/", b"/dev/std"))
    return Path(os.fsdecode(path)) if path and not is_pipe else None


def _open(folder: Path, path: Path, required: bool) -> Data:
    return Data(folder.absolute(), _read(path, required), path.absolute()).current()


def _read(path: Path, required: bool) -> Settings:
    text = read_text(path) if required or path.exists() else ""
    return parse_settings(text, str(path), os.environ)

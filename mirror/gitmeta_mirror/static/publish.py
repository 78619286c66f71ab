"""Copying the static files to a folder that any web server can serve."""

import contextlib
import filecmp
import re
import shutil
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from gitmeta_format import files
from gitmeta_format.directory import DIRECTORY_PATH, parse_directory, render_directory
from gitmeta_format.errors import BadData, Damaged, UsageError
from gitmeta_format.names import ChannelName, is_hash, is_sha256
from gitmeta_format.static import LOOKUP_FOLDER, pointer_path
from gitmeta_mirror.data import Data
from gitmeta_mirror.progress import no_progress
from gitmeta_mirror.static import bases
from gitmeta_mirror.static.directory import listings
from gitmeta_mirror.static.shape import left_mark, shape_of
from gitmeta_mirror.static.site import update_site
from gitmeta_mirror.static.switch import switching
from gitmeta_mirror.store.release import Channel

_MANIFEST = ".gitmeta-published"  # what earlier runs wrote; nothing else is ever removed
_PACKS_AND_MOVES = ("*/packs/[!.]*", "*/at/move-*")
_ALL_FILES = (*_PACKS_AND_MOVES, "*/at/[!.]*", "*/head")


@dataclass
class Published:
    files: int = 0
    written: int = 0
    removed: int = 0
    withheld: list[str] = field(default_factory=list)  # private releases


def channels_with(data: Data, repomd: str) -> list[ChannelName]:
    """The channels that recently had the repomd.xml with this SHA-256."""
    if not is_hash(repomd):
        return []
    found = sorted(data.folder.glob(f"releases/[!.]*/static/{pointer_path('*', 'core', repomd)}"))
    # Former names are links, and are found too. Access is decided by today's name.
    names = (ChannelName(path.parents[4].name, path.parents[2].name) for path in found)
    current = dict.fromkeys(map(data.current_name, names))
    return [name for name in current if not has_left(data, name)]


def has_left(data: Data, name: ChannelName) -> bool:
    """Whether the channel's repository is no longer in its tree."""
    return left_mark(data.folder / "releases" / name.release, name.channel).exists()


def publish(data: Data, site: Path, private: bool = False) -> Published:
    """Bring `site` up to date. A reader finds every file that a pointer leads to, at any moment."""
    if not (data.folder / "releases").is_dir():
        raise UsageError(f"{data.folder} holds no release; sync one first")
    with contextlib.ExitStack() as locks:
        for name in data.release_names():
            with contextlib.suppress(UsageError):  # a stray folder
                data = locks.enter_context(data.locked(name))
        return _publish(data, site, private)


def _publish(data: Data, site: Path, private: bool) -> Published:
    withheld = set() if private else set(filter(data.may_be_private, data.release_names()))
    channels = [channel for channel in data.channels() if channel.name.release not in withheld]
    channels = [channel for channel in channels if not has_left(data, channel.name)]
    damaged = {k: why for k, why in data.damage().items() if k.partition("/")[0] not in withheld}
    for channel in channels:
        make_missing(data, channel)
    site.mkdir(parents=True, exist_ok=True)
    with files.locked(site), contextlib.ExitStack() as no_moves:
        for release in {channel.name.release: channel.release for channel in channels}.values():
            no_moves.enter_context(switching(release, shared=True))
        writer = _SiteCopier(data, site)
        # A tag leads to its move's pointer on every channel, so those go first.
        for patterns in (_PACKS_AND_MOVES, _ALL_FILES):
            for channel in channels:
                writer.copy(channel, patterns)
        writer.write_lookups()
        if channels or damaged:
            writer.write_directory(channels, spared=damaged)
        removed = writer.remove_the_rest(spared=damaged)
    if damaged:
        causes = "; ".join(damaged.values())
        raise Damaged(f"the published files of {', '.join(damaged)} stay as they were: {causes}")
    return Published(len(writer.wanted), writer.written, removed, sorted(withheld))


class _SiteCopier:
    """Copies files into a site. Each is noted in the manifest first, so a crash strands none."""

    def __init__(self, data: Data, site: Path) -> None:
        self.wanted: set[str] = set()
        self.written = 0
        self._data = data
        self._site = site
        self._noted = set(files.read_file(site / _MANIFEST).decode().splitlines())
        self._states: dict[str, dict[ChannelName, None]] = defaultdict(dict)  # by SHA-256

    def copy(self, channel: Channel, patterns: tuple[str, ...]) -> None:
        """Copy a channel's files under its name and under each that it had before."""
        names = [channel.name, *self._data.former_names(channel.name)]
        with locked_files(channel, patterns) as found:
            sources = {
                f"git/{name.release}.git/static/{name.channel}/{path}": source
                for path, source in found.items()
                for name in names
            }
            self._want(sources)
            self.written += sum(copy_file(path, self._site / to) for to, path in sources.items())
        for path in found.values():
            if path.parent.name == "at" and is_sha256(path.name):
                self._states[path.name][channel.name] = None

    def write_lookups(self) -> None:
        lookups = {f"{LOOKUP_FOLDER}/{state}": [*names] for state, names in self._states.items()}
        self._want(lookups)
        for path, names in lookups.items():
            files.write_file(self._site / path, f"{names[0]}\n".encode())

    def write_directory(self, channels: list[Channel], spared: Collection[str]) -> None:
        """List the states that a lookup file cannot tell apart. `spared` keep their old entries."""
        self._want([DIRECTORY_PATH])
        shared = {state: names for state, names in self._states.items() if len(names) > 1}
        listed = (
            listing._replace(states=[state for state in shared if channel.name in shared[state]])
            for channel, listing in zip(channels, listings(self._data, channels), strict=True)
        )
        path, kept = self._site / DIRECTORY_PATH, []
        with contextlib.suppress(BadData):
            earlier = parse_directory(files.read_file(path))
            kept = [each for each in earlier if self._names(each.names[0]).intersection(spared)]
        files.write_file(path, render_directory([*listed, *kept]))

    def remove_the_rest(self, spared: Collection[str]) -> int:
        """`spared` names releases and channels whose files stay. Return how many files went."""
        owners = {name: self._owner(name) for name in self._noted - self.wanted}
        stale = {name for name, owner in owners.items() if owner.isdisjoint(spared)}
        removed = sum(remove_file(self._site, name) for name in stale)
        self._note(self._noted - stale)
        return removed

    def _owner(self, name: str) -> set[str]:
        """Return the RELEASE and the RELEASE/CHANNEL that a file of the site belongs to."""
        if match := re.match(r"git/([^/]+)\.git/static/([^/]+)/", name):
            channel = "/".join(match.groups())
        else:
            channel = files.read_file(self._site / name).decode(errors="replace").strip()
        return self._names(channel)

    def _names(self, channel: str) -> set[str]:
        channel = self._data.renames.current(channel)
        return {channel, channel.partition("/")[0]}

    def _want(self, names: Iterable[str]) -> None:
        self.wanted.update(names)
        if not self.wanted <= self._noted:
            self._note(self._noted | self.wanted)

    def _note(self, names: set[str]) -> None:
        self._noted = names
        files.write_file(self._site / _MANIFEST, "".join(f"{n}\n" for n in sorted(names)).encode())


def make_missing(data: Data, channel: Channel) -> None:
    """Static files are derived and may have been deleted, which must not carry over to a copy."""
    if not shape_of(channel).lean and bases.current_base(channel) is None:
        with files.locked(data.folder / "upkeep.lock"):
            bases.make_base(channel, no_progress)
    update_site(data, channel)


@contextlib.contextmanager
def locked_files(
    channel: Channel, patterns: tuple[str, ...] = _ALL_FILES
) -> Iterator[dict[str, Path]]:
    """Give a channel's static files by their path in its folder, in the order to copy them."""
    root = channel.release.static / channel.name.channel
    with channel.lock("static"):
        paths = [path for pattern in patterns for path in sorted(root.glob(pattern))]
        yield {str(path.relative_to(root)): path for path in paths}


def copy_file(source: Path, target: Path) -> bool:
    """Replace `target` in one step, unless it is equal already. Return whether it was replaced."""
    # Two versions of a pointer can share size and mtime; two versions of a pack do not exist.
    if target.exists() and filecmp.cmp(source, target, shallow=source.parent.name == "packs"):
        return False
    with files.temporary(target.parent) as draft:
        shutil.copy2(source, draft)
        draft.replace(target)
    return True


def remove_file(site: Path, name: str) -> bool:
    """Remove a file that lies inside `site`, and the folders that this leaves empty."""
    path = site / name
    if not (path.resolve().is_relative_to(site.resolve()) and path.is_file()):
        return False
    path.unlink()
    with contextlib.suppress(OSError):  # stops at the first folder that is not empty
        for folder in Path(name).parents[:-1]:
            (site / folder).rmdir()
    return True

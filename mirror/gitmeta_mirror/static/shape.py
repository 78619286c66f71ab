"""How much the static files of a channel offer: everything, or little enough for any mirror."""

from dataclasses import dataclass
from pathlib import Path

from gitmeta_format import files
from gitmeta_format.tree import VIEWS
from gitmeta_mirror.data import Data
from gitmeta_mirror.store.facts import is_loaded
from gitmeta_mirror.store.release import Channel

LEAN_WINDOW = 16  # snapshots that keep their deltas and pointers


@dataclass(frozen=True)
class SiteShape:
    lean: bool
    views: tuple[str, ...]


def make_lean(channel: Channel) -> None:
    """From its next sync on, give the channel only the files that go beside its own repodata.

    Its clients start from dnf's own download and are never ahead of the repodata beside the
    packs. So it has no base, no deltas back and no `full` view, and its packs together weigh no
    more than the repodata.
    """
    files.write_file(channel.folder / "lean", b"")


def shape_of(channel: Channel) -> SiteShape:
    lean = (channel.folder / "lean").exists()
    return SiteShape(lean, VIEWS[:2] if lean else VIEWS)


def has_packs(channel: Channel) -> bool:
    """Whether the channel's syncs make packs, which they do not under --no-static."""
    return (channel.release.static / channel.name.channel / VIEWS[0] / "packs").is_dir()


def offers_packages(data: Data, channel: Channel) -> bool:
    """Whether clients should get the channel's RPMs from this server."""
    settings = data.settings.channel_or_defaults(channel.name)
    return settings.keep_packages or is_loaded(channel)


def left_mark(release_folder: Path, channel: str) -> Path:
    """Name the file that says a channel's repository has left its tree. A sync removes it."""
    return release_folder / "channels" / channel / "left"

"""How much the static files of a channel offer: everything, or little enough for any mirror."""

from dataclasses import dataclass

from gitmeta_format import files
from gitmeta_format.tree import VIEWS
from gitmeta_mirror.store.release import Channel

LEAN_WINDOW = 16  # snapshots that keep their steps and pointers


@dataclass(frozen=True)
class Shape:
    lean: bool
    views: tuple[str, ...]


def make_lean(channel: Channel) -> None:
    """From its next sync on, give the channel only the files that go beside its own repodata.

    Its clients start from dnf's own download and are never ahead of the repodata beside the
    packs. So it has no base, no steps back and no `full` view, and its packs together weigh no
    more than the repodata.
    """
    files.write_file(channel.folder / "lean", b"")


def shape_of(channel: Channel) -> Shape:
    lean = (channel.folder / "lean").exists()
    return Shape(lean, VIEWS[:2] if lean else VIEWS)

"""Remembering that a release has been private, so that missing settings cannot open it.

The release's facts say so in git. Two empty files say so too: releases/RELEASE/private, for nginx
and for a repository that does not open, and private/NAME, for a name that such a release has had.
"""

import contextlib
from pathlib import Path

from gitmeta_format import files
from gitmeta_mirror.store.facts import update_facts
from gitmeta_mirror.store.release import Release

# nginx serves a release's static files itself while its folder has the first and not the second.
# One would not do, since a worker that has yet to reload the settings puts the first one back.
PUBLIC_MARK, PRIVATE_MARK = "public", "private"


def is_marked(data_folder: Path, name: str) -> bool:
    return any(path.exists() for path in _marks(data_folder, name))


def mark_name(data_folder: Path, name: str) -> None:
    """Mark a name, so that the next release to take it starts private."""
    files.write_file(_marks(data_folder, name)[1], b"")


def mark_folder(folder: Path) -> None:
    files.remove(folder / PUBLIC_MARK)
    with contextlib.suppress(OSError):  # on a full disk, removing the other has to do
        (folder / PRIVATE_MARK).touch()


def make_private(release: Release) -> None:
    mark_folder(release.folder)
    update_facts(release, "Make private", private=True)
    files.remove(_marks(release.folder.parents[1], release.name)[1])


def make_public(release: Release) -> None:
    update_facts(release, "Make public", private=False)
    for path in _marks(release.folder.parents[1], release.name):
        files.remove(path)


def _marks(data_folder: Path, name: str) -> tuple[Path, Path]:
    return data_folder / "releases" / name / PRIVATE_MARK, data_folder / "private" / name

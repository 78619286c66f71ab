"""What the last run saw of a tree. Losing it costs one slow run, and changes no name."""

import contextlib
import hashlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from pydantic import TypeAdapter, ValidationError

from gitmeta_format import files
from gitmeta_format.names import ChannelName
from gitmeta_mirror.data import Data


class TreeNote(NamedTuple):
    name: ChannelName
    fingerprint: str = ""  # of the repodata that was last synced; a twin has none
    stamp: str = ""  # of the files that were last published
    confirmed: float = 0  # when the channel's status was last told that it is current


_NOTES = TypeAdapter(dict[str, TreeNote])


def mirrored_names(data: Data) -> Iterator[tuple[str, str]]:
    """The path and the RELEASE/CHANNEL of each repository that a tree had at its last run."""
    for path in data.folder.glob("trees/*.json"):
        yield from ((where, str(note.name)) for where, note in _read(path).items())


def _read(path: Path) -> dict[str, TreeNote]:
    try:
        return _NOTES.validate_json(files.read_file(path))
    except ValidationError:
        return {}


@contextlib.contextmanager
def open_notes(data: Data, root: str) -> Iterator[dict[str, TreeNote]]:
    """Lock the tree, and give its notes by repository path. Changes are saved at the end."""
    path = data.folder / "trees" / f"{hashlib.sha256(os.fsencode(root)).hexdigest()[:16]}.json"
    path.parent.mkdir(parents=True, exist_ok=True)
    with files.locked(path.with_suffix(".lock")):
        saved = _read(path)
        notes = dict(saved)
        try:
            yield notes
        finally:
            if notes != saved:
                files.write_file(path, _NOTES.dump_json(notes))

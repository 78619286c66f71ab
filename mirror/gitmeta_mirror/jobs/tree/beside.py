"""The files that gitmeta keeps beside a repository's repodata/.

    gitmeta.txt                             the discovery file
    gitmeta.d/RELEASE/static/CHANNEL/...    the static files

They lie inside the repository so that they go wherever it is copied, and share its access rules.
"""

import os
import re
from pathlib import Path

from gitmeta_format import files
from gitmeta_format.discovery import DISCOVERY_BYTES, DISCOVERY_FILE, render_discovery
from gitmeta_format.errors import UsageError
from gitmeta_format.names import ChannelName
from gitmeta_format.tree import VIEWS
from gitmeta_mirror.data import Data
from gitmeta_mirror.static.publish import copy_file, locked_files, make_missing, remove_file
from gitmeta_mirror.static.switch import switching

STATIC_FOLDER = "gitmeta.d"


def check_names_are_free(folder: Path) -> None:
    """Refuse a repository in which upstream uses gitmeta's names for something else."""
    discovery, static = folder / DISCOVERY_FILE, folder / STATIC_FOLDER
    if discovery.exists() and not _is_discovery_file(discovery):
        raise UsageError(f"{DISCOVERY_FILE} is there already, and gitmeta did not write it")
    if static.is_symlink() or any(path.is_symlink() for path in static.rglob("*")):
        raise UsageError(f"{STATIC_FOLDER} is or holds a symbolic link, which may lead anywhere")


def publish_beside(data: Data, name: ChannelName, folder: Path) -> None:
    """Copy packs, then pointers, then the discovery file. Unchanged files are left untouched.

    The files keep the name that the path gave them, also if the channel has been renamed.
    """
    channel, prefix = data.channel(name), f"{STATIC_FOLDER}/{name.release}/static/{name.channel}"
    make_missing(data, channel)
    with switching(channel.release, shared=True), locked_files(channel) as sources:
        for path, source in sources.items():
            copy_file(source, folder / prefix / path)
    _write_discovery(folder, folder, name)
    _remove_static(folder, keep={f"{prefix}/{path}" for path in sources})


def point_to_twin(folder: Path, original: Path, name: ChannelName) -> None:
    """Lead this repository's clients to the static files of the one that it links to."""
    _write_discovery(folder, original, name)
    _remove_static(folder, keep=set())


def withdraw(folder: Path) -> None:
    if _is_discovery_file(folder / DISCOVERY_FILE):
        files.remove(folder / DISCOVERY_FILE)
    _remove_static(folder, keep=set())


def stamp(data: Data, name: ChannelName, folder: str) -> str:
    """Return a value that changes when a published file or its source is added or removed."""
    source = f"{data.folder}/releases/{name.release}/static/{name.channel}"
    target = f"{folder}/{STATIC_FOLDER}/{name.release}/static/{name.channel}"
    paths = [f"{folder}/{DISCOVERY_FILE}", f"{source}/{VIEWS[0]}/at"]
    paths += [f"{target}/{view}/{part}" for view in VIEWS[:2] for part in ("", "at", "packs")]
    return " ".join(map(_change_time, paths))


def _change_time(path: str) -> str:
    try:
        return str(os.stat(path).st_ctime_ns)
    except OSError:
        return "-"


def _write_discovery(folder: Path, holder: Path, name: ChannelName) -> None:
    path = os.path.relpath(holder / STATIC_FOLDER / name.release, folder)
    files.write_file(folder / DISCOVERY_FILE, render_discovery(path, name.channel))


def _is_discovery_file(path: Path) -> bool:
    is_small = path.is_file() and path.stat().st_size <= DISCOVERY_BYTES
    return is_small and bool(re.match(rb"gitmeta [0-9]+\n", path.read_bytes()))


def _remove_static(folder: Path, keep: set[str]) -> None:
    for path in list(folder.glob(f"{STATIC_FOLDER}/*/static/**/*")):
        name = str(path.relative_to(folder))
        if name not in keep and path.resolve() == folder.resolve() / name:
            remove_file(folder, name)

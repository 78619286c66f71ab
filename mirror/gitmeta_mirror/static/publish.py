"""Copying the static files to a folder that any web server can serve."""

import contextlib
import filecmp
import shutil
from dataclasses import dataclass
from pathlib import Path

from gitmeta_format import files
from gitmeta_format.errors import UsageError
from gitmeta_format.names import ChannelName, is_hash
from gitmeta_format.static import LOOKUP_FOLDER, pointer_path
from gitmeta_mirror.data import Data
from gitmeta_mirror.store.release import Channel

_MANIFEST = ".gitmeta-published"  # what earlier runs wrote; nothing else is ever removed


@dataclass
class Published:
    files: int = 0
    written: int = 0
    removed: int = 0


def channels_with(data: Data, repomd: str) -> list[ChannelName]:
    """The channels that recently had the repomd.xml with this SHA-256."""
    if not is_hash(repomd):
        return []
    found = sorted(data.folder.glob(f"releases/[!.]*/static/{pointer_path('*', 'core', repomd)}"))
    return [ChannelName(path.parents[4].name, path.parents[2].name) for path in found]


def publish(data: Data, site: Path, private: bool = False) -> Published:
    """Bring `site` up to date. A reader finds every file that a pointer leads to, at any moment."""
    channels = [
        channel
        for channel in data.channels()
        if private or not data.settings.release(channel.name.release).private
    ]
    if not (data.folder / "releases").is_dir():
        raise UsageError(f"{data.folder} holds no release; sync one first")
    site.mkdir(parents=True, exist_ok=True)
    with files.locked(site):
        manifest, result = site / _MANIFEST, Published()
        before = set(files.read_file(manifest).decode().splitlines())
        now: set[str] = set()
        lookups: dict[str, ChannelName] = {}
        for channel in channels:
            with channel.lock("static"):
                sources = _sources(channel)
                now |= sources.keys()
                _note(manifest, before | now)  # first, so that a crash strands no file
                result.written += sum(_copy(path, site / name) for name, path in sources.items())
            for path in sources.values():
                if path.parent.name == "at" and len(path.name) == 64 and is_hash(path.name):
                    lookups.setdefault(f"{LOOKUP_FOLDER}/{path.name}", channel.name)
        now |= lookups.keys()
        _note(manifest, before | now)
        for name, channel_name in lookups.items():
            files.write_file(site / name, f"{channel_name}\n".encode())
        for name in before - now:
            result.removed += _remove(site, name)
        _note(manifest, now)
    result.files = len(now)
    return result


def _sources(channel: Channel) -> dict[str, Path]:
    """The channel's files by their path in the site: packs, then pointers, then heads."""
    root = channel.release.static
    return {
        f"git/{channel.name.release}.git/static/{path.relative_to(root)}": path
        for pattern in ("*/packs/[!.]*", "*/at/[!.]*", "*/head")
        for path in sorted((root / channel.name.channel).glob(pattern))
    }


def _note(manifest: Path, names: set[str]) -> None:
    files.write_file(manifest, "".join(f"{name}\n" for name in sorted(names)).encode())


def _copy(source: Path, target: Path) -> bool:
    # Two versions of a pointer can share size and mtime; two versions of a pack do not exist.
    if target.exists() and filecmp.cmp(source, target, shallow=source.parent.name == "packs"):
        return False
    with files.temporary(target.parent) as draft:
        shutil.copy2(source, draft)
        draft.replace(target)
    return True


def _remove(site: Path, name: str) -> bool:
    path = site / name
    if not (path.resolve().is_relative_to(site.resolve()) and path.is_file()):
        return False
    path.unlink()
    with contextlib.suppress(OSError):  # stops at the first folder that is not empty
        for folder in Path(name).parents[:-1]:
            (site / folder).rmdir()
    return True

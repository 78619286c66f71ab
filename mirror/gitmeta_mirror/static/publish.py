"""Copying the static files to a folder that any web server can serve."""

import contextlib
import filecmp
import os
import re
import shutil
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from gitmeta_format import files
from gitmeta_format.errors import Damaged, UsageError
from gitmeta_format.names import ChannelName, is_hash
from gitmeta_format.static import LOOKUP_FOLDER, pointer_path
from gitmeta_format.text import read_text
from gitmeta_mirror.data import Data
from gitmeta_mirror.progress import no_progress
from gitmeta_mirror.settings import parse_settings
from gitmeta_mirror.static import bases
from gitmeta_mirror.static.shape import shape_of
from gitmeta_mirror.static.site import update_site
from gitmeta_mirror.store.release import Channel

_MANIFEST = ".gitmeta-published"  # what earlier runs wrote; nothing else is ever removed
_LAST_CONFIG = "last-config"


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
    return [ChannelName(path.parents[4].name, path.parents[2].name) for path in found]


def publish(data: Data, site: Path, private: bool = False) -> Published:
    """Bring `site` up to date. A reader finds every file that a pointer leads to, at any moment."""
    if not (data.folder / "releases").is_dir():
        raise UsageError(f"{data.folder} holds no release; sync one first")
    withheld = set() if private else _private_releases(data)
    channels = [channel for channel in data.channels() if channel.name.release not in withheld]
    damaged = {k: why for k, why in data.damage().items() if k.partition("/")[0] not in withheld}
    site.mkdir(parents=True, exist_ok=True)
    with files.locked(site):
        manifest, result = site / _MANIFEST, Published(withheld=sorted(withheld))
        before = set(files.read_file(manifest).decode().splitlines())
        now: set[str] = set()
        lookups: dict[str, ChannelName] = {}
        for channel in channels:
            with complete_files(data, channel) as found:
                prefix = f"git/{channel.name.release}.git/static"
                sources = {f"{prefix}/{name}": path for name, path in found.items()}
                now |= sources.keys()
                _note(manifest, before | now)  # first, so that a crash strands no file
                result.written += sum(copy_file(path, site / to) for to, path in sources.items())
            for path in sources.values():
                if path.parent.name == "at" and len(path.name) == 64 and is_hash(path.name):
                    lookups.setdefault(f"{LOOKUP_FOLDER}/{path.name}", channel.name)
        now |= lookups.keys()
        _note(manifest, before | now)
        for name, channel_name in lookups.items():
            files.write_file(site / name, f"{channel_name}\n".encode())
        now |= {name for name in before - now if _belongs_to(site, name, damaged)}
        for name in before - now:
            result.removed += remove_file(site, name)
        _note(manifest, now)
    if damaged:
        causes = "; ".join(damaged.values())
        raise Damaged(f"the published files of {', '.join(damaged)} stay as they were: {causes}")
    result.files = len(now)
    return result


def _private_releases(data: Data) -> set[str]:
    """A forgotten --config must not publish a private release, so the last one counts too."""
    known = [data.settings]
    last = Path(os.fsdecode(files.read_file(data.folder / _LAST_CONFIG)))
    if last.name and last != data.settings_file:
        try:
            known.append(parse_settings(read_text(last), str(last)))
        except UsageError as error:
            raise UsageError(
                f"cannot tell which releases are private, so give --config: {error}"
            ) from None
    return {name for name in data.release_names() if any(s.release(name).private for s in known)}


@contextlib.contextmanager
def complete_files(data: Data, channel: Channel) -> Iterator[dict[str, Path]]:
    """Lock a channel's static files, and give them by name: packs, then pointers, then heads.

    They are derived and may have been deleted, so whatever is missing is made first.
    """
    if not shape_of(channel).lean and bases.current_base(channel) is None:
        with files.locked(data.folder / "upkeep.lock"):
            bases.make_base(channel, no_progress)
    update_site(data, channel)
    root = channel.release.static
    with channel.lock("static"):
        yield {
            str(path.relative_to(root)): path
            for pattern in ("*/packs/[!.]*", "*/at/[!.]*", "*/head")
            for path in sorted((root / channel.name.channel).glob(pattern))
        }


def _belongs_to(site: Path, name: str, owners: Collection[str]) -> bool:
    """Whether a file of the site is part of one of these, each a RELEASE or RELEASE/CHANNEL."""
    if match := re.match(r"git/([^/]+)\.git/static/([^/]+)/", name):
        channel = "/".join(match.groups())
    else:
        channel = files.read_file(site / name).decode(errors="replace").strip()
    return channel in owners or channel.partition("/")[0] in owners


def _note(manifest: Path, names: set[str]) -> None:
    files.write_file(manifest, "".join(f"{name}\n" for name in sorted(names)).encode())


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

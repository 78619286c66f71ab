"""What this server has done to a release as a whole, kept in git so that a backup has it.

Each change is a commit with facts.json. The ref stays on this server: replicas and bundles get
none of it. Its name is one that the documented backup command has always matched.
"""

import contextlib
from datetime import UTC, datetime
from typing import Literal

import pygit2
from pydantic import BaseModel, ValidationError

from gitmeta_format import files
from gitmeta_format.errors import Damaged
from gitmeta_mirror.store.refs import REPAIR
from gitmeta_mirror.store.release import Channel, Release

FACTS_REF = "refs/server-moves/release"

_FILE = "facts.json"
_OLDER_LOADED_MARK = "loaded"  # a file that the second release put in a channel's folder


class NameChange(BaseModel, frozen=True):
    """A rename, a retired channel or an ended former name. Names are RELEASE[/CHANNEL]."""

    action: Literal["rename", "retire", "forget"]
    old: str
    new: str = ""
    by: str = ""

    def __str__(self) -> str:
        return f"rename {self.old} {self.new}" if self.new else f"retire {self.old}"


class Facts(BaseModel, frozen=True):
    private: bool = False
    loaded: tuple[str, ...] = ()  # the channels whose RPMs came in bundles
    former_names: dict[str, str] = {}  # the release's part of the table of renames
    unfinished: NameChange | None = None  # it has begun, and must end before any other change


def read_facts(release: Release) -> Facts:
    return _read(release, release.refs.read(FACTS_REF))


def was_private(release: Release) -> bool:
    """Whether the facts call the release private. Facts that cannot be read count as yes."""
    with contextlib.suppress(Damaged):
        return read_facts(release).private
    with contextlib.suppress(Damaged):
        copy = release.refs.copy_of(FACTS_REF)
        return _read(release, copy).private if copy else (release.git_dir / FACTS_REF).exists()
    return True


def _read(release: Release, tip: str | None) -> Facts:
    try:
        text = release.commit(tip).tree[_FILE].read_raw() if tip else b"{}"
        return Facts.model_validate_json(text)
    except (KeyError, OSError, pygit2.GitError, ValidationError):
        raise Damaged(f"{FACTS_REF} of {release.name} cannot be read; {REPAIR}") from None


def require_finished(release: Release) -> None:
    if change := read_facts(release).unfinished:
        raise Damaged(f"`gitmeta {change}` was cut short; {REPAIR}")


def update_facts(release: Release, summary: str, **changes: object) -> None:
    """Change some fields. The first commit also takes over what earlier releases kept in files."""
    with release.writing(), files.locked(release.folder / "facts.lock"):
        tip, stored = release.refs.read(FACTS_REF), read_facts(release)
        facts = stored.model_copy(update=changes if tip else _kept_in_files(release) | changes)
        if facts != stored:
            text = facts.model_dump_json(indent=1, exclude_defaults=True) + "\n"
            tree = release.write_tree({_FILE: release.write_blob(text.encode())}, {})
            id = release.write_commit(tree, tip, f"{summary}\n", datetime.now(UTC))
            release.refs.write(FACTS_REF, id)


def is_loaded(channel: Channel) -> bool:
    """Whether the channel's RPMs came in bundles, so that no upstream has them for clients."""
    if (channel.folder / _OLDER_LOADED_MARK).exists():
        return True
    return channel.name.channel in read_facts(channel.release).loaded


def _kept_in_files(release: Release) -> dict[str, object]:
    marks = release.folder.glob(f"channels/*/{_OLDER_LOADED_MARK}")
    loaded = tuple(sorted(mark.parent.name for mark in marks))
    return {"loaded": loaded, "former_names": release.renames.leading_to(release.name)}

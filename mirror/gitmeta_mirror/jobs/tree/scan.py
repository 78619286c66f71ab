"""Finding the repositories of a tree, and telling whether each is changed and whole.

A run with nothing new does no more than this, so it keeps to plain strings and `os`.
"""

import contextlib
import hashlib
import os
import time
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath
from urllib.parse import unquote

from gitmeta_format import files
from gitmeta_format.checksum import Digest
from gitmeta_format.errors import BadData
from gitmeta_format.limits import Limits
from gitmeta_format.repomd import DNF_TYPES, REPOMD_PATH, SIGNATURE_PATH, Record, parse_repomd
from gitmeta_mirror.jobs.tree.beside import STATIC_FOLDER
from gitmeta_mirror.settings import TreeSettings

_LONGEST_COPY_SECONDS = 6 * 3600  # a repository that stays incomplete for longer is broken


@dataclass(frozen=True)
class Repository:
    path: str  # from the top of the tree, which is "."
    folder: str
    twin_of: str | None = None  # the path of the repository whose repomd.xml this one links to


class Scan:
    """One walk through a tree. It follows no symbolic link, so it stays inside the tree."""

    def __init__(self, tree: TreeSettings, data_folder: Path) -> None:
        self.root = os.path.abspath(tree.path)
        self.unreadable: dict[str, OSError] = {}
        self._tree = tree
        self._real_root = os.path.realpath(self.root)
        self._data_path = os.path.relpath(data_folder.resolve(), self._real_root)
        self._found: list[str] = []
        self._links: dict[str, str] = {}  # the path of a link to a folder: the path of that folder
        self._walk(".")

    def repositories(self) -> list[Repository]:
        """Return the chosen repositories. Twins come after those that they link to."""
        originals: dict[str, str] = {}
        result = []
        real = {path: self._real_repomd(path) for path in self._found if self.includes(path)}
        for path in sorted(real, key=lambda path: (real[path] != self._repomd(path), path)):
            original = originals.setdefault(real[path], path)
            twin_of = None if original == path else original
            result.append(Repository(path, self.folder(path), twin_of))
        return result

    def folder(self, path: str) -> str:
        return self.root if path == "." else os.path.join(self.root, path)

    def includes(self, path: str) -> bool:
        """Whether an include glob matches the repository, by its own path or through a link."""
        if not self._tree.include:
            return True
        aliases = [
            link + path.removeprefix(target)
            for link, target in self._links.items()
            if f"{path}/".startswith(f"{target}/")
        ]
        return any(_matches(name, self._tree.include) for name in (path, *aliases))

    def has_left(self, path: str) -> bool:
        """Whether a repository that was not found is gone or excluded, not just out of sight."""
        hidden = any(PurePosixPath(path).is_relative_to(folder) for folder in self.unreadable)
        return self.includes(path) and not hidden

    def is_real_folder(self, path: str) -> bool:
        """Whether the path still leads to a folder without passing a symbolic link."""
        folder = os.path.normpath(os.path.join(self._real_root, path))
        return os.path.realpath(folder) == folder and os.path.isdir(folder)

    def _walk(self, path: str) -> None:
        try:
            with os.scandir(self.folder(path)) as listing:
                entries = [entry for entry in listing if not entry.is_file(follow_symlinks=False)]
            for entry in entries:
                with contextlib.suppress(FileNotFoundError):
                    self._enter(path, entry)
        except (FileNotFoundError, NotADirectoryError):
            pass  # rsync removed it meanwhile
        except OSError as error:
            self.unreadable[path] = error

    def _enter(self, parent: str, entry: os.DirEntry[str]) -> None:
        # Folders with a leading dot are the drafts of rsync and createrepo, or snapshots.
        if entry.name.startswith(".") or entry.name in (STATIC_FOLDER, "lost+found"):
            return
        path = entry.name if parent == "." else f"{parent}/{entry.name}"
        if entry.name == "repodata":
            if os.path.isdir(entry) and os.listdir(entry):
                self._found.append(parent)
        elif entry.is_symlink():
            if self._tree.include and os.path.isdir(entry):
                self._links[path] = os.path.relpath(os.path.realpath(entry), self._real_root)
        elif entry.is_dir() and path != self._data_path and not _matches(path, self._tree.exclude):
            self._walk(path)

    def _repomd(self, path: str) -> str:
        return os.path.normpath(f"{self._real_root}/{path}/{REPOMD_PATH}")

    def _real_repomd(self, path: str) -> str:
        repomd = self._repomd(path)
        is_linked = os.path.islink(repomd) or os.path.islink(os.path.dirname(repomd))
        return os.path.realpath(repomd) if is_linked else repomd


def _matches(path: str, globs: Iterable[str]) -> bool:
    """As in rsync, a glob covers all below the folder it matches, and one with no / any name."""
    for glob in globs:
        subject, pattern = f"/{path}/", glob.removeprefix("./").rstrip("/")
        if "/" in pattern:
            if fnmatchcase(subject, f"/{pattern.lstrip('/')}/*"):
                return True
        elif any(fnmatchcase(name, pattern) for name in path.split("/")):
            return True
    return False


def fingerprint(folder: str, limits: Limits) -> str:
    """Return a hash that changes with repomd.xml, its signature, or the files beside them."""
    names = sorted(name for name in os.listdir(f"{folder}/repodata") if not name.startswith("."))
    digest = hashlib.sha256(os.fsencode("/".join(names)))
    for path in (REPOMD_PATH, SIGNATURE_PATH):
        if os.path.basename(path) in names:
            digest.update(_read_start(f"{folder}/{path}", limits))
    return digest.hexdigest()


def still_arriving(folder: str, stored_types: Collection[str], limits: Limits) -> str | None:
    """Say what a half-copied repository lacks. Return None if it is whole, or broken for good.

    A file that dnf does not need is waited for only if the last snapshot had one of its type,
    since some repositories list files that they never have.
    """
    repomd = Path(folder, REPOMD_PATH)
    newest_part = repomd if repomd.exists() else repomd.parent
    if time.time() - newest_part.stat().st_ctime > _LONGEST_COPY_SECONDS:
        return None
    if not repomd.exists():
        return "repomd.xml has not arrived"
    raw = _read_start(str(repomd), limits)
    try:
        records = parse_repomd(raw).stored
    except BadData:
        is_cut_short = b"<?xml".startswith(raw[:5]) and b"</repomd>" not in raw
        return "repomd.xml is incomplete" if is_cut_short else None
    for type, record in records.items():
        path = Path(folder, unquote(record.href))
        if not path.exists():
            if type in DNF_TYPES or type in stored_types:
                return f"{type} has not arrived"
        elif _is_another_file(path, record):
            return f"{type} is incomplete, or not yet the one that repomd.xml lists"
    return None


def _is_another_file(path: Path, record: Record) -> bool:
    """dnf ignores a wrong size, so a size that differs is only the reason to hash the file."""
    if not path.is_file() or path.stat().st_size == record.size:
        return False
    digest = Digest(record.checksum.kind)
    for _ in digest.watch(files.read_chunks(path)):
        pass
    return digest.checksum != record.checksum


def _read_start(path: str, limits: Limits) -> bytes:
    """Read a small file. rsync also copies pipes, on which `open` would wait for ever."""
    if not os.path.isfile(path):
        return b""
    with open(path, "rb") as file:
        return file.read(min(os.path.getsize(path), limits.repomd_bytes))

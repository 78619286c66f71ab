"""A repository's refs, read so that a lost one is never taken for one that did not exist.

Git forgets a ref without a trace when its file or the end of packed-refs is lost. So each ref that
nothing else could make again has a copy, a plain file under copies/ that git never touches.
"""

import contextlib
import os
import re
from collections.abc import Iterator
from pathlib import Path

import pygit2

from gitmeta_format import files
from gitmeta_format.errors import Damaged, GitmetaError

REPAIR = "run `gitmeta check --repair`"
INCOMING = "refs/incoming/"  # where a replica fetches its primary's refs to; never served

_COPIED = re.compile(r"refs/(?:heads|curated|[a-z-]*moves)/")
_COMMIT_ID = re.compile(r"[0-9a-f]{40}")
_PACKED_LINE = re.compile(rb"^[0-9a-f]{40} refs/[\w./-]+\n", re.MULTILINE)


class Refs:
    def __init__(self, repo: pygit2.Repository, git_dir: Path) -> None:
        self._repo = repo
        self._git_dir = git_dir
        self._copies = copies_folder(git_dir)
        self._packed: tuple[bytes, list[str]] = b"", []  # the file as last read, and its names

    def names(self, prefix: str = "") -> list[str]:
        """The names of the refs without the prefix, damaged and lost ones included."""
        names: set[str] = set()
        for root in (self._git_dir, self._copies):
            for folder, _, leaves in os.walk(root / (prefix.rpartition("/")[0] or "refs")):
                start = folder[len(str(root)) + 1 :]
                names.update(f"{start}/{leaf}" for leaf in leaves)
        names.update(name for name in self._packed_names() if name.startswith(prefix))
        whole = (name for name in names if "/." not in name and not name.endswith(".lock"))
        return sorted(name.removeprefix(prefix) for name in whole if name.startswith(prefix))

    def read(self, name: str) -> str | None:
        """The commit id of a ref, or None if there never was one."""
        copy = self.copy_of(name)  # first, since it is written last
        id = self._stored(name)
        if copy and (not id or self._descends(copy, id)) and self.copy_of(name) == copy:
            how = "has gone back" if id else "is gone"
            raise Damaged(f"{name} of {self._git_dir.stem} {how}; {REPAIR}")
        if copy and copy != id:
            self._catch_up(name, copy)
        return id

    def write(self, name: str, commit: str | None) -> None:
        """Set or delete a ref. The caller holds the lock that guards it, so git's own is stale."""
        if not self._copies.is_dir():
            self.copy_all()
        if (copy := self.copy_of(name)) and not (commit and self._descends(commit, copy)):
            files.remove(self._copies / name)
        files.remove(self._git_dir / f"{name}.lock")
        try:
            current = self._stored(name)
        except Damaged:  # libgit2 neither replaces nor deletes a ref that it cannot read
            files.remove(self._git_dir / name)
            current = self._stored(name)
        try:
            if commit:
                self._repo.references.create(name, commit, force=True)
            elif current:
                self._repo.references.delete(name)
        except (pygit2.GitError, OSError) as error:
            raise GitmetaError(f"cannot update {name}: {error}") from error
        self._write_copy(name, commit)

    def alias(self, name: str, target: str) -> None:
        """Make a ref a symbolic one, in one step."""
        files.remove(self._copies / name)
        files.write_file(self._git_dir / name, f"ref: {target}\n".encode())

    def copy_all(self) -> None:
        """Give a copy to each ref that has none, as after a restore."""
        with contextlib.suppress(Damaged, OSError):
            self._copies.mkdir(exist_ok=True)
            for name in filter(_COPIED.match, self.names()):
                with contextlib.suppress(Damaged):
                    is_alias = files.read_file(self._git_dir / name).startswith(b"ref:")
                    if not (is_alias or self.copy_of(name)) and self.names_a_commit(name):
                        self._write_copy(name, self._stored(name))

    def names_a_commit(self, name: str) -> bool:
        with contextlib.suppress(Damaged):
            return (id := self.read(name)) is not None and id in self._repo.odb
        return False

    def repair(self) -> Iterator[str]:
        """Set each lost ref from its copy, and say so. Nothing else may be writing refs."""
        try:
            self.names()
        except Damaged:
            packed = self._git_dir / "packed-refs"
            files.write_file(packed, b"".join(_PACKED_LINE.findall(packed.read_bytes())))
            yield "packed-refs has only its whole lines now"
        for name in self.names():
            if (copy := self.copy_of(name)) and not self.names_a_commit(name):
                if copy in self._repo.odb:
                    self.write(name, copy)
                    yield f"{name} is back at {copy[:12]}"
                else:
                    files.remove(self._copies / name)
                    yield f"{name} cannot be brought back, since its commit {copy[:12]} is gone"

    def _packed_names(self) -> list[str]:
        text = files.read_file(self._git_dir / "packed-refs")
        if text != self._packed[0]:
            with self._reading("the packed refs"):
                list(self._repo.references)  # raises if a line is garbled
            self._packed = text, [line[41:-1].decode() for line in _PACKED_LINE.findall(text)]
        return self._packed[1]

    def _stored(self, name: str) -> str | None:
        with self._reading(name):
            found = self._repo.references.get(name)
            return str(found.resolve().target) if found else None

    def copy_of(self, name: str) -> str | None:
        text = files.read_file(self._copies / name) if _COPIED.match(name) else b""
        match = _COMMIT_ID.match(text.decode("latin-1"))
        return match[0] if match else None

    def _write_copy(self, name: str, commit: str | None) -> None:
        if commit and _COPIED.match(name):
            with contextlib.suppress(OSError):  # the ref is set, and a copy can catch up
                files.write_file(self._copies / name, f"{commit}\n".encode())

    def _catch_up(self, name: str, copy: str) -> None:
        """Update a copy that a kill left behind, so that no repair undoes what has been read.

        It is written in place, which takes no lock: a writer of the ref replaces the whole file.
        """
        with contextlib.suppress(OSError), (self._copies / name).open("r+b") as file:
            id = self._stored(name)
            if id and file.read(len(copy)) == copy.encode() and self._descends(id, copy):
                file.seek(0)
                file.write(id.encode())

    def _descends(self, commit: str, ancestor: str) -> bool:
        with contextlib.suppress(KeyError, pygit2.GitError, OSError):
            return commit != ancestor and self._repo.descendant_of(commit, ancestor)
        return False

    @contextlib.contextmanager
    def _reading(self, what: str) -> Iterator[None]:
        try:
            yield
        except (pygit2.GitError, OSError, KeyError) as error:
            raise Damaged(f"{what} of {self._git_dir.stem} cannot be read; {REPAIR}") from error


def copies_folder(git_dir: Path) -> Path:
    return git_dir / "copies"

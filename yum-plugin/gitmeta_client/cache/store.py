"""The client's git store: the objects of one commit, and no history.

A store that was cut from dnf's cache lacks the types that dnf did not download.
"""

import contextlib
import os
import shutil
import threading
from pathlib import Path
from typing import Dict, Iterable, Iterator, Optional, Set, Tuple

from gitmeta_client.cache.objects import LooseObjects
from gitmeta_client.cache.state import SavedState, read_state, write_state
from gitmeta_client.source import Source
from gitmeta_format import files
from gitmeta_format.errors import BadData, DownloadError, GitmetaError, Unreachable
from gitmeta_format.repomd import Repomd
from gitmeta_format.tree import Commit, SnapshotTree, read_commit

_REF = "refs/heads/current"

# Pulls wait for the network side by side, but only a few at a time hold a snapshot's data.
_receiving = threading.BoundedSemaphore(2)


class Emptied(BadData):
    """A pull failed since the store was damaged. It is empty now, so another try may work."""


class Store:
    def __init__(self, folder: Path) -> None:
        self._folder, self._git_dir = folder, folder / "git"
        self.objects = LooseObjects(self._git_dir)
        self.incoming = folder / "incoming"  # downloaded packs, kept until they have been used
        self.state = SavedState()  # as it was saved, once the store is opened

    @contextlib.contextmanager
    def opened(self) -> Iterator["Store"]:
        """Lock the store, and save its state afterwards, with the error if there was one."""
        self._folder.mkdir(parents=True, exist_ok=True)
        with files.locked(self._folder):
            os.utime(str(self._folder))  # a store that is long unused is dropped
            self.state = read_state(self._folder)
            self.state.error = ""
            try:
                yield self
            except GitmetaError as error:
                self.state.error = str(error)
                raise
            finally:
                write_state(self._folder, self.state)

    def snapshot(self) -> Tuple[Optional[Commit], Optional[Repomd]]:
        """Return the last commit that was verified, and its repomd.xml, if they can be read."""
        with contextlib.suppress(BadData, OSError):
            id = (self._git_dir / _REF).read_bytes().decode("latin-1").strip()
            commit = read_commit(self.objects.read, id)
            return commit, SnapshotTree(self.objects.read, commit.tree).repomd
        return None, None

    @contextlib.contextmanager
    def receiving(self, commit: str) -> Iterator[None]:
        """Make a commit the current one if the block fetches and verifies it. Drop all else."""
        with _receiving:
            if self.snapshot()[0] is None:
                self.wipe()
            try:
                yield
            except (DownloadError, BadData) as error:
                if isinstance(error, BadData):
                    shutil.rmtree(str(self.incoming), ignore_errors=True)
                self._drop_unverified()
                if not isinstance(error, Unreachable) and self.is_damaged():
                    self.wipe()
                    raise Emptied(str(error)) from None
                raise
        files.write_file(self._git_dir / _REF, f"{commit}\n".encode())
        self._drop_unverified()
        shutil.rmtree(str(self.incoming), ignore_errors=True)

    def note_source(self, source: Source, configured: Iterable[Source]) -> None:
        """Remember where the current commit came from, and which sources the user had named."""
        self.state.source, self.state.channel = str(source), str(source.name)
        self.state.configured = [str(each.name) for each in configured]

    def unpack(self, pack: Iterable[bytes], most_bytes: int, sent: int = 0) -> None:
        """Add the objects of a pack. Nothing is trusted for being here."""
        from gitmeta_client.cache.pack import unpack  # a pull that finds no change needs none

        for name in ("objects", "refs"):
            (self._git_dir / name).mkdir(parents=True, exist_ok=True)
        files.write_file(self._git_dir / "HEAD", f"ref: {_REF}\n".encode())
        files.write_file(self._git_dir / "config", b"[core]\n\tbare = true\n")
        unpack(pack, self.objects, most_bytes, sent)

    def lacking(self, commit: str, types: Optional[Iterable[str]]) -> Dict[str, str]:
        """Return the folder id of each of these types that the commit has and the store lacks.

        Raises BadData if the commit, its root tree or one of the files in that is not here.
        """
        root = self.objects.entries(read_commit(self.objects.read, commit).tree)
        for name, (id, is_folder) in root.items():
            if not (is_folder or self.objects.has(id)):
                raise BadData(f"the snapshot's {name!r} is missing")
        wanted = root.keys() if types is None else root.keys() & set(types)
        return {type: root[type][0] for type in sorted(wanted) if not self._has(*root[type])}

    def _has(self, id: str, is_folder: bool) -> bool:
        try:
            ids = [child for child, _ in self.objects.entries(id).values()] if is_folder else []
        except BadData:
            return False
        return all(map(self.objects.has, ids))

    def _drop_unverified(self) -> None:
        current, _ = self.snapshot()
        if current is None:
            self.wipe()
            return
        files.write_file(self._git_dir / "shallow", f"{current.id}\n".encode())
        with contextlib.suppress(BadData):  # a damaged store shows at its next use
            needed = self._reachable(current)
            for id, path in self.objects.paths().items():
                if id not in needed:
                    files.remove(path)

    def _reachable(self, commit: Commit) -> Set[str]:
        found = {commit.id, commit.tree}
        for id, is_folder in self.objects.entries(commit.tree).values():
            found.add(id)
            if is_folder and self.objects.has(id):
                found.update(child for child, _ in self.objects.entries(id).values())
        return found

    def is_damaged(self) -> bool:
        return not all(map(self.objects.is_intact, self.objects.paths()))

    def wipe(self) -> None:
        files.remove(self._git_dir / _REF)  # first, so that a crash leaves an empty store
        shutil.rmtree(str(self._git_dir), ignore_errors=True)

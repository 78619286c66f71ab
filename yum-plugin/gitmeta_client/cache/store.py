"""The client's git store: the objects of one commit, and no history.

A store that was cut from dnf's cache lacks the types that dnf did not download.
"""

import contextlib
import shutil
from pathlib import Path
from typing import Dict, Iterable, Optional, Set

from gitmeta_client.cache.objects import LooseObjects
from gitmeta_format import files
from gitmeta_format.errors import BadData
from gitmeta_format.tree import read_commit

_REF = "refs/heads/current"


class Store:
    def __init__(self, folder: Path) -> None:
        self._git_dir = folder / "git"
        self.objects = LooseObjects(self._git_dir)
        self.incoming = folder / "incoming"  # downloaded packs, kept until they have been used

    @property
    def current(self) -> Optional[str]:
        """The last commit that was verified."""
        return files.read_file(self._git_dir / _REF).decode("latin-1").strip() or None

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

    def keep(self, commit: str) -> None:
        """Make a verified commit the current one, and drop all else."""
        files.write_file(self._git_dir / _REF, f"{commit}\n".encode())
        self.drop_unverified()
        self.drop_incoming()

    def drop_unverified(self) -> None:
        current = self.current
        if current is None:
            self.wipe()
            return
        files.write_file(self._git_dir / "shallow", f"{current}\n".encode())
        with contextlib.suppress(BadData):  # a damaged store shows at its next use
            needed = self._reachable(current)
            for id, path in self.objects.paths().items():
                if id not in needed:
                    files.remove(path)

    def _reachable(self, commit: str) -> Set[str]:
        tree = read_commit(self.objects.read, commit).tree
        found = {commit, tree}
        for id, is_folder in self.objects.entries(tree).values():
            found.add(id)
            if is_folder and self.objects.has(id):
                found.update(child for child, _ in self.objects.entries(id).values())
        return found

    def drop_incoming(self) -> None:
        shutil.rmtree(str(self.incoming), ignore_errors=True)

    def is_damaged(self) -> bool:
        return not all(map(self.objects.is_intact, self.objects.paths()))

    def wipe(self) -> None:
        files.remove(self._git_dir / _REF)  # first, so that a crash leaves an empty store
        shutil.rmtree(str(self._git_dir), ignore_errors=True)

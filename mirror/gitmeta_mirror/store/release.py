"""The snapshot store: a release's git repository, its channels, and their snapshots."""

import contextlib
import hashlib
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

import pygit2
from pygit2.enums import ConfigLevel, FileMode, RepositoryOpenFlag

from gitmeta_format import files
from gitmeta_format.errors import BadData, GitmetaError, NotFound
from gitmeta_format.limits import MIB, Limits
from gitmeta_format.names import ChannelName, check_name
from gitmeta_format.tree import SnapshotTree, trailers, view_ref

for _level in (ConfigLevel.SYSTEM, ConfigLevel.GLOBAL, ConfigLevel.XDG):
    pygit2.settings.search_path[_level] = ""
pygit2.settings.owner_validation = False
pygit2.settings.enable_fsync_gitdir(True)  # a ref must never reach the disk before its objects
pygit2.settings.enable_strict_hash_verification(False)  # repomd.xml vouches, not SHA-1
pygit2.settings.mwindow_size = 16 * MIB
pygit2.settings.mwindow_mapped_limit = 64 * MIB
pygit2.settings.cache_max_size(32 * MIB)


@dataclass(frozen=True)
class Snapshot:
    id: str
    sequence: int  # its place in the channel, from 1
    time: datetime
    repomd: str  # SHA-256 of upstream's repomd.xml
    packages: int
    summary: str
    tree_id: str
    parent: str | None


@contextlib.contextmanager
def _git_errors(doing: str) -> Iterator[None]:
    try:
        yield
    except (pygit2.GitError, OSError) as error:
        raise GitmetaError(f"cannot {doing}: {error}") from error


class Release:
    def __init__(self, folder: Path, limits: Limits, create: bool = False) -> None:
        self.name = folder.name
        self.folder = folder
        self.limits = limits
        self.git_dir = folder / f"{self.name}.git"
        self.static = folder / "static"
        if not self.git_dir.is_dir():
            if not create:
                raise NotFound(f"there is no release {self.name}")
            self._create()
        self.repo = pygit2.Repository(str(self.git_dir), RepositoryOpenFlag.NO_SEARCH)

    def _create(self) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        with files.locked(self.folder / "create.lock"), _git_errors(f"create {self.git_dir}"):
            if not self.git_dir.is_dir():
                draft = self.folder / f"{files.TEMPORARY_PREFIX}git"
                shutil.rmtree(draft, ignore_errors=True)
                pygit2.init_repository(str(draft), bare=True)
                draft.rename(self.git_dir)

    def channel(self, name: str) -> "Channel":
        return Channel(self, check_name(name, "channel"))

    def channels(self) -> list["Channel"]:
        return [self.channel(name) for name in self.refs("refs/heads/")]

    def writing(self) -> contextlib.AbstractContextManager[None]:
        """Hold this from writing objects until a ref names them, or upkeep may prune them."""
        return files.locked(self.folder, shared=True)

    def refs(self, prefix: str = "") -> dict[str, str]:
        """Commit ids by ref name, without the prefix."""
        found = ((ref.name, str(ref.target)) for ref in self.repo.references.iterator())
        return {name[len(prefix) :]: id for name, id in sorted(found) if name.startswith(prefix)}

    def ref(self, name: str) -> str | None:
        found = self.repo.references.get(name)
        return str(found.target) if found else None

    def set_ref(self, name: str, commit: str | None) -> None:
        """The caller holds the lock that guards this ref, so git's own can only be stale."""
        files.remove(self.git_dir / f"{name}.lock")
        with _git_errors(f"update {name}"):
            if commit:
                self.repo.references.create(name, commit, force=True)
            elif self.ref(name):
                self.repo.references.delete(name)

    def read(self, id: str, kind: str) -> bytes:
        try:
            return self.repo.odb.read(id)[1]
        except (KeyError, pygit2.GitError, OSError) as error:
            raise BadData(f"the {kind} {id} is missing or damaged in {self.name}") from error

    def commit(self, id: str) -> pygit2.Commit:
        try:
            return self.repo[id].peel(pygit2.Commit)
        except (KeyError, ValueError, pygit2.GitError) as error:
            raise BadData(f"the commit {id} is missing or damaged in {self.name}") from error

    def ancestry(self, id: str | None) -> Iterator[pygit2.Commit]:
        """A commit and its ancestors, newest first. Unlike a revwalk, it reads only as it goes."""
        while id:
            commit = self.commit(id)
            yield commit
            id = str(commit.parent_ids[0]) if commit.parent_ids else None

    def write_blob(self, data: bytes) -> str:
        # Most shards are there already, and hashlib finds that out faster than libgit2 does.
        digest = hashlib.sha1(b"blob %d\0" % len(data), usedforsecurity=False)
        digest.update(data)
        with _git_errors("store a shard"):
            if not self.repo.odb.exists(digest.hexdigest()):
                self.repo.create_blob(data)
        return digest.hexdigest()

    def write_tree(self, blobs: Mapping[str, str], folders: Mapping[str, str]) -> str:
        with _git_errors("store a tree"):
            builder = self.repo.TreeBuilder()
            for entries, mode in ((blobs, FileMode.BLOB), (folders, FileMode.TREE)):
                for name, id in entries.items():
                    builder.insert(name, pygit2.Oid(hex=id), mode)
            return str(builder.write())

    def write_commit(self, tree: str, parent: str | None, message: str, time: datetime) -> str:
        """Equal arguments give an equal id, on any machine."""
        author = pygit2.Signature("gitmeta", "gitmeta@localhost", int(time.timestamp()), 0)
        parents = [parent] if parent else []
        with _git_errors("store a commit"):
            return str(self.repo.create_commit(None, author, author, message, tree, parents))


class Channel:
    def __init__(self, release: Release, name: str) -> None:
        self.release = release
        self.name = ChannelName(release.name, name)
        self.folder = release.folder / "channels" / name
        self.branch = view_ref(name, "full")

    def lock(self, purpose: str, wait: bool = True) -> contextlib.AbstractContextManager[None]:
        self.folder.mkdir(parents=True, exist_ok=True)
        return files.locked(self.folder / f"{purpose}.lock", wait=wait)

    @contextlib.contextmanager
    def scratch(self) -> Iterator[Path]:
        """A folder for downloads. Under the sync lock, any other one was left by a crash."""
        for stale in self.folder.glob("scratch-*"):
            shutil.rmtree(stale, ignore_errors=True)
        with tempfile.TemporaryDirectory(prefix="scratch-", dir=self.folder) as folder:
            yield Path(folder)

    @property
    def head(self) -> Snapshot | None:
        return next(self.history(), None)

    @property
    def latest(self) -> Snapshot:
        if snapshot := self.head:
            return snapshot
        raise NotFound(f"{self.name} has no snapshot")

    def history(self) -> Iterator[Snapshot]:
        """Newest first."""
        return map(_snapshot, self.release.ancestry(self.release.ref(self.branch)))

    def snapshot(self, id: str) -> Snapshot:
        """By a full id that is known to be on this channel; see `selectors` for user input."""
        return _snapshot(self.release.commit(id))

    def tree(self, snapshot: Snapshot) -> SnapshotTree:
        return SnapshotTree(self.release.read, snapshot.tree_id, self.release.limits)

    def append(self, tree: str, repomd: str, packages: int, text: str, time: datetime) -> Snapshot:
        """Commit the next snapshot. The caller holds the sync lock."""
        head = self.head
        message = (
            f"{text.rstrip()}\n\nSequence: {head.sequence + 1 if head else 1}\n"
            f"Repomd-SHA256: {repomd}\nPackages: {packages}\n"
        )
        id = self.release.write_commit(tree, head.id if head else None, message, time)
        self.release.set_ref(self.branch, id)
        return self.snapshot(id)


def _snapshot(commit: pygit2.Commit) -> Snapshot:
    found = trailers(commit.message)
    try:
        return Snapshot(
            id=str(commit.id),
            sequence=int(found["Sequence"]),
            time=datetime.fromtimestamp(commit.commit_time, UTC),
            repomd=found["Repomd-SHA256"],
            packages=int(found["Packages"]),
            summary=commit.message.partition("\n")[0],
            tree_id=str(commit.tree_id),
            parent=str(commit.parent_ids[0]) if commit.parent_ids else None,
        )
    except (KeyError, ValueError):
        raise BadData(f"commit {commit.id} is not a gitmeta snapshot") from None

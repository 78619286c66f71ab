"""The snapshot store: a release's git repository, its channels, and their snapshots."""

import contextlib
import hashlib
import re
import shutil
import tempfile
import weakref
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

import pygit2
from pygit2.enums import ConfigLevel, FileMode, RepositoryOpenFlag

from gitmeta_format import files
from gitmeta_format.errors import BadData, Damaged, GitmetaError, NotFound, UsageError
from gitmeta_format.limits import MIB, Limits
from gitmeta_format.names import ChannelName, check_name
from gitmeta_format.static import head_path
from gitmeta_format.tree import (
    FORMAT_FILE,
    FORMAT_TEXT,
    REPOMD_FILE,
    SIGNATURE_FILE,
    VIEWS,
    SnapshotTree,
    trailers,
    view_ref,
)
from gitmeta_mirror.store.refs import INCOMING, REPAIR, Refs
from gitmeta_mirror.store.renames import Renames

for _level in (ConfigLevel.SYSTEM, ConfigLevel.GLOBAL, ConfigLevel.XDG):
    pygit2.settings.search_path[_level] = ""
pygit2.settings.owner_validation = False
pygit2.settings.enable_fsync_gitdir(True)  # a ref must never reach the disk before its objects
pygit2.settings.enable_strict_hash_verification(False)  # repomd.xml vouches, not SHA-1
pygit2.settings.mwindow_size = 16 * MIB
pygit2.settings.mwindow_mapped_limit = 64 * MIB
pygit2.settings.cache_max_size(32 * MIB)

_BEFORE_CHANNEL = r"refs/(?:incoming/)?(?:heads|views/\w+|moves|tags|curated|curated-views)/"
_FIRST = 100  # the priority of an object store that libgit2 writes to before its own
_RESTORE = "restore it from a backup or a replica, or give it up with `gitmeta retire`"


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
    """One git repository, and the folder that holds it with all that is derived from it."""

    def __init__(
        self, folder: Path, limits: Limits, create: bool = False, renames: Renames | None = None
    ) -> None:
        self.renames = renames or Renames({})
        self.name = folder.name
        self.folder = folder
        self.limits = limits
        self.git_dir = folder / f"{self.name}.git"
        self.static = folder / "static"
        was_served = self.static.is_dir()  # asked first, since it is made after the repository
        if not self.git_dir.is_dir():
            if was_served:
                raise Damaged(f"the git repository of {self.name} is gone; {_RESTORE}")
            if not create:
                raise NotFound(f"there is no release {self.name}")
            self._create()
        try:
            self.repo = pygit2.Repository(str(self.git_dir), RepositoryOpenFlag.NO_SEARCH)
        except (pygit2.GitError, OSError) as error:
            raise Damaged(f"the git repository of {self.name} does not open; {REPAIR}") from error
        self.refs = Refs(self.repo, self.git_dir)

    def _create(self) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        with files.locked(self.folder / "create.lock"), _git_errors(f"create {self.git_dir}"):
            if not self.git_dir.is_dir():
                draft = self.folder / f"{files.TEMPORARY_PREFIX}git"
                shutil.rmtree(draft, ignore_errors=True)
                pygit2.init_repository(str(draft), bare=True)
                draft.rename(self.git_dir)

    def sandbox(self) -> "Sandbox":
        return Sandbox(self.folder, self.limits, self.renames)

    def current_name(self, channel: str) -> str:
        """Today's name for one of this release's channels; most often, the same."""
        return self.renames.current(f"{self.name}/{channel}").partition("/")[2]

    def channel(self, name: str) -> "Channel":
        """By its name or a former one. It need not have a snapshot yet."""
        return Channel(self, self.current_name(check_name(name, "channel")))

    def channels(self) -> list["Channel"]:
        """Every channel that has had a snapshot. Using a damaged one raises `Damaged`."""
        names = {path.parts[-3] for path in self.static.glob(head_path("[!.]*", VIEWS[0]))}
        for view in VIEWS:
            names.update(self.refs.names(view_ref("", view)))
        channels = (Channel(self, name) for name in sorted(names))
        return [channel for channel in channels if str(channel.name) not in self.renames.table]

    def readable_channels(self) -> list["Channel"]:
        """The channels that are not damaged, for listings."""
        return [channel for channel in self.channels() if channel.damage is None]

    def require_whole(self) -> None:
        """Raise `Damaged` unless every branch and tag can be read. Call it before deleting."""
        for channel in self.channels():
            if damage := channel.damage:
                raise Damaged(damage)
        for name in self.refs.names():
            if (
                not name.startswith(INCOMING)
                and (id := self.refs.read(name))
                and id not in self.repo.odb
            ):
                raise Damaged(f"{name} of {self.name} names the missing commit {id}; {REPAIR}")

    def repair_head(self) -> None:
        """Have HEAD name a readable channel, so that a stock clone checks something out."""
        path = self.git_dir / "HEAD"
        name = files.read_file(path).decode(errors="replace").strip().rpartition("/")[2]
        with contextlib.suppress(BadData, UsageError):
            if self.channel(name).name.channel == name and self.channel(name).head:
                return
        for channel in self.readable_channels()[:1]:
            files.write_file(path, f"ref: {channel.branch}\n".encode())

    def writing(self) -> contextlib.AbstractContextManager[None]:
        """Hold this from writing objects until a ref names them, or upkeep may prune them."""
        return files.locked(self.folder, shared=True)

    def incoming(self, wanted: Callable[[str], bool] = bool) -> dict[str, str]:
        """The primary's refs as a replica last fetched them, by the names that they have here."""
        names = filter(wanted, self.refs.names(INCOMING))
        return {f"refs/{name}": id for name in names if (id := self.refs.read(INCOMING + name))}

    def read(self, id: str, kind: str) -> bytes:
        try:
            return self.repo.odb.read(id)[1]
        except (KeyError, pygit2.GitError, OSError) as error:
            raise Damaged(f"the {kind} {id} is missing or damaged in {self.name}") from error

    def commit(self, id: str) -> pygit2.Commit:
        try:
            return self.repo[id].peel(pygit2.Commit)
        except (KeyError, ValueError, pygit2.GitError, OSError) as error:
            raise Damaged(f"the commit {id} is missing or damaged in {self.name}") from error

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
                self._written(self.repo.create_blob(data))
        return digest.hexdigest()

    def write_tree(self, blobs: Mapping[str, str], folders: Mapping[str, str]) -> str:
        with _git_errors("store a tree"):
            builder = self.repo.TreeBuilder()
            for entries, mode in ((blobs, FileMode.BLOB), (folders, FileMode.TREE)):
                for name, id in entries.items():
                    builder.insert(name, pygit2.Oid(hex=id), mode)
            return self._written(builder.write())

    def write_snapshot_tree(
        self,
        repomd: bytes,
        folders: Mapping[str, str],
        signature: bytes | None = None,
        beside: Mapping[str, str] | None = None,
    ) -> str:
        """`folders` has a tree for each type, and `beside` a blob for each installer file."""
        small = {FORMAT_FILE: FORMAT_TEXT, REPOMD_FILE: repomd, SIGNATURE_FILE: signature}
        blobs = {name: self.write_blob(content) for name, content in small.items() if content}
        return self.write_tree({**(beside or {}), **blobs}, folders)

    def write_commit(self, tree: str, parent: str | None, message: str, time: datetime) -> str:
        """Equal arguments give an equal id, on any machine."""
        author = pygit2.Signature("gitmeta", "gitmeta@localhost", int(time.timestamp()), 0)
        parents = [parent] if parent else []
        with _git_errors("store a commit"):
            id = self.repo.create_commit(None, author, author, message, tree, parents)
            return self._written(id)

    def _written(self, id: pygit2.Oid) -> str:
        """Check that an object is stored.

        libgit2 may give an object's id although it could not store the object.
        """
        if not self.repo.odb.exists(id):
            raise OSError("git did not keep it; is the disk full?")
        return str(id)


class Sandbox(Release):
    """A release whose new objects go to a temporary folder, so that writing changes nothing."""

    def __init__(self, folder: Path, limits: Limits, renames: Renames) -> None:
        super().__init__(folder, limits, renames=renames)
        self.objects = Path(tempfile.mkdtemp(prefix="gitmeta-"))
        weakref.finalize(self, shutil.rmtree, self.objects, ignore_errors=True)
        (self.objects / "pack").mkdir()
        self.repo.odb.add_backend(pygit2.OdbBackendLoose(str(self.objects), 1, False), _FIRST)
        self.repo.odb.add_backend(pygit2.OdbBackendPack(str(self.objects)), _FIRST)


class Channel:
    """One upstream repository's snapshots: a branch of its release."""

    def __init__(self, release: Release, name: str) -> None:
        self.release = release
        self.name = ChannelName(release.name, name)
        self.folder = release.folder / "channels" / name
        self.static = release.static / name
        self.branch = view_ref(name, "full")

    def ref_names(self) -> list[str]:
        """The full names of all refs that belong to this channel alone, the branch first."""
        own = filter(self._own_ref().match, self.release.refs.names())
        return sorted(own, key=lambda ref: ref != self.branch)

    def ref_for(self, ref: str, other: "Channel") -> str:
        """What one of this channel's refs would be called if it were `other`'s."""
        return self._own_ref().sub(lambda match: match[1] + other.name.channel, ref)

    def _own_ref(self) -> re.Pattern[str]:
        return re.compile(rf"^({_BEFORE_CHANNEL}){re.escape(self.name.channel)}(?=/|$)")

    @contextlib.contextmanager
    def lock(self, purpose: str, wait: bool = True) -> Iterator[None]:
        if self.release.git_dir.is_dir():  # or else the release's old folder would come back
            self.folder.mkdir(parents=True, exist_ok=True)
        with files.locked(self.folder / f"{purpose}.lock", wait=wait):
            if not (self.folder.is_dir() and self.release.git_dir.is_dir()):
                raise NotFound(f"{self.name} has just been renamed or retired")
            yield

    @contextlib.contextmanager
    def scratch(self) -> Iterator[Path]:
        """A folder for downloads. Under the sync lock, any other one was left by a crash."""
        for stale in self.folder.glob("scratch-*"):
            shutil.rmtree(stale, ignore_errors=True)
        with tempfile.TemporaryDirectory(prefix="scratch-", dir=self.folder) as folder:
            yield Path(folder)

    @property
    def exists(self) -> bool:
        """Whether the channel has had a snapshot. A damaged one has."""
        with contextlib.suppress(Damaged):
            return bool(self._tip())
        return True

    @property
    def head(self) -> Snapshot | None:
        return next(self.history(), None)

    @property
    def latest(self) -> Snapshot:
        if snapshot := self.head:
            return snapshot
        raise NotFound(f"{self.name} has no snapshot")

    @property
    def first(self) -> Snapshot:
        """The channel's first snapshot. Finding it reads the whole history."""
        return min(self.history(), key=lambda snapshot: snapshot.sequence)

    @property
    def origin(self) -> str:
        """The start of the first snapshot's id. It tells this channel from a later namesake."""
        path = self.folder / "origin"
        origin = files.read_file(path).decode(errors="replace")
        if not re.fullmatch("[0-9a-f]{16}", origin):
            origin = self.first.id[:16]
            with contextlib.suppress(OSError):
                if self.folder.is_dir():  # or else a retired channel's folder would come back
                    files.write_file(path, origin.encode())
        return origin

    def history(self) -> Iterator[Snapshot]:
        """Newest first."""
        return map(_snapshot, self.release.ancestry(self._tip()))

    def _tip(self) -> str | None:
        release, name = self.release, self.name.channel
        if tip := release.refs.read(self.branch):
            return tip
        had_snapshots = (release.static / head_path(name, VIEWS[0])).exists() or any(
            release.refs.read(view_ref(name, view)) for view in VIEWS[:-1]
        )
        # A first sync may have written both the branch and what is derived from it by now.
        tip = release.refs.read(self.branch)
        if had_snapshots and not tip:
            raise Damaged(f"the branch of {self.name} is gone; {REPAIR}")
        return tip

    @property
    def damage(self) -> str | None:
        """Why the newest snapshot cannot be read, if it cannot. The text holds no path."""
        try:
            next(self.history(), None)
        except BadData as error:
            return str(error)
        return None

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
        self.release.refs.write(self.branch, id)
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

"""One run over a tree: sync each repository that changed, and publish its files beside it."""

import contextlib
import dataclasses
import logging
import os
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

from gitmeta_format import files
from gitmeta_format.discovery import DISCOVERY_FILE, render_discovery
from gitmeta_format.errors import BadData, GitmetaError, NotFound, UsageError
from gitmeta_format.names import ChannelName
from gitmeta_format.repomd import REPOMD_PATH
from gitmeta_format.text import printable
from gitmeta_mirror.data import Data
from gitmeta_mirror.jobs.driver import SyncOptions
from gitmeta_mirror.jobs.sync import sync
from gitmeta_mirror.jobs.tree import beside, names
from gitmeta_mirror.jobs.tree.notes import TreeNote, open_notes
from gitmeta_mirror.jobs.tree.scan import Repository, Scan, fingerprint, still_arriving
from gitmeta_mirror.settings import TreeSettings
from gitmeta_mirror.static.shape import left_mark, make_lean
from gitmeta_mirror.store.release import Channel
from gitmeta_mirror.store.status import read_status, update_status

VisitResult = Literal["new", "unchanged", "waiting", "left", "failed"]

_CONFIRM_SECONDS = 12 * 3600
_LOG_LEVELS = {"new": logging.INFO, "unchanged": logging.DEBUG, "failed": logging.ERROR}
_log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Visit:
    """What a run did about one repository."""

    path: str
    state: VisitResult
    message: str = "unchanged"
    warnings: tuple[str, ...] = ()

    def __str__(self) -> str:
        return printable(f"{self.path}: {self.message}")


def sync_tree(data: Data, tree: TreeSettings, options: SyncOptions) -> Iterator[Visit]:
    """Visit every repository. A fault in one is a failed visit, and the run goes on."""
    template = tree.release or names.DEFAULT_RELEASE
    names.check_release_template(template)
    if data.settings.server.primary:
        raise UsageError("this server is a replica; mirror the tree on its primary")
    if not tree.path.is_dir():
        raise UsageError(f"the tree {tree.path} is not a folder")
    with open_notes(data, os.path.abspath(tree.path)) as notes:
        yield from _TreeWalk(data, Scan(tree, data.folder), template, notes, options).visits()


def log_tree(data: Data, tree: TreeSettings, options: SyncOptions) -> None:
    for visit in sync_tree(data, tree, options):
        _log.log(_LOG_LEVELS.get(visit.state, logging.WARNING), "%s", visit)
        for warning in visit.warnings:
            _log.warning("%s: %s", printable(visit.path), printable(warning))


class _TreeWalk:
    def __init__(
        self,
        data: Data,
        scan: Scan,
        template: str,
        notes: dict[str, TreeNote],
        options: SyncOptions,
    ) -> None:
        self._data = data
        self._scan = scan
        self._template = template
        self._notes = notes
        self._options = options
        self._limits = data.settings.limits.value

    def visits(self) -> Iterator[Visit]:
        for path, error in self._scan.unreadable.items():
            yield Visit(path, "failed", f"cannot be searched: {error.strerror}")
        found = {repository.path: repository for repository in self._scan.repositories()}
        gone = [path for path in self._notes if path not in found and self._scan.has_left(path)]
        for path in [*gone, *found]:
            try:
                yield self._visit(found[path]) if path in found else self._leave(path)
            except (GitmetaError, OSError) as error:
                yield Visit(path, "failed", str(error))

    def _visit(self, repository: Repository) -> Visit:
        path, folder = repository.path, repository.folder
        if not path.isprintable():
            raise BadData("its path is not printable text; rename it, or exclude it")
        if repository.twin_of:
            return self._visit_twin(repository, repository.twin_of)
        name, seen = self._name(repository), fingerprint(folder, self._limits)
        note = self._notes.get(path)
        if note and note[:3] == (name, seen, beside.stamp(self._data, name, folder)):
            self._confirm(path, note)
            return Visit(path, "unchanged")

        beside.check_names_are_free(Path(folder))
        with self._data.using(name.release, create=True):
            return self._update(repository, name, seen)

    def _update(self, repository: Repository, name: ChannelName, seen: str) -> Visit:
        path, folder = repository.path, repository.folder
        note = self._notes.get(path)
        visit, channel = Visit(path, "unchanged"), self._synced_channel(name)
        if channel and note and note[:2] == (name, seen):
            confirmed = note.confirmed
        else:
            confirmed = time.time()
            types = channel.tree(channel.latest).types if channel else ()
            if lack := still_arriving(folder, types, self._limits):
                return Visit(path, "waiting", f"left for the next run: {lack}")
            visit = self._sync(repository, name)
        beside.publish_beside(self._data, name, Path(folder))
        self._notes[path] = TreeNote(name, seen, beside.stamp(self._data, name, folder), confirmed)
        return visit

    def _confirm(self, path: str, note: TreeNote) -> None:
        """Keep an unchanged channel from looking stale. Most runs skip this, as it takes time."""
        now = time.time()
        if self._options.polling or now - note.confirmed > _CONFIRM_SECONDS:
            self._update_status(note.name, checked=now, attempted=now)
            self._notes[path] = note._replace(confirmed=now)

    def _sync(self, repository: Repository, name: ChannelName) -> Visit:
        folder = Path(repository.folder)
        if not (folder / REPOMD_PATH).is_file():  # sync would index the bare RPMs
            raise BadData(f"it has no {REPOMD_PATH}")
        release = self._data.release(name.release, create=True)
        make_lean(release.channel(name.channel))
        if repository.path in self._notes:  # so that a failure here is tried again
            self._notes[repository.path] = TreeNote(name, fingerprint="failed")
        # The deltas must lead to the repodata beside them, also if that has gone back in time.
        options = dataclasses.replace(self._options, source=folder.as_uri(), allow_rollback=True)
        outcome = sync(self._data, name, options)
        if outcome.state != "new":
            return Visit(repository.path, "unchanged")
        message = f"{name} {outcome.snapshot.id[:12]} {outcome.snapshot.summary}"
        return Visit(repository.path, "new", message, outcome.warnings)

    def _visit_twin(self, twin: Repository, original: str) -> Visit:
        if original not in self._notes:
            return Visit(twin.path, "waiting", f"links to {original}, which is not mirrored yet")
        note, folder = TreeNote(self._notes[original].name), Path(twin.folder)
        beside.check_names_are_free(folder)
        beside.point_to_twin(folder, Path(self._scan.folder(original)), note.name)
        is_new, self._notes[twin.path] = self._notes.get(twin.path) != note, note
        return Visit(twin.path, "new" if is_new else "unchanged", f"{note.name}, as {original}")

    def _leave(self, path: str) -> Visit:
        note = self._notes[path]
        if self._scan.is_real_folder(path):
            beside.withdraw(Path(self._scan.folder(path)))
        message = "has left the tree, and is no longer published"
        if note.fingerprint:
            self._update_status(note.name, error="its repository has left the tree")
            if channel := self._synced_channel(note.name):
                files.write_file(left_mark(channel.release.folder, channel.name.channel), b"")
            message += f"; `gitmeta retire {note.name}` deletes its history"
        del self._notes[path]
        return Visit(path, "left", message)

    def _name(self, repository: Repository) -> ChannelName:
        """Return the name that the repository had, or else the first that nothing else has."""
        wanted = names.name_for(repository.path, self._template)
        note = self._notes.get(repository.path)
        had = note.name if note and note.fingerprint else None
        if had == wanted:
            return wanted
        choices = list(names.candidates(wanted, repository.path, repository.folder))
        for name in choices:
            if name == had or self._was_synced_from(name, repository.folder):
                return name
        for name in choices:
            if self._is_free(name, repository):
                return name
        raise UsageError(f"the channel {wanted} mirrors something else; choose another release")

    def _was_synced_from(self, name: ChannelName, folder: str) -> bool:
        channel = self._synced_channel(name)
        return channel is not None and read_status(channel).folder == folder

    def _is_free(self, name: ChannelName, repository: Repository) -> bool:
        """Whether the name is unused, or was this repository's before the tree was moved."""
        if self._data.settings.channel(name) or any(n.name == name for n in self._notes.values()):
            return False
        channel = self._synced_channel(name)
        if channel is None:
            return True
        ours = render_discovery(f"{beside.STATIC_FOLDER}/{name.release}", name.channel)
        if source := read_status(channel).folder:
            return not Path(source, REPOMD_PATH).exists()
        return files.read_file(Path(repository.folder, DISCOVERY_FILE)) == ours

    def _synced_channel(self, name: ChannelName) -> Channel | None:
        with contextlib.suppress(NotFound):
            return self._data.channel(name)
        return None

    def _update_status(self, name: ChannelName, **changes: object) -> None:
        if channel := self._synced_channel(name):
            with channel.lock("sync"):
                update_status(channel, **changes)

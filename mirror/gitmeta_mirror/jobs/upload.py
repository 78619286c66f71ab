"""Adding one RPM to a channel whose upstream is a folder of bare RPMs."""

import os
import re
import shutil
import tempfile
from pathlib import Path
from typing import IO

from gitmeta_format import files
from gitmeta_format.errors import BadData, Conflict, Damaged, Missing, NotFound, UsageError
from gitmeta_format.names import ChannelName
from gitmeta_format.text import hide_paths
from gitmeta_mirror.data import Data
from gitmeta_mirror.fetch.download import Downloader, as_url, local_path
from gitmeta_mirror.fetch.rpmcheck import read_package, verifier
from gitmeta_mirror.history.indexer import current_index
from gitmeta_mirror.history.shapes import Shape, SnapshotRef
from gitmeta_mirror.jobs.driver import Outcome, SyncOptions
from gitmeta_mirror.jobs.sync import poll, sync_by
from gitmeta_mirror.repos.keys import read_package_keys
from gitmeta_mirror.settings import ChannelSettings
from gitmeta_mirror.store.blocks import block_of, read_blocks
from gitmeta_mirror.store.release import Channel
from gitmeta_mirror.store.status import Upload, update_status

_DRAFT = ".gitmeta-upload"  # always the same, so that what a crash leaves does not pile up


class Uploaded(Shape):
    nevra: str
    sha256: str
    new: bool
    snapshot: SnapshotRef


def upload(data: Data, name: ChannelName, body: IO[bytes], by: str) -> Uploaded:
    """Verify the RPM, put it into the folder and sync. Afterwards `latest` lists it."""
    settings, folder = _destination(data, name)
    with Downloader(settings, data.settings.limits.value) as downloader:
        keys = read_package_keys(downloader)
    with verifier(keys) as verify, tempfile.TemporaryFile(dir=data.folder) as file:
        shutil.copyfileobj(body, file)
        file.flush()
        try:
            verify(file, "the file")
        except BadData as error:
            raise UsageError(str(error)) from None
        adding = _Adding(folder, file, by)
        try:
            # A repack would hold up the answer, so upkeep is left to the channel's next poll.
            outcome = sync_by(adding.poll, data, name, SyncOptions(upkeep=False))
        except Damaged:
            raise
        except (BadData, Missing, UsageError) as error:
            cause = hide_paths(str(error), [folder])
            raise Conflict(f"the folder of {name} cannot be synced: {cause}") from None
    if adding.refusal:
        raise Conflict(adding.refusal)
    package, snapshot = adding.package, SnapshotRef.model_validate(outcome.snapshot)
    return Uploaded(nevra=package.nevra, sha256=package.pkgid, new=adding.is_new, snapshot=snapshot)


def _destination(data: Data, name: ChannelName) -> tuple[ChannelSettings, Path]:
    if data.settings.server.primary:
        raise Conflict("this server is a replica; upload to its primary")
    if not (settings := data.settings.channel(name)):
        raise NotFound(f"the settings have no channel {name}")
    folder = local_path(as_url(settings.baseurl[0])) if settings.baseurl else None
    if not folder or settings.metalink or settings.mirrorlist or (folder / "repodata").exists():
        raise Conflict(f"{name} takes no uploads, since its baseurl is not a folder of bare RPMs")
    if not (folder.is_dir() and os.access(folder, os.W_OK)):
        raise Conflict(f"the folder of {name} is absent, or the service may not write to it")
    return settings, folder


class _Adding:
    """The part of an upload that runs under the channel's lock."""

    def __init__(self, folder: Path, file: IO[bytes], by: str) -> None:
        self._folder, self._file, self._by = folder, file, by
        self.package = read_package(file)
        self.is_new = False
        self.refusal = ""  # it is not raised here, where it would count as a failed sync

    def poll(self, channel: Channel, settings: ChannelSettings, options: SyncOptions) -> Outcome:
        if has_rpms := any(self._folder.rglob("*.rpm")):
            poll(channel, settings, options)  # what was copied there by hand counts as published
        head = channel.head
        if head and head.packages and not has_rpms:
            self.refusal = (
                f"the folder of {channel.name} has lost all its RPMs; put them back, "
                "or sync with --allow-rollback"
            )
        if head and (self.refusal or not self._is_wanted(channel)):
            return Outcome("unchanged", head)
        path = self._free_path()
        after = head.id if head else None
        note = Upload(path=str(path), nevra=self.package.nevra, by=self._by, after=after)
        update_status(channel, upload=note)
        try:
            self._write(path)
            outcome = poll(channel, settings, options)
        finally:
            if channel.head == head:
                files.remove(path)
        self.is_new = True
        if outcome.state != "new":
            self.refusal = f"{channel.name} has not taken the RPM: {outcome.problem}"
        return outcome

    def _is_wanted(self, channel: Channel) -> bool:
        """Whether the channel lacks the RPM, and has never listed another under its NEVRA."""
        ours, newest = self.package, channel.latest.sequence
        with current_index(channel) as index:
            runs = [(p, run) for p, run in index.runs_of(ours.name) if p.nevra == ours.nevra]
        if block := block_of(read_blocks(channel.release), ours.nevra):
            self.refusal = f"{ours.nevra} is {block}"
        if any(package == ours and newest in run for package, run in runs):
            return False
        if any(package != ours for package, _ in runs):
            self.refusal = (
                f"{channel.name} has published {ours.nevra} with other bytes; raise its release"
            )
        return not self.refusal

    def _free_path(self) -> Path:
        """The usual name of the RPM's file. That has no epoch, so another RPM may have it."""
        package = self.package
        stem = f"{package.name}-{package.version}-{package.release}.{package.arch}"
        stem = re.sub(r"^\W|[^\w.+~^-]", "_", stem, flags=re.ASCII)[:200]
        usual = self._folder / f"{stem}.rpm"
        return usual.with_stem(f"{stem}.{package.pkgid[:16]}") if os.path.lexists(usual) else usual

    def _write(self, path: Path) -> None:
        draft = self._folder / _DRAFT
        with files.locked(self._folder):  # two channels may share it
            try:
                with draft.open("wb") as copy:
                    self._file.seek(0)
                    shutil.copyfileobj(self._file, copy)
                    copy.flush()
                    os.fsync(copy.fileno())
                draft.replace(path)
                folder = os.open(self._folder, os.O_RDONLY)
                os.fsync(folder)  # the answer promises that the only copy is safe
                os.close(folder)
            finally:
                files.remove(draft)

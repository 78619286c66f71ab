"""Sync: look at upstream, commit what is new, and bring all that is derived up to date."""

import contextlib
import itertools
import shutil
import time
from collections.abc import Callable
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

from gitmeta_format.errors import (
    BadData,
    DownloadError,
    GitmetaError,
    Missing,
    NotFound,
    UsageError,
)
from gitmeta_format.names import ChannelName, parse_channel
from gitmeta_format.repomd import Repomd
from gitmeta_format.text import printable
from gitmeta_format.tree import SnapshotTree
from gitmeta_format.urls import redact
from gitmeta_mirror.data import Data
from gitmeta_mirror.fetch import rpmfolder
from gitmeta_mirror.fetch.download import Downloader, as_url, local_path
from gitmeta_mirror.fetch.ingest import Ingested, ingest
from gitmeta_mirror.fetch.installer import installer_files
from gitmeta_mirror.fetch.survey import Survey
from gitmeta_mirror.fetch.upstream import MirrorOrigin, Offer, Upstream
from gitmeta_mirror.fetch.variables import guess_basearch
from gitmeta_mirror.history.indexer import current_index
from gitmeta_mirror.jobs.driver import Outcome, SyncOptions, drive_sync
from gitmeta_mirror.repos.keys import read_package_keys
from gitmeta_mirror.rpm.changes import PackageDiff, diff_packages
from gitmeta_mirror.settings import ChannelDefaults, ChannelSettings, validate_settings
from gitmeta_mirror.store.message import describe, describe_first
from gitmeta_mirror.store.release import Channel
from gitmeta_mirror.store.status import read_status, update_status

ATTEMPTS = 3  # for an upstream that publishes while it is being read
_RECENT_SNAPSHOTS = 200
_LATEST_DATE = datetime(2100, 1, 1, tzinfo=UTC)  # git's own limit

Poll = Callable[[Channel, ChannelSettings, SyncOptions], Outcome]


def sync(data: Data, name: ChannelName, options: SyncOptions | None = None) -> Outcome:
    """Commit upstream's current state of a channel, if it is new."""
    return sync_by(poll, data, name, options or SyncOptions())


def sync_by(take: Poll, data: Data, name: ChannelName, options: SyncOptions) -> Outcome:
    """Sync with `take` in place of `poll`. It runs under the channel's sync lock."""
    if data.settings.server.primary:
        raise UsageError("this server is a replica; sync from upstream on its primary")
    if options.date and not (options.date.timestamp() > 0 and options.date < _LATEST_DATE):
        raise UsageError("a snapshot's date must lie between 1970 and 2099")
    _upstream_settings(data.current(), data.current_name(name), options.source)  # before any write
    with data.using(name.release, create=True) as data:
        name = data.current_name(name)
        settings = _upstream_settings(data, name, options.source)
        if not options.source:
            _require_still_wanted(data, name)
        return drive_sync(data, name, options, lambda channel: take(channel, settings, options))


def _require_still_wanted(data: Data, name: ChannelName) -> None:
    """Refuse to sync a channel that has been retired.

    A scheduler that has not read its settings again must not bring back what was retired.
    """
    with contextlib.suppress(NotFound):
        data.channel(name)
        return
    path = data.settings_file
    if path and path.is_file() and not data.reopen().settings.channel(name):
        raise UsageError(f"the settings no longer list {name}; send `sync --watch` SIGHUP")


def configured_channels(data: Data, only: ChannelName | str | None = None) -> list[ChannelName]:
    """List the channels to sync: all in the settings, or `only` one release's or one channel."""
    if isinstance(only, ChannelName):
        return [only]
    names = map(parse_channel, data.settings.channels)
    return [name for name in names if only in (None, name.release)]


def _upstream_settings(data: Data, name: ChannelName, source: str | None) -> ChannelSettings:
    configured = data.settings.channel(name)
    if source is None:
        if configured is None:
            raise UsageError(f"{name} is not in {data.settings_file}; add it there, or give --from")
        listed_at = configured.metalink or configured.mirrorlist or ""
        guessed = {"basearch": guess_basearch(listed_at, name.channel, name.release)}
        return configured.with_defaults(ChannelDefaults(variables=guessed))
    # The configured login is for the configured upstream.
    replaced = {"baseurl", "mirrorlist", "metalink", "username", "password"}
    kept = (configured or data.settings.release(name.release).defaults).model_dump(exclude=replaced)
    tables = {"channels": {str(name): kept | {"baseurl": source}}}
    return validate_settings(tables, "--from").channels[str(name)]


def poll(channel: Channel, settings: ChannelSettings, options: SyncOptions) -> Outcome:
    """Look at upstream, and commit what is new."""
    started, head = time.time(), channel.head
    folder = local_path(as_url(settings.baseurl[0])) if settings.baseurl else None
    index = channel.folder / "rpms"  # the repodata made for a folder of bare RPMs
    bare = folder is not None and rpmfolder.is_bare(folder)
    was_bare = head is not None and rpmfolder.was_indexed(channel.tree(head).repomd, index)
    if folder and folder.is_dir() and not any(folder.iterdir()):
        # A disk that is not mounted looks the same, so a channel is emptied only on request.
        if not (head and was_bare):
            raise Missing(f"{folder} is empty: it has no repodata, and no RPM yet")
        if head.packages and not options.allow_rollback:
            raise Missing(
                f"{folder} has lost all its RPMs; if that is meant, sync with --allow-rollback"
            )
        bare = True
    if bare:
        had_repodata = read_status(channel).folder == str(folder) and not index.exists()
        if had_repodata and not options.allow_rollback:
            raise Missing(
                f"{folder} has lost its repodata; if that is meant, sync with --allow-rollback"
            )
        keys = settings.package_gpgkey or settings.gpgkey  # no one can have signed the repomd.xml
        changes = {"baseurl": (str(index),), "gpgkey": (), "package_gpgkey": keys}
        settings = settings.model_copy(update=changes)
    elif was_bare:  # the times in that snapshot are this server's, and say nothing of upstream
        options = replace(options, allow_rollback=True)
    downloader = Downloader(settings, channel.release.limits)
    try:
        with downloader, channel.scratch() as scratch:
            if folder and bare:
                rpmfolder.index_rpms(folder, index, read_package_keys(downloader))
            outcome = _Sync(channel, options, downloader, scratch, bare).run()
    finally:
        if received := downloader.received_bytes:
            update_status(
                channel, downloaded_bytes=read_status(channel).downloaded_bytes + received
            )
    if not outcome.problem:
        update_status(channel, checked=started, folder=str(folder) if folder else None)
        if not bare:
            shutil.rmtree(index, ignore_errors=True)
    return outcome


class _Sync:
    """One poll of upstream, from asking its mirrors to committing a snapshot."""

    def __init__(
        self,
        channel: Channel,
        options: SyncOptions,
        downloader: Downloader,
        scratch: Path,
        bare: bool,
    ) -> None:
        self._channel = channel
        self._options = options
        self._downloader = downloader
        self._scratch = scratch
        self._bare = bare
        self._status = read_status(channel)
        self._sought = self._status.installer_sought
        self._head = channel.head
        self._old = channel.tree(self._head) if self._head else None

    def run(self) -> Outcome:
        for _ in range(ATTEMPTS):
            upstream = Upstream(self._downloader, self._options.progress)
            if outcome := self._take_best(upstream):
                return replace(outcome, warnings=(*upstream.warnings, *outcome.warnings))
        raise DownloadError(f"upstream published during each of {ATTEMPTS} attempts to read it")

    def _survey(self, upstream: Upstream) -> Survey:
        conditional, known, wanted = self._status.conditional, None, self._options.wanted
        head = self._old.repomd if self._old else None
        if head and conditional and conditional.repomd == head.sha256 and not wanted:
            known = conditional, head
        return Survey(
            upstream,
            head.raw if head else None,
            self._is_behind,
            self._is_enough,
            wanted,
            known,
            by_date=self._options.polling,
        )

    def _take_best(self, upstream: Upstream) -> Outcome | None:
        """Take the best offer that is whole. Return None if upstream published meanwhile."""
        failures: list[GitmetaError] = []
        for offer in self._survey(upstream).offers():
            if failures and self._is_behind(offer):
                break
            try:
                outcome = self._take(upstream, offer)
            except (BadData, DownloadError) as error:
                failures.append(error)
                continue
            if outcome:
                self._remember(upstream, offer, confirmed=outcome.state != "behind")
            if outcome and failures:
                warning = f"another mirror has a repomd.xml that cannot be taken: {failures[0]}"
                problem = warning if outcome.state == "unchanged" else None
                return replace(outcome, warnings=(warning, *outcome.warnings), problem=problem)
            return outcome
        raise failures[0]

    def _remember(self, upstream: Upstream, offer: Offer, confirmed: bool) -> None:
        update_status(
            self._channel,
            conditional=offer.conditional,
            installer_sought=self._sought,
            mirrors=tuple(redact(url) for url in upstream.listing.mirrors if not local_path(url)),
            source=redact(offer.mirror) if confirmed else self._status.source,
        )

    def _is_enough(self, first: Offer) -> bool:
        """Whether to ask no other mirror. Baseurls are in order of trust; listed ones are not."""
        if self._options.allow_rollback:
            return True
        is_news = not self._old or first.repomd.timestamp > self._old.repomd.timestamp
        return is_news and not self._downloader.settings.mirrorlist

    def _is_behind(self, offer: Offer) -> bool:
        """Whether upstream published this before the newest snapshot."""
        new = offer.repomd
        if not self._old or self._options.allow_rollback or new.raw == self._old.repomd.raw:
            return False
        if new.is_part_of(self._old.repomd):
            # Removing a record can give an earlier repomd.xml again, byte for byte. Only the
            # mirror that had the record shows by that that it was removed.
            if self._status.source in (None, redact(offer.mirror)):
                return False
        elif new.timestamp != self._old.repomd.timestamp:
            return new.timestamp < self._old.repomd.timestamp
        recent = itertools.islice(self._channel.history(), _RECENT_SNAPSHOTS)
        return new.sha256 in (snapshot.repomd for snapshot in recent)

    def _take(self, upstream: Upstream, offer: Offer) -> Outcome | None:
        """Commit one offer. Return None if upstream published meanwhile, and its files went."""
        if self._head and self._old:
            if self._bare and rpmfolder.same_content(self._old.repomd, offer.repomd):
                return Outcome("unchanged", self._head)
            if self._is_behind(offer):
                warning = (
                    f"{redact(offer.mirror)} has an older repomd.xml than the newest snapshot; "
                    "if upstream really went back, sync with --allow-rollback"
                )
                return Outcome("behind", self._head, (warning,), problem=warning)
        was_signed = bool(self._old and self._old.signature)
        origin = MirrorOrigin(upstream, offer, self._scratch, was_signed)
        try:
            found = installer_files(self._downloader, upstream, offer, self._old, self._sought)
            beside, self._sought = found
            ingested = ingest(self._channel, origin, beside, self._options.progress)
        except (BadData, DownloadError):
            if _has_moved(upstream, offer):
                return None
            raise
        if self._head and self._head.tree_id == ingested.tree_id:
            return Outcome("unchanged", self._head)
        # No checksum shows that a signature, or a failed download, belongs to a later repomd.xml.
        in_doubt = ingested.signed or ingested.absent or upstream.had_to_retry
        if in_doubt and _has_moved(upstream, offer):
            return None
        return self._commit(offer.repomd, ingested)

    def _commit(self, repomd: Repomd, ingested: Ingested) -> Outcome:
        release = self._channel.release
        warnings = [f"upstream lists {type} but does not have it" for type in ingested.absent]
        text = describe_first(ingested.packages)
        if self._old:
            new = SnapshotTree(release.read, ingested.tree_id, release.limits)
            diff = diff_packages(self._old, new)
            text = describe(self._old, new, diff)
            warnings += [f"stored, but cannot parse: {start}" for start in diff.unreadable[:10]]
            warnings += _republished(self._channel, diff)[:10] if self._bare else []
        upload = self._status.upload
        if upload and upload.after == (self._head and self._head.id) and Path(upload.path).exists():
            subject, *rest = text.partition("\n")
            text = "".join([subject, printable(f"; {upload.by} uploaded {upload.nevra}"), *rest])
        when = self._options.date or datetime.now(UTC)
        snapshot = self._channel.append(
            ingested.tree_id, repomd.sha256, ingested.packages, text, when
        )
        return Outcome("new", snapshot, tuple(warnings))


def _republished(channel: Channel, diff: PackageDiff) -> list[str]:
    """Name each new package whose NEVRA the channel has listed with other bytes."""
    with current_index(channel) as index:
        return [
            f"{new.nevra} was published before with other bytes, which machines and tags may have"
            for new in filter(None, (change.new for change in diff.changes))
            if any(old.nevra == new.nevra and old != new for old, _ in index.runs_of(new.name))
        ]


def _has_moved(upstream: Upstream, offer: Offer) -> bool:
    """Whether the mirror now has a later repomd.xml. Behind a balancer it may show an earlier."""
    try:
        now = upstream.offer(offer.mirror).repomd
    except (BadData, DownloadError):
        return False
    return now.raw != offer.repomd.raw and now.timestamp >= offer.repomd.timestamp

"""Sync: look at upstream, commit what is new, and bring all that is derived up to date."""

import itertools
import time
from datetime import UTC, datetime
from pathlib import Path

from gitmeta_format.errors import BadData, DownloadError, UsageError
from gitmeta_format.names import ChannelName
from gitmeta_format.repomd import Repomd
from gitmeta_format.tree import SnapshotTree
from gitmeta_format.urls import redact
from gitmeta_mirror.data import Data
from gitmeta_mirror.fetch import rpmfolder
from gitmeta_mirror.fetch.download import Downloader, as_url, local_path
from gitmeta_mirror.fetch.ingest import Ingested, ingest
from gitmeta_mirror.fetch.upstream import MirrorOrigin, Offer, Upstream
from gitmeta_mirror.jobs.driver import Outcome, SyncOptions, drive_sync
from gitmeta_mirror.rpm.changes import diff_packages
from gitmeta_mirror.settings import ChannelSettings, validate_settings
from gitmeta_mirror.store.message import describe, describe_first
from gitmeta_mirror.store.release import Channel
from gitmeta_mirror.store.status import read_status, update_status

ATTEMPTS = 3  # for an upstream that publishes while it is being read
_RECENT_SNAPSHOTS = 200
_LATEST_DATE = datetime(2100, 1, 1, tzinfo=UTC)  # git's own limit


def sync(data: Data, name: ChannelName, options: SyncOptions | None = None) -> Outcome:
    options = options or SyncOptions()
    if data.settings.server.primary:
        raise UsageError("this server is a replica; sync from upstream on its primary")
    if options.date and not (options.date.timestamp() > 0 and options.date < _LATEST_DATE):
        raise UsageError("a snapshot's date must lie between 1970 and 2099")
    settings = _upstream_settings(data, name, options.source)
    return drive_sync(data, name, options, lambda channel: _poll(channel, settings, options))


def _upstream_settings(data: Data, name: ChannelName, source: str | None) -> ChannelSettings:
    configured = data.settings.channel(name)
    if source is None:
        if configured is None:
            raise UsageError(f"{name} is not in {data.settings_file}; add it there, or give --from")
        return configured
    # The configured login is for the configured upstream.
    replaced = {"baseurl", "mirrorlist", "metalink", "username", "password"}
    kept = configured.model_dump(exclude=replaced) if configured else {}
    tables = {"channels": {str(name): kept | {"baseurl": source}}}
    return validate_settings(tables, "--from").channels[str(name)]


def _poll(channel: Channel, settings: ChannelSettings, options: SyncOptions) -> Outcome:
    started = time.time()
    folder = local_path(as_url(settings.baseurl[0])) if settings.baseurl else None
    bare = folder is not None and rpmfolder.is_bare(folder)
    if bare:
        settings = settings.model_copy(update={"baseurl": (str(channel.folder / "rpms"),)})
    downloader = Downloader(settings, channel.release.limits)
    try:
        with downloader, channel.scratch() as scratch:
            if folder and bare:
                rpmfolder.index_rpms(folder, channel.folder / "rpms")
            outcome = _Sync(channel, options, scratch, bare).run(downloader)
    finally:
        downloaded = read_status(channel).downloaded_bytes + downloader.received_bytes
        update_status(channel, downloaded_bytes=downloaded)
    if outcome.state != "behind":
        update_status(channel, checked=started, folder=str(folder) if folder else None)
    return outcome


class _Sync:
    def __init__(self, channel: Channel, options: SyncOptions, scratch: Path, bare: bool) -> None:
        self._channel = channel
        self._options = options
        self._scratch = scratch
        self._bare = bare
        self._head = channel.head
        self._old = channel.tree(self._head) if self._head else None

    def run(self, downloader: Downloader) -> Outcome:
        conditional, known = read_status(self._channel).conditional, None
        if self._old and conditional and conditional.repomd == self._old.repomd.sha256:
            known = conditional, self._old.repomd
        for _ in range(ATTEMPTS):
            upstream = Upstream(downloader, self._options.progress)
            offer = upstream.newest(self._is_behind, known, self._options.polling)
            if outcome := self._take(upstream, offer):
                mirrors = [redact(url) for url in upstream.listing.mirrors if not local_path(url)]
                update_status(self._channel, conditional=offer.conditional, mirrors=tuple(mirrors))
                return outcome
        raise DownloadError(f"upstream published during each of {ATTEMPTS} attempts to read it")

    def _is_behind(self, repomd: Repomd) -> bool:
        if not self._old or self._options.allow_rollback or repomd.raw == self._old.repomd.raw:
            return False
        if repomd.timestamp != self._old.repomd.timestamp:
            return repomd.timestamp < self._old.repomd.timestamp
        recent = itertools.islice(self._channel.history(), _RECENT_SNAPSHOTS)
        return repomd.sha256 in (snapshot.repomd for snapshot in recent)

    def _take(self, upstream: Upstream, offer: Offer) -> Outcome | None:
        """None if upstream published meanwhile, so that the offer's files may be gone."""
        if self._head and self._old:
            if self._bare and rpmfolder.same_content(self._old.repomd, offer.repomd):
                return Outcome("unchanged", self._head)
            if self._is_behind(offer.repomd):
                warning = (
                    f"{redact(offer.mirror)} has an older repomd.xml than the newest snapshot; "
                    "if upstream really went back, sync with --allow-rollback"
                )
                return Outcome("behind", self._head, (warning,), problem=warning)
        origin = MirrorOrigin(upstream, offer, self._scratch)
        try:
            ingested = ingest(self._channel, origin, self._options.progress)
        except (BadData, DownloadError):
            if _has_moved(upstream, offer):
                return None
            raise
        if self._head and self._head.tree_id == ingested.tree_id:
            return Outcome("unchanged", self._head)
        # No checksum shows that a signature, or a file's absence, belongs to a later repomd.xml.
        if (ingested.signed or ingested.absent) and _has_moved(upstream, offer):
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
        when = self._options.date or datetime.now(UTC)
        snapshot = self._channel.append(
            ingested.tree_id, repomd.sha256, ingested.packages, text, when
        )
        return Outcome("new", snapshot, tuple(warnings))


def _has_moved(upstream: Upstream, offer: Offer) -> bool:
    """Whether the mirror now has a later repomd.xml. Behind a balancer it may show an earlier."""
    try:
        now = upstream.offer(offer.mirror).repomd
    except (BadData, DownloadError):
        return False
    return now.raw != offer.repomd.raw and now.timestamp >= offer.repomd.timestamp

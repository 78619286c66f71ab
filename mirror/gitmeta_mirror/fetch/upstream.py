"""Upstream as dnf knows it: mirrors, one of which has the newest repomd.xml, and its files."""

import gzip
import time
import zlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from gitmeta_format import files
from gitmeta_format.checksum import Checksum, Digest
from gitmeta_format.conditional import conditions
from gitmeta_format.errors import BadData, DownloadError, GitmetaError, Missing
from gitmeta_format.limits import CHUNK_BYTES, capped, check_size
from gitmeta_format.markup import refuse_html
from gitmeta_format.mirrorlist import MirrorList, parse_metalink, parse_mirrorlist
from gitmeta_format.repomd import REPOMD_PATH, SIGNATURE_PATH, Record, Repomd, parse_repomd
from gitmeta_format.signature import verify_signature
from gitmeta_format.urls import is_metalink, join_url, redact
from gitmeta_mirror.fetch.download import Downloader, Throttled, as_url
from gitmeta_mirror.progress import Progress, no_progress
from gitmeta_mirror.rpm.compression import first_bytes
from gitmeta_mirror.store.status import Conditional

MOST_MIRRORS = 10
_CONDITIONAL_SECONDS = 3600  # after this, ask without conditions once


@dataclass(frozen=True)
class Offer:
    """A repomd.xml that one mirror has."""

    mirror: str
    repomd: Repomd
    conditional: Conditional | None


class Upstream:
    """One look at upstream. The mirror list is read once; make a new one to look again."""

    def __init__(self, downloader: Downloader, progress: Progress = no_progress) -> None:
        self._downloader = downloader
        self._settings = downloader.settings
        self._limits = downloader.limits
        self._progress = progress

    @cached_property
    def listing(self) -> MirrorList:
        settings = self._settings
        listed = MirrorList([], [])
        if url := settings.metalink or settings.mirrorlist:
            parse = parse_metalink if settings.metalink or is_metalink(url) else parse_mirrorlist
            listed = parse(self._downloader.read(as_url(url)))
        mirrors = [*map(as_url, settings.baseurl), *listed.mirrors]
        if not mirrors:
            raise BadData(f"{redact(url or '')} lists no HTTP mirror")
        return listed._replace(mirrors=mirrors)

    def newest(
        self,
        is_behind: Callable[[Repomd], bool],
        known: tuple[Conditional, Repomd] | None = None,
        by_date: bool = False,
    ) -> Offer:
        """The offer of the first mirror that is up to date, or else the newest one seen."""
        errors: list[GitmetaError] = []
        lagging: list[Offer] = []
        for mirror in self.listing.mirrors[:MOST_MIRRORS]:
            try:
                offer = self.offer(mirror, known, by_date)
                rank = self.listing.rank(offer.repomd.raw) if self.listing.repomds else 0
                if rank is None:
                    raise BadData(f"{redact(mirror)} has a repomd.xml that is not in the metalink")
            except (BadData, DownloadError) as error:
                errors.append(error)
                continue
            if rank == 0 and not is_behind(offer.repomd):
                return offer
            lagging.append(offer)
        if not lagging:
            raise _all_failed(errors)
        return max(lagging, key=lambda offer: offer.repomd.timestamp)

    def offer(
        self, mirror: str, known: tuple[Conditional, Repomd] | None = None, by_date: bool = False
    ) -> Offer:
        if known and (
            known[0].mirror != redact(mirror) or time.time() > known[0].since + _CONDITIONAL_SECONDS
        ):
            known = None
        url, headers = join_url(mirror, REPOMD_PATH), known[0].headers if known else {}
        with self._downloader.open(url, self._limits.repomd_bytes, headers, decode=True) as reply:
            if known and not reply.modified:
                return Offer(mirror, known[1], known[0])
            raw = b"".join(reply.chunks)
        try:
            repomd = parse_repomd(raw)
        except BadData as error:
            raise BadData(f"{redact(mirror)}: {error}") from None
        headers = conditions(reply.headers.get, by_date)
        conditional = Conditional(
            mirror=redact(mirror), repomd=repomd.sha256, headers=headers, since=time.time()
        )
        return Offer(mirror, repomd, conditional if headers else None)

    def signature(self, offer: Offer) -> bytes | None:
        """The signature of an offer, if it has one. With a gpgkey set, it must, and must verify."""
        keys = [self._downloader.read(as_url(key)) for key in self._settings.gpgkey]
        errors: list[GitmetaError] = []
        for mirror in self._mirrors_from(offer.mirror) if keys else [offer.mirror]:
            try:
                signature = self._signature_at(mirror)
                if keys:
                    verify_signature(offer.repomd.raw, signature, keys)
                return signature
            except (BadData, DownloadError) as error:
                errors.append(error)
        raise _all_failed(errors)

    def _signature_at(self, mirror: str) -> bytes | None:
        try:
            signature = self._downloader.read(join_url(mirror, SIGNATURE_PATH))
        except Missing:
            return None
        # Some sites answer every path with their front page.
        return signature if signature.strip()[:1] not in (b"", b"<") else None

    def download(
        self, href: str, checksum: Checksum, size: int | None, target: Path, first: str = ""
    ) -> None:
        """Save a file that has this checksum, from the mirror `first` or any other."""
        check_size(size or 0, self._limits.download_bytes, href)
        errors: list[GitmetaError] = []
        for mirror in self._mirrors_from(first):
            try:
                return self.download_url(join_url(mirror, href), checksum, size, target)
            except (BadData, DownloadError) as error:
                errors.append(error)
        raise _all_failed(errors)

    def download_url(self, url: str, checksum: Checksum, size: int | None, target: Path) -> None:
        shown, limit = redact(url), self._limits.download_bytes
        label = "download " + shown.rpartition("/")[2].rpartition("-")[2]
        with self._downloader.open(url, limit) as reply:
            digest = self._save(reply.chunks, checksum.kind, target, label, size)
        if digest.checksum != checksum and "gzip" in reply.headers.get("Content-Encoding", ""):
            # The header was true for once: the server compressed the file on the way.
            with files.temporary(target.parent) as encoded, gzip.open(target.rename(encoded)) as f:
                chunks = capped(iter(lambda: f.read(CHUNK_BYTES), b""), limit, shown)
                try:
                    digest = self._save(chunks, checksum.kind, target, label, size)
                except (EOFError, gzip.BadGzipFile, zlib.error) as error:
                    raise BadData(f"{shown} is truncated or not gzip: {error}") from error
        if digest.checksum != checksum:
            refuse_html(first_bytes(target), shown)
            if digest.size < (size or 0):
                shown += f" is truncated, at {digest.size:,} of {size:,} bytes, and so"
            digest.expect(checksum, shown)

    def _save(
        self, chunks: Iterable[bytes], kind: str, target: Path, label: str, size: int | None
    ) -> Digest:
        digest = Digest(kind)
        with target.open("wb") as file:
            for chunk in digest.watch(chunks):
                file.write(chunk)
                self._progress(label, digest.size, size)
        return digest

    def _mirrors_from(self, first: str) -> list[str]:
        mirrors = filter(None, dict.fromkeys([first, *self.listing.mirrors]))
        return list(mirrors)[:MOST_MIRRORS]


@dataclass(frozen=True)
class MirrorOrigin:
    """The snapshot that a mirror offers. Each download replaces the one before it in `scratch`."""

    upstream: Upstream
    offer: Offer
    scratch: Path

    @property
    def repomd(self) -> Repomd:
        return self.offer.repomd

    def signature(self) -> bytes | None:
        return self.upstream.signature(self.offer)

    def file(self, record: Record) -> Path:
        path = self.scratch / "download"
        self.upstream.download(record.href, record.checksum, record.size, path, self.offer.mirror)
        return path


def _all_failed(errors: list[GitmetaError]) -> GitmetaError:
    """One error for all mirrors, of the kind that tells the caller most."""
    if len(errors) == 1:
        return errors[0]
    message = f"all {len(errors)} mirrors failed: " + "; ".join(map(str, errors[:3]))
    if waits := [error.seconds for error in errors if isinstance(error, Throttled)]:
        return Throttled(message, min(waits))
    if any(isinstance(error, BadData) for error in errors):
        return BadData(message)
    return (Missing if isinstance(errors[0], Missing) else DownloadError)(message)

"""Upstream as dnf knows it: a list of mirrors, each with a repomd.xml and its files."""

import gzip
import time
import zlib
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from gitmeta_format import files
from gitmeta_format.checksum import Checksum, Digest
from gitmeta_format.compression.reading import first_bytes
from gitmeta_format.conditional import conditions
from gitmeta_format.errors import BadData, DownloadError, Missing, UsageError
from gitmeta_format.limits import CHUNK_BYTES, capped, check_size
from gitmeta_format.markup import refuse_html
from gitmeta_format.mirrorlist import MirrorList, parse_metalink, parse_mirrorlist
from gitmeta_format.repofile import substitute
from gitmeta_format.repomd import REPOMD_PATH, SIGNATURE_PATH, Record, Repomd, parse_repomd
from gitmeta_format.signature import verify_signature
from gitmeta_format.urls import is_metalink, join_url, metadata_url, redact
from gitmeta_mirror.fetch.download import Downloader, as_url
from gitmeta_mirror.fetch.failover import WrongFile, try_in_turn
from gitmeta_mirror.fetch.variables import undefined_variable, with_derived
from gitmeta_mirror.progress import Progress, no_progress
from gitmeta_mirror.store.status import Conditional

_CONDITIONAL_SECONDS = 3600  # after this, ask without conditions once
_UNCACHED = {"Cache-Control": "no-cache"}  # as dnf asks for repomd.xml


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
        self.warnings: list[str] = []
        self.had_to_retry = False  # whether a file came only at a later try

    @cached_property
    def listing(self) -> MirrorList:
        """The baseurls, then the listed mirrors. As in dnf, either is enough without the other."""
        baseurls = list(map(as_url, self._settings.baseurl))
        listed = MirrorList([], [])
        if location := self._settings.metalink or self._settings.mirrorlist:
            try:
                listed = self._read_list(as_url(location))
            except (BadData, DownloadError, UsageError) as error:
                if not baseurls:
                    raise
                self.warnings.append(f"only the baseurl is used: {error}")
        return listed._replace(mirrors=list(dict.fromkeys([*baseurls, *listed.mirrors])))

    def _read_list(self, url: str) -> MirrorList:
        raw = try_in_turn([url], self._downloader.read)
        as_metalink = self._settings.metalink or (is_metalink(url) and b"<" in raw)
        listed = parse_metalink(raw) if as_metalink else parse_mirrorlist(raw)
        variables = with_derived(self._settings.variables)
        expanded = [substitute(mirror, variables) for mirror in listed.mirrors]
        if mirrors := [mirror for mirror in expanded if _is_usable(mirror)]:
            return listed._replace(mirrors=mirrors)
        if name := undefined_variable(" ".join(expanded)):
            raise UsageError(
                f'{redact(url)} uses ${name}; give the channel variables = {{ {name} = "VALUE" }}'
            )
        raise BadData(f"{redact(url)} lists no HTTP mirror")

    def newest(self) -> Offer:
        """Return the offer of the first mirror that answers."""
        return try_in_turn(self.listing.mirrors, self.offer)

    def offer(
        self, mirror: str, known: tuple[Conditional, Repomd] | None = None, by_date: bool = False
    ) -> Offer:
        if known and (
            known[0].mirror != redact(mirror) or time.time() > known[0].since + _CONDITIONAL_SECONDS
        ):
            known = None
        url, headers = join_url(mirror, REPOMD_PATH), known[0].headers if known else {}
        with self._downloader.open(
            url, self._limits.repomd_bytes, _UNCACHED | headers, decode=True
        ) as reply:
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

    def signature(self, offer: Offer, expected: bool = False) -> bytes | None:
        """Return an offer's signature, if it has one. With a gpgkey it must, and it must verify.

        Some sites answer an absent file with any error, so errors count only if one is `expected`.
        """
        keys = [try_in_turn([as_url(key)], self._downloader.read) for key in self._settings.gpgkey]

        def verified(mirror: str) -> bytes | None:
            signature = self._signature_at(mirror)
            verify_signature(offer.repomd.raw, signature, keys)
            return signature

        if keys:
            return try_in_turn([offer.mirror, *self.listing.mirrors], verified)
        try:
            return try_in_turn([offer.mirror], self._signature_at)
        except DownloadError:
            if expected:
                raise
            return None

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
        """Save a package that has this checksum, from the mirror `first` or any other."""
        urls = [join_url(mirror, href) for mirror in self._mirrors_from(first)]
        self._download_any(urls, checksum, size, target)

    def download_record(self, record: Record, target: Path, first: str = "") -> None:
        """Save a metadata file, from the mirror `first` or any other."""
        urls = [metadata_url(mirror, record.href) for mirror in self._mirrors_from(first)]
        self._download_any(urls, record.checksum, record.size, target)

    def download_url(self, url: str, checksum: Checksum, size: int | None, target: Path) -> None:
        self._download_any([url], checksum, size, target)

    def _download_any(
        self, urls: list[str], checksum: Checksum, size: int | None, target: Path
    ) -> None:
        check_size(size or 0, self._limits.download_bytes, redact(urls[0]))
        tried = []

        def download(url: str) -> None:
            tried.append(url)
            self._download_once(url, checksum, size, target)

        try_in_turn(urls, download)
        self.had_to_retry |= len(tried) > 1

    def _download_once(self, url: str, checksum: Checksum, size: int | None, target: Path) -> None:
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
            try:
                refuse_html(first_bytes(target), shown)
                if digest.size < (size or 0):
                    shown += f" is truncated, at {digest.size:,} of {size:,} bytes, and so"
                digest.expect(checksum, shown)
            except BadData as error:
                raise WrongFile(str(error)) from None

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
        return list(filter(None, [first, *self.listing.mirrors]))


def _is_usable(mirror: str) -> bool:
    """Whether a listed mirror is a well-formed URL with no variable left in it."""
    try:
        return not undefined_variable(redact(mirror))
    except ValueError:
        return False


@dataclass(frozen=True)
class MirrorOrigin:
    """The snapshot that a mirror offers. Each download replaces the one before it in `scratch`."""

    upstream: Upstream
    offer: Offer
    scratch: Path
    expects_signature: bool = False

    @property
    def repomd(self) -> Repomd:
        return self.offer.repomd

    def signature(self) -> bytes | None:
        return self.upstream.signature(self.offer, self.expects_signature)

    def file(self, record: Record) -> Path:
        path = self.scratch / "download"
        self.upstream.download_record(record, path, self.offer.mirror)
        return path

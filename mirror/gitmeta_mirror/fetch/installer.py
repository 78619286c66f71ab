"""Fetching what lies beside repodata/ for an installer: .treeinfo, and the packages' keys."""

import contextlib
from collections.abc import Sequence

from gitmeta_format.errors import BadData, DownloadError, Missing
from gitmeta_format.tree import KEY_NAME, TREEINFO_FILE, SnapshotTree
from gitmeta_format.urls import join_url
from gitmeta_mirror.fetch.download import Downloader, local_path
from gitmeta_mirror.fetch.upstream import Offer, Upstream
from gitmeta_mirror.rpm.treeinfo import installer_file, parse_treeinfo

_LARGEST_FILE = 64 * 1024  # every client of the channel downloads these once
_MOST_KEYS = 8
_MOST_OTHER_MIRRORS = 3  # that are asked before a .treeinfo counts as gone
_ALWAYS = "always"
_LISTINGS = ("extra_files.json", "")  # the list that Pungi writes, and the folder's own page


def installer_files(
    downloader: Downloader, upstream: Upstream, offer: Offer, old: SnapshotTree | None, sought: str
) -> tuple[dict[str, bytes], str]:
    """The files for the offer's snapshot, and what to pass as `sought` the next time.

    A mirror that never had a .treeinfo is asked for one only when repomd.xml changes. No failure
    here fails a sync, and none takes a file away while repomd.xml is the same.
    """
    kept = {name: installer_file(old, name) for name in old.installer_files} if old else {}
    is_same, is_local = old and old.repomd.raw == offer.repomd.raw, local_path(offer.mirror)
    if sought == offer.repomd.sha256 and not is_local:
        return kept, sought
    had = kept.get(TREEINFO_FILE)
    mirrors = [offer.mirror, *upstream.listing.mirrors[: _MOST_OTHER_MIRRORS if had else 0]]
    try:
        mirror, text = _fetch_treeinfo(downloader, list(dict.fromkeys(mirrors)))
    except DownloadError as error:
        if had:
            upstream.warnings.append(f"the installer's files stay as they were: {error}")
        return kept, sought
    found = {TREEINFO_FILE: text} if text else {}
    if is_local or (text and not (is_same and text == had)):
        found |= _fetch_keys(downloader, mirror)
    sought = _ALWAYS if text or sought == _ALWAYS else offer.repomd.sha256
    return (kept | found if is_same else found), sought


def _fetch_treeinfo(downloader: Downloader, mirrors: Sequence[str]) -> tuple[str, bytes]:
    """Return the first mirror that has a .treeinfo, and that file. Some mirrors skip dot files."""
    for mirror in mirrors:
        if parse_treeinfo(text := _read(downloader, mirror, TREEINFO_FILE, _LARGEST_FILE)):
            return mirror, text
    return mirrors[0], b""


def _fetch_keys(downloader: Downloader, mirror: str) -> dict[str, bytes]:
    """The files RPM-GPG-KEY-* that the mirror shows. One that is missed is served by a redirect."""

    def read(name: str, limit: int) -> bytes:
        with contextlib.suppress(DownloadError):
            return _read(downloader, mirror, name, limit)
        return b""

    if folder := local_path(mirror):
        names = [path.name for path in folder.iterdir() if KEY_NAME.fullmatch(path.name)]
    else:
        pages = (read(n, downloader.limits.repomd_bytes) for n in _LISTINGS)
        quoted = b'"'.join(pages).decode(errors="replace").split('"')
        names = [name for text in quoted if KEY_NAME.fullmatch(name := text.rpartition("/")[2])]
    texts = {n: read(n, _LARGEST_FILE) for n in sorted({*names})[:_MOST_KEYS]}
    return {name: text for name, text in texts.items() if b"PGP PUBLIC KEY BLOCK" in text}


def _read(downloader: Downloader, mirror: str, name: str, limit: int) -> bytes:
    """Download a small file. Return nothing if it is absent or too large."""
    url = join_url(mirror, name)
    with contextlib.suppress(Missing, BadData), downloader.open(url, limit, decode=True) as reply:
        return b"".join(reply.chunks)
    return b""

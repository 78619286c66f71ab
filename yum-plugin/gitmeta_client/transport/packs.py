"""Downloading and unpacking one pack of the static transport."""

import contextlib
import lzma
import re
from pathlib import Path

from gitmeta_client.cache.store import Store
from gitmeta_client.transport.web import Web
from gitmeta_format import files
from gitmeta_format.errors import BadData, DownloadError, Unreachable
from gitmeta_format.limits import CHUNK_BYTES, capped
from gitmeta_format.urls import redact

_RESUMES = 3  # within one pull; the next pull resumes too


def apply_pack(web: Web, store: Store, url: str) -> str:
    """Returns the commit at which the pack ends."""
    shown = redact(url)
    path = store.incoming / shown.rpartition("/")[2]
    if not path.exists():
        _download(web, url, path)
    try:
        with lzma.open(str(path)) as pack:
            commit = pack.read(41).decode("latin-1")
            if not re.fullmatch(r"[0-9a-f]{40}\n", commit):
                raise BadData("it does not start with a commit id")
            chunks = iter(lambda: pack.read(CHUNK_BYTES), b"")
            limit = web.limits.open_bytes
            store.unpack(capped(chunks, limit, "decompressed, it"), limit, path.stat().st_size)
    except (lzma.LZMAError, EOFError, BadData) as error:
        files.remove(path)
        raise BadData(f"{shown} is not a usable pack: {error}") from None
    return commit.strip()


def _download(web: Web, url: str, path: Path) -> None:
    part = path.with_suffix(".part")
    part.parent.mkdir(parents=True, exist_ok=True)
    part.touch()
    for resumes_left in range(_RESUMES, -1, -1):
        had = part.stat().st_size
        try:
            _continue(web, url, part, had)
            break
        except Unreachable:
            if not resumes_left or part.stat().st_size <= had:
                raise
    part.replace(path)


def _continue(web: Web, url: str, part: Path, had: int) -> None:
    with contextlib.ExitStack() as stack:
        limit = web.limits.download_bytes
        try:
            headers = {"Range": f"bytes={had}-"} if had else {}
            reply = stack.enter_context(web.open(url, limit - had, headers))
        except DownloadError as error:
            if isinstance(error, Unreachable) or not had:
                raise
            reply = stack.enter_context(web.open(url, limit))  # the range itself was refused
        with part.open("ab" if reply.status == 206 else "wb") as file:
            file.writelines(reply.chunks)

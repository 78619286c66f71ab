"""Slices for anyone who asks: made once, kept in a bounded cache, and never put into git.

A slice's URL has a digest of its content, and the request. So it stays the same while the records
do, and any server with the same snapshots can make the files again.
"""

import contextlib
import ctypes
import itertools
import threading
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import BinaryIO

from pydantic import BaseModel, TypeAdapter

from gitmeta_format import files
from gitmeta_format.checksum import sha256
from gitmeta_format.errors import Busy, NotFound, UsageError
from gitmeta_format.repomd import parse_repomd
from gitmeta_format.tree import REPOMD_FILE, SnapshotTree
from gitmeta_mirror.data import Data
from gitmeta_mirror.history.selectors import recent_states, resolve_release
from gitmeta_mirror.repos.baseurls import relocatable, slice_cache
from gitmeta_mirror.repos.generate import Recipe, generate
from gitmeta_mirror.repos.signing import read_key
from gitmeta_mirror.repos.waiting import waiting_for
from gitmeta_mirror.slices.cutting import chosen_channels, cut
from gitmeta_mirror.slices.naming import NoMatch
from gitmeta_mirror.slices.request import SliceRequest, from_token
from gitmeta_mirror.smart.streamcache import StreamCache
from gitmeta_mirror.store.release import Release, Snapshot

_VERSION = 1  # raise it when the same request and snapshots come to give another slice
_PATIENCE_SECONDS = 60
_REFUSALS = {kind.__name__: kind for kind in (NoMatch, NotFound, UsageError)}
_turns = threading.Semaphore(2)  # in one process; each holds a whole release in memory


class Slice(BaseModel, frozen=True):
    digest: str
    token: str
    channels: list[str]
    packages: int
    rpm_bytes: int
    unknown: int  # how many installed packages the release never listed


class _Refusal(BaseModel, frozen=True):
    message: str
    kind: str  # a key of _REFUSALS


_ANSWER: TypeAdapter[Slice | _Refusal] = TypeAdapter(Slice | _Refusal)


def make_slice(data: Data, release: Release, selector: str, request: SliceRequest) -> Slice:
    """The slice of what the selector names now. Its files are in the cache afterwards."""
    return _Maker(data, release, selector, resolve_release(release, selector), request).slice()


def open_file(
    data: Data, release: Release, selector: str, digest: str, token: str, name: str
) -> BinaryIO:
    """Open CHANNEL/FILE of a slice. If it is not in the cache, it is made again."""
    cache = slice_cache(data, release)
    with contextlib.suppress(FileNotFoundError):
        return cache.open(digest, name)
    request = from_token(token)
    for snapshots in recent_states(release, selector):
        try:
            found = _Maker(data, release, selector, snapshots, request).slice(only=digest)
        except UsageError:
            continue
        if found.digest == digest:
            try:
                return cache.open(digest, name)
            except FileNotFoundError:
                raise Busy("the cache of slices is too small for all who ask") from None
    raise NotFound(
        f"{release.name} at {selector} has this slice no longer; get its .repo file anew"
    )


def metadata_bytes(data: Data, release: Release, made: Slice) -> int:
    """What dnf 4 downloads of a slice that has just been made."""
    folder = slice_cache(data, release).folder / made.digest
    texts = (files.read_file(folder / channel / REPOMD_FILE) for channel in made.channels)
    return sum(parse_repomd(text).download_bytes() for text in texts if text)


def answer_cache(data: Data, release: Release) -> StreamCache:
    return StreamCache(release.folder / "cache" / "slice-answers", data.settings.server.cache_bytes)


class _Maker:
    """Makes the slice for one request, from one state of a release."""

    def __init__(
        self,
        data: Data,
        release: Release,
        selector: str,
        snapshots: Mapping[str, Snapshot],
        request: SliceRequest,
    ) -> None:
        self._data, self._release, self._request = data, release, request
        self._where = f"{release.name} at {selector}"
        self._snapshots = chosen_channels(snapshots, request, self._where)
        self._answers, self._cache = answer_cache(data, release), slice_cache(data, release)
        channels = {name: release.channel(name) for name in self._snapshots}
        path = data.settings.server.signing_key
        key = read_key(path) if path else None
        self._recipes = {
            name: Recipe("", False, relocatable(data, each), key, small=True)
            for name, each in channels.items()
        }
        history = [each.latest.id for each in channels.values() if request.installed]
        inputs = _VERSION, request, self._where, self._snapshots, history
        self._key = sha256(repr(inputs).encode())

    def slice(self, only: str = "") -> Slice:
        """Make the slice. With `only`, no files are made for a slice that has another digest."""
        if not (answer := self._known(only)):
            # Equal requests wait for the first, also in other processes.
            locks = self._release.folder / "cache" / "slice-locks"
            locks.mkdir(parents=True, exist_ok=True)
            with waiting_for("this slice"), files.locked(locks / self._key[:2]):
                answer = self._known(only) or self._answer(only)
        if isinstance(answer, _Refusal):
            raise _REFUSALS.get(answer.kind, UsageError)(answer.message)
        return answer

    def _known(self, only: str) -> Slice | _Refusal | None:
        with contextlib.suppress(OSError, ValueError), self._answers.read(self._key) as file:
            answer = _ANSWER.validate_json(file.read())
            if isinstance(answer, _Refusal) or only not in ("", answer.digest):
                return answer
            return answer if self._is_made(answer.digest, answer.channels) else None
        return None

    def _stamp(self, channels: list[str]) -> str:
        """The name of a file that says with which key and settings a slice's files were made."""
        return f".{sha256(repr([self._recipes[name] for name in channels]).encode())}"

    def _is_made(self, digest: str, channels: list[str]) -> bool:
        with contextlib.suppress(FileNotFoundError, NotFound):
            self._cache.open(digest, self._stamp(channels)).close()
            return True
        return False

    def _answer(self, only: str) -> Slice | _Refusal:
        answer: Slice | _Refusal
        try:
            with _turn():
                answer = self._make(only)
        except UsageError as error:
            answer = _Refusal(message=str(error), kind=type(error).__name__)
        self._answers.keep(self._key, lambda file: file.write(_ANSWER.dump_json(answer)))
        return answer

    def _make(self, only: str) -> Slice:
        sandbox = self._release.sandbox()
        made = cut(self._data, sandbox, self._snapshots, self._request, self._where)
        token, channels = self._request.token(made.roots), list(made.parts)
        contents = ((name.encode(), part.repomd) for name, part in made.parts.items())
        digest = sha256(b"\0".join(itertools.chain(*contents)))[:32]

        def fill(folder: Path) -> None:
            for name, part in made.parts.items():
                tree_id = sandbox.write_snapshot_tree(part.repomd, part.folders)
                generate(SnapshotTree(sandbox.read, tree_id), folder / name, self._recipes[name])
            (folder / self._stamp(channels)).touch()

        if only in ("", digest) and not self._is_made(digest, channels):
            with self._cache.adding(digest, self._key[:2], fill):
                pass
        return Slice(
            digest=digest,
            token=token,
            channels=channels,
            packages=sum(part.packages for part in made.parts.values()),
            rpm_bytes=made.rpm_bytes,
            unknown=made.unknown,
        )


@contextlib.contextmanager
def _turn() -> Iterator[None]:
    if not _turns.acquire(timeout=_PATIENCE_SECONDS):
        raise Busy("too many other slices are being made; ask again in a moment")
    try:
        yield
    finally:
        ctypes.CDLL(None).malloc_trim(0)  # or each worker would stay as large as its last pool
        _turns.release()

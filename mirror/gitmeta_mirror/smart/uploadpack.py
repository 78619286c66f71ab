"""The replies of git's smart HTTP protocol, from `git upload-pack` through a cache."""

import contextlib
import hashlib
import io
import re
import threading
from collections.abc import Generator, Iterator
from typing import BinaryIO

from gitmeta_format.errors import BadData, Damaged, UsageError
from gitmeta_format.pktline import pkt, read_pkts
from gitmeta_mirror.data import Data
from gitmeta_mirror.smart.streamcache import StreamCache
from gitmeta_mirror.store.gitcmd import git_output
from gitmeta_mirror.store.release import Release

# These say who is asking, and change nothing in the reply.
_CALLER = re.compile(rb"(^| )(agent|session-id)=\S*")
# A reply that is asked for by commit ids alone stays right when refs move.
_NAMES_REFS = re.compile(rb"command=(?!fetch)|want-ref |deepen-not ")
# A delta that suits the server's pack can be far larger than one against what a shallow client has.
_FRESH_DELTAS = {
    "GIT_CONFIG_COUNT": "1",
    "GIT_CONFIG_KEY_0": "uploadpack.packObjectsHook",
    "GIT_CONFIG_VALUE_0": 'fresh() { "$@" --no-reuse-delta; }; fresh',
}
_uncached = threading.Semaphore(32)  # git processes that write straight to a client


def advertise(data: Data, release: Release, version: int) -> Iterator[bytes]:
    if version < 2:
        yield pkt(b"# service=git-upload-pack\n") + pkt(None)
    yield from _reply(data, release, version, None)


def upload(data: Data, release: Release, version: int, request: bytes) -> Iterator[bytes]:
    return _reply(data, release, version, request)


def _reply(data: Data, release: Release, version: int, request: bytes | None) -> Iterator[bytes]:
    try:
        lines = [
            _CALLER.sub(b"", line or b"") for line in read_pkts(io.BytesIO(request or b"").read)
        ]
    except BadData as error:
        raise UsageError(f"the request is not in git's protocol: {error}") from None
    by_name = request is None or any(map(_NAMES_REFS.match, lines))
    key = hashlib.sha256(
        repr((version, request is None, lines, by_name and _readable_refs(release))).encode()
    )
    options = ["--stateless-rpc", *(["--advertise-refs"] if request is None else [])]
    git_dir = release.git_dir
    # Without paranoia, git leaves a damaged ref out and still serves the other channels.
    env = {"GIT_PROTOCOL": f"version={version}", "GIT_REF_PARANOIA": "0"}
    if {b"deepen", b"have"} <= {line.partition(b" ")[0] for line in lines}:
        env |= _FRESH_DELTAS

    def from_git() -> Generator[bytes, None, None]:
        args = "upload-pack", *options, str(git_dir)
        with git_output(git_dir, *args, stdin=request or b"", env=env) as reply:
            yield from iter(reply.read1, b"")

    def make(output: BinaryIO) -> None:
        with contextlib.closing(from_git()) as chunks:
            for chunk in chunks:
                output.write(chunk)
                output.flush()

    def uncached() -> Iterator[bytes]:
        with _uncached:
            yield from from_git()

    try:
        return reply_cache(data, release).stream(key.hexdigest(), make)
    except OSError:  # a full disk
        return uncached()


def reply_cache(data: Data, release: Release) -> StreamCache:
    return StreamCache(release.folder / "cache" / "replies", data.settings.server.cache_bytes)


def _readable_refs(release: Release) -> dict[str, str | None]:
    found = {}
    for name in release.refs.names():
        with contextlib.suppress(Damaged):
            found[name] = release.refs.read(name)
    return found

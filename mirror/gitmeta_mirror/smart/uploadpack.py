"""The replies of git's smart HTTP protocol, from `git upload-pack` through a cache."""

import hashlib
import io
import re
from collections.abc import Iterator
from typing import BinaryIO

from gitmeta_format.errors import BadData, UsageError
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
        repr((version, request is None, lines, by_name and release.refs())).encode()
    )
    options = ["--stateless-rpc", *(["--advertise-refs"] if request is None else [])]
    git_dir, env = release.git_dir, {"GIT_PROTOCOL": f"version={version}"}
    if {b"deepen", b"have"} <= {line.partition(b" ")[0] for line in lines}:
        env |= _FRESH_DELTAS

    def make(output: BinaryIO) -> None:
        args = "upload-pack", *options, str(git_dir)
        with git_output(git_dir, *args, stdin=request or b"", env=env) as reply:
            while chunk := reply.read1():
                output.write(chunk)
                output.flush()

    cache = StreamCache(release.folder / "cache" / "replies", data.settings.server.cache_bytes)
    return cache.stream(key.hexdigest(), make)

"""Checksums as repomd.xml and metalinks state them."""

import hashlib
from typing import Iterable, Iterator, NamedTuple

from gitmeta_format.errors import BadData

KINDS = ("md5", "sha1", "sha224", "sha256", "sha384", "sha512")  # weakest first


class Checksum(NamedTuple):
    kind: str
    digest: str

    def __str__(self) -> str:
        return f"{self.kind}:{self.digest}"

    @property
    def strength(self) -> int:
        return KINDS.index(self.kind)

    def matches(self, data: bytes) -> bool:
        return hashlib.new(self.kind, data).hexdigest() == self.digest


def parse_checksum(kind: str, digest: str) -> Checksum:
    kind = kind.strip().lower()
    kind = "sha1" if kind == "sha" else kind
    if kind not in KINDS:
        raise BadData(f"the checksum type {kind!r} is none of {', '.join(KINDS)}")
    return Checksum(kind, digest.strip().lower())


def sha256(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


class Digest:
    """The checksum and size of a stream, taken as it passes."""

    def __init__(self, kind: str) -> None:
        self._kind = kind
        self._hash = hashlib.new(kind)
        self.size = 0

    def update(self, chunk: bytes) -> None:
        self._hash.update(chunk)
        self.size += len(chunk)

    def watch(self, chunks: Iterable[bytes]) -> Iterator[bytes]:
        for chunk in chunks:
            self.update(chunk)
            yield chunk

    @property
    def checksum(self) -> Checksum:
        return Checksum(self._kind, self._hash.hexdigest())

    def expect(self, expected: Checksum, what: str) -> None:
        if self.checksum != expected:
            raise BadData(
                f"{what} has the wrong checksum: expected {expected}, got {self.checksum}"
            )

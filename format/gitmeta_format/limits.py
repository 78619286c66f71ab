"""How much input gitmeta accepts. The largest real metadata file is about 1 GB."""

from typing import Iterable, Iterator, NamedTuple

from gitmeta_format.errors import BadData

MIB = 1 << 20
GIB = 1 << 30
CHUNK_BYTES = MIB
MAX_OBJECT_BYTES = 32 * MIB  # of one git object on a client; well above a shard


class Limits(NamedTuple):
    repomd_bytes: int = 4 * MIB  # also a signature, a key, a metalink or a mirrorlist
    download_bytes: int = 2 * GIB  # one file, as it is sent
    open_bytes: int = 4 * GIB  # one file, decompressed
    seconds: float = 3600.0  # one download


DEFAULT_LIMITS = Limits()


def check_size(size: int, limit: int, what: str) -> None:
    if size > limit:
        raise BadData(f"{what} is larger than the limit of {limit:,} bytes")


def capped(chunks: Iterable[bytes], limit: int, what: str) -> Iterator[bytes]:
    """Pass the chunks on until they add up to more than `limit` bytes."""
    size = 0
    for chunk in chunks:
        size += len(chunk)
        check_size(size, limit, what)
        yield chunk

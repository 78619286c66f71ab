"""The compressor settings that turn a file's plain content into upstream's bytes."""

import bz2
import hashlib
import lzma
import os
import re
import shutil
import subprocess
import tempfile
import zlib
from typing import Callable, Generator, Iterable, Iterator, List, NamedTuple, Optional

from gitmeta_client.exact import gzipheader
from gitmeta_format.compression import frames, zstd
from gitmeta_format.limits import CHUNK_BYTES
from gitmeta_format.served import GZIP_LEVEL

# Plain bytes a CPU second at the usual levels. It serves until this machine has been timed.
TYPICAL_SPEED = {"plain": 500e6, "gzip": 40e6, "bzip2": 8e6, "xz": 2e6, "zstd": 30e6}

_FORMATS = {"gz": "gzip", "bz2": "bzip2", "xz": "xz", "zst": "zstd", "zck": None, "lzma": None}
_FLUSHED_END = re.compile(rb"\0\0\xff\xff\x03\0.{8}\Z", re.DOTALL)  # two empty blocks, the trailer
_XZ_DICTIONARIES = {12: [0], 16: [1], 18: [2], 20: [4, 3], 22: [5, 6], 24: [7], 26: [8], 28: [9]}


class Recipe(NamedTuple):
    """One way to compress. Each field after `level` belongs to the formats named beside it."""

    format: str
    level: int = 0
    header: str = ""  # gzip: the whole header, in hexadecimal
    check: int = 0  # xz: the kind of integrity check; zstd: 1 if there is one
    is_sized: bool = False  # zstd: the compressor was told the size beforehand
    is_threaded: bool = False  # zstd: it ran in worker threads, as the zstd command does
    is_command: bool = False  # gzip: by the gzip command, whose deflate is not zlib's
    is_flushed: bool = False  # gzip: flushed once more at the end, as Pulp and much Python do
    is_sharded: bool = False  # gzip: a member for each shard, as on a gitmeta server's baseurl


class Content(NamedTuple):
    """A file's plain bytes, shard by shard, which can be read any number of times."""

    read: Callable[[], Iterable[bytes]]
    stated_size: Optional[int] = None

    @property
    def size(self) -> int:
        return self.stated_size or sum(map(len, self.read()))


PLAIN = Recipe("plain")

# What a gitmeta server's baseurl does: to most files, and to a primary that it has relocated.
SERVED = (
    Recipe("gzip", GZIP_LEVEL, is_sharded=True),
    Recipe("gzip", GZIP_LEVEL, "1f8b08000000000000ff"),
)

# What createrepo_c, createrepo, Pulp and the compressors' own commands do, the commonest first.
_USUAL = (
    PLAIN,
    Recipe("gzip", 6, "1f8b0800000000000003"),
    Recipe("gzip", 9, "1f8b0800000000000203"),
    Recipe("gzip", 9, "1f8b08000000000002ff", is_flushed=True),
    Recipe("gzip", 6, "1f8b0800000000000003", is_command=True),
    Recipe("gzip", 9, "1f8b0800000000000203", is_command=True),
    Recipe("bzip2", 5),
    Recipe("bzip2", 9),
    Recipe("xz", 5, check=lzma.CHECK_CRC32),
    Recipe("xz", 6, check=lzma.CHECK_CRC64),
    Recipe("xz", 6, check=lzma.CHECK_CRC32),
    Recipe("xz", 6, check=lzma.CHECK_SHA256),
    Recipe("zstd", 10),
    Recipe("zstd", 3, check=1, is_threaded=True),
    Recipe("zstd", 3, check=1, is_sized=True, is_threaded=True),
)


def format_of(href: str) -> Optional[str]:
    """Name the format that a file's suffix stands for; None if this machine cannot write it."""
    format = _FORMATS.get(href.rpartition(".")[2], "plain")
    return None if format == "zstd" and not zstd.available() else format


def library_versions() -> str:
    """Name the compressors whose output is known to change from one release to the next."""
    return f"zlib {zlib.ZLIB_RUNTIME_VERSION}, zstd {zstd.version()}"


def usual_recipes(format: str) -> List[Recipe]:
    """List the recipes to try when no earlier file shows upstream's settings."""
    return [recipe for recipe in _USUAL if recipe.format == format]


def recipes_for(start: bytes, end: bytes) -> List[Recipe]:
    """List the recipes that fit the two ends of a file, the likeliest first."""
    header = gzipheader.read_header(start)
    if header:
        levels = [9, 6] if gzipheader.claims_best(header) else [6, 9]
        is_flushed = bool(_FLUSHED_END.search(end))
        return [
            Recipe("gzip", level, header.hex(), is_command=is_command, is_flushed=is_flushed)
            for level in [*levels, 1, 5, 7, 4, 8, 3, 2]
            for is_command in ([False] if is_flushed else [False, True])
        ]
    if len(start) > 3 and start.startswith(b"BZh") and start[3:4] in b"123456789":
        return [Recipe("bzip2", int(start[3:4]))]
    if len(start) > 16 and start.startswith(b"\xfd7zXZ\0") and lzma.is_check_supported(start[7]):
        levels = _XZ_DICTIONARIES.get(start[16], [6])  # an empty file states no dictionary
        extremes = [level | lzma.PRESET_EXTREME for level in levels]
        return [Recipe("xz", level, check=start[7]) for level in levels + extremes]
    if len(start) > 4 and start.startswith(zstd.MAGIC) and zstd.available():
        check, is_sized = start[4] >> 2 & 1, start[4] >> 5 > 0
        return [
            Recipe("zstd", level, "", check, is_sized, is_threaded)
            for level in dict.fromkeys([10, 3, 9, *range(1, 20)])
            for is_threaded in (bool(check), not check)  # the zstd command has both by default
        ]
    return []


def cpu_seconds() -> float:
    """Return the CPU time of this process and of the commands that it has waited for."""
    return sum(os.times()[:4])


def compress(recipe: Recipe, content: Content) -> Generator[bytes, None, None]:
    """Yield the compressed file piece by piece. A piece may be empty."""
    if recipe.is_sharded:
        for shard in content.read():
            blob_id = hashlib.sha1(b"blob %d\0%s" % (len(shard), shard)).hexdigest()
            yield frames.make_member(blob_id, shard, recipe.level)
    elif recipe.format == "gzip":
        yield bytes.fromhex(recipe.header)
        deflate = _by_gzip_command if recipe.is_command else _by_zlib
        yield from deflate(recipe, content.read())
    elif recipe.format == "zstd":
        size = content.size if recipe.is_sized else None
        settings = recipe.level, bool(recipe.check), recipe.is_threaded
        yield from zstd.compress_stream(content.read(), size, *settings)
    elif recipe.format == "bzip2":
        bzip2 = bz2.BZ2Compressor(recipe.level)
        yield from map(bzip2.compress, content.read())
        yield bzip2.flush()
    elif recipe.format == "xz":
        xz = lzma.LZMACompressor(check=recipe.check, preset=recipe.level)
        yield from map(xz.compress, content.read())
        yield xz.flush()
    else:
        yield from content.read()


def _by_zlib(recipe: Recipe, chunks: Iterable[bytes]) -> Iterator[bytes]:
    """Yield what follows the header. zlib writes a header of its own, which is dropped."""
    deflate = zlib.compressobj(recipe.level, zlib.DEFLATED, 16 + zlib.MAX_WBITS)
    yield deflate.compress(b"")[gzipheader.FIXED_BYTES :]
    yield from map(deflate.compress, chunks)
    if recipe.is_flushed:
        yield deflate.flush(zlib.Z_SYNC_FLUSH)
    yield deflate.flush()


def _by_gzip_command(recipe: Recipe, chunks: Iterable[bytes]) -> Iterator[bytes]:
    """Yield what follows the header. The output goes through a file, so that no pipe fills up."""
    program, offset = shutil.which("gzip"), gzipheader.FIXED_BYTES
    if program is None:
        yield from _by_zlib(recipe, chunks)  # small files come out the same
        return

    def written() -> Iterator[bytes]:
        nonlocal offset
        while offset < os.fstat(output.fileno()).st_size:
            piece = os.pread(output.fileno(), CHUNK_BYTES, offset)
            offset += len(piece)
            yield piece

    with tempfile.TemporaryFile() as output:
        command = [program, "--no-name", f"-{recipe.level}"]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=output, env={}) as gzip:
            assert gzip.stdin
            for chunk in chunks:
                gzip.stdin.write(chunk)
                yield from written()
        yield from written()

"""Finding upstream's compressor settings from a file that it published earlier."""

import contextlib
import os
from pathlib import Path
from typing import Iterator, NamedTuple, Optional

from gitmeta_client.exact.recipes import (
    TYPICAL_SPEED,
    Content,
    Recipe,
    compress,
    cpu_seconds,
    recipes_for,
)
from gitmeta_format.compression.reading import decompressed
from gitmeta_format.errors import BadData
from gitmeta_format.limits import MIB

_EDGE_BYTES = 4096  # holds any header or trailer
_ENOUGH_BYTES = 48 * 1024  # of compressed output; wrong settings show in the first block
_MOST_PLAIN_BYTES = 128 * MIB  # a threaded compressor may read this much before it answers
_PIECE_BYTES = 128 * 1024
_MOST_SECONDS = 3.0  # of CPU time; no further recipe is tried after that


class Finding(NamedTuple):
    recipe: Recipe
    speed: float  # plain bytes a CPU second, on this machine


def probe(sample: Path, open_size: Optional[int] = None) -> Optional[Finding]:
    """Find the recipe that gives the start of `sample` again, if there is one."""
    with sample.open("rb") as file:
        start = file.read(_EDGE_BYTES)
        file.seek(-len(start), os.SEEK_END)
        end = file.read()
    give_up = cpu_seconds() + _MOST_SECONDS
    for recipe in recipes_for(start, end):
        try:
            finding = _try(recipe, sample, open_size)
        except BadData:  # the sample is damaged
            return None
        if finding or cpu_seconds() > give_up:
            return finding
    return None


def measured_speed(recipe: Recipe, plain_bytes: int, seconds: float) -> float:
    """Return the speed of a run, or the typical one if the run was too short to time."""
    return plain_bytes / seconds if plain_bytes > MIB and seconds else TYPICAL_SPEED[recipe.format]


def _try(recipe: Recipe, sample: Path, open_size: Optional[int]) -> Optional[Finding]:
    plain_bytes, started = 0, cpu_seconds()

    def pieces() -> Iterator[bytes]:
        nonlocal plain_bytes
        plain_bytes = 0
        for chunk in decompressed(sample):
            for at in range(0, len(chunk), _PIECE_BYTES):
                plain_bytes += min(_PIECE_BYTES, len(chunk) - at)
                yield chunk[at : at + _PIECE_BYTES]

    output = compress(recipe, Content(pieces, open_size))
    with sample.open("rb") as file, contextlib.closing(output):
        for made in output:
            if made != file.read(len(made)):
                return None
            if file.tell() > _ENOUGH_BYTES or plain_bytes > _MOST_PLAIN_BYTES:
                break
        else:
            if file.read(1):  # a second stream follows, as parallel compressors write
                return None
    return Finding(recipe, measured_speed(recipe, plain_bytes, cpu_seconds() - started))

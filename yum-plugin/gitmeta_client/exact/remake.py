"""Writing one of upstream's files from its plain content. Upstream's checksum is the only judge."""

import hashlib
import itertools
from pathlib import Path
from typing import Iterable, Iterator, Optional

from gitmeta_client.exact.gzipheader import other_headers
from gitmeta_client.exact.probe import Finding, measured_speed
from gitmeta_client.exact.recipes import Content, Recipe, compress, cpu_seconds
from gitmeta_format import files
from gitmeta_format.checksum import Digest
from gitmeta_format.limits import CHUNK_BYTES, MIB
from gitmeta_format.repomd import Record

_HEADER_SEARCH_BYTES = 512 * MIB  # each header that is tried costs one checksum of the file
_SIZE_MARGIN = 4096  # a guessed gzip header may be longer than the real one


def remake(
    record: Record, content: Content, recipes: Iterable[Recipe], path: Path, seconds: float
) -> Optional[Finding]:
    """Write the file of `record` to `path` with the first recipe that gives its checksum.

    No further recipe is tried after `seconds` of CPU time. If none fits, nothing is written.
    """
    give_up = cpu_seconds() + seconds
    for recipe in recipes:
        started = cpu_seconds()
        with files.temporary(path.parent) as draft:
            fitting = _write(record, content, recipe, draft)
            if fitting:
                draft.replace(path)
                spent = cpu_seconds() - started
                return Finding(fitting, measured_speed(recipe, record.open_size or 0, spent))
        if cpu_seconds() > give_up:
            break
    return None


def _write(record: Record, content: Content, recipe: Recipe, draft: Path) -> Optional[Recipe]:
    """Return the recipe, with its gzip header corrected, if the draft ends up as upstream's."""
    digest = Digest(record.checksum.kind)
    with draft.open("wb") as file:
        for piece in digest.watch(compress(recipe, content)):
            if record.size and digest.size > 2 * record.size + _SIZE_MARGIN:
                return None
            file.write(piece)
    if digest.checksum == record.checksum:
        return recipe
    if recipe.format != "gzip" or recipe.is_sharded:
        return None
    written = bytes.fromhex(recipe.header)
    headers = other_headers(written, record, digest.size - len(written))
    for header in itertools.islice(headers, 8 + _HEADER_SEARCH_BYTES // digest.size):
        checksum = hashlib.new(record.checksum.kind)
        for chunk in _with_header(header, draft, len(written)):
            checksum.update(chunk)
        if checksum.hexdigest() == record.checksum.digest:
            with files.replacing(draft) as file:
                file.writelines(_with_header(header, draft, len(written)))
            return recipe._replace(header=header.hex())
    return None


def _with_header(header: bytes, path: Path, old_header_bytes: int) -> Iterator[bytes]:
    yield header
    with path.open("rb") as file:
        file.seek(old_header_bytes)
        yield from iter(lambda: file.read(CHUNK_BYTES), b"")

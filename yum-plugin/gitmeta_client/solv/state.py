"""A note beside the caches on how the last patch went, for `status` and for the timer."""

import contextlib
import json
from pathlib import Path
from typing import List

from gitmeta_client.request import SolvFiles
from gitmeta_client.solv.job import Patched, Unpatchable
from gitmeta_format import files


def note_path(solv: SolvFiles) -> Path:
    """Name the note like a cache, so that `dnf clean` removes it with them."""
    return solv.primary.with_name(f"{solv.primary.stem}-gitmeta.solvx")


def remember(solv: SolvFiles, patched: Patched) -> None:
    with contextlib.suppress(OSError):
        if patched.types or patched.skipped:
            untidy = _identity(solv.filelists) if patched.is_untidy else None
            note = {**patched._asdict(), "is_untidy": untidy}
            files.write_file(note_path(solv), json.dumps(note).encode())
        else:
            files.remove(note_path(solv))


def last(solv: SolvFiles) -> Patched:
    """Return the outcome of the last patch. It is untidy only while that very file is there."""
    try:
        note = json.loads(note_path(solv).read_bytes().decode())
        is_untidy = bool(note["is_untidy"]) and note["is_untidy"] == _identity(solv.filelists)
        return Patched(tuple(note["types"]), dict(note["skipped"]), note["libsolv"], is_untidy)
    except (OSError, ValueError, KeyError, TypeError):
        return Patched((), {})


def describe(solv: SolvFiles) -> str:
    """Say whether a repository's caches are being patched."""
    from gitmeta_client.solv import library
    from gitmeta_format.compression import frames

    try:
        library.version()
    except Unpatchable as error:
        return f"not available: {error}"
    if not frames.libsolv_reads_zstd():
        return "not available: libzstd is missing, or libsolv was built without it"
    patched = last(solv)
    left = [f"; dnf parsed {type}: {reason}" for type, reason in patched.skipped.items()]
    return (f"in use for {', '.join(patched.types)}" if patched.types else "ready") + "".join(left)


def discard_untidy(solv: SolvFiles) -> None:
    """Have dnf rebuild a cache that has gathered garbage. It is for runs that nobody waits for."""
    if last(solv).is_untidy:
        with contextlib.suppress(OSError):
            solv.filelists.unlink()


def _identity(path: Path) -> List[int]:
    status = path.stat()
    return [status.st_size, status.st_mtime_ns]

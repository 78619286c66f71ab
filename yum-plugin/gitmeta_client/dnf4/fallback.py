"""Keeping gitmeta's cache of a signed repository through a fallback that fails."""

import contextlib
import shutil
from pathlib import Path
from typing import Iterator

from gitmeta_client.cache.output import Output


@contextlib.contextmanager
def set_aside(cache: Path) -> Iterator[None]:
    """Hide gitmeta's repodata during the block, and put it back unless dnf has got its own.

    dnf 4 deletes repodata whose signature it cannot verify, before it even tries to download.
    """
    output, aside = Output(cache), cache / "repodata.aside"
    shutil.rmtree(str(aside), ignore_errors=True)  # a killed run may have left it
    with contextlib.suppress(OSError):  # nor can dnf then change this cache
        if output.receipt:
            output.repodata.rename(aside)
    try:
        yield
    finally:
        with contextlib.suppress(OSError):
            aside.rename(output.repodata)
        shutil.rmtree(str(aside), ignore_errors=True)

"""Keeping a cache's repodata until its replacement has worked. A failed run must lose nothing."""

import contextlib
import shutil
from pathlib import Path

_ASIDE = "repodata.aside"


def set_aside(cache: Path) -> None:
    shutil.rmtree(str(cache / _ASIDE), ignore_errors=True)  # a killed run may have left it
    with contextlib.suppress(OSError):  # there is none, or the cache is read-only
        (cache / "repodata").rename(cache / _ASIDE)


def put_back(cache: Path) -> None:
    """Restore what was set aside, or drop it if the cache has other repodata by now."""
    with contextlib.suppress(OSError):
        (cache / _ASIDE).rename(cache / "repodata")
    shutil.rmtree(str(cache / _ASIDE), ignore_errors=True)

"""Letting a user other than root read the system's copy of a repository."""

import contextlib
import shutil
from pathlib import Path

from gitmeta_client.output import Output
from gitmeta_format import files

_SOLV_FILES = ("", "-filenames", "-updateinfo", "-presto", "-other")


def borrow(system_cache: Path, cache: Path, repo_id: str, signed: bool) -> None:
    """If root's cache of a repository is the more recent, link it into the user's."""
    try:
        theirs, ours = Output(system_cache), Output(cache)
        checked = theirs.checked
    except PermissionError:
        return
    # dnf would verify its own signed download against the user's keyring, which lacks the key.
    if checked <= ours.checked or (signed and not theirs.receipt):
        return
    shutil.rmtree(str(ours.repodata), ignore_errors=True)
    ours.repodata.mkdir(parents=True)
    for path in theirs.repodata.glob("[!.]*"):
        if path.name != "repomd.xml":
            (ours.repodata / path.name).symlink_to(path)
    files.write_file(ours.repodata / "repomd.xml", theirs.repomd)
    for name in ("metalink.xml", "mirrorlist"):
        with contextlib.suppress(FileNotFoundError):
            files.write_file(cache / name, (system_cache / name).read_bytes())
    # Building these is most of dnf's time. It checks them against repomd.xml before use.
    for part in _SOLV_FILES:
        name = f"{repo_id}{part}.solv{'x' if part else ''}"
        if (system_cache.parent / name).exists():
            files.remove(cache.parent / name)
            (cache.parent / name).symlink_to(system_cache.parent / name)

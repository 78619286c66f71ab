"""Letting a user other than root read the system's copy of a repository."""

import contextlib
import shutil
from pathlib import Path

from gitmeta_client.cache.output import Output
from gitmeta_format import files

_SOLV_FILES = (
    *("", "-updateinfo", "-other"),
    *("-filenames", "-presto"),  # dnf 4
    *("-filelists", "-prestodelta", "-group"),  # dnf5
)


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
        if path.name != "repomd.xml" and path.is_file():  # EL8's dnf must be able to write in gen/
            (ours.repodata / path.name).symlink_to(path)
    files.write_file(ours.repodata / "repomd.xml", theirs.repomd)
    for name in ("metalink.xml", "mirrorlist"):
        with contextlib.suppress(FileNotFoundError):
            files.write_file(cache / name, (system_cache / name).read_bytes())
    # Building these is most of dnf's time. It checks them against repomd.xml before use.
    folders = {system_cache.parent: cache.parent, system_cache / "solv": cache / "solv"}  # dnf 4, 5
    for part in _SOLV_FILES:
        name = f"{repo_id}{part}.solv{'x' if part else ''}"
        for source, target in folders.items():
            for path in [*source.glob(name), *source.glob(f".{name}@*")]:  # the second is its seal
                target.mkdir(exist_ok=True)
                files.remove(target / path.name)
                (target / path.name).symlink_to(path)

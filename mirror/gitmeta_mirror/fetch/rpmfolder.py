"""A folder of bare RPMs as an upstream."""

import os
import re
import shutil
from pathlib import Path

from gitmeta_format import files
from gitmeta_format.checksum import sha256
from gitmeta_format.errors import BadData, Missing, UsageError
from gitmeta_format.repomd import REPOMD_PATH, Repomd, parse_repomd
from gitmeta_mirror.fetch.rpmcheck import verifier
from gitmeta_mirror.rpm.programs import run_program

_ATTEMPTS = 3
# createrepo_c's drafts, and rsync's under --delay-updates and without it.
_UNFINISHED = re.compile(r"\.repodata|\.~tmp~|\..+\.rpm\.\w{6}")


def is_bare(folder: Path) -> bool:
    """Whether a folder holds RPMs and no repodata. One that only looks so is refused."""
    if (folder / REPOMD_PATH).exists():
        return False
    has_rpms = False
    for path in folder.rglob("*"):
        found = path.relative_to(folder)
        if path.name == "repodata" and len(found.parts) > 1:
            raise UsageError(
                f"{folder} is not a repository, but has one in {found.parent}; "
                "name that one, or mirror them all with `gitmeta tree`"
            )
        if path.name == "repodata" or _UNFINISHED.fullmatch(path.name):
            raise Missing(f"{folder} has {found} but no {REPOMD_PATH}; is it still being copied?")
        has_rpms = has_rpms or path.suffix == ".rpm"
    return has_rpms


def was_indexed(repomd: Repomd, output: Path) -> bool:
    """Whether a repomd.xml describes what `index_rpms` last wrote to `output`."""
    try:
        return same_content(repomd, parse_repomd(files.read_file(output / REPOMD_PATH)))
    except BadData:
        return False


def index_rpms(folder: Path, output: Path, keys: bytes) -> None:
    """Verify the RPMs in `folder`, and write output/repodata for them. `folder` stays as it is."""
    output.mkdir(exist_ok=True)
    for _ in range(_ATTEMPTS):
        stamps = _stamps(folder, keys)
        _verify_new(folder, stamps, output / "verified", keys)
        _createrepo(folder, output)
        if _stamps(folder, keys) == stamps:
            return
    raise Missing(f"the RPMs in {folder} keep changing; is it still being copied?")


def _stamps(folder: Path, keys: bytes) -> dict[Path, str]:
    """For each RPM, a hash that changes whenever the file or the keys do."""
    walk = os.walk(folder, followlinks=True)  # as createrepo_c does
    paths = (Path(top, name) for top, _, names in walk for name in names if name.endswith(".rpm"))
    stats, signers = {path: path.stat() for path in paths if path.is_file()}, sha256(keys)
    return {
        path: sha256(ascii((path, s.st_size, s.st_mtime_ns, s.st_ctime_ns, signers)).encode())
        for path, s in stats.items()
    }


def _verify_new(folder: Path, stamps: dict[Path, str], note: Path, keys: bytes) -> None:
    """Verify each RPM whose stamp is not yet in `note`. createrepo_c would read only its header."""
    passed = set(files.read_file(note).decode(errors="replace").split()) & set(stamps.values())
    if new := sorted(path for path, stamp in stamps.items() if stamp not in passed):
        try:
            with verifier(keys) as verify:
                for path in new:
                    with path.open("rb") as file:
                        verify(file, str(path.relative_to(folder)))
                    passed.add(stamps[path])
        finally:
            files.write_file(note, "\n".join(sorted(passed)).encode())


def _createrepo(folder: Path, output: Path) -> None:
    shutil.rmtree(output / ".repodata", ignore_errors=True)  # its lock, left by a crash
    options = ["--update", "--no-database", "--error-exit-val", f"--outputdir={output}"]
    try:
        run_program("createrepo_c", *options, folder)
    except BadData as error:
        raise BadData(f"createrepo_c cannot index {folder}: {error}") from None


def same_content(old: Repomd, new: Repomd) -> bool:
    """Each run of createrepo_c writes new timestamps, even if no RPM has changed."""
    old_files, new_files = (
        {type: record.open_checksum for type, record in repomd.stored.items()}
        for repomd in (old, new)
    )
    return old_files == new_files

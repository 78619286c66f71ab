"""A folder of bare RPMs as an upstream."""

import os
import re
import shutil
import subprocess
import sysconfig
from pathlib import Path

from gitmeta_format import files
from gitmeta_format.errors import BadData, Missing, UsageError
from gitmeta_format.repomd import REPOMD_PATH, Repomd, parse_repomd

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


def index_rpms(folder: Path, output: Path) -> None:
    """Write output/repodata for the RPMs in `folder`, which is left as it is."""
    # The createrepo_c wheel puts the program beside `gitmeta`, which need not be on PATH.
    path = os.pathsep.join([sysconfig.get_path("scripts"), *os.get_exec_path()])
    program = shutil.which("createrepo_c", path=path)
    if program is None:
        raise UsageError("a folder of RPMs needs createrepo_c, which is not installed")
    output.mkdir(exist_ok=True)
    shutil.rmtree(output / ".repodata", ignore_errors=True)  # its lock, left by a crash
    options = ["--update", "--no-database", "--error-exit-val", f"--outputdir={output}"]
    result = subprocess.run([program, *options, folder], capture_output=True, check=False)
    if result.returncode:
        cause = (result.stderr or result.stdout).decode(errors="replace").strip()
        raise BadData(f"createrepo_c cannot index {folder}: {cause[-500:]}")


def same_content(old: Repomd, new: Repomd) -> bool:
    """Each run of createrepo_c writes new timestamps, even if no RPM has changed."""
    old_files, new_files = (
        {type: record.open_checksum for type, record in repomd.stored.items()}
        for repomd in (old, new)
    )
    return old_files == new_files

"""A folder of bare RPMs as an upstream."""

import os
import shutil
import subprocess
import sysconfig
from pathlib import Path

from gitmeta_format.errors import BadData, UsageError
from gitmeta_format.repomd import REPOMD_PATH, Repomd


def is_bare(folder: Path) -> bool:
    return not (folder / REPOMD_PATH).exists() and any(folder.rglob("*.rpm"))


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

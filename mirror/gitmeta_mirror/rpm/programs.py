"""Running the programs of createrepo_c.

The server never imports that library: its wheel has an OpenSSL of its own, which aborts the whole
process on a host in FIPS mode.
"""

import functools
import os
import shutil
import subprocess
import sysconfig
from pathlib import Path

from gitmeta_format.errors import BadData, Conflict


def run_program(name: str, *arguments: str | Path) -> None:
    """Run createrepo_c or sqliterepo_c. If that fails, raise BadData with the end of its output."""
    done = subprocess.run([_find(name), *arguments], capture_output=True, check=False)
    if done.returncode < 0:  # which says nothing of the input
        raise OSError(f"{name} was ended by signal {-done.returncode}")
    if done.returncode:
        raise BadData((done.stderr or done.stdout).decode(errors="replace").strip()[-500:])


@functools.cache
def _find(name: str) -> str:
    """Return the wheel's program, which lies beside `gitmeta`, or else the system's."""
    folders = sysconfig.get_path("scripts"), *os.get_exec_path()
    for program in filter(None, (shutil.which(name, path=folder) for folder in folders)):
        if not subprocess.run([program, "--version"], capture_output=True, check=False).returncode:
            return program
    raise Conflict(
        f"the server has no {name} that starts, and in FIPS mode the one from pip does not; "
        "install the distribution's package createrepo_c (on Debian, createrepo-c)"
    )

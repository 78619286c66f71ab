"""Running the outside programs that the harness depends on."""

import functools
import importlib
import os
import shutil
import subprocess
import sys
import sysconfig
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from gitmeta_format.errors import GitmetaError

Command = Sequence[str | Path]


class ToolError(GitmetaError):
    """An outside program is missing, or it failed."""


def missing(*programs: str) -> str | None:
    """Say which of these programs are not installed, or None if all are."""
    absent = [program for program in programs if not shutil.which(program)]
    return f"not installed: {', '.join(absent)}" if absent else None


def direct_env() -> dict[str, str]:
    """This process's environment without proxies, which would carry loopback traffic away."""
    return {key: value for key, value in os.environ.items() if not key.lower().endswith("_proxy")}


def run(
    command: Command,
    *,
    cwd: Path | None = None,
    env: Mapping[str, str] | None = None,
    check: bool = True,
) -> subprocess.CompletedProcess[str]:
    """Run a program to its end and capture its output. A failure is raised with that output."""
    words = [str(word) for word in command]
    try:
        done = subprocess.run(
            words,
            cwd=cwd,
            env=direct_env() if env is None else env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
        )
    except FileNotFoundError as error:
        raise ToolError(f"not installed: {words[0]}") from error
    if check and done.returncode:
        raise ToolError(f"{' '.join(words)} exited {done.returncode}:\n{done.stdout}{done.stderr}")
    return done


def script(name: str) -> Path:
    """One of gitmeta's own commands, from the same installation as the harness."""
    return Path(sysconfig.get_path("scripts"), name)


@functools.cache
def createrepo_library() -> Any:
    """Import createrepo_c. Another process tries first, since in FIPS mode its wheel aborts."""
    if run([sys.executable, "-c", "import createrepo_c"], check=False).returncode:
        raise ToolError(
            "this measurement needs the Python library createrepo_c, which does not load; "
            "in FIPS mode, build it with `pip install --force-reinstall --no-binary createrepo_c "
            "createrepo_c`"
        )
    return importlib.import_module("createrepo_c")

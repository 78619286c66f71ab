"""The git commands that libgit2 lacks, run without the user's git configuration."""

import contextlib
import io
import os
import threading
from collections.abc import Iterator, Mapping
from pathlib import Path

from gitmeta_format.errors import GitmetaError

_CONFIG = {
    "safe.directory": "*",
    "gc.auto": "0",
    "maintenance.auto": "false",
    # Bounded memory, whatever the size of the repository.
    "pack.threads": "1",
    "pack.windowMemory": "64m",
    "pack.deltaCacheSize": "32m",
    "core.deltaBaseCacheLimit": "32m",
    "core.packedGitWindowSize": "16m",
    "core.packedGitLimit": "64m",
    # Clients ask for past snapshots by id. Access is granted per release, so this shows no more.
    "uploadpack.allowAnySHA1InWant": "true",
    "uploadpack.hideRefs": "refs/incoming",  # what a replica has fetched, verified or not
    "transfer.hideRefs": "refs/server-moves",  # what concerns this server alone
}


@contextlib.contextmanager
def git_output(
    repository: Path, *args: str, stdin: bytes = b"", env: Mapping[str, str] | None = None
) -> Iterator[io.BufferedReader]:
    """The output of a git command, to be read to its end. Raises if the command fails."""
    import git  # it is slow to load, and most commands never need it

    options = [part for key, value in _CONFIG.items() for part in ("-c", f"{key}={value}")]
    isolated = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1", "LC_ALL": "C"}
    # The input goes through a pipe, since a full disk would have no room for a file.
    reader, writer = os.pipe()
    threading.Thread(target=_feed, args=(writer, stdin), daemon=True).start()
    with open(reader, "rb") as request:
        handle = git.Git().execute(
            ["git", f"--git-dir={repository}", *options, *args],
            istream=request,
            as_process=True,
            env=isolated | {"GIT_TERMINAL_PROMPT": "0"} | dict(env or {}),
        )
    process = handle.proc
    assert process
    with process:
        assert isinstance(process.stdout, io.BufferedReader)
        try:
            yield process.stdout
        except BaseException:
            process.kill()
            raise
        errors = process.communicate()[1].decode(errors="replace").strip()
    if process.returncode:
        raise GitmetaError(f"git {args[0]} failed in {repository.name}: {errors[-500:]}")


def _feed(pipe: int, data: bytes) -> None:
    with contextlib.suppress(BrokenPipeError), open(pipe, "wb") as file:
        file.write(data)


def run_git(repository: Path, *args: str, env: Mapping[str, str] | None = None) -> str:
    with git_output(repository, *args, env=env) as output:
        return output.read().decode(errors="replace")

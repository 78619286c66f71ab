"""Asking rpm itself whether an RPM is whole, and signed by one of a channel's keys."""

import contextlib
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO

from gitmeta_format.errors import BadData, GitmetaError

Verify = Callable[[IO[bytes], str], None]  # takes an open file, and what a message calls it


@contextlib.contextmanager
def verifier(keys: bytes) -> Iterator[Verify]:
    """Give a function that raises `BadData` for a bad RPM. `keys` are armored, or empty."""
    if not (program := shutil.which("rpmkeys")):
        raise GitmetaError("checking RPMs needs rpmkeys; install the package rpm")
    with tempfile.TemporaryDirectory(prefix="gitmeta-") as keyring:
        command = [program, "--dbpath", keyring, "--define", "_pkgverify_flags 0"]
        if keys:
            (key_file := Path(keyring, "keys.asc")).write_bytes(keys)
            done = subprocess.run([*command, "--import", key_file], capture_output=True)
            if done.returncode:
                cause = done.stderr.decode(errors="replace").strip()
                raise GitmetaError(f"rpm cannot use the channel's key: {cause}")

        def passes(file: IO[bytes], level: str, *options: str) -> bool:
            with open(f"/proc/self/fd/{file.fileno()}", "rb") as from_start:
                check = [*command, "--define", f"_pkgverify_level {level}", *options, "-K", "-"]
                return not subprocess.run(check, stdin=from_start, capture_output=True).returncode

        def verify(file: IO[bytes], name: str) -> None:
            if keys and passes(file, "all"):
                return
            if not passes(file, "digest", "--nosignature"):
                raise BadData(
                    f"{name} is cut off, damaged or no RPM: rpm cannot verify its digests"
                )
            if keys:
                raise BadData(f"{name} is not signed by a key of the channel")

        yield verify

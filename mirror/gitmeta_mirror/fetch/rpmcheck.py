"""Asking rpm itself what an RPM is, and whether it is whole and signed by a channel's key."""

import contextlib
import hashlib
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO

from gitmeta_format.errors import BadData, GitmetaError, UsageError
from gitmeta_mirror.rpm.changes import Package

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


def read_package(file: IO[bytes]) -> Package:
    """Read the header of an RPM that has been verified. Its pkgid is the file's SHA-256."""
    fields = "%{name} %{epochnum} %{version} %{release} %|sourcerpm?{%{arch}}:{src}|"
    with open(f"/proc/self/fd/{file.fileno()}", "rb") as from_start:
        query = ["rpm", "-qp", "--nosignature", "--nodigest", "--nomanifest", f"--qf={fields}", "-"]
        done = subprocess.run(query, stdin=from_start, capture_output=True, check=False)
        from_start.seek(0)
        pkgid = hashlib.file_digest(from_start, "sha256").hexdigest()
    match done.stdout.decode(errors="replace").split():
        case [name, epoch, version, release, arch]:
            return Package(name, epoch, version, release, arch, pkgid)
    raise UsageError("rpm cannot read a name, a version and an architecture in the RPM's header")

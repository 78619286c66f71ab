"""Signing a generated repomd.xml with the operator's key."""

import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

from gitmeta_format.errors import GitmetaError
from gitmeta_format.signature import run_gpg

_TIMEOUT_SECONDS = 60


@dataclass(frozen=True)
class SignatureAndKey:
    signature: bytes
    public_key: bytes


def read_key(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise GitmetaError(f"signing_key {path}: {error.strerror}") from None


def sign(data: bytes, secret_key: bytes, repeatable: bool = False) -> SignatureAndKey:
    """`secret_key` is armored, and has no passphrase.

    A `repeatable` signature has the date of the key's last change, and so the same bytes each time.
    """
    with tempfile.TemporaryDirectory(prefix="gitmeta-") as folder:
        home = Path(folder)
        try:
            _gpgconf(home, "--launch")  # a secret key can only be used through the agent
            run_gpg(home, "--import", stdin=secret_key)
            options = "--pinentry-mode=error", "--digest-algo=SHA256", "--armor"
            signed = run_gpg(home, *options, "--detach-sign", stdin=data)
            if repeatable and not signed.returncode:  # so the key is still good today
                dated = f"--faked-system-time={_last_change(home)}!"
                signed = run_gpg(home, dated, *options, "--detach-sign", stdin=data)
            public = run_gpg(home, "--armor", "--export")
        finally:
            _gpgconf(home, "--kill")
    if signed.returncode:
        cause = signed.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise GitmetaError(f"signing_key must be a secret key without a passphrase: {cause}")
    return SignatureAndKey(signed.stdout, public.stdout)


def _last_change(home: Path) -> int:
    listing = run_gpg(home, "--with-colons", "--list-sigs").stdout
    rows = (line.split(b":") for line in listing.splitlines())
    return max(int(row[5]) for row in rows if row[0] in (b"pub", b"sub", b"sig"))


def _gpgconf(home: Path, action: str) -> None:
    command = ["gpgconf", "--homedir", str(home), action, "gpg-agent"]
    try:
        subprocess.run(command, capture_output=True, timeout=_TIMEOUT_SECONDS, check=True)
    except (OSError, subprocess.SubprocessError) as error:
        raise GitmetaError(f"signing needs gpg-agent, which did not run: {error}") from error

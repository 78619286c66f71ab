"""Checking repomd.xml.asc with gpg, against given keys and no others."""

import subprocess
import tempfile
from pathlib import Path
from typing import Iterable, List, Optional

from gitmeta_format.errors import BadData, UsageError

_TIMEOUT_SECONDS = 60
_CAUSES = {
    b"BADSIG": "it was made for other content",
    b"NO_PUBKEY": "it was made with another key",
    b"EXPKEYSIG": "its key has expired",
    b"REVKEYSIG": "its key is revoked",
    b"EXPSIG": "it has expired",
}


def run_gpg(home: Path, *args: str, stdin: bytes = b"") -> "subprocess.CompletedProcess[bytes]":
    command = ["gpg", "--homedir", str(home), "--batch", "--no-options", "--no-autostart", *args]
    try:
        return subprocess.run(
            command,
            input=stdin,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            timeout=_TIMEOUT_SECONDS,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise UsageError(f"signatures need gpg, which did not run: {error}") from error


def verify_signature(repomd: bytes, signature: Optional[bytes], keys: Iterable[bytes]) -> None:
    if signature is None:
        raise BadData("repomd.xml has no signature, and one is required")
    with tempfile.TemporaryDirectory(prefix="gitmeta-") as folder:
        home = Path(folder)
        for key in keys:
            run_gpg(home, "--import", stdin=key)
        detached = home / "repomd.xml.asc"
        detached.write_bytes(signature)
        report = run_gpg(home, "--status-fd=1", "--verify", str(detached), "-", stdin=repomd).stdout
    words: List[bytes] = [line.split()[1] for line in report.splitlines() if b" " in line.strip()]
    if b"GOODSIG" not in words or b"BADSIG" in words:
        cause = next((_CAUSES[word] for word in words if word in _CAUSES), "it is not a signature")
        raise BadData(f"the signature of repomd.xml does not verify: {cause}")

"""Reading the output of `rpm -qa`."""

import re

from gitmeta_format.errors import UsageError
from gitmeta_mirror.rpm.changes import Package

_MOST_PACKAGES = 10_000
_LONGEST = 200
_NEVRA = re.compile(r"([^\s/,]+)-(?:([0-9]+):)?([^\s:-]+)-([^\s:-]+)\.([a-z][a-z0-9_]*)")


def parse_installed(text: str) -> set[Package]:
    """Parse the output of `rpm -qa`. A package's epoch is empty unless its line gives one."""
    words = [word for word in text.split() if not word.startswith("gpg-pubkey-")]
    if len(words) > _MOST_PACKAGES:
        raise UsageError(f"the server takes up to {_MOST_PACKAGES:,} installed packages")
    found = set()
    for word in words:
        if not (match := _NEVRA.fullmatch(word) if len(word) <= _LONGEST else None):
            raise UsageError(
                f"{word[:60]!r} is not NAME-VERSION-RELEASE.ARCH; send the output of `rpm -qa`, "
                "and with curl use --data-binary"
            )
        name, epoch, version, release, arch = match.groups("")
        found.add(Package(name, epoch, version, release, arch, pkgid=""))
    return found

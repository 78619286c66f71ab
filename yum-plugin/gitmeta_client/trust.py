"""The rules that a snapshot must pass. They do no I/O.

Filling dnf's cache skips dnf's own checks, so they are made here. Upstream says what is current;
the gitmeta server only delivers it.
"""

from typing import NamedTuple, Optional

from gitmeta_format.errors import BadData, UsageError
from gitmeta_format.mirrorlist import MirrorList
from gitmeta_format.names import is_hash
from gitmeta_format.repomd import Repomd


class Policy(NamedTuple):
    """The settings under which a snapshot was accepted. Under others it must be checked again."""

    pin: str = ""
    trust: bool = False
    keys: str = ""  # a digest of the keys that must have signed it; empty if none must


class UpstreamClaim(NamedTuple):
    """What upstream says. At least one of the two is there."""

    metalink: Optional[MirrorList]
    mirrored: Optional[Repomd]  # what the client's own mirror has

    @property
    def sha256(self) -> Optional[str]:
        """The repomd.xml to look for."""
        if self.mirrored:
            return self.mirrored.sha256
        current = self.metalink.repomds[0] if self.metalink else ()
        return next((hash.digest for hash in current if hash.kind == "sha256"), None)

    def is_current(self, repomd: Repomd) -> bool:
        """As against being one of a metalink's alternates."""
        if self.metalink:
            return self.metalink.rank(repomd.raw) == 0
        return self.mirrored is not None and self.mirrored.raw == repomd.raw


def check_terms(terms: Policy) -> None:
    if terms.pin and not (terms.trust or terms.keys or _is_sha256(terms.pin)):
        raise UsageError(
            f"nothing vouches for the pin @{terms.pin}: it needs repo_gpgcheck=1 or "
            "gitmeta_trust=1, unless it is the SHA-256 of repomd.xml"
        )


def check_pin(pin: str, repomd: Repomd, snapshot: str) -> None:
    got = repomd.sha256 if _is_sha256(pin) else snapshot
    if is_hash(pin) and not got.startswith(pin):
        raise BadData(f"the pin is {pin}, but the server sent {got}")


def check_word(word: UpstreamClaim, repomd: Repomd) -> None:
    if word.metalink and word.metalink.rank(repomd.raw) is None:
        raise BadData(f"the snapshot's repomd.xml ({repomd.sha256:.12}) is not in the metalink")
    if word.mirrored and word.mirrored.raw != repomd.raw:
        raise BadData(
            f"the snapshot's repomd.xml is not the mirror's: "
            f"expected sha256 {word.mirrored.sha256:.12}, got {repomd.sha256:.12}"
        )


def check_order(word: Optional[UpstreamClaim], repomd: Repomd, newest_seen: int) -> None:
    if repomd.timestamp < newest_seen and not (word and word.is_current(repomd)):
        raise BadData(
            f"the snapshot is a rollback: its timestamp is {repomd.timestamp}, this machine has "
            f"seen {newest_seen}, and upstream does not list it as current"
        )


def _is_sha256(pin: str) -> bool:
    return len(pin) == 64 and is_hash(pin)

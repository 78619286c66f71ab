"""What a pull tells the process that patches the caches, and what it hears back."""

from pathlib import Path
from typing import Dict, NamedTuple, Optional, Tuple

from gitmeta_format.errors import GitmetaError

UNKNOWN_RECORDS = "libsolv wrote the records in an unknown way"


class Unpatchable(GitmetaError):
    """A cache is left for dnf to rebuild. The message says why."""


class Target(NamedTuple):
    """One cache to patch, and the XML that it was built from."""

    path: Path
    cache: int  # its descriptor, so that nothing can replace it meanwhile
    userdata: bytes
    draft: int  # the descriptor of the file that will replace it
    xml: Optional[int]  # a descriptor, if the compressed XML is still there
    xml_checksum: Tuple[str, str]  # the kind and the digest of the XML decompressed
    xml_size: int


class Job(NamedTuple):
    """The first message. Then come an `Allowed` for each type, and the new repomd.xml."""

    targets: Dict[str, Target]  # by type
    store: Path
    old_tree: Optional[str]
    libsolv: str  # the version that made the last patch, if there was one


class Allowed(NamedTuple):
    """New XML that has matched upstream's checksum. It may move from `draft` to `final`."""

    type: str
    draft: Path
    final: Path


class Patched(NamedTuple):
    """The outcome of a patch."""

    types: Tuple[str, ...]
    skipped: Dict[str, str]  # the reason, by type
    libsolv: str = ""  # its version
    is_untidy: bool = False  # the filelists cache holds enough garbage for an idle run to rebuild

    def __str__(self) -> str:
        done = [f"patched the solv cache of {', '.join(self.types)}"] if self.types else []
        left = [f"dnf parses {type}: {reason}" for type, reason in self.skipped.items()]
        return "; ".join(done + left) or "there was no solv cache to patch"

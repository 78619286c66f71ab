"""What a bundle holds. It is a tar file, read member by member and never unpacked by name.

manifest.json                     what follows, and what it builds on
manifest.json.asc                 its signature, if the server has a signing_key
history.bundle                    a git bundle of the snapshots, the tag's moves and the blocks
packages/TYPE/XX/CHECKSUM.rpm     the RPMs, under the names that kept packages have
"""

import contextlib
import tarfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Annotated

from pydantic import BaseModel, Field, ValidationError

from gitmeta_format.checksum import KINDS
from gitmeta_format.errors import BadData, UsageError
from gitmeta_format.limits import MIB, check_size
from gitmeta_format.tree import FORMAT_VERSION, check_format
from gitmeta_mirror.history.shapes import Lineage
from gitmeta_mirror.store import taglog

MANIFEST, SIGNATURE, HISTORY = "manifest.json", "manifest.json.asc", "history.bundle"

_MOST_MANIFEST_BYTES = 256 * MIB  # about two million packages
_NAME = r"[A-Za-z0-9][A-Za-z0-9._-]*"
_Id = Annotated[str, Field(pattern=r"^[0-9a-f]{40}$")]
_Digest = Annotated[str, Field(pattern=r"^[0-9a-f]{16}$")]
_Name = Annotated[str, Field(pattern=f"^{_NAME}$")]
_REF_FOLDERS = "|".join(("refs/heads", "refs/curated", *taglog.REF_FOLDERS))
_Ref = Annotated[str, Field(pattern=f"^({_REF_FOLDERS})(/{_NAME})+$")]
_Rpm = Annotated[
    str, Field(pattern=rf"^packages/({'|'.join(KINDS)})/[0-9a-f]{{2}}/[0-9a-f]{{32,128}}\.rpm$")
]


class _Versioned(BaseModel):
    format: int = FORMAT_VERSION


class Manifest(_Versioned):
    release: _Name
    tag: _Name
    private: bool
    lineage: Lineage = Lineage()
    snapshots: dict[_Name, _Id]  # by channel
    upstream_digests: dict[_Name, tuple[_Digest, ...]] = {}  # by channel, for the directory
    refs: dict[_Ref, _Id]
    blocks: list[_Id] = []  # the entries in the record of blocks; an older server ignores them
    builds_on: list[_Id]  # commits that an earlier bundle has brought
    history_sha256: str
    packages: list[_Rpm]  # all that the tag lists, also those that an earlier bundle has brought


class Bundle:
    """A bundle that is open for reading."""

    def __init__(self, tar: tarfile.TarFile, path: Path) -> None:
        self._tar = tar
        self._path = path
        self.members = {member.name: member for member in tar if member.isfile()}
        self.raw_manifest = self.read(MANIFEST)
        try:
            check_format(_Versioned.model_validate_json(self.raw_manifest).format)
            self.manifest = Manifest.model_validate_json(self.raw_manifest)
        except ValidationError:
            raise BadData(f"{path} is damaged: its {MANIFEST} is not valid") from None

    def open(self, name: str) -> IO[bytes]:
        file = self._tar.extractfile(self.members[name]) if name in self.members else None
        if file is None:
            raise BadData(f"{self._path} is not a whole gitmeta bundle: it lacks {name}")
        return file

    def read(self, name: str) -> bytes:
        with self.open(name) as file:
            check_size(self.members[name].size, _MOST_MANIFEST_BYTES, name)
            return file.read()


@contextlib.contextmanager
def open_bundle(path: Path) -> Iterator[Bundle]:
    if not path.is_file():
        raise UsageError(f"there is no file {path}")
    try:
        with tarfile.open(path, "r:") as tar:
            yield Bundle(tar, path)
    except tarfile.TarError as error:
        raise BadData(f"{path} is not a whole gitmeta bundle: {error}") from None

"""What a folder's repodata is: gitmeta's work, with a receipt, or dnf's own download.

dnf may overwrite the folder at any time, so the receipt is named after the bytes of repomd.xml.
"""

import contextlib
import json
import os
from pathlib import Path
from typing import Dict, Iterable, Iterator, List, NamedTuple, Optional, Sequence

from gitmeta_client.trust import Policy
from gitmeta_format import files
from gitmeta_format.checksum import sha256
from gitmeta_format.errors import BadData
from gitmeta_format.files import read_file
from gitmeta_format.repomd import DNF_TYPES, Record, Repomd, parse_repomd

_VERSION = 1
_MOVE_KEY = "step"  # what a stored receipt calls its move


class Receipt(NamedTuple):
    """What gitmeta wrote into a folder, and on what grounds."""

    terms: Policy
    source: str  # without secrets
    snapshot: str
    sizes: Dict[str, int]  # of the files written, by name
    left_out: List[str]  # types that upstream lists and that were not wanted
    packages: bool  # whether the server keeps this channel's packages
    repomd: str  # upstream's, a character for each byte
    signature: Optional[str]
    move: str = ""  # the move of a release-wide tag that this is
    absent: Sequence[str] = ()  # types that upstream lists and does not have
    levels: int = -1  # the most by which an href leads out of the repository; -1 if not yet counted

    def covers(self, types: Optional[Iterable[str]]) -> bool:
        """Whether the folder has each of these types that it could have; None stands for all."""
        return not (self.left_out if types is None else {*self.left_out, *self.absent} & {*types})


def receipt_name(repomd: bytes) -> str:
    return f"gitmeta-{sha256(repomd)[:16]}.json"


def render_receipt(receipt: Receipt) -> bytes:
    fields = {"version": _VERSION, **receipt._asdict()}
    fields[_MOVE_KEY] = fields.pop("move")
    return json.dumps(fields, sort_keys=True).encode()


class Output:
    """The repodata that a folder holds at the moment when this is made."""

    def __init__(self, folder: Path, repodata: Optional[Path] = None) -> None:
        self.folder = folder
        self.repodata = repodata or folder / "repodata"
        self.repomd = read_file(self.repodata / "repomd.xml")
        self.receipt_path = self.repodata / receipt_name(self.repomd)
        self.receipt = self._read_receipt()

    def _read_receipt(self) -> Optional[Receipt]:
        try:
            fields = json.loads(read_file(self.receipt_path).decode())
            receipt = Receipt(**{name: fields[name] for name in Receipt._fields if name in fields})
            return receipt._replace(terms=Policy(*receipt.terms), move=fields.get(_MOVE_KEY, ""))
        except (ValueError, TypeError):
            return None

    @property
    def upstream_repomd(self) -> bytes:
        """The repomd.xml that this snapshot has where it came from; empty if there is none."""
        return self.receipt.repomd.encode("latin-1") if self.receipt else self.repomd

    def is_whole(self) -> bool:
        """Whether gitmeta wrote it and each file is there, at its size."""
        try:
            return self.receipt is not None and all(
                (self.repodata / name).stat().st_size == size
                for name, size in self.receipt.sizes.items()
            )
        except OSError:
            return False

    @property
    def checked(self) -> float:
        """When it was last known to be current. dnf keeps that in the mtime of primary."""
        return max((path.stat().st_mtime for path in self._primaries()), default=0.0)

    def mark_checked(self, when: float = 0) -> None:
        for path in self._primaries():
            with contextlib.suppress(PermissionError):  # earlier releases linked to root's files
                os.utime(str(path), (when, when) if when else None)

    def _primaries(self) -> List[Path]:
        """List the files of primary.

        Without repomd.xml there is no cache: `dnf clean` may have left the .zst files.
        """
        return [path for path in self.repodata.glob("*primary*") if self.repomd and path.exists()]


class Held(NamedTuple):
    repomd: Repomd  # upstream's
    listing: Repomd  # the one that names the files; gitmeta writes a repomd.xml of its own
    output: Output

    def files_of(self, type: str) -> Iterator[Path]:
        """Yield the files that hold a type, also in a second encoding such as primary_zck."""
        records = filter(None, [self.listing.records.get(type), *self.listing.copies(type)])
        return filter(Path.is_file, map(self._path, records))

    def has(self, types: Optional[Iterable[str]]) -> bool:
        """Whether it has all of these types, undamaged. dnf verifies its own download itself."""
        receipt = self.output.receipt
        if receipt is None:
            needed = set(self.repomd.wanted(types)) & {*DNF_TYPES, "other"}
            return all(any(self.files_of(type)) for type in needed)
        written = (
            each for each in self.listing.records.values() if each.type not in receipt.left_out
        )
        return receipt.covers(types) and all(
            files.has_checksum(self._path(record), record.checksum) for record in written
        )

    def _path(self, record: Record) -> Path:
        return self.output.repodata / record.href.rpartition("/")[2]


def read_held(output: Output) -> Optional[Held]:
    try:
        return Held(parse_repomd(output.upstream_repomd), parse_repomd(output.repomd), output)
    except BadData:
        return None

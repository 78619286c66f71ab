"""The snapshot that a folder already holds."""

from pathlib import Path
from typing import Iterator, NamedTuple, Optional

from gitmeta_client.cache.output import Output
from gitmeta_client.request import Request
from gitmeta_format import files
from gitmeta_format.checksum import Digest
from gitmeta_format.errors import BadData
from gitmeta_format.repomd import DNF_TYPES, Record, Repomd, parse_repomd


class Seed(NamedTuple):
    """The metadata of one snapshot, as files on this machine."""

    repomd: Repomd  # upstream's
    listing: Repomd  # the repomd.xml that names the files; gitmeta writes one of its own
    folder: Path  # where they are, under the last part of those names

    def files_of(self, type: str) -> Iterator[Path]:
        """Yield the files that hold a type, also in a second encoding such as primary_zck."""
        for name, record in self.listing.records.items():
            path = self.folder / record.href.rpartition("/")[2]
            is_copy = name.startswith(f"{type}_") and name not in self.listing.stored
            if (name == type or (is_copy and not name.endswith("_db"))) and path.is_file():
                yield path


class CachedSnapshot(NamedTuple):
    """The snapshot in a folder, whether gitmeta wrote it or dnf downloaded it."""

    repomd: Repomd  # upstream's
    signature: Optional[bytes]
    output: Output

    @property
    def seed(self) -> Seed:
        return Seed(self.repomd, parse_repomd(self.output.repomd), self.output.repodata)

    def serves(self, request: Request) -> bool:
        """Whether it has all the wanted types, undamaged."""
        receipt, local = self.output.receipt, parse_repomd(self.output.repomd)
        if receipt:
            return receipt.covers(request.types) and all(
                _is_intact(self.output.repodata, record) for record in local.records.values()
            )
        # dnf verifies its own download. It has each type in one encoding or another.
        present = {
            name.split("_")[0]
            for name, record in local.records.items()
            if (self.output.folder / record.href).exists()
        }
        needed = set(local.wanted(request.types)) & {*DNF_TYPES, "other"}
        return all(name.split("_")[0] in present for name in needed)


def read_cached(request: Request) -> Optional[CachedSnapshot]:
    output = Output(request.folder)
    receipt = output.receipt
    try:
        if receipt:
            signature = receipt.signature.encode("latin-1") if receipt.signature else None
            return CachedSnapshot(parse_repomd(receipt.repomd.encode("latin-1")), signature, output)
        return (
            CachedSnapshot(parse_repomd(output.repomd), None, output)
            if request.is_dnf_cache
            else None
        )
    except BadData:
        return None


def _is_intact(repodata: Path, record: Record) -> bool:
    path, digest = repodata / record.href.rpartition("/")[2], Digest(record.checksum.kind)
    for chunk in files.read_chunks(path) if path.exists() else ():
        digest.update(chunk)
    return digest.checksum == record.checksum

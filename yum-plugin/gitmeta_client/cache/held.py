"""The snapshot that a folder already holds, whether gitmeta wrote it or dnf downloaded it."""

from pathlib import Path
from typing import Iterable, Iterator, NamedTuple, Optional

from gitmeta_client.cache.output import Output
from gitmeta_format import files
from gitmeta_format.errors import BadData
from gitmeta_format.repomd import DNF_TYPES, Record, Repomd, parse_repomd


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

"""Upstream's own files: what they may be called, and which of them a folder already holds."""

import posixpath
import re
from pathlib import Path
from typing import Optional

from gitmeta_format import files
from gitmeta_format.errors import BadData
from gitmeta_format.repomd import Record, Repomd, parse_repomd
from gitmeta_format.tree import REPOMD_FILE

_PLAIN_NAME = re.compile(r"repodata/(?!repomd\.xml)([A-Za-z0-9_][A-Za-z0-9_.+@~,=:-]{0,240})")


def file_name(record: Record) -> Optional[str]:
    """Return the name of a record's file, if it is an ordinary one directly in repodata/.

    repomd.xml may be forged, so it must not reach another folder or its own signature and key.
    """
    match = _PLAIN_NAME.fullmatch(posixpath.normpath(record.href))
    return match[1] if match else None


class Originals:
    """A folder with upstream's repomd.xml and some of the files that it lists."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.repomd: Optional[Repomd]
        try:
            self.repomd = parse_repomd(files.read_file(folder / REPOMD_FILE))
        except BadData:
            self.repomd = None

    def record(self, type: str) -> Optional[Record]:
        """Return the record of a type, if its file is here."""
        record = self.repomd.records.get(type) if self.repomd else None
        return record if record and file_name(record) and self.path(record).is_file() else None

    def path(self, record: Record) -> Path:
        return self.folder / posixpath.basename(record.href)

    def holds(self, record: Record) -> bool:
        """Tell whether the very file of `record`, which may be of another snapshot, is here."""
        return bool(file_name(record)) and files.has_checksum(self.path(record), record.checksum)

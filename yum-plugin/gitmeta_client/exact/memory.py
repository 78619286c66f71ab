"""What the client has learned about making one repository's files, kept in its store."""

import json
import time
from pathlib import Path
from typing import Any, Dict, NamedTuple, Optional

from gitmeta_client.exact.probe import Finding
from gitmeta_client.exact.recipes import Recipe, format_of, library_versions
from gitmeta_format import files
from gitmeta_format.limits import MIB
from gitmeta_format.repomd import Record

MEMORY_FILE = "exact.json"

_RETRY_SECONDS = 30 * 86400  # upstream may have changed its tools by then
_TIMED_BYTES = MIB  # a smaller download shows the link's latency, not its rate


class Answer(NamedTuple):
    """Whether the files of one type can be made here."""

    finding: Optional[Finding]  # None: the last attempt failed
    misses: int  # failed attempts in a row
    checksum: str  # of the file that was tried last
    conditions: str  # the format and this machine's compressors; under others it is void
    time: float


class Run(NamedTuple):
    """The last time that files were asked for."""

    time: float = 0
    source: str = ""  # without secrets
    snapshot: str = ""
    error: str = ""


class Memory:
    """Changes count once `save` is called. A damaged file is an empty memory."""

    def __init__(self, store: Path) -> None:
        self._path = store / MEMORY_FILE
        try:
            self._load(json.loads(files.read_file(self._path).decode()))
        except (ValueError, TypeError, KeyError, IndexError, AttributeError):
            self._load({})

    def _load(self, saved: Dict[str, Any]) -> None:
        self._answers = {type: _parse_answer(*raw) for type, raw in saved.get("types", {}).items()}
        self.run = Run(*saved.get("run", ()))
        self.declined: Dict[str, str] = dict(saved.get("declined", {}))  # why, by type
        self.view = str(saved.get("view", ""))  # that the store holds; empty if none
        self.bandwidth = float(saved.get("bandwidth", 0))  # bytes a second from upstream
        self.fetched_bytes = int(saved.get("fetched_bytes", 0))  # from gitmeta sources
        self.made_bytes = int(saved.get("made_bytes", 0))  # the downloads that they replaced

    def save(self) -> None:
        names = "run", "declined", "view", "bandwidth", "fetched_bytes", "made_bytes"
        saved = {"types": self._answers, **{name: getattr(self, name) for name in names}}
        files.write_file(self._path, json.dumps(saved, sort_keys=True).encode())

    def answer(self, record: Record) -> Optional[Answer]:
        """Return what is known of files like this one, unless it is out of date."""
        answer = self._answers.get(record.type)
        if answer is None or answer.conditions != _conditions(record):
            return None
        return answer if answer.finding or time.time() - answer.time < _RETRY_SECONDS else None

    def learn(self, record: Record, finding: Optional[Finding], is_final: bool = False) -> None:
        """Note how a file was made, or that it was not. A final miss gets no second chance."""
        before = self.answer(record)
        misses = 0 if finding else (before.misses if before else 0) + 1 + is_final
        checksum, now = str(record.checksum), time.time()
        self._answers[record.type] = Answer(finding, misses, checksum, _conditions(record), now)

    def time_download(self, size: int, seconds: float) -> None:
        """Note how fast upstream sent a file."""
        if size >= _TIMED_BYTES and seconds > 0:
            self.bandwidth = size / seconds


def _conditions(record: Record) -> str:
    return f"{format_of(record.href)}; {library_versions()}"


def _parse_answer(found: Any, misses: int, checksum: str, conditions: str, at: float) -> Answer:
    finding = Finding(Recipe(*found[0]), float(found[1])) if found else None
    return Answer(finding, int(misses), checksum, conditions, float(at))

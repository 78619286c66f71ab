"""Each tag's audit in a few figures, made when something changes, so that a scrape only reads.

releases/RELEASE/audits/TAG     derived: a `Summary`
"""

import contextlib
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path

from pydantic import BaseModel, ValidationError

from gitmeta_format import files
from gitmeta_format.checksum import sha256
from gitmeta_format.errors import GitmetaError
from gitmeta_format.names import is_lock
from gitmeta_mirror.audit.auditing import audit
from gitmeta_mirror.audit.shapes import SEVERITIES, Severity
from gitmeta_mirror.audit.unknowns import SYNC_TROUBLES
from gitmeta_mirror.data import Data
from gitmeta_mirror.store.release import Release
from gitmeta_mirror.store.taglog import tag_names
from gitmeta_mirror.store.tags import last_move

_FOLDER = "audits"
_VERSION = 1  # raise it when the same snapshots come to give another audit


class Summary(BaseModel, frozen=True):
    key: str  # a hash of all that it depends on
    counts: dict[Severity, int]  # empty if nothing at all is known
    oldest: dict[Severity, datetime]
    unknown_channels: int  # but for those whose syncs fail or are late, which changes too often


def update_summaries(data: Data, release: Release, only: str = "") -> None:
    """Renew the summary of every tag, or of one. A tag that cannot be audited gets none."""
    for tag in [only] if only else tag_names(release):
        try:
            _update(data, release, tag)
        except (GitmetaError, OSError):
            with contextlib.suppress(OSError):
                (release.folder / _FOLDER / tag).unlink()


def _update(data: Data, release: Release, tag: str) -> None:
    """Renew one tag's summary.

    This takes no lock, so it looks again in case another process has written an older summary.
    """
    path = release.folder / _FOLDER / tag
    while key := _key(release, tag):
        if (known := _read(path)) and known.key == key:
            return
        files.write_file(path, _summarise(data, release, tag, key).model_dump_json().encode())
    files.remove(path)


def read_summary(release: Release, tag: str) -> Summary | None:
    return _read(release.folder / _FOLDER / tag)


def _read(path: Path) -> Summary | None:
    with contextlib.suppress(ValidationError):
        return Summary.model_validate_json(files.read_file(path))
    return None


def _key(release: Release, tag: str) -> str:
    if is_lock(tag) or not ((move := last_move(release, tag)) and move.snapshots):
        return ""
    heads = {channel.name.channel: channel.latest.id for channel in release.channels()}
    return sha256(repr((_VERSION, move.ids, heads)).encode())


def _summarise(data: Data, release: Release, tag: str, key: str) -> Summary:
    found, move = audit(data, release, tag), last_move(release, tag)
    times = {s: [each.since for each in found.items if each.severity == s] for s in SEVERITIES}
    unknown = {c.channel for c in found.unknown_channels if c.reason not in SYNC_TROUBLES}
    is_known = found.items or (move and move.snapshots.keys() - unknown)
    return Summary(
        key=key,
        counts={severity: len(each) for severity, each in times.items() if is_known},
        oldest={severity: min(each) for severity, each in times.items() if each},
        unknown_channels=len(unknown),
    )


def all_summaries(data: Data) -> Iterator[tuple[str, str, Summary]]:
    """Read every summary, with the names of its release and its tag. No repository is opened."""
    for path in sorted(data.folder.glob(f"releases/[!.]*/{_FOLDER}/[!.]*")):
        if summary := _read(path):
            yield path.parents[1].name, path.name, summary

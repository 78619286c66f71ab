"""One repository's past, rebuilt from the times of the packages and advisories that it has now.

Versions that upstream has since removed are not seen, so a day's change is only its additions.
"""

import math
import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import unquote

from gitmeta_bench import repodata
from gitmeta_bench.records import PACKAGE_TYPES, Span, Spool, pieces, pkgid
from gitmeta_bench.series import Series, Snapshot, downloads
from gitmeta_format import files
from gitmeta_format.errors import BadData
from gitmeta_format.limits import DEFAULT_LIMITS
from gitmeta_format.repomd import REPOMD_PATH
from gitmeta_format.urls import redact
from gitmeta_mirror.fetch.download import Downloader
from gitmeta_mirror.fetch.upstream import Upstream
from gitmeta_mirror.settings import validate_settings

_DAY = 86_400
_FILE_TIME = re.compile(rb"""<time\s[^>]*\bfile=["'](\d{1,11})""")
_ISSUED = re.compile(rb"""<issued\s[^>]*\bdate=["'](\d{4}-\d\d-\d\d|\d{1,11})""")
_COUNT = re.compile(rb"""(\bpackages=["'])\d+""")


class _Timeline:
    """The pieces of one file, each with the time at which it appeared."""

    def __init__(self, spool: Spool) -> None:
        self._spool = spool
        self._frame: list[bytes] = []  # the head and the tail
        self._records: list[tuple[int, Span]] = []

    def add_frame(self, data: bytes) -> None:
        self._frame.append(data)

    def add_record(self, time: int, data: bytes) -> None:
        self._records.append((time, self._spool.add(data)))

    def before(self, end: float) -> Iterator[bytes]:
        spans = [span for time, span in self._records if time < end]
        yield _COUNT.sub(rb"\g<1>%d" % len(spans), self._frame[0], count=1)
        yield from map(self._spool.read, spans)
        yield from self._frame[1:]


def replay_repository(location: str, count: int, types: tuple[str, ...], out: Path) -> Series:
    """Write the repository as it was at the end of each of its last `count` update days."""
    out.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=out) as scratch, Spool(out) as spool:
        live = _download(location, ("primary", *types), Path(scratch))
        times = {
            pkgid(piece.data): int(match[1])
            for piece in pieces(live.read("primary"), "package")
            if piece.is_record and (match := _FILE_TIME.search(piece.data))
        }
        days = sorted({time // _DAY for time in times.values()})[-count:]
        wanted = downloads(live.repomd, types)
        timelines = {
            type: _timeline(live, type, times, spool)
            for type in wanted
            if type in (*PACKAGE_TYPES, "updateinfo")
        }
        snapshots = []
        for day in days:
            folder = out / f"{datetime.fromtimestamp(day * _DAY, UTC):%Y-%m-%d}"
            end = (day + 1) * _DAY
            records = []
            for type, record in wanted.items():
                if type in timelines:
                    cutoff = math.inf if day == days[-1] else end
                    chunks, time = timelines[type].before(cutoff), end - 1
                else:
                    chunks, time = live.read(record.type), days[0] * _DAY
                suffix = repodata.suffix_like(record)
                records.append(repodata.write_file(folder, type, suffix, chunks, time))
            snapshots.append(repodata.write_repomd(folder, records))
    return Series("replay", redact(location), tuple(snapshots), types)


def _download(location: str, types: tuple[str, ...], folder: Path) -> Snapshot:
    """A verified copy of a repository's metadata, from a URL or a folder."""
    tables = {"channels": {"bench/replay": {"baseurl": location}}}
    (settings,) = validate_settings(tables, "--replay").channels.values()
    with Downloader(settings, DEFAULT_LIMITS) as downloader:
        upstream = Upstream(downloader)
        repomd = upstream.newest().repomd
        if "primary" not in repomd.records:
            raise BadData(f"{redact(location)} has no primary, so no package's time is known")
        files.write_file(folder / REPOMD_PATH, repomd.raw)
        for record in downloads(repomd, types).values():
            target = folder / unquote(record.href)
            target.parent.mkdir(parents=True, exist_ok=True)
            upstream.download_record(record, target)
    return Snapshot(folder)


def _timeline(live: Snapshot, type: str, times: dict[bytes, int], spool: Spool) -> _Timeline:
    timeline = _Timeline(spool)
    for data, is_record in pieces(live.read(type), "update" if type == "updateinfo" else "package"):
        if not is_record:
            timeline.add_frame(data)
        else:
            time = _issued(data) if type == "updateinfo" else times.get(pkgid(data), 0)
            timeline.add_record(time, data)
    return timeline


def _issued(advisory: bytes) -> int:
    """An advisory without a usable date has always been there."""
    if match := _ISSUED.search(advisory):
        date = match[1].decode()
        with suppress(ValueError):
            return int(
                date if date.isdigit() else datetime.fromisoformat(f"{date}T00:00Z").timestamp()
            )
    return 0

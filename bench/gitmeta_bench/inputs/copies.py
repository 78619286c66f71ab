"""A large repository of real records, made from copies of a smaller one under other names."""

import hashlib
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from random import Random

from gitmeta_bench import repodata
from gitmeta_bench.records import pieces, pkgid
from gitmeta_bench.series import Series, Snapshot
from gitmeta_format import files
from gitmeta_format.repomd import DNF_TYPES, Record

_DAY = 86_400
_REWRITTEN = ("primary", "filelists")
_BEFORE_NAME = re.compile(rb'<name>|<package pkgid="\w+" name="|<location href="(?:[^"]*/)?')
_BEFORE_DEPENDENCY = re.compile(rb'<rpm:entry name="/?|<rpm:sourcerpm>')
_TO_END_OF_RELEASE = re.compile(rb'<version [^>]*\brel="[^"]*')
_COUNT = re.compile(rb'(?<=\bpackages=")\d+')

# How often each package was rebuilt, by the number of its copy and its original pkgid.
_Rebuilds = Counter[tuple[int, bytes]]


def multiply(real: Snapshot, copies: int, changed_per_day: int, days: int, out: Path) -> Series:
    """Write `days` snapshots. After each, packages picked at random get a new release."""
    ids = [pkgid(data) for data, is_record in pieces(real.read("primary"), "package") if is_record]
    packages = [(copy, id) for copy in range(copies) for id in ids]
    random, rebuilds, snapshots = Random(0), _Rebuilds(), []
    for day in range(days):
        folder, time = out / f"{day + 1:04}", real.repomd.timestamp + day * _DAY
        snapshots.append(_write(real, copies, rebuilds, folder, time, apart=False))
        rebuilds.update(random.sample(packages, changed_per_day))
    return Series("copies", f"{copies} of {real.label}", tuple(snapshots), DNF_TYPES)


def pad(real: Snapshot, copies: int, out: Path) -> Snapshot:
    """Give each copy its own dependencies and files, so that none needs another."""
    return _write(real, copies, _Rebuilds(), out, real.repomd.timestamp, apart=True)


def _write(
    real: Snapshot, copies: int, rebuilds: _Rebuilds, folder: Path, time: int, apart: bool
) -> Snapshot:
    texts = {type: _file(real, type, copies, rebuilds, apart) for type in _REWRITTEN}
    records = [repodata.write_file(folder, type, ".xml.gz", texts[type], time) for type in texts]
    return repodata.write_repomd(folder, [*records, *_copy_comps(real, folder)])


def _file(
    real: Snapshot, type: str, copies: int, rebuilds: _Rebuilds, apart: bool
) -> Iterator[bytes]:
    frame = []
    for copy in range(copies):
        for data, is_record in pieces(real.read(type), "package"):
            if is_record:
                data = _set_apart(data, copy) if apart and copy else data
                yield _record(data, copy, rebuilds[copy, pkgid(data)])
                continue
            frame.append(data)
            if len(frame) == 1:
                yield _COUNT.sub(lambda count: b"%d" % (int(count[0]) * copies), data)
    yield frame[-1]


def _set_apart(data: bytes, copy: int) -> bytes:
    data = _BEFORE_DEPENDENCY.sub(rb"\g<0>copy%d-" % copy, data)
    for start in (b"<file>/", b'<file type="dir">/', b'<file type="ghost">/'):
        data = data.replace(start, start + b"copy%d-" % copy)
    return data


def _record(data: bytes, copy: int, rebuilds: int) -> bytes:
    if copy:
        data = _BEFORE_NAME.sub(rb"\g<0>copy%d-" % copy, data)
    if rebuilds:
        data = _TO_END_OF_RELEASE.sub(rb"\g<0>.%d" % rebuilds, data, count=1)
    if copy or rebuilds:
        old = pkgid(data)
        new = hashlib.sha512(b"%b %d %d" % (old, copy, rebuilds)).hexdigest()[: len(old)]
        data = data.replace(old, new.encode())
    return data


def _copy_comps(real: Snapshot, folder: Path) -> Iterator[Record]:
    for type in ("group", "group_gz"):
        if record := real.repomd.records.get(type):
            files.write_file(folder / record.href, real.path(record).read_bytes())
            yield record

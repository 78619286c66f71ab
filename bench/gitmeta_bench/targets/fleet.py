"""What a pick costs the server and a pinned client, and what a promotion and its check take."""

import hashlib
import sys
from collections.abc import Iterator
from pathlib import Path
from statistics import median

from gitmeta_bench import product, records, repodata, servers, usage
from gitmeta_bench.inputs.generator import PROFILES
from gitmeta_bench.series import Snapshot
from gitmeta_bench.targets.base import Inputs, Row, Unavailable, ratio
from gitmeta_bench.tools import Command, run
from gitmeta_client.pull import pull
from gitmeta_client.request import Request
from gitmeta_client.source import parse_source
from gitmeta_format.repomd import DNF_TYPES
from gitmeta_mirror.rpm.advisories import Advisory, parse_advisory
from gitmeta_mirror.rpm.changes import Package, parse_package

_RELEASE = product.CHANNEL.release
_CHANNELS = 20
_PARSED = ("primary", "filelists", "updateinfo")
_PARSE = """
import sys, solv
pool = solv.Pool()
repo = pool.add_repo("repo")
primary, filelists, *updateinfo = map(solv.xfopen, sys.argv[1:])
assert repo.add_rpmmd(primary, None)
assert repo.add_rpmmd(filelists, None, solv.Repo.REPO_EXTEND_SOLVABLES)
assert all(map(repo.add_updateinfoxml, updateinfo))
"""
_UNCHECKED = """
from gitmeta_cli.main import gitmeta
from gitmeta_mirror.fleet import moving
moving.newly_broken = lambda plan: []
gitmeta()
"""


def measure(inputs: Inputs, scratch: Path, repeats: int) -> Iterator[Row]:
    yield from _pick(rhel6(inputs), scratch, repeats)
    yield _promotion(inputs, scratch / "promoted", repeats)


def rhel6(inputs: Inputs) -> Snapshot:
    if not inputs.corpus or not (inputs.corpus / "large/rhel6-server").is_dir():
        raise Unavailable("no corpus with large/rhel6-server")
    return Snapshot(inputs.corpus / "large/rhel6-server")


def _pick(new: Snapshot, scratch: Path, repeats: int) -> Iterator[Row]:
    """The pick is of the newest security advisory, into the repository as it was without it."""
    data, (advisory, fixed) = scratch / "picked", _newest_fix(new)
    product.sync(data, _before(new, advisory, fixed, scratch / "before"))
    run(product.command(data, "tag", _RELEASE, "prod", "latest"))
    product.sync(data, new)
    pick = product.command(data, "pick", _RELEASE, "prod", "--advisory", advisory.id)
    parse = parse_command(new, scratch / "gzip")
    picks, parses = [], []
    for _ in range(repeats):
        picks.append(usage.measure(pick))
        parses.append(usage.measure(parse))
        run(product.command(data, "tag", _RELEASE, "prod", "prod~1"))
    for what, field, bound in (("time", "seconds", 4), ("CPU", "cpu_seconds", None)):
        ours, theirs = (median(getattr(used, field) for used in side) for side in (picks, parses))
        yield ratio(f"RHEL 6, {what}: a pick / one parse by libsolv", ours, theirs, "s", bound)

    promote = product.command(data, "tag", _RELEASE, "prod", "latest", "--dry-run")
    unchecked: Command = [sys.executable, "-c", _UNCHECKED, *promote[promote.index("--data") :]]
    runs = [[usage.measure(c).seconds for c in (promote, unchecked, parse)] for _ in range(repeats)]
    checked, plain, theirs = map(median, zip(*runs, strict=True))
    yield ratio("RHEL 6, time: a promotion's check / one parse", checked - plain, theirs, "s", 1)

    with servers.gitmeta_server(data) as server:
        source = parse_source(f"{product.channel_url(server.direct_url)}@prod")
        request = Request(scratch / "client", scratch / "store", (source,), DNF_TYPES, trust=True)
        pull(request)
        run(pick)
        cost = pull(request).fetched_bytes
    what, detail = "RHEL 6: that pick, for a pinned client", f"{advisory.id}, {len(fixed)} packages"
    yield Row(what=what, figure=cost, unit="B", bound=50_000, detail=detail)


def _records(snapshot: Snapshot, type: str) -> Iterator[records.Piece]:
    return records.pieces(snapshot.read(type), "update" if type == "updateinfo" else "package")


def whole_records(snapshot: Snapshot, type: str) -> Iterator[bytes]:
    return (piece.data.lstrip() for piece in _records(snapshot, type) if piece.is_record)


def _newest_fix(snapshot: Snapshot) -> tuple[Advisory, list[Package]]:
    """The newest security advisory that has packages in the repository, and those packages."""
    parsed = map(parse_package, whole_records(snapshot, "primary"))
    packages = {package.nevra: package for package in parsed if package}
    found = map(parse_advisory, whole_records(snapshot, "updateinfo"))
    fixes = (a for a in found if a and a.type == "security" and packages.keys() & a.packages)
    advisory = max(fixes, key=lambda advisory: (advisory.issued or "", advisory.id))
    return advisory, [packages[nevra] for nevra in advisory.packages if nevra in packages]


def _before(new: Snapshot, advisory: Advisory, fixed: list[Package], folder: Path) -> Snapshot:
    """The repository without the advisory, and with an older build of each of its packages."""
    by_pkgid = {package.pkgid.encode(): package for package in fixed}

    def aged(type: str) -> Iterator[bytes]:
        for text, _ in _records(new, type):
            if package := by_pkgid.get(pkgid := records.pkgid(text)):
                older = hashlib.sha256(pkgid).hexdigest()[: len(pkgid)].encode()
                release = package.release.encode()
                yield text.replace(pkgid, older).replace(b'rel="%s"' % release, b'rel="0.1"')
            elif f"<id>{advisory.id}</id>".encode() not in text:
                yield text

    edited = (*_PARSED, "other")
    written = [
        repodata.write_file(folder, t, ".xml.gz", aged(t) if t in edited else new.read(t), 1)
        for t in new.repomd.stored
    ]
    return repodata.write_repomd(folder, written)


def parse_command(snapshot: Snapshot, folder: Path) -> Command:
    """libsolv parses the files that dnf has it parse, in gzip, which every build of it reads."""
    types = (type for type in _PARSED if type in snapshot.repomd.records)
    written = (repodata.write_file(folder, t, ".xml.gz", snapshot.read(t), 1) for t in types)
    return [sys.executable, "-c", _PARSE, *(folder / record.href for record in written)]


def _promotion(inputs: Inputs, data: Path, repeats: int) -> Row:
    """Each promotion moves every channel on by a day, and makes the packs for that."""
    series = inputs.generated(PROFILES["small"], repeats + 1)
    runs = []
    for snapshot in series.snapshots:
        for number in range(_CHANNELS):
            product.sync(data, snapshot, channel=f"channel{number}")
        runs.append(usage.measure(product.command(data, "tag", _RELEASE, "prod", "latest")))
    took, cpu = (median(getattr(u, f) for u in runs[1:]) for f in ("seconds", "cpu_seconds"))
    what = f"promoting a release of {_CHANNELS} channels"
    return Row(what=what, figure=took, unit="s", detail=f"{cpu:.1f} s of CPU")

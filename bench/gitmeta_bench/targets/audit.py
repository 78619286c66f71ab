"""What an audit takes beside one parse by libsolv, and what its metrics add to a scrape."""

import hashlib
import re
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from statistics import median

import requests

from gitmeta_bench import product, records, repodata, servers, usage
from gitmeta_bench.series import Snapshot
from gitmeta_bench.targets.base import Inputs, Row, ratio
from gitmeta_bench.targets.fleet import parse_command, rhel6, whole_records
from gitmeta_bench.tools import run
from gitmeta_mirror.rpm.advisories import parse_advisory
from gitmeta_mirror.rpm.changes import parse_nevra, parse_package

_RELEASE = product.CHANNEL.release
_SCRAPES = 100


def measure(inputs: Inputs, scratch: Path, repeats: int) -> Iterator[Row]:
    """The tag lacks every security fix of RHEL 6, and the machine has all of the tag's packages."""
    new, data, machine = rhel6(inputs), scratch / "data", scratch / "rpm-qa"
    product.sync(data, old := _unfixed(new, scratch / "old"))
    run(product.command(data, "tag", _RELEASE, "prod", "latest"))
    product.sync(data, new)
    packages = filter(None, map(parse_package, whole_records(old, "primary")))
    machine.write_text("".join(f"{p.name}-{p.version}-{p.release}.{p.arch}\n" for p in packages))
    audit, parse = product.command(data, "audit", _RELEASE), parse_command(new, scratch / "gzip")
    with servers.gitmeta_server(data) as server, requests.Session() as session:
        session.trust_env = False

        def seconds(path: str, body: bytes | None = None) -> float:
            start = time.perf_counter()
            method = "POST" if body else "GET"
            session.request(method, server.direct_url + path, data=body).raise_for_status()
            return time.perf_counter() - start

        path = f"/api/v1/releases/{_RELEASE}/tags/prod/audit"
        cases: dict[str, Callable[[], float]] = {
            "the command": lambda: usage.measure([*audit, "prod"]).seconds,
            "the command for a machine": lambda: (
                usage.measure([*audit, "prod", "--installed", machine]).seconds
            ),
            "the command with nothing to find": lambda: usage.measure([*audit, "latest"]).seconds,
            "REST": lambda: seconds(path),
            "REST for a machine": lambda: seconds(path, machine.read_bytes()),
        }
        for what, case in cases.items():
            laps = [(case(), usage.measure(parse).seconds) for _ in range(repeats)]
            ours, theirs = map(median, zip(*laps, strict=True))
            yield ratio(f"RHEL 6, audit: {what} / one parse by libsolv", ours, theirs, "s", 1)

        summaries, laps = product.git_folder(data).with_name("audits"), []
        for _ in range(_SCRAPES):
            first = seconds("/metrics")
            aside = summaries.rename(scratch / "aside")
            laps.append((first, seconds("/metrics")))
            aside.rename(summaries)
    with_audits, without = map(median, zip(*laps, strict=True))
    yield ratio("a scrape with the audit's metrics / without", with_audits, without, "s", None)


def _unfixed(new: Snapshot, folder: Path) -> Snapshot:
    """The repository with the version 0 of each package that a security advisory names."""
    advisories = filter(None, map(parse_advisory, whole_records(new, "updateinfo")))
    names = {parse_nevra(n).name for a in advisories if a.type == "security" for n in a.packages}

    def aged() -> Iterator[bytes]:
        for text, is_record in records.pieces(new.read("primary"), "package"):
            if is_record and (package := parse_package(text.lstrip())) and package.name in names:
                pkgid = records.pkgid(text)
                text = text.replace(pkgid, hashlib.sha256(pkgid).hexdigest()[: len(pkgid)].encode())
                text = re.sub(rb' ver="[^"]*"', b' ver="0"', text, count=1)
            yield text

    return repodata.write_repomd(
        folder, [repodata.write_file(folder, "primary", ".xml.gz", aged(), 1)]
    )

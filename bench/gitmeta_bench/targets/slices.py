"""What an install with an empty cache costs from a slice and from the whole, and the server."""

import shutil
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from statistics import median

import requests

from gitmeta_bench import product, servers, usage
from gitmeta_bench.dnfroot import DnfRoot
from gitmeta_bench.inputs.copies import pad
from gitmeta_bench.series import Snapshot
from gitmeta_bench.targets.base import Inputs, Row, ratio
from gitmeta_bench.targets.fleet import parse_command
from gitmeta_bench.tools import ToolError

INSTALL = ("httpd", "git")
COPIES = 19  # of CentOS 7's 3,971 packages
_OTHERS = ("mariadb-server", "gcc,make", "php", "postgresql", "vim-enhanced,wget", "ruby")

# Resolves the install with an empty cache and this .repo file, and says what that took.
Install = Callable[[str], usage.Usage]


def measure(inputs: Inputs, scratch: Path, repeats: int) -> Iterator[Row]:
    def install(repo_file: str) -> usage.Usage:
        shutil.rmtree(scratch / "machine", ignore_errors=True)
        dnf = DnfRoot(scratch / "machine")
        (dnf.reposdir / "gitmeta.repo").write_text(repo_file)
        command = dnf.command("--noplugins", "--forcearch=x86_64", "--assumeno", "install")
        return resolving([*command, *INSTALL], dnf.env)

    yield from race(inputs, scratch, repeats, install, bounds=True)
    yield from _server_cost(padded(inputs), scratch, repeats)


def padded(inputs: Inputs) -> Snapshot:
    return Snapshot(inputs.made("centos7-padded", lambda out: pad(inputs.centos7(), COPIES, out)))


def resolving(command: list[str], env: dict[str, str] | None = None) -> usage.Usage:
    """Run an install that answers no at the prompt, and so exits 1 although all went well."""
    script = (
        'said=$("$@" 2>&1); case $said in *"Operation aborted"*) ;; *) echo "$said"; exit 1; esac'
    )
    return usage.measure(["sh", "-c", script, "sh", *command], env=env)


def race(
    inputs: Inputs, scratch: Path, repeats: int, install: Install, bounds: bool = False
) -> Iterator[Row]:
    """The whole is upstream's own files on a plain mirror. The slice's cost has its .repo file."""
    sizes = (inputs.centos7(), (20, 3, None)), (padded(inputs), (100, 15, 3))
    for (snapshot, least), label in zip(sizes, ("CentOS 7", "padded"), strict=True):
        with (
            servers.file_server(snapshot.folder) as mirror,
            servers.gitmeta_server(inputs.synced(snapshot)) as server,
        ):
            _get_slice(server.url, ",".join(INSTALL))
            laps = []
            for _ in range(repeats):
                mirror.link.take(), server.link.take()
                whole = install(f"[whole]\nbaseurl={mirror.url}\n")
                text, seconds = _get_slice(server.url, ",".join(INSTALL))
                sliced = install(text).then(usage.Usage(seconds))
                laps.append(
                    [
                        (link.take().total, used.seconds, used.peak_memory_bytes / 1e6)
                        for link, used in ((mirror.link, whole), (server.link, sliced))
                    ]
                )
        for at, (what, unit) in enumerate((("bytes", "B"), ("time", "s"), ("memory", "MB"))):
            top, bottom = (median(lap[side][at] for lap in laps) for side in (0, 1))
            bound = least[at] if bounds else None
            yield ratio(f"{label}, {what}: whole / slice", top, bottom, unit, bound, at_least=True)


def _get_slice(root: str, names: str) -> tuple[str, float]:
    start = time.perf_counter()
    with requests.Session() as session:
        session.trust_env = False
        reply = session.get(f"{root}/slice/{product.CHANNEL.release}/latest?install={names}")
    if not reply.ok:
        raise ToolError(f"no slice for {names}: {reply.text}")
    return reply.text, time.perf_counter() - start


def _server_cost(snapshot: Snapshot, scratch: Path, repeats: int) -> Iterator[Row]:
    """Time as the client sees it, on a server that has just started and has no caches."""
    data, parse = scratch / "data", parse_command(snapshot, scratch / "gzip")
    product.sync(data, snapshot, static=False)
    laps = []
    for _ in range(repeats):
        shutil.rmtree(product.git_folder(data).with_name("cache"), ignore_errors=True)
        with servers.gitmeta_server(data) as server, usage.sampling(server.pid) as peaks:
            first = _get_slice(server.direct_url, ",".join(INSTALL))[1]
            later = median(_get_slice(server.direct_url, names)[1] for names in _OTHERS)
        laps.append((first, later, usage.measure(parse).seconds, max(peaks) / 1e6))
    first, later, parsing, memory = map(median, zip(*laps, strict=True))
    yield ratio("padded, server: the first slice / one parse by libsolv", first, parsing, "s", 2)
    yield ratio("padded, server: another slice / one parse", later, parsing, "s", 0.2)
    yield Row(what="padded, server: memory of all processes", figure=memory, unit="MB", bound=500)

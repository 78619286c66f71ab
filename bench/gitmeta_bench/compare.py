"""One benchmark run: every method on the same series."""

import os
import platform
import re
from dataclasses import dataclass
from pathlib import Path

from gitmeta_bench import dnfrace, prestocase, servers
from gitmeta_bench.link import Shape
from gitmeta_bench.methods.base import Method, download_command, measure_transfer
from gitmeta_bench.methods.floor import Floor
from gitmeta_bench.methods.full import Full
from gitmeta_bench.methods.gitmeta import Gitmeta, GitmetaSmartHttp, GitmetaStatic
from gitmeta_bench.methods.presto import Presto
from gitmeta_bench.methods.zchunk import Zchunk
from gitmeta_bench.results import Common, Input, MethodResult, NotMeasured, Report
from gitmeta_bench.series import Series, Snapshot
from gitmeta_bench.walk import Progress, silent, walk
from gitmeta_format.errors import GitmetaError, UsageError
from gitmeta_format.mirrorlist import render_metalink

METHODS: dict[str, type[Method]] = {
    "full": Full,
    "zchunk": Zchunk,
    "presto": Presto,
    "gitmeta": Gitmeta,
    "gitmeta-git": GitmetaSmartHttp,
    "gitmeta-static": GitmetaStatic,
    "floor": Floor,
}

METALINK_MIRRORS = 40


class OverBudget(GitmetaError):
    """gitmeta's updates are larger than allowed."""


@dataclass(frozen=True)
class Plan:
    methods: tuple[str, ...]
    updates: int | None = None  # how many of the last single steps to measure; None is all
    dnf: Shape | None = None  # the link over which to time dnf; None leaves dnf out
    repeats: int = 3
    presto_case: bool = False

    def __post_init__(self) -> None:
        if not self.methods or not set(self.methods) <= set(METHODS):
            asked = ",".join(self.methods)
            raise UsageError(f"the methods are {', '.join(METHODS)}; got {asked!r}")


def machine() -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return f"{model[1] if model else platform.machine()}, {len(os.sched_getaffinity(0))} cores"


def compare(series: Series, plan: Plan, scratch: Path, progress: Progress = silent) -> Report:
    def during(stage: str) -> Progress:
        return lambda message: progress(f"{stage}: {message}")

    methods: dict[str, MethodResult | NotMeasured] = {}
    for name in plan.methods:
        if reason := METHODS[name].unavailable(series):
            methods[name] = NotMeasured(not_measured=reason)
        else:
            methods[name] = walk(METHODS[name], series, scratch / name, plan.updates, during(name))
    report = Report(
        input=Input.of(series),
        machine=machine(),
        common=_common(series.newest, scratch / "common"),
        methods=methods,
    )
    if plan.dnf:
        if reason := dnfrace.unavailable():
            report.dnf = NotMeasured(not_measured=reason)
        else:
            report.dnf = dnfrace.time_dnf(
                series, scratch / "dnf", plan.dnf, plan.repeats, during("dnf")
            )
    if plan.presto_case:
        progress("the presto case")
        if reason := prestocase.unavailable():
            report.presto_case = NotMeasured(not_measured=reason)
        else:
            report.presto_case = prestocase.presto_case(scratch / "presto-case")
    return report


def check_budget(report: Report, max_update_bytes: int) -> None:
    mean = report.measured["gitmeta"].mean_update_bytes
    if mean > max_update_bytes:
        raise OverBudget(
            f"gitmeta's mean update is {mean:,} bytes, over the budget of {max_update_bytes:,}"
        )


def _common(snapshot: Snapshot, scratch: Path) -> Common:
    """A metalink's size follows its number of mirrors, so this one lists invented ones."""
    mirrors = [
        f"https://mirror{n}.example.org/pub/linux/updates/42/x86_64"
        for n in range(METALINK_MIRRORS)
    ]
    files = {
        "metalink": render_metalink(mirrors, [], [snapshot.repomd]),
        "repomd.xml": snapshot.repomd.raw,
    }
    cost = {}
    with servers.file_server(scratch / "site") as server:
        for name, content in files.items():
            (scratch / "site" / name).write_bytes(content)
            commands = [download_command(server.url, [name])]
            cost[name] = measure_transfer(server, commands, scratch / "client", snapshot.label)
    return Common(
        metalink_bytes=cost["metalink"].bytes,
        metalink_mirrors=METALINK_MIRRORS,
        repomd_bytes=cost["repomd.xml"].bytes,
    )

"""A benchmark report, for people and for programs."""

import csv
from collections.abc import Callable, Iterator
from pathlib import Path
from statistics import fmean

from gitmeta_bench.output.chart import draw_chart
from gitmeta_bench.output.tables import Block, Table, markdown
from gitmeta_bench.results import Cost, DnfResult, MethodResult, NotMeasured, PrestoCase, Report
from gitmeta_format.text import human_bytes


def write_report(report: Report, out: Path) -> None:
    out.mkdir(parents=True, exist_ok=True)
    (out / "report.json").write_text(report.model_dump_json(indent=1) + "\n")
    text = list(blocks(report))
    if report.measured:
        draw_chart(report, out / "chart.png")
        text.append("![Bytes on the wire, by method](chart.png)")
    (out / "report.md").write_text(markdown("gitmeta benchmark", text))


def append_updates(report: Report, path: Path) -> None:
    """Add a line for each update to a CSV file, unless an earlier run has added the same."""
    methods = report.measured
    rows = [["snapshot", *methods]]
    for costs in zip(*(method.updates for method in methods.values()), strict=True):
        rows.append([costs[0].snapshot, *(str(cost.bytes) for cost in costs)])
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a+", newline="", encoding="utf-8") as file:
        file.seek(0)
        known = {row[0] for row in csv.reader(file) if row}
        csv.writer(file, lineterminator="\n").writerows(row for row in rows if row[0] not in known)


def blocks(report: Report) -> Iterator[Block]:
    yield f"Input: {report.input.description}. Machine: {report.machine}."
    if report.measured:
        yield from _methods(report.measured)
    common = report.common
    yield (
        f"Not counted above, since every method needs them: repomd.xml, {common.repomd_bytes:,} "
        f"bytes, and a metalink, {common.metalink_bytes:,} bytes with "
        f"{common.metalink_mirrors} mirrors."
    )
    if isinstance(report.dnf, DnfResult):
        yield from _dnf(report.dnf)
    if isinstance(report.presto_case, PrestoCase):
        yield from _presto_case(report.presto_case)
    parts = {**report.methods, "dnf": report.dnf, "the presto case": report.presto_case}
    for name, part in parts.items():
        if isinstance(part, NotMeasured):
            yield f"Not measured: {name} ({part.not_measured})."


def _milliseconds(seconds: float) -> str:
    return f"{seconds * 1000:,.0f} ms"


def _methods(methods: dict[str, MethodResult]) -> Iterator[Table]:
    some = next(iter(methods.values()))

    def row(name: str, figure: Callable[[MethodResult], str]) -> list[str]:
        return [name, *map(figure, methods.values())]

    def runs(method: MethodResult) -> dict[str, list[Cost]]:
        return {
            "first download": [method.first],
            f"update, mean of {len(method.updates)}": method.updates,
            **{f"{gap} behind": [cost] for gap, cost in method.behind.items()},
            "no-op": [method.noop],
        }

    def mean(run: str, field: str) -> list[float]:
        return [fmean(getattr(cost, field) for cost in runs(one)[run]) for one in methods.values()]

    yield Table(
        "Bytes on the wire (requests)",
        ["", *methods],
        [
            [
                run,
                *(
                    f"{size:,.0f} ({count:.3g})"
                    for size, count in zip(mean(run, "bytes"), mean(run, "requests"), strict=True)
                ),
            ]
            for run in runs(some)
        ],
    )
    first, update, *_, noop = runs(some)
    fields: dict[str, tuple[str, Callable[[float], str]]] = {
        "client time": ("seconds", _milliseconds),
        "client CPU": ("cpu_seconds", _milliseconds),
        "client memory": ("peak_memory_bytes", human_bytes),
        "server CPU": ("server_cpu_seconds", _milliseconds),
    }
    yield Table(
        "Time, memory and disk, on loopback",
        ["", *methods],
        [
            *(
                [f"{run.partition(',')[0]}: {name}", *map(show, mean(run, field))]
                for run in (first, update, noop)
                for name, (field, show) in fields.items()
            ),
            row("publishing a snapshot: CPU", lambda one: _milliseconds(one.publish_cpu_seconds)),
            row("client disk", lambda one: human_bytes(one.client_disk_bytes)),
            row("server disk", lambda one: human_bytes(one.server_disk_bytes)),
        ],
    )
    for name, method in methods.items():
        if packages := method.packages:
            yield Table(
                f"Packages of the last update, with {name}",
                ["upgraded", "bytes as RPMs", "bytes as drpms", "CPU to rebuild"],
                [
                    [
                        f"{packages.count}",
                        f"{packages.rpm_bytes:,}",
                        f"{packages.drpm_bytes:,}",
                        _milliseconds(packages.rebuild_cpu_seconds),
                    ]
                ],
                text_columns=0,
            )


def _dnf(dnf: DnfResult) -> Iterator[Block]:
    yield Table(
        "Whole dnf runs after the last update",
        ["command", "link", "full (CPU)", "gitmeta (CPU)", "speed-up"],
        [
            [
                run.command,
                run.link,
                f"{run.full_seconds:.2f} s ({run.full_cpu_seconds:.2f})",
                f"{run.gitmeta_seconds:.2f} s ({run.gitmeta_cpu_seconds:.2f})",
                f"{run.speedup:.2f}x",
            ]
            for run in dnf.runs
        ],
        text_columns=2,
    )
    if dnf.break_even_mbit is None:
        yield f"At {dnf.rtt_ms:g} ms, gitmeta is faster even with no limit on the rate."
    elif dnf.break_even_mbit:
        rate = f"{dnf.break_even_mbit:g} Mbit/s"
        yield f"At {dnf.rtt_ms:g} ms, gitmeta stops being faster near {rate}."
    else:
        yield "gitmeta saves no bytes here, so it is faster at no rate."


def _presto_case(case: PrestoCase) -> Iterator[Block]:
    yield Table(
        "The presto case: bytes to update one font",
        ["", "metadata", "package", "total"],
        [
            [way.name, f"{way.metadata_bytes:,}", f"{way.package_bytes:,}", f"{way.total_bytes:,}"]
            for way in case.ways
        ],
    )
    yield (
        f"The RPM is {case.rpm_size:,} bytes and its drpm {case.drpm_size:,}. The generated "
        f"repository's prestodelta is {case.prestodelta_size:,}, "
        f"{case.prestodelta_size / case.rpm_size:.0f} times the RPM."
    )

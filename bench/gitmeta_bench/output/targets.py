"""The targets and their figures, for people and for programs."""

from collections.abc import Iterator
from pathlib import Path

from gitmeta_bench.output.tables import Block, Table, markdown
from gitmeta_bench.results import NotMeasured
from gitmeta_bench.targets.base import Row, TargetReport


def write_targets(report: TargetReport, out: Path) -> None:
    (out / "targets.json").write_text(report.model_dump_json(indent=1) + "\n")
    (out / "targets.md").write_text(markdown("gitmeta's targets", blocks(report)))


def _figure(value: float, unit: str) -> str:
    number = f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
    return f"{number}{unit}" if unit == "x" else f"{number} {unit}".strip()


def _cells(row: Row) -> list[str]:
    figure = _figure(row.figure, row.unit)
    if row.bound is None:
        return [row.what, row.detail, "", figure, ""]
    target = f"{'≥' if row.at_least else '≤'} {_figure(row.bound, row.unit)}"
    return [row.what, row.detail, target, figure, "met" if row.met else "MISSED"]


def blocks(report: TargetReport) -> Iterator[Block]:
    yield f"Machine: {report.machine}."
    for name, rows in report.groups.items():
        if isinstance(rows, NotMeasured):
            yield f"Not measured: {name} ({rows.not_measured})."
            continue
        cells = [_cells(row) for row in rows]
        yield Table(name, ["", "from", "target", "measured", ""], cells, text_columns=2)

"""The chart of a report: bytes on the wire for each kind of run, by method."""

import textwrap
from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from gitmeta_bench.results import MethodResult, Report
from gitmeta_format.text import human_bytes

_COLORS = {
    "full": "#8c8c8c",
    "zchunk": "#e69f00",
    "presto": "#cc79a7",
    "gitmeta": "#0072b2",
    "gitmeta-git": "#56b4e9",
    "gitmeta-static": "#003f63",
    "floor": "#009e73",
}


def _bars(method: MethodResult) -> dict[str, int]:
    return {
        f"update\n(mean of {len(method.updates)})": method.mean_update_bytes,
        **{
            f"{gap} snapshots\nbehind": cost.bytes for gap, cost in method.behind.items() if gap > 1
        },
        "first\ndownload": method.first.bytes,
    }


def draw_chart(report: Report, path: Path) -> None:
    methods = {name: _bars(method) for name, method in report.measured.items()}
    groups = list(next(iter(methods.values())))
    figure = Figure(figsize=(8, 1.5 + len(groups) * (len(methods) + 1) * 0.2), layout="constrained")
    axes = figure.subplots()
    height = 1 / (len(methods) + 1)
    for number, (name, bars) in enumerate(methods.items()):
        places = [
            group + (number - (len(methods) - 1) / 2) * height for group in range(len(groups))
        ]
        drawn = axes.barh(
            places, list(bars.values()), height * 0.9, label=name, color=_COLORS[name]
        )
        axes.bar_label(drawn, [human_bytes(size) for size in bars.values()], padding=3, fontsize=9)
    axes.set_yticks(range(len(groups)), groups)
    axes.invert_yaxis()
    axes.set_xscale("log")
    axes.set_xlim(100, max(max(bars.values()) for bars in methods.values()) * 4 + 1000)
    axes.xaxis.set_major_formatter(EngFormatter("B"))
    axes.set_xlabel("bytes on the wire, both directions (log scale)")
    axes.spines[["top", "right"]].set_visible(False)
    axes.set_title(textwrap.fill(report.input.description, 95), fontsize=9, parse_math=False)
    figure.legend(loc="outside lower center", ncols=len(methods), frameon=False)
    figure.savefig(path, dpi=110)

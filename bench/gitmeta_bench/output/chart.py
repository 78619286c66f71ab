"""The chart of a report: bytes on the wire for each kind of run, by method."""

import math
import textwrap
from pathlib import Path

from PIL import Image, ImageDraw, ImageFont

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
_WIDTH, _LEFT, _RIGHT = 880, 125, 860  # of the picture, and of the plot within it
_LINE, _BAR = 18, 23  # the heights of a line of text, and of a bar with its gap
_LOWEST_DECADE = 2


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
    title = textwrap.wrap(report.input.description, 105)
    top, group_height = (len(title) + 1) * _LINE, (len(methods) + 1) * _BAR
    bottom = top + len(groups) * group_height
    picture = Image.new("RGB", (_WIDTH, bottom + 5 * _LINE), "white")
    draw, font = ImageDraw.Draw(picture), ImageFont.load_default(14)
    largest = max(size for bars in methods.values() for size in bars.values())
    decades = math.log10(largest * 4 + 1000) - _LOWEST_DECADE  # with room for the last label

    def x_of(size: float) -> float:
        return _LEFT + (_RIGHT - _LEFT) * max(math.log10(size or 1) - _LOWEST_DECADE, 0) / decades

    def write(x: float, y: float, text: str, anchor: str) -> None:
        align = "right" if anchor == "rm" else "center"
        draw.text((x, y), text, "black", font, anchor, align=align)

    write(_WIDTH / 2, _LINE / 2, "\n".join(title), "ma")
    for size in (10 ** (_LOWEST_DECADE + decade) for decade in range(int(decades) + 1)):
        draw.line([x_of(size), top, x_of(size), bottom], "#dddddd")
        write(x_of(size), bottom + 4, human_bytes(size).replace(".0", ""), "ma")
    write(_WIDTH / 2, bottom + 1.5 * _LINE, "bytes on the wire, both directions (log scale)", "ma")

    for row, group in enumerate(groups):
        write(_LEFT - 10, top + (row + 0.5) * group_height, group, "rm")
        for place, (name, bars) in enumerate(methods.items()):
            y, end = top + row * group_height + (place + 1) * _BAR, x_of(bars[group])
            draw.rectangle([_LEFT, y - 10, end, y + 10], _COLORS[name])
            write(end + 5, y, human_bytes(bars[group]), "lm")

    x, y = float(_LEFT), bottom + 4 * _LINE
    for name in methods:
        draw.rectangle([x, y - 6, x + 20, y + 6], _COLORS[name])
        write(x + 26, y, name, "lm")
        x += 46 + font.getlength(name)
    picture.save(path)

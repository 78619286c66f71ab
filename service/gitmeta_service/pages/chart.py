"""The geometry of the chart of daily delta against full download."""

import math
from dataclasses import dataclass

from gitmeta_format.text import human_bytes
from gitmeta_mirror.history.shapes import DayInfo

_DATE_LABELS = 6


@dataclass(frozen=True)
class Point:
    day: DayInfo
    x: float
    delta: float
    download: float


@dataclass(frozen=True)
class Chart:
    """The scale is logarithmic: on a linear one, a delta would not leave the axis."""

    points: list[Point]  # one for each day with a snapshot, evenly spaced
    levels: list[tuple[float, str]]
    labelled: list[Point]
    spacing: float

    width, height = 1000, 250
    left, right, top, bottom = 64, 990, 12, 222


def draw(days: list[DayInfo]) -> Chart | None:
    """`days` is newest first. None if no day has a delta."""
    sizes = [(d, d.delta_bytes, d.download_bytes or 1) for d in reversed(days) if d.delta_bytes]
    if not sizes:
        return None
    smallest = min(min(pair) for _, *pair in sizes)
    lowest = math.floor(math.log10(max(smallest / 1.5, 1)))  # so that every bar has some height
    highest = math.floor(math.log10(max(max(pair) for _, *pair in sizes))) + 1
    spacing = (Chart.right - Chart.left) / len(sizes)

    def y(size: float) -> float:
        share = (math.log10(size) - lowest) / (highest - lowest)
        return round(Chart.bottom - share * (Chart.bottom - Chart.top), 1)

    points = [
        Point(day, round(Chart.left + (n + 0.5) * spacing, 1), y(delta), y(download))
        for n, (day, delta, download) in enumerate(sizes)
    ]
    decades = (10**power for power in range(lowest, highest + 1))
    levels = [(y(size), human_bytes(size).replace(".0", "")) for size in decades]
    every = math.ceil(len(points) / _DATE_LABELS)
    inner = [point for point in points[every // 2 :: every] if point.x < Chart.right - 30]
    return Chart(points, levels, inner, round(spacing, 2))

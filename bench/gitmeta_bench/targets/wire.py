"""Bytes on the wire for real repositories."""

from collections.abc import Iterator
from pathlib import Path

from gitmeta_bench.methods.full import Full
from gitmeta_bench.methods.gitmeta import Gitmeta
from gitmeta_bench.methods.zchunk import Zchunk
from gitmeta_bench.targets.base import Inputs, Row, ratio, require
from gitmeta_bench.walk import walk


def measure(inputs: Inputs, scratch: Path, _repeats: int) -> Iterator[Row]:
    epel8, week = inputs.epel8(), inputs.cs9(8)
    require(Zchunk.unavailable(week))

    ours, full = (walk(method, epel8, scratch / "walk") for method in (Gitmeta, Full))
    yield Row(what="EPEL 8: an update", figure=ours.mean_update_bytes, unit="B", bound=4_800)
    yield Row(what="EPEL 8: a no-op", figure=ours.noop.bytes, unit="B", bound=700)
    yield ratio("EPEL 8: first pull / full download", ours.first.bytes, full.first.bytes, "B", 1.1)

    update, rival = (
        walk(method, week, scratch / "walk").mean_update_bytes for method in (Gitmeta, Zchunk)
    )
    yield Row(what="Stream 9, last 7 days: an update", figure=update, unit="B", bound=12_000)
    yield ratio("Stream 9, last 7 days: zchunk / gitmeta", rival, update, "B", 25, at_least=True)

"""Catching up from a mirror that has only files."""

from collections.abc import Iterator
from pathlib import Path

from gitmeta_bench.methods.gitmeta import GitmetaSmartHttp, GitmetaStatic
from gitmeta_bench.targets.base import Inputs, Row, ratio
from gitmeta_bench.walk import walk


def measure(inputs: Inputs, scratch: Path, _repeats: int) -> Iterator[Row]:
    month = inputs.cs9(31)
    walks = (walk(kind, month, scratch / "walk", 1) for kind in (GitmetaStatic, GitmetaSmartHttp))
    static, smart = (result.behind[max(result.behind)] for result in walks)
    yield Row(what="30 behind, static mirror: requests", figure=static.requests, unit="", bound=10)
    yield ratio("30 behind: static mirror / depth-1 fetch", static.bytes, smart.bytes, "B", 1.25)

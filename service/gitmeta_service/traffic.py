"""Counts of requests and bytes, in one small file that all workers share."""

import contextlib
import fcntl
import os
import struct
from collections.abc import Iterable, Iterator
from pathlib import Path

from flask import Response, request
from prometheus_client.core import CounterMetricFamily, Metric

from gitmeta_format import files
from gitmeta_service.context import data

# By blueprint. A counter's place in the file follows from this order, so add only at the end.
_AREAS = {
    "": "other",
    "smart": "git",
    "static_files": "static",
    "api": "api",
    "repos": "repos",
    "pages": "pages",
    "slices": "slices",
}
_CLASSES = ("2xx", "3xx", "4xx", "5xx")
_SLOTS = [(area, name) for area in _AREAS.values() for name in (*_CLASSES, "bytes")]
_COUNTER = struct.Struct("<Q")


def _path() -> Path:
    return data().folder / "traffic"


def count(response: Response) -> Response:
    path, area = _path(), _AREAS.get((request.blueprint or "").partition(".")[0], "other")
    amounts = {f"{response.status_code // 100}xx": 1}
    if request.method != "HEAD" and response.status_code not in (204, 304):
        if response.content_length is None:
            response.response = _counted(response.iter_encoded(), path, area)
        amounts["bytes"] = response.content_length or 0
    _add(path, area, amounts)
    return response


def _counted(chunks: Iterable[bytes], path: Path, area: str) -> Iterator[bytes]:
    size = 0
    try:
        for chunk in chunks:
            size += len(chunk)
            yield chunk
    finally:
        _add(path, area, {"bytes": size})


def _add(path: Path, area: str, amounts: dict[str, int]) -> None:
    # A full disk must not stop clients from being served.
    with contextlib.suppress(OSError), open(path, "rb", opener=_for_update) as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        for name, amount in amounts.items():
            offset = _SLOTS.index((area, name)) * _COUNTER.size
            total = int.from_bytes(os.pread(file.fileno(), _COUNTER.size, offset), "little")
            os.pwrite(file.fileno(), _COUNTER.pack((total + amount) % 2**64), offset)


def _for_update(path: str, _flags: int) -> int:
    return os.open(path, os.O_RDWR | os.O_CREAT, 0o644)


def traffic_metrics() -> Iterator[Metric]:
    requests = CounterMetricFamily(
        "gitmeta_http_requests", "Requests that the service answered.", labels=("area", "status")
    )
    sent = CounterMetricFamily(
        "gitmeta_http_response_bytes", "The size of the bodies of its replies.", labels=("area",)
    )
    size = len(_SLOTS) * _COUNTER.size
    totals = _COUNTER.iter_unpack(files.read_file(_path())[:size].ljust(size, b"\0"))
    for (area, name), (total,) in zip(_SLOTS, totals, strict=True):
        if name == "bytes":
            sent.add_metric([area], total)
        else:
            requests.add_metric([area, name], total)
    yield from (requests, sent)

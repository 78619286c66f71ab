"""Server CPU when stock git asks for the same thing again and again."""

import shutil
import threading
from collections.abc import Callable, Iterator
from pathlib import Path

from gitmeta_bench import product, servers
from gitmeta_bench.httpbackend import HttpBackend
from gitmeta_bench.targets.base import Inputs, Row, ratio
from gitmeta_bench.tools import run

_RUNS_PER_REPEAT = 5


def measure(inputs: Inputs, scratch: Path, repeats: int) -> Iterator[Row]:
    series, data = inputs.cs9(8), scratch / "data"
    yesterday, client = scratch / "old.git", scratch / "new.git"
    branch = product.CHANNEL.channel
    for snapshot in series.snapshots[:-1]:
        product.sync(data, snapshot)
    repository = product.git_folder(data)
    run(["git", "clone", "--bare", "--no-local", repository, yesterday])
    product.sync(data, series.newest)

    def clone(url: str) -> None:
        run(["git", "clone", "--bare", url, client])

    def fetch(url: str) -> None:
        shutil.copytree(yesterday, client)
        run(["git", "-C", client, "fetch", url, f"{branch}:{branch}"])

    with servers.gitmeta_server(data) as ours, HttpBackend(repository.parent) as stock:
        threading.Thread(target=stock.serve_forever, daemon=True).start()
        urls = (
            ours.direct_url + product.GIT_PATH,
            f"http://127.0.0.1:{stock.server_port}/{repository.name}",
        )

        def milliseconds(action: Callable[[str], None], runs: int) -> tuple[float, float]:
            before = ours.cpu_seconds(), stock.cpu_seconds
            for url in urls * runs:
                action(url)
                shutil.rmtree(client)
            return (
                (ours.cpu_seconds() - before[0]) * 1000 / runs,
                (stock.cpu_seconds - before[1]) * 1000 / runs,
            )

        for action in (clone, fetch):
            milliseconds(action, 1)  # The first time is not a repeat.
            what = f"repeated git {action.__name__}, server CPU: gitmeta / git http-backend"
            yield ratio(what, *milliseconds(action, repeats * _RUNS_PER_REPEAT), "ms", 0.2)
        stock.shutdown()

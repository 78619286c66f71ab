import json
import threading
from pathlib import Path

import pytest

from gitmeta_bench import product
from gitmeta_bench.httpbackend import HttpBackend
from gitmeta_bench.output.targets import write_targets
from gitmeta_bench.targets.base import Inputs, TargetReport, ratio
from gitmeta_bench.targets.groups import measure_targets
from gitmeta_bench.tools import run
from gitmeta_format.errors import UsageError

NGINX_CONF = Path(__file__).parents[2] / "deploy/nginx.conf"


def test_the_stock_git_baseline_serves_a_clone_and_counts_its_cpu(tiny, tmp_path):
    product.sync(tmp_path / "data", tiny.newest, static=False)
    repository = product.git_folder(tmp_path / "data")
    with HttpBackend(repository.parent) as stock:
        threading.Thread(target=stock.serve_forever, args=[0.01], daemon=True).start()
        url = f"http://127.0.0.1:{stock.server_port}/{repository.name}"
        run(["git", "clone", "--branch", product.CHANNEL.channel, url, tmp_path / "clone"])
        stock.shutdown()
    assert (tmp_path / "clone/repomd.xml").read_bytes() == tiny.newest.repomd.raw
    assert stock.cpu_seconds > 0


def test_groups_without_their_input_are_not_measured(tmp_path):
    *_, report = measure_targets(
        ("wire", "history"), Inputs(None, tmp_path, NGINX_CONF), tmp_path, 1
    )
    assert [group.not_measured for group in report.groups.values()] == [
        "no corpus with series/epel8",
        "no corpus with large/cs9-appstream",
    ]


def test_an_unknown_group_is_refused_before_any_other_runs(tmp_path):
    with pytest.raises(UsageError, match="no group 'speed': choose from week"):
        next(measure_targets(("wire", "speed"), Inputs(None, tmp_path, NGINX_CONF), tmp_path, 1))


def test_a_miss_is_reported_as_one(tmp_path):
    rows = [ratio("slower", 6, 3, "s", 1.5), ratio("smaller", 9000, 300, "B", 25, at_least=True)]
    write_targets(TargetReport(machine="test", groups={"some": rows}), tmp_path)
    text = (tmp_path / "targets.md").read_text()
    assert "| slower | 6 / 3 s | ≤ 1.5x | 2x | MISSED |" in text
    assert "| smaller | 9,000 / 300 B | ≥ 25x | 30x | met |" in text
    written = json.loads((tmp_path / "targets.json").read_text())["groups"]["some"]
    assert [row["met"] for row in written] == [False, True]

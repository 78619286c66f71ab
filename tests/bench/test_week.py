import json
from dataclasses import replace

import pytest

from gitmeta_bench.compare import OverBudget
from gitmeta_bench.output.week import write_week
from gitmeta_bench.week import check_week_budget, run_week, zchunk_updates


@pytest.mark.slow
def test_a_week_counts_both_runs_of_each_day_and_one_day_comes_before_the_poll(tiny, tmp_path):
    series = replace(tiny, snapshots=tiny.snapshots[-3:])
    week = run_week(series, tmp_path, 3, zchunk_updates(series, tmp_path / "zchunk"))
    metalink_bytes = (tmp_path / "upstream/metalink").stat().st_size
    assert [(day.before_poll, day.fell_back) for day in week.days] == [(0, 0), (1, 0)]
    for day, snapshot in zip(week.days, tiny.snapshots[-2:], strict=True):
        assert day.plain_bytes > snapshot.repomd.download_bytes() + 2 * metalink_bytes
        assert day.plain_bytes > day.zchunk_bytes > day.gitmeta_bytes > 2 * metalink_bytes

    write_week(week, tmp_path)
    assert json.loads((tmp_path / "week.json").read_text())["gitmeta_bytes"] == week.gitmeta_bytes
    assert "before the server's poll" in (tmp_path / "week.md").read_text()
    check_week_budget(week, week.gitmeta_bytes)
    with pytest.raises(OverBudget, match="over the budget"):
        check_week_budget(week, week.gitmeta_bytes - 1)

import json

import pytest

from gitmeta_cli.main import main


@pytest.fixture
def bench(tmp_path, monkeypatch, capsys):
    """Run `gitmeta bench`, and return its exit code, its output and its report.json."""

    def run(*args):
        words = "gitmeta", "--data", tmp_path / "data", "bench", *args, "--out", tmp_path / "out"
        monkeypatch.setattr("sys.argv", list(map(str, words)))
        with pytest.raises(SystemExit) as ended:
            main()
        report = tmp_path / "out/report.json"
        found = json.loads(report.read_text()) if report.exists() else None
        return ended.value.code, capsys.readouterr(), found

    return run


def test_a_run_over_budget_writes_its_whole_report_and_exits_1(bench, tiny, tmp_path):
    series = tiny.newest.folder.parent
    code, said, report = bench(series, "--snapshots=2", "--types=primary", "--max-update-bytes=100")
    full, zchunk, ours = (
        report["methods"][name]["mean_update_bytes"] for name in ("full", "zchunk", "gitmeta")
    )
    assert full > zchunk > ours > 100
    assert code == 1
    assert f"{ours:,} bytes, over the budget of 100" in said.err
    assert report["common"]["repomd_bytes"] > len(tiny.newest.repomd.raw)
    for text in (said.out, (tmp_path / "out/report.md").read_text()):
        assert "generated snapshots, not real data" in text
        assert f"{ours:,} (2)" in text
        assert "Not measured: presto (the last two snapshots hold no RPM" in text
    assert (tmp_path / "out/chart.png").read_bytes().startswith(b"\x89PNG")


def test_a_missing_tool_means_not_measured_and_never_a_figure(
    bench, with_rpms, tmp_path, monkeypatch
):
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    options = "--dnf", "--presto-case", "--methods=full,zchunk,presto"
    code, said, report = bench(with_rpms.source, *options)
    assert code == 0, said.err
    assert report["input"]["kind"] == "folder"
    assert report["methods"]["full"]["mean_update_bytes"] > 0
    for part, tool in (
        (report["methods"]["zchunk"], "zckdl"),
        (report["methods"]["presto"], "makedeltarpm"),
        (report["dnf"], "dnf"),
        (report["presto_case"], "rpmbuild"),
    ):
        assert part["not_measured"].startswith(f"not installed: {tool}")
        assert part["mean_update_bytes"] is None


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        (["x", "--generate=small"], "exactly one of"),
        (["x", "--methods=rsync"], "got 'rsync'"),
        (["x", "--methods=full", "--max-update-bytes=1"], "needs the gitmeta method"),
    ],
)
def test_bad_arguments_are_refused_before_any_work(bench, args, cause):
    code, said, report = bench(*args)
    assert code and cause in said.err and report is None

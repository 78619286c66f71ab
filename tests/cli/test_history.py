import json
import os
import subprocess

import pytest
from click.testing import CliRunner

from gitmeta_cli.main import gitmeta
from tests.support.server import Server
from tests.support.timeline import Timeline

API = "/api/v1/releases/r/channels/c"


@pytest.fixture(scope="module")
def past(tmp_path_factory):
    folder = tmp_path_factory.mktemp("past")
    timeline = Timeline(folder / "data", folder / "upstream")
    timeline.ids = [snapshot.id[:12] for snapshot in timeline.three_days()]
    return timeline


def run(timeline, line, status=0):
    args = ["--data", str(timeline.folder), *line.split()]
    result = CliRunner().invoke(gitmeta, args, catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.output


@pytest.mark.parametrize(
    ("line", "path"),
    [
        ("log r/c", "snapshots"),
        (
            "log r/c --since 2026-01-02 --until 2026-01-02",
            "snapshots?since=2026-01-02&until=2026-01-02",
        ),
        ("log r/c --package bash", "packages/bash/history"),
        ("log r/c --advisory CVE-2026-1234", "advisories/CVE-2026-1234"),
        ("diff r/c", "diff"),
        ("diff r/c latest 2026-01-01", "diff?from=latest&to=2026-01-01"),
        ("tag r/c", "tags"),
    ],
)
def test_json_is_the_apis(past, line, path):
    assert json.loads(run(past, f"{line} --json")) == past.client().get(f"{API}/{path}").json


def test_log(past):
    head, *lines = (line.split() for line in run(past, "log r/c -n 2 --heads").splitlines())
    assert head == ["SNAPSHOT", "TIME", "DELTA", "DOWNLOAD", "CHANGES"]
    assert [line[0] for line in lines] == past.ids[:0:-1]
    assert run(past, "log r/c --package bash -n 1") == (
        f"{past.ids[2]} 2026-01-03T12:00:00Z upgraded bash-1.10-1.noarch -> bash-2-1.noarch\n"
    )


@pytest.mark.parametrize(("flags", "lines"), [([], 3), (["--no-heads"], 2)])
def test_log_names_its_columns_on_a_terminal(past, flags, lines):
    screen, terminal = os.openpty()
    command = Server(past.folder).command("log", "r/c", "-n2", *flags)
    subprocess.run(command, stdout=terminal, check=True)
    assert len(os.read(screen, 4096).splitlines()) == lines
    os.close(screen), os.close(terminal)


def test_upstreams_text_cannot_drive_the_terminal(past):
    lines = run(past, "diff r/c 2026-01-01").splitlines()
    assert lines[3] == "upgraded bash.noarch 1.9-1 -> 2-1"
    assert lines[1].startswith("added advisory FIX:1 [security: CVE-2026-1234] <script>")
    assert lines[1].endswith("\\u202e\\x9b")
    assert run(past, "log r/c --advisory FIX:1").isascii()
    assert run(past, "diff r/c 2026-01-01 --json").isascii()


def test_tags(tmp_path):
    timeline = Timeline(tmp_path / "data", tmp_path / "upstream")
    old, new = (timeline.add([timeline.rpm("a", version)]).id[:12] for version in "12")
    run(timeline, "tag r/c staging latest")
    assert run(timeline, "tag r/c prod staging") == f"prod {new} 2026-01-02T12:00:00Z\n"
    run(timeline, "tag r/c prod 2026-01-01 -m rollback")
    assert run(timeline, "tag r/c prod").split()[1] == old
    assert "(tag: prod)" in run(timeline, "log r/c").splitlines()[1]
    assert "deleted" in run(timeline, "tag r/c prod --delete")
    assert run(timeline, "tag r/c").split()[0] == "staging"
    moves = [line.split()[1:] for line in run(timeline, "tag r/c prod --moves").splitlines()]
    assert moves[:2] == [["deleted"], ["to", old, "2026-01-01T12:00:00Z", "rollback"]]


def test_fetching_and_pruning_packages(tmp_path):
    timeline = Timeline(tmp_path / "data", tmp_path / "upstream")
    settings = f'baseurl = "{timeline.source}"\nkeep_packages = true\nkeep_packages_for = 0.001'
    timeline.configure(f'[channels."r/c"]\n{settings}')
    for version in "12":
        timeline.add([timeline.rpm("a", version)], date=f"2020-01-0{version}")
    assert "1 fetched" in run(timeline, "packages fetch r/c --at 2020-01-01")
    timeline.delete_rpms()
    assert "error: a-2-1.noarch" in run(timeline, "packages fetch r/c", status=1)
    assert run(timeline, "packages prune r --dry-run") == "r: would remove 1 packages, 14 B\n"
    assert run(timeline, "packages prune") == "r: removed 1 packages, 14 B\n"


@pytest.mark.parametrize(
    "line",
    [
        "tag r/c --delete",
        "tag r/c a b --moves",
        "tag r/c a -m why",
        "log r/c --package a --since b",
    ],
)
def test_options_that_do_not_go_together(past, line):
    assert "give" in run(past, line, status=2)


def test_an_unknown_snapshot_is_one_line(past):
    result = Server(past.folder).run("diff", "r/c", "nothing", check=False)
    assert (result.returncode, result.stderr) == (1, "error: r/c has no snapshot for nothing\n")

"""The parts of the dnf5 adapter that need no dnf5. tests/ship/test_dnf5.py runs the real one."""

import os
import subprocess
import time
from pathlib import Path

import pytest

from gitmeta_client.dnf5 import seal
from gitmeta_client.dnf5.actions import join_items, split_items
from gitmeta_client.dnf5.command import parse_command
from gitmeta_client.dnf5.config import wanted_types
from gitmeta_client.dnf5.memo import Memo
from gitmeta_client.host.repofiles import RepoFiles
from gitmeta_format.errors import UsageError
from tests.support.server import run

SCRIPTS = Path(__file__).resolve().parents[2] / "yum-plugin/dnf5"


@pytest.mark.parametrize(
    ("line", "loads"),
    [
        ("dnf5 -y --enablerepo gitmeta --setopt=a=b remove hello", False),
        ("/usr/bin/dnf repo list", False),
        ("dnf list --installed", False),
        ("dnf repo info", True),
        ("dnf install remove", True),
        ("dnf remove --duplicates", True),
        ("dnf history undo 3", True),
        ("dnf --comment remove upgrade", True),
        ("python3 remove", True),
        ("", True),
    ],
)
def test_only_commands_known_to_load_no_repository_are_passed_over(line, loads):
    assert parse_command(line.replace(" ", "\0").encode() + b"\0").loads_repos is loads


def test_list_options_keep_their_delimiters():
    items = ["http://a/b,c", "file:///d e", "f\\g"]
    assert split_items(join_items(items)) == items
    assert split_items("comps, updateinfo") == ["comps", "updateinfo"]


def test_optional_types_get_the_names_that_repomd_uses():
    types = wanted_types(["comps", "presto", "filelists", "appstream"])
    assert {"primary", "group", "prestodelta", "filelists", "appdata-icons-64x64@2"} < set(types)
    assert "other" not in types
    assert wanted_types(["all"]) is None


def test_the_first_definition_holds_and_an_override_outranks_it(tmp_path):
    texts = {
        "repos/a.repo": "[x-$releasever]\ngitmeta=first\ngitmeta_trust=1\n",
        "repos/b.repo": "[x-42]\ngitmeta=second\n",
        "repos/c.repo": "not an ini file\n",
        "usr/share/dnf5/repos.override.d/o.repo": "[*]\ngitmeta=masked\n",
        "etc/dnf/repos.override.d/o.repo": "[x-*]\ngitmeta_trust=0\n",
    }
    for name, text in texts.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    files = RepoFiles(tmp_path / "dnf.conf", [tmp_path / "repos"], tmp_path)
    options = files.read({"releasever": "42"})["x-42"].options
    assert options == {"gitmeta": "first", "gitmeta_trust": "0"}
    (tmp_path / "repos/c.repo").write_text("[y]\ngitmeta\n")
    with pytest.raises(UsageError, match=r"c\.repo, line 2"):
        files.read({})


class Options:
    """dnf5's rule: what the command line set, a plugin cannot."""

    def __init__(self, values, fixed):
        self.values, self._fixed = dict(values), fixed

    def set(self, key, value):
        self.values.update({} if key == self._fixed else {key: value})
        return self.values[key]


def test_a_seal_that_is_outranked_in_part_is_undone_in_whole():
    before = {"r.metadata_expire": "60", "r.throttle": "0.000000", "r.repo_gpgcheck": "1"}
    changes = [seal.Change(key, "2", value) for key, value in before.items()]
    dnf = Options(before, "r.throttle")
    assert seal.apply(dnf, seal.Plan(changes, None)) == "r.throttle"
    assert dnf.values == before


def test_after_the_load_settings_go_back_and_a_lost_receipt_stops_dnf5(tmp_path):
    receipt = tmp_path / "a $(b) */repodata/receipt"
    argument = f"{receipt}\nconf.r.throttle=0"
    stop, restore = run(SCRIPTS / "after-load", argument).stdout.splitlines()
    assert stop.startswith(f"stop=gitmeta: the verified cache {receipt.parent.parent} was replaced")
    receipt.parent.mkdir(parents=True)
    receipt.touch()
    assert run(SCRIPTS / "after-load", argument).stdout == f"{restore}\n" == "conf.r.throttle=0\n"


@pytest.fixture
def replay(tmp_path):
    """Record a memo, and give a function that says what before-load then sends."""
    script, watched = tmp_path / "before-load", tmp_path / "a *$(b).repo"
    text = (SCRIPTS / "before-load").read_text()
    script.write_text(text[: text.rindex("exec ")] + "echo python\n")
    watched.touch()
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as dnf:
        dnf.stdin.write(b"\n")
        dnf.stdin.flush()
        dnf.stdout.readline()  # it has its command line now

        def replay(change=lambda: None, setting="1", reply="yes", expires=3600):
            memo = Memo([str(tmp_path), "comps", "1"])
            memo.watch([watched, tmp_path / "absent"])
            memo.expire_at(time.time() + expires)
            memo.save(tmp_path / "gitmeta/dnf5/off-comps", {"question": b"yes\n"}, ["order"])
            change()
            arguments = dnf.pid, tmp_path, "comps", setting
            return run("sh", script, *arguments, input=f"{reply}\ndone\n").stdout.split()

        replay.watched = watched
        yield replay


def test_a_memo_is_replayed_while_nothing_has_changed(replay):
    assert replay() == ["question", "order"]


def test_any_change_starts_python_before_dnf5_is_told_anything(replay, tmp_path):
    assert replay(expires=30) == ["python"]
    assert replay(setting="0") == ["question", "python"]
    assert replay(reply="no") == ["question", "python"]
    assert replay((tmp_path / "absent").touch) == ["question", "python"]
    assert replay(replay.watched.unlink) == ["question", "python"]


def test_a_memo_that_a_crash_left_empty_counts_for_nothing(replay, tmp_path):
    def empty():
        memo = tmp_path / "gitmeta/dnf5/off-comps"
        memo.write_text("")
        os.utime(str(memo), (time.time() + 3600,) * 2)

    assert replay(empty) == ["python"]

"""`gitmeta tree`: what it finds, names, publishes, waits for and withdraws."""

import os
import shutil

import pytest
from click.testing import CliRunner

from gitmeta_cli.main import gitmeta
from gitmeta_format import static
from gitmeta_format.discovery import discovered_source
from gitmeta_format.errors import UsageError
from gitmeta_format.names import check_name, parse_channel
from gitmeta_mirror.jobs.driver import SyncOptions
from gitmeta_mirror.jobs.rename import rename
from gitmeta_mirror.jobs.tree import names, run, scan
from gitmeta_mirror.jobs.tree.run import sync_tree
from gitmeta_mirror.settings import TreeSettings
from gitmeta_mirror.static.publish import channels_with, publish
from gitmeta_mirror.store.status import read_status
from gitmeta_mirror.sync import sync
from tests.support import repos


class Tree:
    def __init__(self, folder, data):
        self.folder, self.data = folder, data

    def put(self, path, day=0):
        shutil.rmtree(self.folder / path / "repodata", ignore_errors=True)
        return repos.write_repo(self.folder / path, repos.on_day(day, 20), timestamp=100 + day)

    def run(self, polling=False, **settings):
        tree = TreeSettings(path=self.folder, **settings)
        self.visits = list(sync_tree(self.data, tree, SyncOptions(polling=polling)))
        return {visit.path: visit.state for visit in self.visits}

    def head(self, path):
        """The head pointer that a client reaches from a repository's discovery file."""
        raw = (self.folder / path / "gitmeta.txt").read_bytes()
        source = discovered_source(f"http://mirror.test/{path}", raw)
        folder, channel = source.removeprefix("http://mirror.test/").split("#")
        head = self.folder / folder / "static" / static.head_path(channel, "files")
        return static.parse_pointer(head.read_bytes())

    def is_current(self, path):
        return self.head(path).repomd == repos.read_repomd(self.folder / path).sha256

    def channels(self):
        return {str(channel.name) for channel in self.data.channels()}


@pytest.fixture
def tree(tmp_path, data):
    return Tree(tmp_path / "tree", data)


def times(folder):
    return {path: path.stat().st_mtime_ns for path in folder.rglob("*") if path.is_file()}


def test_each_repository_gets_a_channel_and_only_changes_are_written(tree):
    for path in ("9/BaseOS/x86_64", "9/BaseOS/x86_64/debug", "10", "9/.~tmp~/draft"):
        tree.put(path)
    upstream = times(tree.folder)
    assert tree.run() == {"9/BaseOS/x86_64": "new", "9/BaseOS/x86_64/debug": "new", "10": "new"}
    assert tree.channels() == {"9/BaseOS-x86_64", "9/BaseOS-x86_64-debug", "10/main"}
    first = times(tree.folder)
    assert upstream.items() <= first.items()
    assert not list(tree.folder.rglob("base-*"))

    assert set(tree.run().values()) == {"unchanged"}
    assert times(tree.folder) == first
    tree.put("10", day=1)
    assert tree.run()["10"] == "new"
    assert (tree.is_current("10"), tree.head("10").sequence) == (True, 2)
    touched = {path for path, time in times(tree.folder).items() if first.get(path, time) != time}
    assert {path.name for path in touched if "gitmeta" in str(path.relative_to(tree.folder))} == {
        "head"
    }


@pytest.mark.parametrize(
    ("path", "template", "expected"),
    [
        ("updates/42/Everything/x86_64", "fedora-{2}", "fedora-42/updates-Everything-x86_64"),
        ("epel/9/x86_64", "{1}-{2}", "epel-9/x86_64"),
        ("a/b", "mine", "mine/a-b"),
        (".", "{1}", "main/main"),
        ("home:/c++ tools/a..b.lock", "{1}", "home/c_tools-a_b.lock_"),
        ("HEAD/日本", "{1}", "HEAD_/main"),
        ("r/" + "x" * 200, "{1}", "r/" + "x" * 90),
    ],
)
def test_any_path_gives_a_valid_name(path, template, expected):
    name = names.name_for(path, template)
    assert name == parse_channel(expected)
    assert all(check_name(each.channel, "channel") for each in names.candidates(name, path, "/"))


def test_a_release_template_is_checked(tree):
    with pytest.raises(UsageError, match="second folder"):
        tree.run(release="{release}")


def test_paths_with_one_name_keep_apart_even_if_the_notes_are_lost(tree):
    tree.put("r/a/b")
    tree.run()
    tree.put("r/a-b", day=1)
    tree.run()
    before = tree.channels()
    assert len(before) == 2
    shutil.rmtree(tree.data.folder / "trees")
    assert set(tree.run().values()) == {"unchanged"}
    assert tree.channels() == before
    assert tree.is_current("r/a/b") and tree.is_current("r/a-b")


def test_another_channel_of_that_name_is_left_alone(tree, tmp_path):
    other = repos.write_repo(tmp_path / "other", repos.on_day(5, 20))
    name = parse_channel("r/a")
    snapshot = sync(tree.data, name, SyncOptions(str(other), static=False)).snapshot
    tree.put("r/a")
    assert tree.run() == {"r/a": "new"}
    assert tree.data.channel(name).latest == snapshot


def test_a_tree_that_was_moved_keeps_its_history(tree, tmp_path):
    tree.put("r/a")
    tree.run()
    tree.folder = tree.folder.rename(tmp_path / "moved")
    tree.put("r/a", day=1)
    tree.run()
    assert (tree.channels(), tree.head("r/a").sequence) == ({"r/a"}, 2)


def test_globs(tree):
    for path in ("9.4/os/x86_64", "9.4/os/aarch64", "9.4/debug/x86_64", "8/os/x86_64"):
        tree.put(path)
    (tree.folder / "9").symlink_to("9.4")
    assert set(tree.run(include="9/*/x86_64", exclude="debug")) == {"9.4/os/x86_64"}
    assert tree.run(include="8") == {"8/os/x86_64": "new"}
    assert tree.is_current("9.4/os/x86_64")
    assert tree.run(exclude="9.4/*") == {"9.4/os/x86_64": "left", "8/os/x86_64": "unchanged"}
    assert not list(tree.folder.glob("9.4/**/gitmeta*"))


def cut_short(path):
    path.write_bytes(path.read_bytes()[:100])


@pytest.mark.parametrize(
    "interrupt",
    [
        lambda folder: repos.file_of(folder, "filelists").unlink(),
        lambda folder: repos.file_of(folder, "other").unlink(),
        lambda folder: cut_short(repos.file_of(folder, "primary")),
        lambda folder: cut_short(folder / "repodata/repomd.xml"),
        lambda folder: (folder / "repodata/repomd.xml").unlink(),
    ],
)
def test_a_half_copied_repository_is_left_for_the_next_run(tree, interrupt):
    tree.put("r/a")
    tree.run()
    interrupt(tree.put("r/a", day=1))
    assert tree.run() == {"r/a": "waiting"}
    assert tree.head("r/a").sequence == 1
    tree.put("r/a", day=1)
    assert tree.run() == {"r/a": "new"}
    assert (tree.is_current("r/a"), tree.head("r/a").sequence) == (True, 2)


def test_a_repository_that_stays_incomplete_fails(tree, monkeypatch):
    repos.file_of(tree.put("r/a"), "primary").unlink()
    monkeypatch.setattr(scan, "_LONGEST_COPY_SECONDS", -1)
    assert tree.run() == {"r/a": "failed"}
    assert "primary" in str(tree.visits[0])


def test_the_deltas_follow_a_tree_that_goes_back(tree):
    for day in (1, 0):
        tree.put("r/a", day)
        assert tree.run() == {"r/a": "new"}
    assert tree.is_current("r/a")


def test_bad_repositories_do_not_stop_the_rest(tree, tmp_path):
    (tree.put("r/a") / "repodata/repomd.xml").write_text("<html>Not found</html>")
    (tree.put("r/b") / "gitmeta.txt").write_text("upstream's own")
    (tmp_path / "outside").mkdir()
    (tree.put("r/c") / "gitmeta.d").symlink_to(tmp_path / "outside")
    tree.put(os.fsdecode(b"r/d\xff"))
    tree.put("r/e")
    result = CliRunner().invoke(gitmeta, ["--data", tree.data.folder, "tree", str(tree.folder)])
    assert result.exit_code == 1
    assert result.output.endswith(": 4 failed, 1 new\n")
    assert tree.is_current("r/e")
    assert (tree.folder / "r/b/gitmeta.txt").read_text() == "upstream's own"
    assert not list((tmp_path / "outside").iterdir())


def test_a_repository_that_left_is_withdrawn_and_may_come_back(tree):
    folder = tree.put("r/a")
    tree.run()
    shutil.rmtree(folder / "repodata")
    assert tree.run() == {"r/a": "left"}
    assert not list(folder.iterdir())
    channel = tree.data.channel(parse_channel("r/a"))
    assert "left the tree" in read_status(channel).error
    assert tree.run() == {}
    tree.put("r/a", day=1)
    tree.run()
    assert (tree.head("r/a").sequence, read_status(channel).error) == (2, None)


def test_twins_are_stored_once_and_links_out_of_the_tree_are_not_followed(tree, tmp_path):
    tree.put("9.4/os")
    (tree.folder / "9").symlink_to("9.4")
    (tree.folder / "9.4/kickstart").mkdir()
    (tree.folder / "9.4/kickstart/repodata").symlink_to("../os/repodata")
    outside = repos.write_repo(tmp_path / "outside", repos.on_day(0, 20))
    (tree.folder / "away").symlink_to(outside)
    (tree.folder / "loop").symlink_to(".")
    assert tree.run() == {"9.4/os": "new", "9.4/kickstart": "new"}
    assert tree.channels() == {"9.4/os"}
    assert all(map(tree.is_current, ("9/os", "9/kickstart", "9.4/kickstart")))
    assert [path.name for path in outside.iterdir()] == ["repodata"]


def test_a_folder_that_became_a_link_takes_nothing_from_its_target(tree):
    tree.put("a/os")
    tree.put("b/os")
    tree.run()
    shutil.rmtree(tree.folder / "a")
    (tree.folder / "a").symlink_to("b")
    assert tree.run() == {"a/os": "left", "b/os": "unchanged"}
    assert tree.is_current("b/os")


@pytest.mark.parametrize("lost", ["tree/r/a/gitmeta.txt", "tree/r/a/**/packs/*", "data/**/at/*"])
def test_lost_files_come_back(tree, tmp_path, lost):
    for day in (0, 1):
        tree.put("r/a", day)
        tree.run()
    before = times(tree.folder).keys()
    for path in list(tmp_path.glob(lost)):
        path.unlink()
    assert tree.run() == {"r/a": "unchanged"}
    assert times(tree.folder).keys() == before


@pytest.mark.parametrize("polling", [True, False])
def test_unchanged_channels_do_not_go_stale(tree, monkeypatch, polling):
    tree.put("r/a")
    tree.run()
    channel = tree.data.channel(parse_channel("r/a"))
    checked, published = read_status(channel).checked, times(tree.folder)
    if not polling:
        monkeypatch.setattr(run, "_CONFIRM_SECONDS", 0)
    tree.run(polling=polling)
    assert read_status(channel).checked > checked
    assert times(tree.folder) == published


def test_a_renamed_channel_keeps_its_history_and_its_place_in_the_tree(tree):
    tree.put("r/a")
    tree.run()
    published = (tree.folder / "r/a/gitmeta.txt").read_bytes()
    rename(tree.data, "r/a", "r/better")
    tree.put("r/a", day=1)
    assert tree.run() == {"r/a": "new"}
    assert (tree.channels(), tree.head("r/a").sequence) == ({"r/better"}, 2)
    assert (tree.folder / "r/a/gitmeta.txt").read_bytes() == published


def test_a_repository_that_left_is_neither_published_nor_looked_up(tree, tmp_path):
    folder = tree.put("r/a")
    repomd = repos.read_repomd(folder).sha256

    def offered():
        tree.run()
        return publish(tree.data, tmp_path / "site").files > 0, channels_with(tree.data, repomd)

    assert offered() == (True, [("r", "a")])
    (folder / "repodata").rename(tmp_path / "aside")
    assert offered() == (False, [])
    assert not list(tmp_path.glob("site/[!.]*"))
    (tmp_path / "aside").rename(folder / "repodata")
    assert offered() == (True, [("r", "a")])

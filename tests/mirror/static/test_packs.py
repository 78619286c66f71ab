"""What the packs hold, in which order they are made, and how few a lean channel has."""

import lzma
import subprocess

from gitmeta_format import static
from gitmeta_format.tree import VIEWS
from gitmeta_mirror.static import packs, shape, writer
from gitmeta_mirror.store.views import view_commit
from tests.support import repos
from tests.support.syncing import NAME, sync_day, sync_from


def unpack(git_dir, *paths):
    """The ids in a new repository that has taken these packs. Git verifies each."""
    git = ["git", f"--git-dir={git_dir}"]
    subprocess.run([*git, "init", "-q", "--bare"], check=True)
    for path in paths:
        pack = lzma.decompress(path.read_bytes())[41:]
        subprocess.run([*git, "unpack-objects", "-q"], input=pack, check=True)
    listing = [*git, "cat-file", "--batch-all-objects", "--batch-check=%(objectname)"]
    return set(subprocess.check_output(listing, text=True).split())


def test_a_root_pack_holds_what_dnf_may_not_download_unless_that_is_large(data, tmp_path):
    large = "".join(repos.pkgid("noise", n) for n in range(200)).encode()
    files = repos.on_day(0) | {"productid": b"small", "appstream": large}
    snapshot = sync_from(data, repos.write_repo(tmp_path / "up", files), static=True).snapshot
    channel = data.channel(NAME)
    commit = channel.release.commit(view_commit(channel, "core", snapshot))
    path = channel.release.static / static.root_path("c", "core", str(commit.id))
    tree = commit.tree
    expected = commit, tree, tree[".gitmeta"], tree["productid"], *tree["productid"]
    assert unpack(tmp_path / "git", path) == {str(each.id) for each in expected}


def test_a_delta_is_served_before_all_else_and_packs_each_shard_once(data, monkeypatch):
    for day in range(3):
        sync_day(data, day, static=True)
    head = data.release("r").static / static.head_path("c", "files")
    made, listed = [], []
    write_legs, pack_objects = packs.write_legs, packs._pack_objects

    def noting(release, legs):
        served = static.parse_pointer(head.read_bytes()).sequence
        made.extend((leg.target.name.split(".")[1], served) for leg in legs)
        write_legs(release, legs)

    def counting(release, lines, *options):
        listed.extend(line for line in lines if "/" in line and len(made) == len(VIEWS))
        return pack_objects(release, lines, *options)

    monkeypatch.setattr(writer, "write_legs", noting)
    monkeypatch.setattr(packs, "_pack_objects", counting)
    sync_day(data, 3, static=True)
    assert made[:3] == [("f1", 3)] * 3
    assert set(made[3:]) == {("b1", 4), ("f2", 4)}
    assert len(listed) == len(set(listed)) >= 3


def test_a_lean_channel_keeps_no_more_deltas_than_its_repodata_weighs(data, monkeypatch):
    shape.make_lean(data.release("r", create=True).channel("c"))
    sync_day(data, 0, 40, static=True)
    folder = data.channel(NAME).static
    assert len([path for path in folder.rglob("*") if path.is_file()]) == 6
    for day in range(1, 8):
        sync_day(data, day, 40, static=True)
    channel = data.channel(NAME)
    deltas = sum(path.stat().st_size for path in folder.glob("*/packs/*.f*.xz"))
    assert 0 < deltas <= channel.tree(channel.latest).repomd.download_bytes(None)
    oldest = static.parse_pointer((folder / "core/head").read_bytes()).oldest
    assert 1 < oldest < 8
    assert len(list(folder.glob("core/at/*"))) == 9 - oldest

    monkeypatch.setattr(packs, "_pack_objects", None)  # what was dropped is not made again
    assert sync_day(data, 7, 40, static=True).state == "unchanged"

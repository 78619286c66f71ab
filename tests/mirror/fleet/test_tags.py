"""A tag moves every channel in one step, or none."""

import contextlib
import itertools
import shutil

import pytest

from gitmeta_format import files, static
from gitmeta_format.errors import Damaged, NotFound, UsageError
from gitmeta_format.names import ChannelName
from gitmeta_mirror.fleet import apply, lockfile
from gitmeta_mirror.fleet.operations import Delete
from gitmeta_mirror.fleet.tag_reports import channel_moves
from gitmeta_mirror.history.pointers import read_pointer
from gitmeta_mirror.history.selectors import resolve
from gitmeta_mirror.jobs.check import check_all
from gitmeta_mirror.jobs.rename import rename
from gitmeta_mirror.jobs.retire import retire_channel
from gitmeta_mirror.progress import no_progress
from gitmeta_mirror.repos import kept_packages, pruning
from gitmeta_mirror.static import tagfiles
from gitmeta_mirror.store.tags import list_tags
from tests.support.server import run
from tests.support.tags import record_move

CHANNELS = ("apps", "os")


def publish(fleet, version):
    return {name: fleet.publish(name, f"{name}-{version}") for name in CHANNELS}


def pointer(fleet, channel, selector):
    path = fleet.release.static / static.pointer_path(channel, "core", selector)
    return static.parse_pointer(path.read_bytes())


def test_moves_are_recorded_and_earlier_places_have_names(fleet):
    first = publish(fleet, 1)
    fleet.tag(by="ada", note="first\nBy: eve")
    second = first | {"os": fleet.publish("os", "os-2")}
    fleet.tag("staging")
    fleet.tag("prod", "staging", by="ci")
    assert (fleet.at(), fleet.at("prod~1"), fleet.at("prod~0")) == (second, first, second)
    moves = fleet.moves()
    assert [(move.by, move.note) for move in moves] == [("ci", ""), ("ada", "first\\nBy: eve")]
    apps = fleet.release.channel("apps")
    assert resolve(apps, "prod~1") == resolve(apps, moves[1].selector) == first["apps"]
    assert [move.by for move in channel_moves(apps, "prod").items] == ["ada"]
    assert fleet.release.refs.read("refs/tags/os/prod") == second["os"].id
    with pytest.raises(NotFound, match="prod~2"):
        fleet.at("prod~2")


def test_nothing_moves_if_one_channel_lacks_the_selector(fleet):
    first = publish(fleet, 1)
    fleet.tag()
    publish(fleet, 2)
    fleet.tag("staging", channel="apps")
    with pytest.raises(NotFound, match="staging has no snapshot of os"):
        fleet.tag("prod", "staging")
    with pytest.raises(UsageError, match="names a snapshot of one channel"):
        fleet.tag("prod", first["os"].id)
    assert fleet.at() == first


def test_a_promotion_does_not_drop_a_channel_that_the_source_predates(fleet):
    publish(fleet, 1)
    fleet.tag("staging")
    fleet.publish("extra", "x-1")
    fleet.tag()
    with pytest.raises(NotFound, match="staging has no snapshot of extra"):
        fleet.tag("prod", "staging")


def test_channel_tags_grow_into_a_release_wide_one_and_keep_working(fleet):
    first = publish(fleet, 1)
    for name in CHANNELS:
        fleet.tag(channel=name)
    second = publish(fleet, 2)
    fleet.tag()
    assert (fleet.at(), fleet.at("prod~1")) == (second, first)
    fleet.tag("prod", "prod~1", channel="os")
    assert fleet.at() == second | {"os": first["os"]}
    fleet.do(Delete("prod"))
    assert list_tags(fleet.release.channel("os")) == {}
    assert not list(fleet.release.static.glob("*/*/at/prod"))
    assert fleet.at("prod~2") == second


class Killed(BaseException):
    pass


def test_a_move_that_is_killed_at_any_write_shows_no_mix_and_the_next_sync_ends_it(
    fleet, monkeypatch
):
    states = [publish(fleet, 1)]
    fleet.tag("one")
    states.append(publish(fleet, 2))
    fleet.tag("two")
    fleet.tag("prod", "one")
    write_file = files.write_file
    for fatal in itertools.count(0, 5):
        writes = itertools.count()

        def dying(path, content, fatal=fatal, writes=writes):
            if next(writes) == fatal:
                raise Killed
            write_file(path, content)

        target = "one" if fleet.at() == states[1] else "two"
        with monkeypatch.context() as patch, contextlib.suppress(Killed):
            patch.setattr(files, "write_file", dying)
            fleet.tag("prod", target)
            break
        move = fleet.moves()[0].selector
        assert len({pointer(fleet, name, move).sequence for name in CHANNELS}) == 1
        for path in fleet.release.static.glob("*/*/at/prod"):
            assert static.parse_pointer(path.read_bytes()).move == move
        for name in CHANNELS:
            served = read_pointer(fleet.data, fleet.release.channel(name), "core", "prod")
            assert static.parse_pointer(served).move == move
        for name in CHANNELS:
            fleet.sync(name)
        assert {pointer(fleet, name, "prod").move for name in CHANNELS} == {move}
    assert fatal > 20


def test_the_pointers_of_a_move_outlive_later_ones_but_not_for_ever(fleet, monkeypatch):
    monkeypatch.setattr(tagfiles, "KEPT_MOVES", 2)
    moves = []
    for version in (1, 2, 3):
        publish(fleet, version)
        fleet.tag()
        moves.append(pointer(fleet, "os", "prod").move)
    fleet.sync("os")
    assert {path.name for path in fleet.release.static.glob("os/core/at/move-*")} == {*moves[1:]}


def test_a_move_makes_no_packs_under_no_static_and_otherwise_only_its_own(fleet):
    for version in range(1, 5):
        publish(fleet, version)
    fleet.tag("prod", "latest~1")
    fleet.tag()
    assert not list(fleet.release.static.glob("*/*/packs/*"))

    fleet.static = True
    fleet.sync("os")
    for delta in fleet.release.static.glob("os/*/packs/*.[fb][0-9].xz"):
        delta.unlink()
    before = set(fleet.release.static.glob("os/core/packs/*"))
    fleet.tag("prod", "latest~2")
    (made,) = set(fleet.release.static.glob("os/core/packs/*")) - before
    assert made.name[:16] in pointer(fleet, "os", "prod").direct


def test_tags_follow_a_channel_that_is_renamed_or_retired(fleet):
    first = publish(fleet, 1)
    fleet.tag()
    publish(fleet, 2)
    fleet.tag()
    retire_channel(fleet.data, ChannelName("r", "apps"))
    rename(fleet.data, "r/os", "r/base")
    retire_channel(fleet.data, ChannelName("r", "os"))
    assert fleet.at("prod~1") == {"base": first["os"]}


def test_a_move_secures_the_rpms_or_names_those_that_it_could_not_get(fleet):
    fleet.keep_packages("os")
    fleet.publish("os", "a-1", "b-1")
    fleet.publish("apps", "c-1")
    lost = fleet.folder / "os/b-1-1.noarch.rpm"
    lost.rename(fleet.folder / "aside")
    with pytest.raises(Exception, match=r"nothing is changed, for lack of b-1-1\.noarch"):
        fleet.tag(require_packages=True)
    assert list_tags(fleet.release.channel("os")) == {}

    assert [line.partition(":")[0] for line in fleet.tag().missing] == ["b-1-1.noarch"]
    channel = fleet.release.channel("os")
    (problem,) = kept_packages.incomplete_problems(fleet.data, channel)
    assert "prod is incomplete: it lacks b-1-1.noarch" in problem
    (fleet.folder / "aside").rename(lost)
    assert (
        "1 fetched, 1 already kept"
        in fleet.server.run("packages", "fetch", "r", "--at=prod").stdout
    )
    assert kept_packages.incomplete_tags(fleet.data, channel) == {}


def test_prune_keeps_what_a_pick_brought(fleet):
    fleet.keep_packages("os")
    settings = fleet.server.data / "gitmeta.toml"
    settings.write_text(settings.read_text() + "keep_packages_for = 0.001\n")
    fleet.publish("os", "a-1", "b-1")
    fleet.tag()
    fleet.publish("os", "a-2", "b-2")
    fleet.pick(packages=["a"])
    fleet.publish("os", "a-3", "b-3")
    pruning.prune(fleet.data, fleet.release)
    kept = {path.read_bytes() for path in fleet.release.folder.glob("packages/*/*/*.rpm")}
    assert kept == {b"a-2.noarch", b"b-1.noarch"}


@pytest.mark.parametrize("ref", ["heads/os", "release-moves/prod"])
@pytest.mark.parametrize("damage", [lambda path: path.write_text(""), lambda path: path.unlink()])
def test_nothing_is_deleted_while_the_record_cannot_be_read(fleet, ref, damage):
    fleet.keep_packages("os", "apps")
    publish(fleet, 1)
    fleet.tag()
    folder = fleet.release.folder
    before = {*folder.glob("packages/*/*/*.rpm"), *folder.glob("static/*/*/at/prod")}
    damage(fleet.release.git_dir / "refs" / ref)
    with pytest.raises(Damaged):
        pruning.prune(fleet.data, fleet.release)
    files.remove(folder / "packages/pruned")
    fleet.publish("apps", "apps-2")
    assert len(before) == 8
    assert all(path.exists() for path in before)


def test_a_lost_record_never_falls_back_to_the_channel_tag_before_it(fleet):
    fleet.keep_packages("os")
    fleet.publish("os", "a-1")
    fleet.tag(channel="os")
    newest = fleet.publish("os", "a-2")
    fleet.tag()
    (fleet.release.git_dir / "refs/release-moves/prod").unlink()
    for act in (fleet.at, fleet.tag, lambda: pruning.prune(fleet.data, fleet.release)):
        with pytest.raises(Damaged, match="check --repair"):
            act()
    fleet.publish("os", "a-3")
    assert pointer(fleet, "os", "prod").sequence == 2
    assert [report.problems != [] for _, report in check_all(fleet.data)] == [True]
    assert not any(report.problems for _, report in check_all(fleet.data, repairing=True))
    assert fleet.at() == {"os": newest}


def test_no_prune_comes_between_securing_and_the_record(fleet, monkeypatch):
    fleet.keep_packages("os")
    fleet.publish("os", "a-1")
    record = apply.record

    def prune_and_record(*arguments):
        with pytest.raises(pruning.PackagesInUse):
            pruning.prune(fleet.data, fleet.release)
        return record(*arguments)

    monkeypatch.setattr(apply, "record", prune_and_record)
    fleet.tag()
    assert (fleet.listed(), pruning.prune(fleet.data, fleet.release).packages) == (["a-1"], 0)


def test_a_channel_without_a_table_keeps_packages_by_the_defaults(fleet):
    fleet.server.configure("[releases.r.defaults]\nkeep_packages = true\nkeep_packages_for = 0.001")
    for version in (1, 2):
        fleet.publish("os", f"a-{version}")
        fleet.tag()
    pruning.prune(fleet.data, fleet.release)
    kept = [path.read_bytes() for path in fleet.release.folder.glob("packages/*/*/*.rpm")]
    assert kept == [b"a-2.noarch"]


def test_a_lock_that_arrives_is_secured_until_it_is_whole(fleet, monkeypatch):
    snapshot = fleet.publish("os", "a-1")
    channel, rpm = fleet.release.channel("os"), fleet.folder / "os/a-1-1.noarch.rpm"
    record_move(channel, "lock-0123456789ab", snapshot)

    def failures():
        return len(kept_packages.secure_new_tags(fleet.data, channel, no_progress))

    aside = rpm.rename(fleet.folder / "aside")
    assert (failures(), failures()) == (1, 0)  # not at every poll
    aside.rename(rpm)
    monkeypatch.setattr(kept_packages, "_RETRY_SECONDS", -1)
    assert (failures(), kept_packages.incomplete_tags(fleet.data, channel)) == (0, {})
    record_move(channel, "lock-0123456789ab", None)
    assert (failures(), list(channel.folder.glob("secured/*"))) == (0, [])


def test_a_first_move_as_a_whole_can_be_taken_back(fleet):
    first = publish(fleet, 1)
    fleet.tag(channel="os")
    with pytest.raises(NotFound, match="r/apps has no snapshot for prod; choose some"):
        lockfile.choose(fleet.release, "prod", [])
    fleet.tag(), fleet.tag("prod", "prod~1")
    assert fleet.at() == {"os": first["os"]}


def test_the_first_releases_kind_of_backup_keeps_a_channels_moves(fleet):
    places = []
    for version in (1, 2, 3):
        places.append(fleet.publish("os", f"x-{version}"))
        fleet.tag(channel="os")
        if version == 2:
            git, backup = fleet.release.git_dir, fleet.folder / "backup"
            run("git", "-C", git, "bundle", "create", backup, "--branches", "--glob=refs/moves/*")
            shutil.rmtree(git.parent)
            run("git", "init", "--bare", git)
            run("git", "-C", git, "fetch", backup, "refs/*:refs/*")
            fleet.server.run("check")
    assert [fleet.at(f"prod~{back}")["os"] for back in (2, 1, 0)] == places

"""Release-wide tags and curated snapshots reach replicas, and cross an air gap in bundles."""

import tarfile

import pytest

from gitmeta_format.errors import BadData, GitmetaError, UsageError
from gitmeta_format.names import ChannelName
from gitmeta_mirror.jobs import replica
from gitmeta_mirror.jobs.bundle.create import create
from gitmeta_mirror.jobs.bundle.load import load
from gitmeta_mirror.jobs.rename import rename
from gitmeta_mirror.jobs.retire import retire_channel
from gitmeta_mirror.repos import kept_packages
from gitmeta_mirror.sync import SyncOptions
from tests.model.site import Site
from tests.support.fleet import Fleet, Rpm, advisory
from tests.support.server import Server
from tests.support.tags import all_refs


@pytest.fixture
def other(tmp_path):
    return Fleet(Server(tmp_path / "other"), tmp_path)


def first_day(fleet):
    fleet.publish("os", "zip-1")
    fleet.publish("apps", "web-1", "vim-1")
    fleet.tag(by="ada")


def second_day(fleet):
    fleet.publish("os", "zip-2", "lib-1")
    fleet.publish("apps", Rpm("web-2", "lib"), "vim-2")
    fleet.pick(packages=["web"])


def test_a_replica_takes_a_move_only_once_it_has_every_channel_of_it(fleet, other):
    first_day(fleet)
    other.folder = fleet.folder
    other.keep_packages("os", server=f'primary = "{fleet.server.start("--workers=1").url}"')

    def follow(name):
        listed = replica.primary_channels(other.data)
        outcome = replica.follow(other.data, listed, ChannelName("r", name), SyncOptions())
        assert outcome.warnings == ()

    follow("os"), follow("apps")
    first = other.at()
    keep = other.release.git_dir / "objects/pack/pack-final.keep"
    keep.touch()
    second_day(fleet)
    follow("os")
    assert other.at() == first
    follow("apps")
    assert other.moves() == fleet.moves()
    assert other.listed() == ["lib-1", "vim-1", "web-2", "zip-1"]
    assert keep.exists()
    assert len(list(other.release.folder.glob("packages/*/*/*.rpm"))) == 2  # zip-1 and lib-1
    for name in ("os", "apps"):
        here, there = (x.release.static / name / "core/at/prod" for x in (other, fleet))
        assert here.read_text().split("\n")[1] == there.read_text().split("\n")[1]
    with pytest.raises(UsageError, match="replica"):
        other.hold("vim")


@pytest.mark.parametrize("by_file", [True, False])
def test_a_bundle_brings_the_same_ids_and_a_later_one_only_what_is_new(
    fleet, other, tmp_path, by_file
):
    whole, update = tmp_path / "whole.tar", tmp_path / "update.tar"
    first_day(fleet)
    assert create(fleet.data, "r", "prod", whole).packages == 3
    second_day(fleet)
    since = str(whole) if by_file else "prod~1"
    assert create(fleet.data, "r", "prod", update, since).packages == 2
    with pytest.raises(UsageError, match="builds on an earlier one"):
        load(other.data, update)

    load(other.data, whole)
    assert other.at() == fleet.at("prod~1")
    load(other.data, update), load(other.data, update)
    assert other.moves() == fleet.moves()
    assert other.listed() == fleet.listed()
    assert kept_packages.incomplete_tags(other.data, other.release.channel("os")) == {}
    with pytest.raises(BadData, match="lacks this server's move"):
        load(other.data, whole)
    assert other.at() == fleet.at()


def test_a_bundle_carries_channel_tags_too(fleet, other, tmp_path):
    fleet.publish("os", "zip-1")
    fleet.tag(channel="os")
    create(fleet.data, "r", "prod", tmp_path / "b")
    load(other.data, tmp_path / "b")
    assert other.at() == fleet.at()


def test_a_damaged_bundle_changes_nothing(fleet, other, tmp_path):
    first_day(fleet)
    create(fleet.data, "r", "prod", path := tmp_path / "b")
    good = path.read_bytes()
    with tarfile.open(path) as tar:
        members = tar.getmembers()
    flipped = [good[: m.offset_data] + b"?" + good[m.offset_data + 1 :] for m in members]
    cut = [good[:length] for m in members for length in (m.offset, m.offset_data + 1)]
    for content in (*flipped, *cut):
        path.write_bytes(content)
        with pytest.raises(BadData):
            load(other.data, path)
    assert not (other.server.data / "releases").exists()


def test_a_bundle_can_be_required_to_be_signed_and_stays_private(
    fleet, other, tmp_path, key, other_key
):
    private = '[releases.r]\ntokens = ["t"]\n'
    first_day(fleet)
    fleet.server.configure(f'[server]\nsigning_key = "{key.secret}"\n{private}')
    create(fleet.data, "r", "prod", path := tmp_path / "b")
    with pytest.raises(BadData, match="not signed by that key"):
        load(other.data, path, [other_key.public])
    with pytest.raises(UsageError, match="would be public here"):
        load(other.data, path, [key.public])
    other.server.configure(private)
    assert load(other.data, path, [key.public], dry_run=True).manifest.tag == "prod"


def test_no_bundle_is_written_without_all_its_rpms(fleet, tmp_path):
    first_day(fleet)
    (fleet.folder / "apps/vim-1-1.noarch.rpm").unlink()
    with pytest.raises(GitmetaError, match=r"would lack vim-1-1\.noarch"):
        create(fleet.data, "r", "prod", tmp_path / "b")
    assert not (tmp_path / "b").exists()


@pytest.mark.parametrize("new", ["r/web", None])
def test_a_replica_follows_tags_after_it_renames_or_retires_a_channel(fleet, other, new):
    first_day(fleet)
    other.keep_packages(server=f'primary = "{fleet.server.start("--workers=1").url}"')

    def follow_all():
        listed = replica.primary_channels(other.data)
        for name in listed:
            assert replica.follow(other.data, listed, name, SyncOptions()).warnings == ()

    follow_all()
    for each in (other, fleet):
        if new:
            rename(each.data, "r/apps", new)
        else:
            retire_channel(each.data, ChannelName("r", "apps"))
    fleet.publish("os", "zip-2")
    fleet.tag()
    follow_all()
    assert other.at() == fleet.at()


def as_replica_of(fleet, other):
    other.keep_packages(server=f'primary = "{fleet.server.start("--workers=1").url}"')


@pytest.mark.parametrize("by_bundle", [False, True])
def test_a_new_server_gets_a_tag_whose_channel_was_retired_and_added_again(
    fleet, other, tmp_path, by_bundle
):
    first_day(fleet)
    retire_channel(fleet.data, ChannelName("r", "apps"))
    fleet.publish("apps", "web-5"), fleet.publish("os", "zip-2")
    fleet.tag()
    if by_bundle:
        create(fleet.data, "r", "prod", tmp_path / "b")
        load(other.data, tmp_path / "b")
    else:
        as_replica_of(fleet, other)
        other.server.run("sync")
    assert (other.listed(), other.moves()) == (["web-5", "zip-2"], fleet.moves())


def test_a_replica_that_waits_for_a_channel_says_so(fleet, other):
    first_day(fleet)
    as_replica_of(fleet, other)
    other.server.run("sync", "r/os")
    assert other.listed() == ["zip-1"]
    other.server.run("sync")
    second_day(fleet)
    other.server.run("sync", "r/os")
    for command in ("status", "check"):
        result = other.server.run(command, check=False)
        assert "prod is not where the primary has it" in result.stdout + result.stderr
    other.server.run("sync")
    assert "failing" not in other.server.run("status").stdout


@pytest.mark.parametrize("by_bundle", [False, True])
def test_renames_reach_the_other_server(fleet, other, tmp_path, by_bundle):
    def carry(*options):
        if by_bundle:
            fleet.server.run(
                "bundle", "create", "r", "prod", tmp_path / str(len(options)), *options
            )
            return other.server.run("bundle", "load", tmp_path / str(len(options)))
        return other.server.run("sync")

    first_day(fleet)
    by_bundle or as_replica_of(fleet, other)
    carry()
    second_day(fleet)
    rename(fleet.data, "r/apps", "r/web"), rename(fleet.data, "r", "s")
    carry("--since", tmp_path / "0")
    assert [str(channel.name) for channel in other.data.channels()] == ["s/os", "s/web"]
    assert other.at() == fleet.at()


def test_an_inner_server_may_rename_and_only_a_move_of_its_own_stops_a_bundle(
    fleet, other, tmp_path
):
    first_day(fleet)
    create(fleet.data, "r", "prod", tmp_path / "1"), load(other.data, tmp_path / "1")
    rename(other.data, "r/apps", "r/mine")
    second_day(fleet)
    create(fleet.data, "r", "prod", tmp_path / "2"), load(other.data, tmp_path / "2")
    assert other.at() == {"mine": fleet.at()["apps"], "os": fleet.at()["os"]}

    other.tag("prod", "prod~1")
    fleet.publish("os", "zip-3", "lib-1"), fleet.tag()
    create(fleet.data, "r", "prod", tmp_path / "3")
    refs = all_refs(other.release)
    for dry_run in (True, False):
        with pytest.raises(BadData, match="--allow-rollback"):
            load(other.data, tmp_path / "3", dry_run=dry_run)
    assert all_refs(other.release) == refs
    other.server.run("bundle", "load", tmp_path / "3", "--allow-rollback")
    assert other.listed() == fleet.listed()


def test_the_documented_restore_brings_back_names_privacy_and_loaded_rpms(fleet, tmp_path):
    first_day(fleet)
    create(fleet.data, "r", "prod", tmp_path / "b")
    inner = Site(tmp_path / "inner")
    inner.configure('[releases.r]\ntokens = "t"')
    load(inner.data, tmp_path / "b")
    rename(inner.data, "r/os", "r/base"), rename(inner.data, "r", "s")
    inner.configure(""), inner.reload()
    inner.restore("s", tmp_path / "backup")
    url = "/git/r.git/static/os/core/at/prod"
    assert (inner.get(url, {}).status_code, "packages 1" in inner.get(url).text) == (401, True)
    assert inner.get("/repos/r/os/prod/zip-1-1.noarch.rpm").data == b"zip-1.noarch"


def test_a_bundle_renames_nothing_that_only_shares_a_former_name(fleet, other, tmp_path):
    first_day(fleet)
    rename(fleet.data, "r", "s")
    other.publish("mine", "own-1")
    create(fleet.data, "s", "prod", tmp_path / "b")
    assert load(other.data, tmp_path / "b").warnings == []
    assert [str(channel.name) for channel in other.data.channels()] == ["r/mine", "s/apps", "s/os"]


def test_a_bundle_names_the_fix_that_it_takes_away_and_closes_the_release(fleet, other, tmp_path):
    fleet.keep_packages("os")
    fleet.publish("os", "zip-1"), fleet.tag()
    fleet.publish("os", "zip-2", advisories=[advisory("FIX-1", "zip-2")]), fleet.tag()
    create(fleet.data, "r", "prod", path := tmp_path / "b"), load(other.data, path)
    fleet.tag("prod", "prod~1")
    create(fleet.data, "r", "prod", path)
    for dry_run in (True, False):
        (warning,) = load(other.data, path, dry_run=dry_run).warnings
        assert "takes away the security fix FIX-1" in warning

    fleet.server.configure('[releases.r]\ntokens = "t"')
    create(fleet.data, "r", "prod", path)
    with pytest.raises(UsageError, match="would be public here"):
        load(other.data, path)
    assert other.data.is_private("r")

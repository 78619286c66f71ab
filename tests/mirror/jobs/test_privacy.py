"""A release that has been private stays so, and a forgotten --config does no harm."""

import pytest

from gitmeta_format.errors import UsageError
from gitmeta_format.names import ChannelName
from gitmeta_mirror.data import open_data
from gitmeta_mirror.jobs import replica
from gitmeta_mirror.jobs.bundle.create import create
from gitmeta_mirror.jobs.bundle.layout import open_bundle
from gitmeta_mirror.jobs.rename import rename
from gitmeta_mirror.jobs.retire import retire
from gitmeta_mirror.store.facts import FACTS_REF
from gitmeta_mirror.sync import SyncOptions, sync
from gitmeta_service.app import create_app
from tests.support.fleet import Fleet
from tests.support.server import Server


@pytest.fixture
def fleet(server, tmp_path):
    fleet = Fleet(server, tmp_path / "upstream")
    fleet.publish("os", "zip-1")
    return fleet


def tables(fleet, release, more=""):
    channel = f'[channels."{release}/os"]\nbaseurl = "{fleet.folder / "os"}"\n{more}'
    return f'[releases.{release}]\ntokens = "t"\n{channel}'


def status(data, release="r"):
    return create_app(data).test_client().get(f"/git/{release}.git/static/os/core/head").status_code


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("", 401),
        ("[releases.r.defaults]\ntimeout = 5", 401),
        ("[releases.R]\ntokens = []", 401),
        ("[releases.r]", 200),
        ("[releases.r]\ntokens = []\n[releases.r.defaults]\ntimeout = 5", 200),
    ],
)
def test_only_its_own_table_opens_a_release(fleet, text, expected):
    fleet.server.configure(tables(fleet, "r"))
    assert status(fleet.data) == 401
    fleet.server.configure(text)
    assert status(fleet.data) == expected
    assert ("has been private" in fleet.server.run("status").stderr) == (expected == 401)


def test_processes_with_old_settings_neither_open_nor_recreate_a_renamed_release(fleet):
    fleet.server.configure(tables(fleet, "r"))
    running = fleet.data
    client = create_app(running).test_client()
    rename(fleet.data, "r", "s")
    fleet.server.configure(tables(fleet, "s"))
    retire(fleet.data, "r")
    assert client.get("/git/s.git/static/os/core/head").status_code == 401
    with pytest.raises(UsageError, match="no longer list r/os"):
        sync(running, ChannelName("r", "os"))
    assert running.release_names() == ["s"]
    fleet.sync("os")  # as a cron job with --from would
    assert status(fleet.data) == 401


def test_a_name_stays_while_a_tree_uses_it(fleet):
    run = fleet.server.run
    run("tree", fleet.folder, "--release", "t")
    run("rename", "t", "u")
    assert "a tree still mirrors os as t/os" in run("retire", "t", check=False).stderr
    run("tree", fleet.folder, "--release", "u")
    run("retire", "t")
    run("tree", fleet.folder, "--release", "u")
    assert fleet.data.release_names() == ["r", "u"]


@pytest.mark.parametrize("has_default_file", [False, True])
def test_a_forgotten_config_deletes_and_exposes_nothing(fleet, tmp_path, has_default_file):
    config = tmp_path / "elsewhere.toml"
    config.write_text(tables(fleet, "r", 'keep_packages = true\nkeep_packages_for = "9000d"'))
    if has_default_file:
        fleet.server.configure("")
    fleet.date = "2020-01-01"
    fleet.publish("os", "zip-2")
    fleet.server.run("--config", config, "packages", "fetch", "r")
    for mark in fleet.release.folder.glob("channels/os/used/*"):
        mark.unlink()
    fleet.publish("os", "zip-3")
    fleet.tag()

    assert "removed 0 packages" in (pruned := fleet.server.run("packages", "prune")).stdout
    assert "last given as --config" in pruned.stderr
    assert "still list r/os" in fleet.server.run("retire", "r/os", check=False).stderr
    create(open_data(fleet.server.data), "r", "prod", tmp_path / "bundle")
    with open_bundle(tmp_path / "bundle") as bundle:
        assert bundle.manifest.private


@pytest.mark.parametrize("login", ["", "x:t@"])
def test_a_replica_closes_what_its_primary_has_closed(fleet, tmp_path, login):
    other = Server(tmp_path / "replica")
    url = fleet.server.start("--workers=1").url.replace("//", f"//{login}")
    other.configure(f'[server]\nprimary = "{url}"\n')
    data = open_data(other.data)
    replica.follow(data, replica.primary_channels(data), ChannelName("r", "os"), SyncOptions())
    assert status(data) == 200
    fleet.server.stop()
    fleet.server.configure(tables(fleet, "r"))
    fleet.server.start("--workers=1")
    other.run("sync", check=False)
    assert status(data) == 401


@pytest.mark.parametrize("has_copy", [True, False])
def test_facts_that_cannot_be_read_open_nothing(fleet, has_copy):
    fleet.server.configure(tables(fleet, "r"))
    release = fleet.release
    fleet.server.configure("")
    (release.folder / "private").unlink()
    (release.git_dir / FACTS_REF).write_text("")
    if not has_copy:
        (release.git_dir / "copies" / FACTS_REF).unlink()
    assert status(fleet.data) == 401


def test_a_leftover_table_opens_nothing_when_config_is_forgotten(fleet, tmp_path):
    (config := tmp_path / "elsewhere.toml").write_text(tables(fleet, "r"))
    fleet.server.configure("[releases.r]")
    open_data(fleet.server.data, config)
    assert status(fleet.data) == 401


def test_settings_may_come_through_a_pipe(fleet):
    fleet.server.run("--config=/dev/stdin", "sync", input=tables(fleet, "new"))
    assert (status(fleet.data, "new"), fleet.data.last_config()) == (401, None)

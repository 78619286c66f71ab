import itertools
import shutil

import pytest

from gitmeta_format.errors import NotFound, UsageError
from gitmeta_format.names import parse_channel
from gitmeta_mirror.data import open_data
from gitmeta_mirror.history.selectors import resolve
from gitmeta_mirror.jobs.check import check
from gitmeta_mirror.jobs.rename import rename
from gitmeta_mirror.jobs.retire import retire, retire_channel
from gitmeta_mirror.sync import sync
from gitmeta_service.app import create_app
from tests.mirror.jobs.test_recovery import killed_at
from tests.support.fleet import Fleet
from tests.support.repos import package, primary, write_repo
from tests.support.server import run
from tests.support.tags import record_move
from tests.support.timeline import Timeline

pytestmark = pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
OLD = parse_channel("r/core")  # also the name of a view, which refs must not be confused by
RENAMES = [("r/core", "r/new", "r/new"), ("r", "new", "new/core")]


@pytest.fixture
def timeline(tmp_path):
    timeline = Timeline(tmp_path / "data", tmp_path / "upstream", str(OLD))
    record_move(
        timeline.data.release("r", True).channel("core"), "prod", timeline.add([package("a")])
    )
    timeline.add([package("a", "2")])
    Timeline(timeline.folder, tmp_path / "other", "r/core2").add([package("b")])
    return timeline


def state(channel):
    return list(channel.history()), resolve(channel, "prod")


def names(data):
    return [str(channel.name) for channel in data.channels()]


def cut_short(timeline, job):
    """Copies of the data folder in which the job was killed, each a few steps later."""
    for step in itertools.count(0, 4):
        data = open_data(shutil.copytree(timeline.folder, timeline.folder.with_name(str(step))))
        if not killed_at(step, lambda data=data: job(data)):
            assert step
            return
        yield data


@pytest.mark.parametrize(("old", "new", "now"), RENAMES)
def test_history_urls_and_settings_follow_a_rename(timeline, old, new, now):
    timeline.configure(f'releases.r.tokens = "t"\nchannels."r/core".baseurl = "{timeline.source}"')
    before, running, client = state(timeline.channel), timeline.data, timeline.client()
    rename(timeline.data, old, new)
    assert state(timeline.data.channel(parse_channel(now))) == before
    assert now in names(running) and str(OLD) not in names(running) and len(names(running)) == 2
    assert list(timeline.data.settings.channels) == [now]

    write_repo(timeline.upstream, {"primary": primary([package("a", "3")])}, timestamp=9)
    newest = sync(running, OLD).snapshot
    assert newest.parent == before[0][0].id
    for release, channel in (OLD, parse_channel(now)):
        for path, expected in (
            (f"/git/{release}.git/static/{channel}/full/head", newest.id),
            (f"/git/{release}.git/static/{channel}/full/at/prod", before[1].id),
            (
                f"/git/{release}.git/info/refs?service=git-upload-pack",
                f"{newest.id} refs/heads/{channel}",
            ),
            (f"/repos/{release}/{channel}/prod/repodata/repomd.xml", before[1].id[:16]),
        ):
            assert client.get(path).status_code == 401
            assert expected in client.get(path, auth=("", "t")).text
    assert client.get(f"/lookup/{newest.repomd}").status_code == 404
    assert check(timeline.data, timeline.channel).problems == []


def test_renames_add_up_and_can_be_undone(timeline):
    before = state(timeline.channel)
    for old, new in (
        ("r/core", "r/d"),
        ("r", "s"),
        ("s/d", "s/e"),
        ("s", "t"),
        ("t/e", "t/core"),
        ("t", "r"),
    ):
        rename(timeline.data, old, new)
        assert state(timeline.channel) == before
    assert names(timeline.data) == ["r/core", "r/core2"]
    assert sorted(link.name for link in timeline.folder.glob("releases/.former/*")) == ["s", "t"]
    assert state(timeline.data.channel(parse_channel("s/d"))) == before

    retire(timeline.data, "s")
    retire_channel(timeline.data, parse_channel("r/d"))
    assert set(map(str, timeline.data.former_names(OLD))) == {"r/e", "t/e", "t/core"}
    assert state(timeline.channel) == before


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("r/core", "r/core2", "is taken"),
        ("r/core", "s/core", "only within its release"),
        ("r/absent", "r/new", "there is no channel"),
        ("r", ".new", "not a valid release name"),
        ("r", "r/new", "not RELEASE/CHANNEL"),
    ],
)
def test_a_rename_that_is_refused(timeline, old, new, cause):
    with pytest.raises(UsageError, match=cause):
        rename(timeline.data, old, new)
    assert names(timeline.data) == ["r/core", "r/core2"]


@pytest.mark.parametrize(("old", "new", "now"), RENAMES)
def test_a_killed_rename_can_be_finished(timeline, old, new, now):
    before = state(timeline.channel)
    for data in cut_short(timeline, lambda data: rename(data, old, new)):
        rename(data, old, new)
        assert (str(data.channel(OLD).name), state(data.channel(OLD))) == (now, before)
        assert (len(names(data)), data.damage()) == (2, {})


def test_a_retired_channel_is_gone_and_its_name_is_free(timeline):
    release, head = timeline.channel.release, timeline.channel.latest.id
    timeline.configure(f'channels."r/core".baseurl = "{timeline.source}"')
    with pytest.raises(UsageError, match="the settings still list r/core;"):
        retire_channel(timeline.data, OLD)
    timeline.configure("")
    retire_channel(timeline.data, OLD)
    assert all(ref.endswith("/core2") for ref in release.refs.names() if "moves/" not in ref)
    assert run("git", "-C", release.git_dir, "cat-file", "-e", head, check=False).returncode == 1
    assert run("git", "-C", release.git_dir, "symbolic-ref", "HEAD").stdout == "refs/heads/core2\n"
    assert timeline.client().get("/git/r.git/static/core/core/head").status_code == 404
    assert timeline.add([package("a", "3")]).sequence == 1

    for name in ("r/core", "r/core2"):
        retire_channel(timeline.data, parse_channel(name))
    assert timeline.data.release_names() == []
    with pytest.raises(NotFound):
        retire(timeline.data, "r")


def test_a_killed_retire_can_be_finished(timeline):
    for data in itertools.islice(cut_short(timeline, lambda data: retire(data, "r")), 3):
        retire(data, "r")
        assert list((data.folder / "releases").iterdir()) == []
        shutil.rmtree(data.folder)
    for data in cut_short(timeline, lambda data: retire_channel(data, OLD)):
        assert data.damage() == {}
        if (data.folder / "releases/r/channels/core").exists():
            retire_channel(data, OLD)
        assert names(data) == ["r/core2"]


def test_a_release_tag_with_a_hold_is_served_and_checked_through_it_all(server, tmp_path):
    fleet = Fleet(server, tmp_path / "upstream")
    fleet.keep_packages("os")
    fleet.publish("os", "kernel-1", "zip-1")
    fleet.publish("apps", "vim-1")
    fleet.tag()
    fleet.hold("kernel")
    fleet.publish("os", "kernel-2", "zip-2")
    fleet.tag()
    server.run("rename", "r/os", "r/base")
    server.run("retire", "r/apps")
    assert fleet.listed() == ["kernel-1", "zip-2"]
    assert server.run("check", "r").stdout == "r/base: 2 snapshots verified\n"

    client = create_app(fleet.data).test_client()
    for baseurl in ("/repos/r/os/prod", "/yum3/r/base/prod"):
        assert fleet.at()["base"].id[:16] in client.get(f"{baseurl}/repodata/repomd.xml").text
        assert (
            client.get(f"{baseurl}/kernel-1-1.noarch.rpm", buffered=True).data == b"kernel-1.noarch"
        )
        for selector in ("", "~1"):
            assert client.get(f"{baseurl}{selector}/kernel-2-1.noarch.rpm").status_code == 404

    shutil.rmtree(fleet.release.folder / "packages")
    result = server.run("check", "r", check=False)
    assert (result.returncode, "r/base: the tag prod is incomplete" in result.stderr) == (1, True)


@pytest.mark.parametrize("by_option", [False, True])
def test_a_former_name_stays_while_the_settings_use_it(timeline, tmp_path, by_option):
    config = tmp_path / "elsewhere.toml" if by_option else timeline.folder / "gitmeta.toml"
    config.write_text(f'releases.r.tokens = "t"\nchannels."r/core".baseurl = "{timeline.source}"')
    data = open_data(timeline.folder, config if by_option else None)
    rename(data, "r/core", "r/os"), rename(data, "r", "new")
    with pytest.raises(UsageError, match="still use the name r; first change it to new,"):
        retire(timeline.data, "r")
    with pytest.raises(UsageError, match="the name r/core; first change it to new/os,"):
        retire_channel(timeline.data, parse_channel("new/core"))
    config.write_text('releases.new.tokens = "t"')
    retire(timeline.data, "r")
    assert "r" not in data.renames.table


@pytest.mark.parametrize(("logins", "defaults"), [("r", "new"), ("new", "r")])
def test_tables_under_both_names_of_a_release_complete_each_other(timeline, logins, defaults):
    rename(timeline.data, "r", "new")
    timeline.configure(
        f'releases.{logins}.tokens = "t"\nreleases.{defaults}.defaults.timeout = 7\n'
        f'channels."{logins}/core".baseurl = "{timeline.source}"'
    )
    settings = timeline.data.current().settings
    assert [token.get_secret_value() for token in settings.release("new").tokens] == ["t"]
    assert settings.channels["new/core"].timeout == 7

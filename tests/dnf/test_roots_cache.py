"""A user's run starts from root's cache, and must not become staler or bolder by that."""

import time

import pytest

from gitmeta_client.cache.output import Output
from gitmeta_client.host.repo import Repo
from gitmeta_client.host.session import Session
from gitmeta_client.host.settings import Settings
from gitmeta_client.request import UpstreamConfig
from gitmeta_client.trust import Need
from tests.support.fleet import Rpm
from tests.support.repos import read_repo
from tests.support.web import dead_url


@pytest.fixture
def prepare(tmp_path):
    """Run root's or the user's session on repositories given as id, baseurl and gitmeta=."""

    def run(who, need, *repos, is_dnf5=True):
        options = {"metadata_expire": 3600}
        needs = [
            (Repo(id, tmp_path / who / id, UpstreamConfig((url,)), None, source, **options), need)
            for id, url, source in repos
        ]
        settings = Settings(gitmeta_trust="@" in repos[0][2])
        system = tmp_path / "root" if who == "user" else None
        return Session(settings, True, len, len, system, is_dnf5=is_dnf5).prepare_all(needs)

    return run


def test_a_failed_pull_does_not_make_roots_old_copy_fresh(world, prepare, tmp_path):
    repo = "r", world.mirror.url, world.source
    world.publish(1)
    for who, days in (("user", 10), ("root", 9)):
        prepare(who, Need.FRESH, repo)
        Output(tmp_path / who / "r").mark_checked(time.time() - days * 86400)
    world.publish(2)
    world.mirror.answer("repomd", 404)
    assert not prepare("user", Need.FRESH, repo)[0].ready
    world.mirror.faults.clear()
    prepare("user", Need.FRESH, repo)
    assert Output(tmp_path / "user/r").upstream_repomd == world.repomd


@pytest.mark.parametrize("has_own", [False, True])
def test_a_copy_that_upstream_has_not_confirmed_is_not_kept(world, prepare, tmp_path, has_own):
    repo, cache = ("r", world.mirror.url, world.source), tmp_path / "user/r"
    world.publish(1)
    if has_own:
        prepare("user", Need.FRESH, repo, is_dnf5=False)
        Output(cache).mark_checked(time.time() - 86400)
    before = Output(cache).repomd, Output(cache).checked
    world.publish(2)
    prepare("root", Need.FRESH, repo, is_dnf5=False)
    world.mirror.answer("repomd", 404)
    assert not prepare("user", Need.FRESH, repo, is_dnf5=False)[0].ready
    assert (Output(cache).repomd, Output(cache).checked) == before
    assert [path.name for path in cache.glob("repodata*")] == ["repodata"] * has_own


def test_on_dnf4_a_user_gets_only_the_types_that_dnf_would_download(world, tmp_path):
    world.publish(1)
    upstream = UpstreamConfig((world.mirror.url,))
    roots = Repo("r", tmp_path / "root/r", upstream, ("primary", "other"), world.source)
    own = roots._replace(cache=tmp_path / "user/r", types=("primary",))
    Session(Settings(), True, len, len).prepare(roots, Need.FRESH)
    assert Session(Settings(), True, len, len, tmp_path / "root").prepare(own, Need.ANY).ready
    assert set(read_repo(own.cache, is_partial=True)) == {"primary"}
    assert Output(own.cache).is_whole() and not Output(own.cache).receipt.covers(["other"])


def test_cache_only_asks_nobody_although_root_has_a_cache(world, prepare):
    repo = "r", world.mirror.url, world.source
    world.publish(1)
    prepare("root", Need.FRESH, repo)
    world.publish(2)
    assert not prepare("user", Need.CACHE_ONLY, repo, is_dnf5=False)[0].ready
    assert world.mirror.take_log() == []


def test_a_user_follows_roots_move_also_in_a_channel_that_has_not_changed(fleet, prepare):
    fleet.server.start()
    repos = [(c, dead_url(), fleet.server.source(f"r/{c}@prod")) for c in "ab"]
    fleet.publish("b", Rpm("y-1-1"))
    for version in (1, 2):
        fleet.publish("a", Rpm(f"x-{version}-1"))
        fleet.tag()
        prepare("root", Need.NOW, *repos)
        assert [answer.ready for answer in prepare("user", Need.CACHE_ONLY, *repos)] == [True, True]

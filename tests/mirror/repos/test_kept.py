import os
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import pytest

from gitmeta_format.errors import DownloadError, NotFound, UsageError
from gitmeta_mirror.jobs.check import check
from gitmeta_mirror.repos import kept_packages, pruning
from gitmeta_mirror.repos.rpmpaths import locate
from tests.support.repos import package, pkgid
from tests.support.tags import record_move
from tests.support.timeline import Timeline, content
from tests.support.web import dead_url

RPM = "a-1-1.noarch.rpm"


@pytest.fixture
def timeline(tmp_path, upstream):
    timeline = Timeline(tmp_path / "data", upstream.folder, source=upstream.url)
    keep(timeline)
    return timeline


def keep(timeline, extra="", baseurl=None):
    table = f"baseurl = {baseurl or [timeline.source]!r}\nkeep_packages = true\n{extra}\n"
    timeline.configure(f'[channels."r/c"]\n{table}[channels."r/d"]\n{table}')


def get(timeline, selector="latest", path=RPM):
    return locate(timeline.data, timeline.channel, selector, path).read_bytes()


def stored(timeline):
    paths = timeline.channel.release.folder.glob("packages/*/*/*")
    return sorted(path.read_bytes().decode().removeprefix("the RPM of ") for path in paths)


def age_marks(timeline):
    for mark in timeline.channel.release.folder.glob("channels/*/used/*"):
        os.utime(mark, (1, 1))


def test_a_package_is_fetched_once_and_outlives_upstream(timeline, upstream):
    timeline.add([timeline.rpm("a", "1")])
    other = Timeline(timeline.folder, upstream.folder, "r/d", upstream.url)
    other.add([other.rpm("a", "1")])
    upstream.take_log()
    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(get, [timeline, other] * 2)) == {content("a", "1")}
    timeline.delete_rpms()
    assert get(timeline) == content("a", "1")
    assert (upstream.take_log(), stored(timeline)) == ([RPM], ["a 1"])


def test_a_wrong_file_is_not_kept(timeline, upstream):
    timeline.add([timeline.rpm("a", "1")])
    (upstream.folder / RPM).write_bytes(b"something else")
    with pytest.raises(DownloadError, match="wrong checksum"):
        get(timeline)
    timeline.delete_rpms()
    with pytest.raises(NotFound, match="not kept in time"):
        get(timeline)
    assert stored(timeline) == []


def test_a_pkgid_is_never_a_path(timeline, upstream):
    timeline.add([package("a").replace(pkgid("a", "1").encode(), b"../../../gitmeta.toml")])
    with pytest.raises(DownloadError, match="no usable checksum"):
        get(timeline)
    assert RPM not in upstream.take_log()


def test_the_login_goes_to_the_mirrors_and_to_no_other_host(timeline, upstream, make_site):
    elsewhere = make_site(upstream.folder)
    keep(timeline, 'username = "u"\npassword = "p"', [dead_url(), upstream.url])
    location = f'xml:base="{elsewhere.url}" href="b-1-1.noarch.rpm"'
    snapshot = timeline.add([timeline.rpm("a", "1"), timeline.rpm("b", "1", location)])
    upstream.take_log()
    assert kept_packages.secure(
        timeline.data, timeline.channel, snapshot
    ) == kept_packages.FetchTally(2)
    assert [request.headers["Authorization"] for request in upstream.log] == ["Basic dTpw"]
    assert [request.headers["Authorization"] for request in elsewhere.log] == [None]


def test_fetching_ahead_goes_on_after_a_failure(timeline):
    snapshot = timeline.add([package("absent"), timeline.rpm("b", "1"), timeline.rpm("c", "1")])
    get(timeline, path="b-1-1.noarch.rpm")
    result = kept_packages.secure(timeline.data, timeline.channel, snapshot)
    assert (result.fetched, result.present) == (1, 1)
    assert [failure.partition(":")[0] for failure in result.failures] == ["absent-1-1.noarch"]
    timeline.configure("")
    with pytest.raises(UsageError, match="keep_packages"):
        kept_packages.to_fetch(timeline.data, "r/c", snapshot.id)


def test_pruning_spares_what_is_current_recent_tagged_or_used(timeline, upstream):
    dates = [f"2020-01-0{day}" for day in range(1, 7)] + [datetime.now(UTC).isoformat()]
    made = [timeline.add([timeline.rpm("a", str(n))], date=date) for n, date in enumerate(dates)]
    other = Timeline(timeline.folder, upstream.folder, "r/d", upstream.url)
    other.add([other.rpm("a", "4")])
    data, channel = timeline.data, timeline.channel
    for snapshot in made:
        kept_packages.secure(data, channel, snapshot)
    age_marks(timeline)
    record_move(channel, "prod", made[1])
    record_move(channel, "prod", made[2])  # so that a rollback to 1 must still install
    get(timeline, made[3].id, "a-3-1.noarch.rpm")

    size = len(content("a", "0"))
    assert pruning.prune(data, channel.release, dry_run=True) == pruning.Pruned(1, size)
    assert len(stored(timeline)) == 7
    pruning.prune(data, channel.release)
    assert stored(timeline) == [f"a {n}" for n in range(1, 7)]

    keep(timeline, "keep_packages_for = 0.001")
    pruning.prune(timeline.data, channel.release)
    assert stored(timeline) == ["a 2", "a 4", "a 6"]


def test_sync_prunes(timeline):
    timeline.add([timeline.rpm("a", "1")], date="2020-01-01")
    get(timeline)
    age_marks(timeline)
    timeline.add([timeline.rpm("a", "2")], date="2020-01-02")
    assert stored(timeline) == []


def test_check_finds_a_damaged_package(timeline):
    timeline.add([timeline.rpm("a", "1")])
    locate(timeline.data, timeline.channel, "latest", RPM).write_bytes(b"rot")
    (problem,) = check(timeline.data, timeline.channel).problems
    assert "damaged" in problem
    assert get(timeline) == content("a", "1")

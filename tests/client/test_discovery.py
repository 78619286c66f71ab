"""A client with no source configured finds gitmeta's files on its own mirror."""

import shutil

import pytest

from gitmeta_client.cache.state import read_state, write_state
from gitmeta_client.host.repo import Verdict
from gitmeta_client.network import Network
from gitmeta_format.discovery import DISCOVERY_FILE, render_discovery
from tests.support import repos


@pytest.fixture
def copy_on(history, make_site):
    """Make a mirror that shows one day under `prefix`, with gitmeta's files. It gains `repo`."""

    def make(day, prefix="pub"):
        site = make_site()
        folder = shutil.copytree(str(history.days[day]), str(site.folder / prefix / "os"))
        (site.folder / prefix / "r").symlink_to(history.site / "git/r.git")
        with open(f"{folder}/{DISCOVERY_FILE}", "wb") as file:
            file.write(render_discovery("../r", "c"))
        site.repo = f"{site.url}/{prefix}/os"
        return site

    return make


def test_deltas_come_from_whichever_mirror_is_in_use_with_its_login(host, history, copy_on):
    network = Network(login=("me", "secret"))
    host.download(host.repo(), history.days[3])
    for day, prefix in [(4, "pub"), (5, "linux/mirror")]:
        site = copy_on(day, prefix)
        repo = host.repo(site.repo, network=network)
        assert host.run(repo).verified
        assert host.holds(repo, history.files(day))
        assert all(request.headers["Authorization"] for request in site.log)
    assert len(site.take_log()) == 4  # repomd.xml, two pointers and a delta
    assert read_state(repo.store).fetched_bytes < 12000


def test_a_mirror_without_gitmeta_costs_one_request_a_week(host, history, upstream, upstream_on):
    repo = host.repo(upstream_on(4))
    assert not host.run(repo).ready
    assert upstream.take_log() == []  # an empty cache is dnf's to fill
    host.download(repo, history.days[3])
    for days_later in (0, 0, 6, 2):
        state = read_state(repo.store)
        state.no_discovery_at -= days_later * 86400
        write_state(repo.store, state)
        assert not host.run(repo).ready
    assert (upstream.take_log(), host.warnings) == ([DISCOVERY_FILE] * 2, [])


def test_a_busy_mirror_is_no_no(host, history, copy_on):
    site = copy_on(4)
    repo = host.repo(site.repo)
    host.download(repo, history.days[3])
    site.answer(DISCOVERY_FILE, 503)
    assert not host.run(repo).ready
    del site.faults[:]
    assert host.run(repo).verified


def test_the_saved_mirror_list_is_enough_to_ask(host, history, upstream, make_site):
    lists = make_site()
    repo = host.repo(metalink=f"{lists.url}/metalink")
    host.download(repo, history.days[3])
    (repo.cache / "metalink.xml").write_bytes(repos.metalink([upstream.url], history.repomd(3)))
    assert not host.run(repo).ready
    assert (lists.log, upstream.take_log()) == ([], [DISCOVERY_FILE])


@pytest.mark.parametrize("text", ["<html>Welcome</html>", "gitmeta 1\npath {}\nchannel c\nend\n"])
def test_a_file_that_leads_elsewhere_is_a_no(host, history, copy_on, mirror, text):
    site = copy_on(4)
    site.answer(DISCOVERY_FILE, 200, text.format(f"{mirror.url}/git/r.git").encode())
    repo = host.repo(site.repo)
    host.download(repo, history.days[3])
    assert host.run(repo) == Verdict(stale=True)
    assert (mirror.log, host.warnings) == ([], [])


def test_a_discovered_source_is_never_trusted(host, history, copy_on):
    repo = host.repo(copy_on(4).repo, gitmeta_trust="1")
    host.download(repo, history.days[3])
    host.run(repo)
    assert host.holds(repo, history.files(4))  # the source's newest is day 11


def test_a_mirror_whose_packs_lag_costs_a_download_and_no_damage(host, history, copy_on):
    site = copy_on(4)
    repo = host.repo(site.repo)
    host.download(repo, history.days[3])
    site.answer(r"\.f1\.xz$|base-", 404)
    assert host.run(repo) == Verdict(stale=True)
    assert (repo.cache / "repodata/repomd.xml").read_bytes() == history.repomd(3)
    del site.faults[:]
    assert host.run(repo).verified

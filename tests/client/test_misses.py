"""Upstream is ahead of the server: waiting for it, keeping the old metadata, and counting."""

import hashlib
import os

import pytest

from gitmeta_client.cache.output import Output
from gitmeta_client.cache.state import read_state
from gitmeta_client.host.repo import Verdict
from gitmeta_client.trust import Need
from tests.support import repos


@pytest.fixture
def behind(host, history, mirror, upstream_on):
    """The machine has day 3, upstream has day 4, and the server does not show that."""
    repo = host.repo(upstream_on(3), gitmeta=mirror.source)
    host.run(repo)
    upstream_on(4)
    mirror.missed = hashlib.sha256(history.repomd(4)).hexdigest()
    mirror.answer(mirror.missed, 404)
    mirror.take_log()
    return repo


def test_the_client_asks_again_while_the_server_polls(host, history, mirror, behind):
    def not_yet(handler):
        del mirror.faults[: 2 * (len(mirror.log) == 3)]
        handler.reply(404, headers={"Retry-After": 1})

    mirror.on(mirror.missed, not_yet)
    assert host.run(behind).verified
    assert host.holds(behind, history.files(4))
    assert mirror.take_log().count(mirror.missed) == 3


@pytest.mark.parametrize(("headers", "requests"), [({}, 1), ({"Retry-After": 9999}, 2)])
def test_the_wait_is_bounded_and_a_plain_404_is_final(host, mirror, behind, headers, requests):
    mirror.answer(mirror.missed, 404, headers=headers)
    assert host.run(behind, wait=0.2) == Verdict(stale=True)
    assert 1 <= mirror.take_log().count(mirror.missed) <= requests
    assert "has no snapshot with upstream's repomd.xml" in host.warnings[0]


def test_a_fallback_is_counted_with_its_size(host, history, behind):
    host.run(behind)
    state = read_state(behind.store)
    size = repos.read_repomd(history.days[4]).download_bytes(behind.types)
    assert (state.fallbacks, state.fallback_bytes) == (1, size)


def test_on_miss_keep_goes_on_with_a_warning_and_stays_expired(host, history, behind):
    checked = Output(behind.cache).checked
    assert host.run(behind, on_miss="keep") == Verdict(ready=True, verified=True, outdated=True)
    assert "going on with the outdated metadata, since on_miss=keep" in host.warnings[0]
    assert host.holds(behind, history.files(3))
    assert (Output(behind.cache).checked, read_state(behind.store).fallbacks) == (checked, 0)


@pytest.mark.parametrize(
    ("metered", "days", "stays"), [(1, (4, 3), True), (1, (4, 2), False), (4, (4, 3), False)]
)
def test_on_a_metered_link_what_the_metalink_lists_stays(
    host, history, behind, upstream, tmp_path, monkeypatch, metered, days, stays
):
    busctl = tmp_path / "busctl"
    busctl.write_text(f"#!/bin/sh\necho u {metered}\n")
    busctl.chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    listing = repos.metalink([upstream.url], *map(history.repomd, days))
    (upstream.folder / "metalink").write_bytes(listing)
    repo = host.repo(metalink=f"{upstream.url}/metalink", gitmeta=behind.gitmeta)
    assert host.run(repo).ready is stays


@pytest.mark.parametrize("flaky", ["repomd.xml", "mirrors"])
def test_one_503_from_upstream_costs_no_download(
    host, history, mirror, upstream, upstream_on, flaky
):
    def fail_once(handler):
        del upstream.faults[:]
        handler.reply(503)

    upstream_on(3)
    (upstream.folder / "mirrors").write_text(upstream.url)
    upstream.on(flaky, fail_once)
    assert host.run(host.repo(mirrorlist=f"{upstream.url}/mirrors", gitmeta=mirror.source)).verified


def test_metadata_from_a_server_that_is_no_longer_trusted_is_gone(host, mirror, upstream):
    repo = host.repo(upstream.url, gitmeta=mirror.source)
    host.run(repo._replace(gitmeta_trust="1"))
    assert not host.run(repo, Need.CACHE_ONLY).ready
    assert Output(repo.cache).repomd == b""


def test_server_finds_the_channel_by_what_the_cache_holds(host, history, mirror, upstream_on):
    repo = host.repo(upstream_on(4))
    host.download(repo, history.days[3])
    mirror.answer("lookup/" + hashlib.sha256(history.repomd(4)).hexdigest(), 404)
    assert host.run(repo, server=mirror.url).verified
    assert host.holds(repo, history.files(4))

"""Slow work and stalled clients hold up nobody else. The slow part lasts until the test ends it."""

import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import requests

from gitmeta_format.errors import Busy
from gitmeta_mirror.repos import baseurls, rpmpaths, waiting
from tests.support.crowd import big_rpm, crowd, get, status_of
from tests.support.processes import wait_for
from tests.support.repos import package
from tests.support.timeline import Timeline, content
from tests.support.web import Handler

LATEST = "/repos/r/c/latest"
SLOW = "slow-1-1.noarch.rpm"


@pytest.fixture
def timeline(server, upstream):
    timeline = Timeline(server.data, upstream.folder, source=upstream.url)
    timeline.configure(f'[channels."r/c"]\nbaseurl = "{upstream.url}"\nkeep_packages = true\n')
    return timeline


@pytest.fixture
def go_on(upstream):
    """Upstream holds the slow package back until this is set."""
    event = threading.Event()
    upstream.on(SLOW, lambda handler: (event.wait(120), Handler.serve(handler)))
    yield event
    event.set()


def test_a_crowd_that_waits_for_one_slow_package(server, timeline, upstream, go_on):
    timeline.add([timeline.rpm("quick", "1"), timeline.rpm("slow", "1")])
    server.start("--workers=1")
    upstream.take_log()
    with crowd(server.url, [f"{LATEST}/{SLOW}"] * 80) as peers:
        wait_for(lambda: upstream.log)
        assert b"ok" in get(f"{server.url}/healthz")
        assert get(f"{server.url}{LATEST}/quick-1-1.noarch.rpm") == content("quick", "1")
        go_on.set()
        assert set(map(status_of, peers)) == {200}
    assert upstream.take_log().count(SLOW) == 1


def test_a_download_outlives_the_client_that_gave_up(timeline, upstream, go_on):
    timeline.add([timeline.rpm("slow", "1")])
    with pytest.raises(Busy, match="still on its way"):
        rpmpaths.locate(timeline.data, timeline.channel, "latest", SLOW, gave_up=lambda: True)
    go_on.set()
    kept = rpmpaths.locate(timeline.data, timeline.channel, "latest", SLOW)
    assert (kept.read_bytes(), upstream.take_log().count(SLOW)) == (content("slow", "1"), 1)


def test_past_the_bound_only_slow_work_is_refused(timeline, monkeypatch):
    timeline.add([timeline.rpm("a", "1"), timeline.rpm("b", "1")])
    client = timeline.client()
    ready = [f"{LATEST}/a-1-1.noarch.rpm", f"{LATEST}/repodata/repomd.xml", "/healthz"]
    assert [client.get(path, buffered=True).status_code for path in ready] == [200] * 3
    monkeypatch.setattr(waiting, "_places", threading.Semaphore(0))
    assert [client.get(path, buffered=True).status_code for path in ready] == [200] * 3
    for path in (f"{LATEST}/b-1-1.noarch.rpm", "/yum3/r/c/latest/repodata/repomd.xml"):
        reply = client.get(path)
        assert (reply.status_code, reply.headers["Retry-After"]) == (503, "5")


def test_stalled_readers_and_a_reload_under_them(server, timeline):
    body = bytes(16 << 20)
    timeline.add([big_rpm(timeline, "big", len(body))])
    path = f"{LATEST}/big-1-1.noarch.rpm"
    server.start("--workers=1")
    with crowd(server.url, [path] * 80) as peers:
        assert set(map(status_of, peers)) == {200}
        assert b"ok" in get(f"{server.url}/healthz")

        def reload(settings, logged):
            timeline.configure(settings)
            server.signal(signal.SIGHUP)
            wait_for(lambda: logged in server.log.read_text())

        reload('releases.r.tokens = "s3cret"', "settings reloaded")
        wait_for(lambda: requests.head(server.url + path).status_code == 401)
        reload("releases.r.tokens = ", "the settings stay as they were")
        assert requests.head(server.url + path).status_code == 401
        with peers[0].makefile("rb") as reply:  # it began before the reload, and is not cut off
            while reply.readline().strip():
                pass
            assert reply.read(len(body)) == body


def test_snapshots_of_many_channels_are_generated_two_at_a_time(server, upstream, monkeypatch):
    timelines = [Timeline(server.data, upstream.folder, f"r/c{n}") for n in range(4)]
    for timeline in timelines:
        timeline.add([package("a")])
    running, seen, pair, generate = [], [], threading.Barrier(2), baseurls.generate

    def counted(*args):
        running.append(args)
        pair.wait(120)
        seen.append(len(running))
        generate(*args)
        running.remove(args)

    monkeypatch.setattr(baseurls, "generate", counted)
    app = timelines[0].client().application
    paths = [f"/repos/{timeline.name}/latest/repodata/repomd.xml" for timeline in timelines]
    with ThreadPoolExecutor(4) as pool:
        replies = list(pool.map(lambda path: app.test_client().get(path), paths))
    assert ([reply.status_code for reply in replies], max(seen)) == ([200] * 4, 2)

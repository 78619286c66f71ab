"""A client that is ahead of the server makes it poll upstream."""

import contextlib
import queue
import signal
import struct
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import requests

from gitmeta_bench.dnfroot import DnfRoot
from gitmeta_format.static import parse_pointer
from gitmeta_mirror.data import open_data
from gitmeta_mirror.jobs import derive, polls
from gitmeta_mirror.jobs.scheduler import watch
from gitmeta_mirror.jobs.watch import all_jobs
from gitmeta_mirror.store.misses import read_misses
from gitmeta_mirror.store.status import read_status
from gitmeta_mirror.sync import SyncOptions, sync
from gitmeta_service.app import create_app
from tests.support import repos
from tests.support.processes import wait_for
from tests.support.server import Server
from tests.support.syncing import NAME

AT = "/git/r.git/static/c/core/at/"
HOOK = "/api/v1/releases/r/channels/c/sync"
ADMIN = {"Authorization": "Bearer adm1n"}
UNKNOWN = "f" * 64


def publish(site, day):
    repos.write_repo(site.folder, repos.on_day(day, 5), timestamp=100 + day)
    return repos.read_repomd(site.folder).sha256


def settings(upstream):
    return (
        f'[server]\nadmin_token = "adm1n"\n'
        f'[channels."r/c"]\nbaseurl = "{upstream.url}"\ninterval = "1h"\ntimeout = "1h"\n'
    )


def polls_made(site):
    return site.take_log().count("repomd.xml")


def is_pending(reply):
    return reply.status_code == 404 and "Retry-After" in reply.headers


def last_reply(get, url, **options):
    """Ask as a client does, until the answer is final."""
    return wait_for(lambda: [r for r in [get(url, **options)] if not is_pending(r)])[0]


def wait_for_first_poll(data):
    wait_for(lambda: read_status(data.channel(NAME)).attempted, Exception)
    with data.channel(NAME).lock("sync"):
        pass


@contextlib.contextmanager
def watching(data):
    stop, reloads = threading.Event(), queue.SimpleQueue()
    jobs = all_jobs(data, None, SyncOptions(static=False, polling=True))
    threading.Thread(target=watch, args=(jobs, stop, reloads)).start()
    try:
        wait_for_first_poll(data)
        yield
    finally:
        stop.set()


@pytest.fixture
def data(server, upstream):
    publish(upstream, 0)
    server.configure(settings(upstream))
    return open_data(server.data)


@pytest.fixture
def client(data):
    return create_app(data).test_client()


@pytest.fixture
def scheduler(data, upstream):
    with watching(data):
        upstream.take_log()
        yield


@pytest.mark.usefixtures("scheduler")
class TestWithAScheduler:
    def test_a_miss_is_polled_for_and_counted(self, data, upstream, client):
        new = publish(upstream, 1)
        first = client.get(AT + new)
        assert (first.status_code, first.headers["Retry-After"]) == (404, "1")
        assert first.cache_control.no_store
        assert parse_pointer(last_reply(client.get, AT + new).data).repomd == new
        assert (polls_made(upstream), read_misses(data.channel(NAME))) == (1, (1, 0, 1))

    def test_what_upstream_lacks_ends_in_a_plain_404_and_the_next_poll_keeps_the_gap(
        self, data, upstream, client, monkeypatch
    ):
        monkeypatch.setattr(polls, "GAP_SECONDS", 1000)
        assert last_reply(client.get, AT + UNKNOWN).status_code == 404
        assert read_misses(data.channel(NAME)) == (1, 1, 1)
        new = publish(upstream, 1)
        assert 800 < int(client.get(AT + new).headers["Retry-After"]) <= 1000
        assert not polls.Polls(data, NAME).is_due()
        assert polls_made(upstream) == 1
        monkeypatch.setattr(polls, "GAP_SECONDS", 0.01)
        wait_for(lambda: data.channel(NAME).latest.repomd == new)

    def test_a_miss_during_a_poll_gets_a_poll_of_its_own(self, upstream, client, monkeypatch):
        entered, go_on = threading.Event(), threading.Event()
        upstream.on("asc", lambda h: (entered.set(), go_on.wait(), h.reply(404)))
        client.get(AT + UNKNOWN)
        assert entered.wait(60)
        new = publish(upstream, 1)
        assert is_pending(client.get(AT + new))
        monkeypatch.setattr(polls, "GAP_SECONDS", 0.5)
        go_on.set()
        assert last_reply(client.get, AT + new).status_code == 200

    def test_a_snapshot_is_not_offered_before_its_files(self, data, upstream, client, monkeypatch):
        seen, update = [], derive.update
        new = publish(upstream, 1)
        monkeypatch.setattr(
            derive, "update", lambda *args: (seen.append(client.get(AT + new)), update(*args))
        )
        sync(data, NAME, SyncOptions(static=False))
        assert list(map(is_pending, seen)) == [True]

    def test_slow_upkeep_holds_up_no_poll(self, upstream, client, monkeypatch):
        entered, go_on = threading.Event(), threading.Event()
        monkeypatch.setattr(derive, "maintain", lambda *_: (entered.set(), go_on.wait()))
        monkeypatch.setattr(polls, "GAP_SECONDS", 0.5)
        assert last_reply(client.get, AT + publish(upstream, 1)).status_code == 200
        assert entered.wait(60)
        assert last_reply(client.get, AT + publish(upstream, 2)).status_code == 200
        go_on.set()

    def test_only_a_sha256_asked_for_in_earnest_polls(self, data, client):
        replies = [client.get(AT + selector) for selector in ("prod", "f" * 40, "1999-01-01")]
        replies += [client.get(AT + UNKNOWN, headers={"Gitmeta-Poll": "0"})]
        replies += [client.get(f"/lookup/{UNKNOWN}")]
        assert [(r.status_code, is_pending(r)) for r in replies] == [(404, False)] * 5
        assert not polls.asked_for(data.folder / "polls")
        assert read_misses(data.channel(NAME)) == (0, 0, 0)

    def test_a_lookup_can_poll(self, upstream, client):
        url = f"/lookup/{publish(upstream, 1)}"
        assert last_reply(client.get, url, headers={"Gitmeta-Poll": "1"}).text == "r/c\n"

    def test_a_stranger_cannot_have_a_private_release_polled(self, server, upstream):
        server.configure(settings(upstream) + '[releases.r]\ntokens = "t"\n')
        client = create_app(open_data(server.data)).test_client()
        assert client.get(AT + UNKNOWN).status_code == 401
        assert not is_pending(client.get(f"/lookup/{UNKNOWN}", headers={"Gitmeta-Poll": "1"}))

    def test_clients_cannot_override_upstreams_retry_after(self, upstream, client):
        upstream.answer("repomd", 429, headers={"Retry-After": 600})
        assert last_reply(client.get, AT + UNKNOWN).status_code == 404
        wait_for(lambda: not is_pending(client.get(AT + "e" * 64)))
        assert client.post(HOOK, headers=ADMIN).status_code == 409
        assert polls_made(upstream) == 1

    @pytest.mark.parametrize("hook", [HOOK, "/api/v1/releases/r/sync"])
    def test_push_hook(self, data, upstream, client, hook):
        new = publish(upstream, 1)
        assert client.post(hook).status_code == 401
        assert client.post(hook.replace("/r/", "/x/"), headers=ADMIN).status_code == 404
        reply = client.post(hook, headers=ADMIN)
        assert (reply.status_code, reply.json) == (202, {"channels": ["c"]})
        wait_for(lambda: data.channel(NAME).latest.repomd == new)


def test_a_client_that_does_not_wait_is_a_miss_and_an_unknown_old_cache_is_none(
    data, server, upstream, tmp_path
):
    dnf = DnfRoot(tmp_path / "dnf")
    dnf.add_repo("r", baseurl=upstream.url, gitmeta=server.source())
    dnf.set_plugin(wait=0)
    dnf.run("makecache")
    publish(upstream, 1)
    sync(data, NAME)
    server.start("--workers=1")
    assert "fetched" in dnf.run("makecache", "--refresh", gitmeta=True).stdout
    assert read_misses(data.channel(NAME)) == (0, 0, 0)
    publish(upstream, 2)
    dnf.run("makecache", "--refresh")
    assert read_misses(data.channel(NAME)) == (1, 1, 1)


def test_a_miss_counts_once_and_is_recent_for_30_days(data, client, monkeypatch):
    sync(data, NAME)
    (data.channel(NAME).folder / "misses").write_bytes(struct.pack("<2Q", 5, 2))  # as released
    for repomd in (UNKNOWN, UNKNOWN, "e" * 64, data.channel(NAME).latest.repomd):
        client.get(AT + repomd)
    assert read_misses(data.channel(NAME)) == (7, 5, 2)
    assert "Misses in 30 days</dt><dd>2</dd>" in client.get("/channels/r/c").text
    later = time.time() + 31 * 86400
    monkeypatch.setattr(time, "time", lambda: later)
    assert read_misses(data.channel(NAME)) == (7, 5, 0)


def test_once_the_scheduler_has_gone_a_miss_is_final(data, client):
    with watching(data):
        pass
    wait_for(lambda: client.post(HOOK, headers=ADMIN).status_code == 409)
    reply = client.get(AT + UNKNOWN)
    assert (reply.status_code, is_pending(reply)) == (404, False)
    assert read_misses(data.channel(NAME)) == (1, 1, 1)


@pytest.fixture
def running(server, data):
    """`gitmeta serve` and `gitmeta sync --watch`, each a process of its own."""
    command = server.command("sync", "--watch")
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            server.start()
            wait_for_first_poll(data)
            yield process
        finally:
            process.terminate()
    assert process.returncode == 0


def test_500_clients_cause_one_poll_and_hold_up_nothing(server, upstream, running):
    new, go_on = publish(upstream, 1), threading.Event()
    upstream.take_log()
    upstream.on("primary", lambda handler: (go_on.wait(), handler.serve()))
    with ThreadPoolExecutor(500) as clients:
        replies = clients.map(requests.get, [server.url + AT + new] * 500)
        assert requests.get(f"{server.url}/healthz").status_code == 200
        assert all(map(is_pending, replies))  # all answered while the poll still hangs
    go_on.set()
    assert last_reply(requests.get, server.url + AT + new).status_code == 200
    assert polls_made(upstream) == 1


def test_a_replica_passes_a_miss_on_and_sighup_reloads(server, upstream, running, tmp_path):
    replica = Server(tmp_path / "replica")
    replica.configure(f'[server]\nprimary = "{server.url}"\nprimary_interval = "1h"\n')
    client = create_app(open_data(replica.data)).test_client()
    with watching(open_data(replica.data)):
        new = publish(upstream, 1)
        assert parse_pointer(last_reply(client.get, AT + new).data).repomd == new

    def reload(text, expected):
        server.configure(text)
        running.send_signal(signal.SIGHUP)
        assert any(expected in line for line in running.stdout)

    reload("[server\n", "the earlier settings stay in force")
    reload(settings(upstream).replace("r/c", "r/d"), "r/d: snapshot")
    wait_for(lambda: requests.post(server.url + HOOK, headers=ADMIN).status_code == 409)

"""The server as it is shipped: deploy/entrypoint.py, with real nginx on deploy/nginx.conf."""

import contextlib
import http.client
import os
import re
import signal
import socket
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from gitmeta_bench.dnfroot import DnfRoot
from gitmeta_bench.link import Link
from gitmeta_format.names import parse_channel
from gitmeta_mirror.data import open_data
from gitmeta_mirror.sync import SyncOptions, sync
from tests.dnf.conftest import World
from tests.support.processes import descendants, wait_for
from tests.support.repos import on_day, read_repo, write_repo
from tests.support.server import Server, run
from tests.support.web import free_port

DEPLOY = Path(__file__).resolve().parents[2] / "deploy"
ENTRYPOINT = sys.executable, DEPLOY / "entrypoint.py"
ENV = os.environ | {"PATH": f"{os.environ['PATH']}:/usr/sbin"}
VIEW = "/git/r.git/static/c/core"
TOKEN = {"Authorization": "Bearer s3cret"}


class Stack(Server):
    def __init__(self, folder):
        super().__init__(folder / "data $with; 'odd\" name")
        self.log = folder / "log"
        self.address = self.url.removeprefix("http://")

    def launch(self, *options):
        command = *ENTRYPOINT, f"--data={self.data}", f"--listen={self.address}", "--workers=1"
        with self.log.open("a") as log:
            self._process = subprocess.Popen([*command, *options], stdout=log, stderr=log, env=ENV)
        return self._process

    def start(self, *options):
        process = self.launch(*options)
        wait_for(lambda: process.poll() is not None or self.get("/healthz"), ConnectionError)
        assert process.poll() is None, self.log.read_text()
        return self

    def pids(self, word=""):
        return [pid for pid, line in descendants(self._process.pid).items() if word in line]

    def wait(self):
        return self._process.wait(60)

    def get(self, path, headers=None, body=None):
        """The path is sent as it is."""
        with contextlib.closing(http.client.HTTPConnection(self.address, timeout=30)) as peer:
            peer.request("POST" if body else "GET", path, body, headers or {})
            reply = peer.getresponse()
            reply.body = reply.read()
            return reply

    @contextlib.contextmanager
    def gunicorn_stopped(self):
        pids = self.pids(" serve ")
        assert len(pids) == 2
        for pid in pids:
            os.kill(pid, signal.SIGSTOP)
        try:
            yield
        finally:
            for pid in pids:
                os.kill(pid, signal.SIGCONT)

    def add(self, name, *days):
        for day in days:
            folder = self.log.with_name("upstream")
            write_repo(folder, on_day(day), timestamp=day)
            sync(open_data(self.data), parse_channel(name), SyncOptions(str(folder)))

    def pack(self, release="r"):
        name = next(self.data.glob(f"releases/{release}/static/c/core/packs/base-*")).name
        return f"/git/{release}.git/static/c/core/packs/{name}"


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    stack = Stack(tmp_path_factory.mktemp("nginx"))
    stack.configure('[releases.entitled]\ntokens = "s3cret"\n')
    stack.add("r/c", 1, 2)
    stack.add("entitled/c", 2)
    stack.start().get(f"{VIEW}/head")
    yield stack
    stack.stop()


@pytest.fixture
def stack(tmp_path):
    stack = Stack(tmp_path)
    yield stack
    stack.stop()


def test_dnf_upgrades_through_nginx_alone(shared, upstream, repodata, tmp_path):
    world = World(shared, upstream, DnfRoot(tmp_path / "dnf"), repodata)
    world.publish(1)
    world.add_repo()
    world.run("install", "hello")
    assert (world.installed(), world.metadata_requests()) == ("1", [])
    world.publish(2)
    with shared.gunicorn_stopped():
        result = world.run("upgrade", "--refresh")
    assert world.installed() == "2"
    assert "gitmeta" not in result.stderr
    assert world.mirror.take_log() == ["repomd.xml", "hello-2-1.noarch.rpm"]


def test_stock_git_clones(shared, tmp_path):
    run("git", "clone", f"{shared.url}/git/r.git", tmp_path / "clone")
    assert run("git", "-C", tmp_path / "clone", "rev-list", "--count", "HEAD").stdout == "2\n"


def test_pointers_are_never_cached_and_packs_for_ever(shared):
    snapshot = open_data(shared.data).channel(parse_channel("r/c")).latest
    with shared.gunicorn_stopped():
        for path in ("head", f"at/{snapshot.id}"):
            reply = shared.get(f"{VIEW}/{path}", {"If-Modified-Since": "Fri, 01 Jan 2100 00:00:00"})
            assert b"sequence 2\n" in reply.body
            assert reply.headers["Cache-Control"] == "no-cache"
            assert not (reply.headers["ETag"] or reply.headers["Last-Modified"])
        pack = shared.get(shared.pack())
        assert pack.headers["Cache-Control"] == "max-age=31536000, immutable"
        rest = shared.get(shared.pack(), {"Range": "bytes=100-"})
        assert (rest.status, rest.body) == (206, pack.body[100:])
        missing = shared.get(f"{VIEW}/packs/0000000000000000.f1.xz")
        assert (missing.status, missing.headers["Cache-Control"]) == (404, "no-cache")


def test_a_no_op_fits_in_700_bytes(shared, tmp_path):
    client = Path(sys.executable).with_name("gitmeta-client")
    run(client, "pull", shared.source(), tmp_path)
    with Link(int(shared.address.split(":")[1])) as link:
        run(client, "pull", shared.source(root=link.url), tmp_path)
        assert 0 < link.take().total <= 700


def test_a_pointer_without_a_file_comes_from_the_service(shared):
    assert b"sequence 2\n" in shared.get(f"{VIEW}/at/2099-01-01").body
    assert shared.get(f"{VIEW}/at/no-such-tag").status == 404


def test_a_private_release_needs_its_token_on_static_files_too(shared):
    for path in ("/git/entitled.git/static/c/core/head", shared.pack("entitled")):
        allowed = shared.get(path, TOKEN)
        assert allowed.status == 200 and "private" in allowed.headers["Cache-Control"]
        assert shared.get(path).status == 401
        assert shared.get(f"/prefix{path}").status == 404


def test_nothing_else_in_the_data_folder_is_served(shared):
    (shared.data / "releases/r/static/c/core/packs/.tmp-0").write_text("draft")
    for path in (
        "/gitmeta.toml",
        "/data/gitmeta.toml",
        "/nginx.conf",
        "/r/public",
        "/r/r.git/config",
        "/git/r.git/config",
        "/git/r.git/static/",
        f"{VIEW}/packs/",
        f"{VIEW}/packs/.tmp-0",
        f"{VIEW}/at/..%2f..%2f..%2f..%2f..%2f..%2fgitmeta.toml",
        "/git/r.git/static/../../entitled/static/c/core/head",
    ):
        assert shared.get(path).status in (400, 404), path


def test_a_request_that_is_too_large_does_not_reach_the_service(shared):
    too_large = {"Content-Length": str(1024 * 1024 + 1)}
    with shared.gunicorn_stopped():
        reply = shared.get("/git/r.git/git-upload-pack", too_large, b"0000")
    assert reply.status == 413 and b"too large" in reply.body


def test_the_headers_of_a_tls_proxy_shape_the_addresses_in_replies(shared, upstream):
    write_repo(upstream.folder, on_day(1))
    sync(open_data(shared.data), parse_channel("listed/c"), SyncOptions(upstream.url))
    headers = {"Host": "git.example:8443", "X-Forwarded-Proto": "https", "X-Forwarded-Prefix": "/p"}
    reply = shared.get("/mirrorlist/listed/c", headers)
    assert b"https://git.example:8443/p/git/listed.git#c" in reply.body


def test_the_log_holds_no_query_and_no_login(shared):
    shared.get("/logged?token=s3cret", {"Authorization": "Basic dXNlcm5hbWU6czNjcmV0"})
    wait_for(lambda: '127.0.0.1 "GET /logged" 404' in shared.log.read_text())
    assert not any(word in shared.log.read_text() for word in ("s3cret", "username"))


def test_a_prefix_and_the_rate_limit_behind_a_proxy(stack):
    stack.configure('[server]\nurl = "https://git.example/rpm/meta"\n')
    stack.add("r/c", 1)
    stack.start("--rate=1")
    for prefix in ("/rpm/meta", ""):
        assert stack.get(f"{prefix}{VIEW}/at/latest").status == 200
        head = stack.get(f"{prefix}{VIEW}/head").body
        with stack.gunicorn_stopped():
            assert stack.get(f"{prefix}{VIEW}/head").body == head

    # What a client puts before the address that the proxy adds is not believed.
    busy = ({"X-Forwarded-For": f"198.51.100.{n % 200}, 192.0.2.1"} for n in range(2000))
    replies = (stack.get("/healthz", headers) for headers in busy)
    served, refusal = next((n, reply) for n, reply in enumerate(replies) if reply.status != 200)
    assert served >= 1000
    assert (refusal.status, refusal.headers["Retry-After"]) == (429, "5")
    assert stack.get(f"{VIEW}/head", {"X-Forwarded-For": "192.0.2.1"}).status == 200
    assert stack.get("/healthz", {"X-Forwarded-For": "192.0.2.2"}).status == 200

    pids = stack.pids()
    stack._process.terminate()
    assert stack.wait() == 0
    assert not any(Path(f"/proc/{pid}").exists() for pid in pids)


def test_a_newly_private_release_is_never_served_and_a_death_stops_all(stack):
    stack.add("r/c", 1)
    (stack.data / "releases/r/public").touch()
    upstream = stack.log.with_name("upstream")
    stack.configure(f'releases.r.tokens = "s3cret"\nchannels."r/c".baseurl = "{upstream}"\n')
    stack.launch()
    assert wait_for(lambda: stack.get(stack.pack()), ConnectionError).status == 401

    scheduler, *_ = wait_for(lambda: stack.pids("--watch"))
    pids = stack.pids()
    os.kill(scheduler, signal.SIGKILL)
    assert stack.wait() == 1
    assert "error: the scheduler was killed by signal 9" in stack.log.read_text()
    assert not any(Path(f"/proc/{pid}").exists() for pid in pids)


def test_sighup_makes_a_release_private_and_starts_syncing_new_channels(stack):
    stack.add("r/c", 1)
    stack.start().get(f"{VIEW}/head")
    pack, nginx = stack.pack(), stack.pids("nginx: master")
    upstream = stack.log.with_name("upstream")
    stack.configure(
        f'server.request_bytes = 10\nreleases.r.tokens = "s3cret"\n'
        f'channels."s/c".baseurl = "{upstream}"\n'
    )
    stack.signal(signal.SIGHUP)
    wait_for(lambda: stack.get(pack).status == 401, ConnectionError)
    wait_for(lambda: "s/c: snapshot" in stack.log.read_text())
    (stack.data / "releases/r/public").touch()  # as a worker with the old settings would
    assert (stack.get(pack).status, stack.get(pack, TOKEN).status) == (401, 200)
    assert stack.get("/git/s.git/git-upload-pack", body=b"0000" * 3).status == 413

    (stack.data / "gitmeta.toml").unlink()
    stack.signal(signal.SIGHUP)
    wait_for(lambda: "the settings stay as they were" in stack.log.read_text())
    assert (stack.get(pack).status, stack.pids("nginx: master")) == (401, nginx)


def test_a_client_goes_on_by_deltas_from_its_old_url_after_renames(shared, tmp_path):
    pull = (
        Path(sys.executable).with_name("gitmeta-client"),
        "pull",
        shared.source("old/a"),
        tmp_path,
    )
    shared.add("old/a", 1)
    run(*pull)
    shared.run("rename", "old/a", "old/b")
    shared.run("rename", "old", "new")
    shared.add("new/b", 2)
    shared.get("/git/new.git/static/b/core/head")
    with shared.gunicorn_stopped():
        run(*pull)
    assert read_repo(tmp_path) == on_day(2)
    wait_for(lambda: re.search(r'/old.git/static/a/\S*\.f1\.xz" 200', shared.log.read_text()))


def test_a_setting_cannot_add_to_the_configuration(stack):
    env = ENV | {"GITMETA_LISTEN": "127.0.0.1:1; root /"}
    result = run(*ENTRYPOINT, f"--data={stack.data}", env=env, check=False)
    assert result.returncode == 2 and "expected an IP address and a port" in result.stderr


@pytest.fixture
def before(make_site, tmp_path):
    """A stand-in for gunicorn and a client, with nginx between as nginx.conf's comment says."""
    service, port = make_site(), free_port()
    (tmp_path / "nginx.conf").symlink_to(DEPLOY / "nginx.conf")
    (tmp_path / "server.conf").write_text(f"listen 127.0.0.1:{port};")
    (tmp_path / "http.conf").write_text(
        f"upstream gitmeta {{ server {service.url.removeprefix('http://')}; }}"
        "limit_req_zone $binary_remote_addr zone=service:10m rate=1r/s;"
    )
    user = ["-g", "user root;"] if os.geteuid() == 0 else []
    command = ["nginx", "-p", tmp_path, "-c", "nginx.conf", *user]
    with subprocess.Popen(command, env=ENV, stdout=subprocess.DEVNULL) as nginx:
        try:
            wait_for(lambda: not socket.create_connection(("127.0.0.1", port)).close(), OSError)
            with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port, 30)) as peer:
                yield service, peer
        finally:
            nginx.terminate()


def test_nginx_passes_on_a_streamed_reply_as_it_comes(before):
    (service, peer), received = before, threading.Event()

    def two_parts(handler):
        handler.wfile.write(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n3\r\none\r\n")
        received.wait(60)
        handler.wfile.write(b"3\r\ntwo\r\n0\r\n\r\n")

    service.on("git-upload-pack", two_parts)
    peer.request("POST", "/git/r.git/git-upload-pack", b"0000")
    reply = peer.getresponse()
    assert reply.read(3) == b"one"
    received.set()
    assert reply.read() == b"two"


def test_a_fleet_that_waits_for_a_snapshot_is_not_rate_limited(before):
    service, peer = before
    service.answer("/at/", 404, headers={"Retry-After": "1", "Cache-Control": "no-store"})
    for _ in range(1500):
        peer.request("GET", f"{VIEW}/at/{'a' * 64}")
        with peer.getresponse() as reply:
            reply.read()
        assert (reply.status, reply.headers["Retry-After"]) == (404, "1")
    assert (len(service.log), reply.headers["Cache-Control"]) == (1500, "no-store")

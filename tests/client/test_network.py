"""dnf's network settings hold for gitmeta's requests, and a run's requests share connections."""

import contextlib
import os
import select
import ssl
import sys
import threading
import time

import pytest

from gitmeta_client.keys import Keys
from gitmeta_client.network import Network
from gitmeta_client.pull import pull
from gitmeta_client.transport import countme, curl
from gitmeta_client.transport.web import Overloaded, Web
from gitmeta_client.trust import Need
from gitmeta_format.errors import BadData, DownloadError, Missing, Unreachable, UsageError
from gitmeta_format.limits import Limits
from tests.support import web
from tests.support.keys import Certificate
from tests.support.proxies import Tunnel
from tests.support.repos import gzip_bytes, metalink


@pytest.fixture(params=["curl", "plain"])
def network(request, monkeypatch):
    """The default settings, on a machine with libcurl and on one without."""
    if request.param == "plain":
        monkeypatch.setattr(curl, "library", lambda: None)
    return Network()


class Clock:
    def __init__(self):
        self.now, self.pauses = 1000, []

    def monotonic(self):
        return self.now

    def sleep(self, seconds):
        self.now += seconds
        self.pauses.append(seconds)


@pytest.fixture
def clock(monkeypatch):
    clock = Clock()
    monkeypatch.setattr("gitmeta_client.transport.web.time", clock)
    return clock


@pytest.fixture
def tunnel():
    with contextlib.closing(Tunnel()) as tunnel:
        yield tunnel


@pytest.fixture
def secure(make_site, certificate):
    """An HTTPS site that wants a client certificate, and the settings that it needs."""
    site = make_site(tls=certificate.server_context())
    site.answer("/file$", 200, b"text")
    return site, Network("", certificate.cert, certificate.cert, certificate.key)


def test_a_clone_by_git_and_by_packs(history, client, network, tmp_path):
    assert (
        client.pull(history.server.source(), transport="git", network=network).fetched_bytes > 9000
    )
    client.pull(f"{history.server.source()}@{history.ids[-2]}", network=network)
    assert client.files == history.files(-2)


def test_errors_and_limits(upstream, network):
    upstream.answer("large", 200, bytes(2000), {"Content-Length": None})
    upstream.answer("short", 200, b"x", {"Content-Length": 9})
    requests = Web(network._replace(user_agent="libdnf (Test)"), Limits(repomd_bytes=1000))
    for name, error in [("absent", Missing), ("large", BadData), ("short", Unreachable)]:
        with pytest.raises(error, match=name):
            requests.read(f"{upstream.url}/{name}")
    assert {request.headers["User-Agent"] for request in upstream.log} == {"libdnf (Test)"}


def test_slow_redirects_share_one_timeout(upstream, network, clock):
    def dawdle(handler):
        clock.now += 6
        handler.reply(302, headers={"Location": "/again"})

    upstream.on("", dawdle)
    with pytest.raises(DownloadError, match="timed out"):
        Web(network).read(upstream.url)
    assert len(upstream.log) == 2


@pytest.mark.parametrize(
    ("status", "retry_after", "pauses"),
    [
        (429, "2", [0, 2, 2]),
        (429, None, [0, 1, 1]),
        (429, "60", [0]),
        (429, "Fri, 01 Jan 2100 00:00:00 GMT", [0]),
        (503, "3", [0, 3, 0]),
        (503, None, [0, 0, 0]),
    ],
)
def test_a_server_gets_the_pause_that_it_asks_for(upstream, clock, status, retry_after, pauses):
    upstream.answer("", status, headers={"Retry-After": retry_after})
    requests = Web(Network())
    for name in ("a", "a", "b"):
        with pytest.raises(Overloaded, match=f"HTTP {status}"):
            requests.read(f"{upstream.url}/{name}")
    assert (clock.pauses, len(upstream.log)) == (pauses, len(pauses))


@pytest.mark.parametrize("busy", ["upstream", "mirror"])
def test_a_pull_does_not_hammer_a_busy_server(host, mirror, upstream, upstream_on, busy):
    repo = host.repo(upstream_on(3), gitmeta=mirror.source)
    site = {"upstream": upstream, "mirror": mirror}[busy]
    site.answer("", 429, headers={"Retry-After": 30})
    assert host.run(repo).stale
    assert len(site.log) == 1


def test_the_proxy_variables_are_read_as_dnf_reads_them(upstream, monkeypatch):
    upstream.answer("", 200, b"text")
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HTTP_PROXY", web.dead_url())
    assert Web(Network()).read(upstream.url) == b"text"
    monkeypatch.setenv("http_proxy", web.dead_url())
    with pytest.raises(Unreachable, match="Connection refused"):
        Web(Network()).read(upstream.url)
    monkeypatch.setenv("no_proxy", "127.0.0.0/8")
    assert Web(Network()).read(upstream.url) == b"text"


@pytest.mark.skipif(sys.version_info < (3, 8), reason="the test's server needs a newer ssl module")
def test_a_client_certificate_may_be_asked_for_after_the_handshake(make_site, certificate):
    def ask_late(handler):
        handler.connection.verify_client_post_handshake()
        handler.wfile.write(b"HTTP/1.0 ")
        handler.connection.setblocking(False)
        while not has_certificate(handler.connection):
            select.select([handler.connection], [], [])
            with contextlib.suppress(ssl.SSLWantReadError):
                if not handler.connection.recv(1):  # which takes in the certificate
                    return
        handler.wfile.write(b"200 OK\r\nContent-Length: 4\r\n\r\ntext")

    def has_certificate(connection):
        with contextlib.suppress(ValueError):  # the second handshake is under way
            return connection.getpeercert()

    tls = certificate.server_context()
    tls.post_handshake_auth = True
    site = make_site(tls=tls)
    site.on("", ask_late)
    network = Network("", certificate.cert, certificate.cert, certificate.key)
    assert Web(network).read(site.url) == b"text"


@pytest.mark.parametrize("scheme", ["socks5://", "http://p:q@"])
def test_https_goes_through_a_proxy(secure, tunnel, scheme):
    site, network = secure
    network = network._replace(proxy=scheme + tunnel.address, proxy_auth_method="basic")
    assert Web(network).read(f"{site.url}/file") == b"text"
    assert tunnel.ports == [int(site.url.rpartition(":")[2])]
    assert (b"Proxy-Authorization: Basic cDpx\r\n" in tunnel.headers) == ("@" in scheme)
    assert site.log[0].headers["Proxy-Authorization"] is None


def test_a_proxy_that_refuses_basic_gets_the_login_that_it_asks_for(upstream):
    def demand_digest(handler):
        if (handler.headers["Proxy-Authorization"] or "").startswith('Digest username="p"'):
            return handler.reply(200, b"text")
        return handler.reply(407, b"", {"Proxy-Authenticate": 'Digest realm="r", nonce="n"'})

    upstream.on("", demand_digest)
    assert Web(Network(upstream.url.replace("://", "://p:q@"))).read(web.dead_url()) == b"text"


def test_a_dead_key_host_does_not_mark_the_server_down(host, history, mirror, upstream_on):
    down, keys = {}, Keys((f"{web.dead_url()}/key.asc",), assume_yes=True)
    repo = host.repo(upstream_on(-1), gitmeta=mirror.source, keys=keys)
    with pytest.raises(DownloadError, match=r"key\.asc"):
        pull(host.session().request(repo), down)
    assert down == {}


def test_an_https_proxy_has_its_own_certificates(secure):
    proxy, tls = secure
    network = Network(proxy.url)
    with pytest.raises(Unreachable):
        Web(network).read(f"{web.dead_url()}/file")
    network = network._replace(
        proxy_sslcacert=tls.sslcacert,
        proxy_sslclientcert=tls.sslclientcert,
        proxy_sslclientkey=tls.sslclientkey,
    )
    assert Web(network).read(f"{web.dead_url()}/file") == b"text"


def test_ip_resolve_holds(upstream):
    upstream.answer("", 200, b"text")
    url = upstream.url.replace("127.0.0.1", "localhost")
    assert Web(Network(ip_resolve="ipv4")).read(url) == b"text"
    with pytest.raises(Unreachable):
        Web(Network(ip_resolve="ipv6")).read(url)


def test_a_private_ca_and_a_client_certificate_work(secure, network):
    site, tls = secure
    assert Web(tls).read(f"{site.url}/file") == b"text"
    with pytest.raises(Unreachable, match=r"(?i)certificate"):
        Web(tls._replace(sslcacert="")).read(f"{site.url}/file")


def test_a_certificate_that_cannot_be_read_is_named(secure):
    with pytest.raises(UsageError, match=r"cannot use a certificate: .*/no/such\.pem"):
        Web(Network(sslcacert="/no/such.pem")).read(secure[0].url)


def test_the_server_is_checked_against_the_systems_cas_too(
    host, history, make_site, upstream_on, secure, tmp_path, monkeypatch, network
):
    public = Certificate(tmp_path)
    monkeypatch.setenv("SSL_CERT_FILE", public.cert)
    server = make_site(history.site, public.server_context(demands_client=False))
    mirrors = network._replace(sslcacert=secure[1].sslcacert, sslverifystatus=bool(curl.library()))
    repo = host.repo(
        upstream_on(3), network=mirrors, gitmeta=history.server.source(root=server.url)
    )
    assert host.run(repo).verified


def test_one_repositorys_tls_failure_is_its_own(host, history, make_site, upstream_on, secure):
    good = secure[1]
    source = history.server.source(root=secure[0].url)
    (secure[0].folder / "git").symlink_to(history.site / "git")
    session, url = host.session(), upstream_on(3)
    networks = [Network(), good._replace(sslclientcert=""), good]
    repos = [host.repo(url, id=f"r{n}", network=x, gitmeta=source) for n, x in enumerate(networks)]
    verdicts = session.prepare_all([(repo, Need.NOW) for repo in repos])
    assert [verdict.verified for verdict in verdicts] == [False, False, True]
    settings = {
        name: getattr(good, name) for name in ("sslcacert", "sslclientcert", "sslclientkey")
    }
    assert host.run(repos[0], **settings).verified


def test_gitmeta_conf_has_its_own_proxy(host, history, make_site, upstream_on):
    proxy, dead = make_site(history.site), web.dead_url()
    repo = host.repo(upstream_on(3), gitmeta=history.server.source(root=dead))
    assert host.run(repo, proxy=proxy.url).verified
    assert "repomd.xml" not in proxy.take_log()
    direct = host.repo(
        dead, network=Network(dead), gitmeta=history.server.source(), gitmeta_trust="1"
    )
    assert host.run(direct, proxy="_none_").verified


def test_repositories_are_asked_side_by_side(host, history, upstream, upstream_on, mirror):
    repos = [host.repo(upstream_on(3), id=f"r{n}", gitmeta=mirror.source) for n in range(10)]
    for repo in repos:
        host.download(repo, history.days[3])
    all_ten = threading.Barrier(10, timeout=60)
    upstream.on("repomd.xml", lambda handler: (all_ten.wait(), handler.serve()))
    verdicts = host.session().prepare_all([(repo, Need.NOW) for repo in repos])
    assert [verdict.ready for verdict in verdicts] == [True] * 10


@pytest.mark.parametrize("hangs_up", [False, True])
def test_a_connection_is_used_again_or_replaced(history, client, mirror, monkeypatch, hangs_up):
    def serve(handler):
        peers.add(handler.client_address)
        handler.serve()
        handler.close_connection = hangs_up

    peers = set()
    monkeypatch.setattr(web.Handler, "protocol_version", "HTTP/1.1")
    mirror.on("", serve)
    client.pull(mirror.source)
    assert client.files == history.files(-1)
    assert len(peers) == (len(mirror.log) if hangs_up else 1) and len(mirror.log) > 3


def test_a_metalink_comes_compressed_and_only_when_it_has_changed(host, history, mirror, upstream):
    def serve(handler):
        etag = f'"{day}"'
        text = metalink([upstream.url], history.repomd(day))
        statuses.append(304 if handler.headers["If-None-Match"] == etag else 200)
        assert handler.headers["Accept-Encoding"] == "gzip"
        body = gzip_bytes(text) if statuses[-1] == 200 else b""
        handler.reply(statuses[-1], body, {"ETag": etag, "Content-Encoding": "gzip"})

    statuses = []
    upstream.on("metalink", serve)
    repo = host.repo(metalink=f"{upstream.url}/metalink", gitmeta=mirror.source)
    for day in (3, 3, 4):
        assert host.run(repo).verified
        assert host.holds(repo, history.files(day))
    (repo.cache / "metalink.xml").unlink()
    host.run(repo)
    assert statuses == [200, 304, 200, 200]
    assert (repo.cache / "metalink.xml").read_bytes().startswith(b"<metalink")


def test_countme_is_sent_once_a_week_with_the_machines_age(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "getuid", lambda: 0)
    flags = []
    for week in (0, 1, 2, 5, 25):
        monkeypatch.setattr(time, "time", lambda week=week: 1_700_000_000 + week * 7 * 86400)
        urls = [countme.counted("http://host/list?a=b", tmp_path / "countme") for _ in range(6)]
        flags += [url.partition("&")[2] for url in urls if "countme" in url]
    assert flags == [f"countme={age}" for age in (1, 1, 2, 3, 4)]
    assert (tmp_path / "countme").read_text() == "0 1699833600 1714953600 -1"

"""Upstreams as dnf knows them, and their faults."""

import base64
import itertools
import resource
import threading
import time

import pytest

from gitmeta_format.errors import BadData, DownloadError, GitmetaError
from gitmeta_format.limits import MIB
from gitmeta_mirror.data import Data
from gitmeta_mirror.fetch.download import Throttled
from gitmeta_mirror.jobs.scheduler import backoff, watch
from gitmeta_mirror.jobs.watch import channel_job
from gitmeta_mirror.settings import validate_settings
from gitmeta_mirror.store.status import read_status
from gitmeta_mirror.sync import SyncOptions
from tests.support import repos
from tests.support.processes import wait_for
from tests.support.repos import file_of, gzip_bytes, metalink, write_repo
from tests.support.syncing import NAME, exported, sync_from, sync_with
from tests.support.tags import all_refs
from tests.support.web import dead_url

OLD, NEW = repos.on_day(0, 20), repos.on_day(1, 20)


@pytest.fixture
def upstream(upstream):
    write_repo(upstream.folder, NEW, timestamp=20)
    return upstream


@pytest.fixture
def lagging(make_site):
    site = make_site()
    write_repo(site.folder, OLD, timestamp=10)
    return site


def repomd(site):
    return (site.folder / "repodata/repomd.xml").read_bytes()


class TestReaching:
    def test_baseurls_fail_over_file_by_file(self, data, upstream, make_site):
        second = make_site(upstream.folder)
        upstream.answer("filelists", 200, b"damaged")
        sync_with(data, baseurl=[dead_url(), upstream.url, second.url])
        assert exported(data) == NEW
        assert [name[17:] for name in second.take_log()] == ["filelists.xml.gz"]

    def test_mirrorlist(self, data, upstream):
        upstream.answer("^/list", 200, f"# mirrors\n{dead_url()}\n{upstream.url}\n".encode())
        sync_with(data, mirrorlist=f"{upstream.url}/list")
        assert exported(data) == NEW

    def test_metalink_prefers_the_current_repomd(self, data, upstream, lagging):
        listed = metalink([lagging.url, upstream.url], repomd(upstream), repomd(lagging))
        upstream.answer("^/metalink", 200, listed)
        sync_with(data, metalink=f"{upstream.url}/metalink")
        assert exported(data) == NEW

    def test_metalink_hash_is_checked(self, data, upstream, lagging):
        upstream.answer("^/metalink", 200, metalink([lagging.url], repomd(upstream)))
        with pytest.raises(BadData, match="not in the metalink"):
            sync_with(data, mirrorlist=f"{upstream.url}/metalink")

    def test_proxy(self, data, upstream):
        sync_with(data, baseurl=dead_url(), proxy=upstream.url.replace("//", "//p:q@"))
        assert {request.headers["Proxy-Authorization"] for request in upstream.log} == {
            "Basic cDpx"
        }
        assert exported(data) == NEW

    def test_client_certificate_and_private_ca(self, data, upstream, make_site, certificate):
        url = make_site(upstream.folder, certificate.server_context()).url
        mine = {"sslclientcert": certificate.cert, "sslclientkey": certificate.key}
        with pytest.raises(DownloadError, match="CERTIFICATE_VERIFY_FAILED"):
            sync_with(data, baseurl=url, **mine)
        with pytest.raises(DownloadError):
            sync_with(data, baseurl=url, sslcacert=certificate.cert)
        assert sync_with(data, baseurl=url, sslcacert=certificate.cert, **mine).state == "new"

    def test_login_and_token_go_with_every_request_but_not_to_another_host(
        self, data, upstream, make_site
    ):
        cdn = make_site(upstream.folder)
        upstream.on(
            "primary", lambda h: h.reply(302, headers={"Location": cdn.url + h.path.split("?")[0]})
        )
        upstream.on(
            "^/old/", lambda h: h.reply(301, headers={"Location": h.path[4:].split("?")[0]})
        )
        sync_with(
            data, baseurl=f"{upstream.url}/old?token=s3cret", username="me", password="s3crét"
        )
        basic = "Basic " + base64.b64encode("me:s3crét".encode()).decode()
        assert all(r.target.endswith("?token=s3cret") for r in upstream.log)
        assert {r.headers["Authorization"] for r in upstream.log} == {basic}
        assert [(r.headers["Authorization"], "?" in r.target) for r in cdn.log] == [(None, False)]

    def test_secrets_reach_no_message_and_no_file(self, server, upstream):
        for root in (upstream.url, f"{upstream.url}/absent", dead_url(), "http://[bad"):
            url = root.replace("//", "//me:s3cret@") + "?token=s3cret"
            result = server.run("sync", "r/c", "--from", url, check=False)
            assert result.returncode == (root != upstream.url)
            assert "s3cret" not in result.stdout + result.stderr
            assert not any(
                b"s3cret" in p.read_bytes() for p in server.data.rglob("*") if p.is_file()
            )

    def test_signature_is_checked_when_a_key_is_given(self, data, upstream, key, other_key):
        with pytest.raises(BadData, match="has no signature"):
            sync_with(data, baseurl=upstream.url, gpgkey=str(key.public))
        other_key.sign(upstream.folder)
        with pytest.raises(BadData, match="another key"):
            sync_with(data, baseurl=upstream.url, gpgkey=str(key.public))
        key.sign(upstream.folder)
        assert sync_with(data, baseurl=upstream.url, gpgkey=str(key.public)).state == "new"


class TestHandled:
    @pytest.mark.parametrize("encode", [bytes, gzip_bytes], ids=["in name only", "really"])
    def test_gz_with_content_encoding(self, data, upstream, encode):
        headers = {"Content-Encoding": "gzip"}
        upstream.on(r"\.gz$", lambda h: h.reply(200, encode(h.file.read_bytes()), headers))
        sync_from(data, upstream.url)
        assert exported(data) == NEW

    @pytest.mark.parametrize(("status", "body"), [(403, b""), (200, b"<html>Welcome</html>")])
    def test_absent_signature(self, data, upstream, status, body):
        upstream.answer(r"\.asc$", status, body)
        snapshot = sync_from(data, upstream.url).snapshot
        assert data.channel(NAME).tree(snapshot).signature is None

    def test_publishing_in_the_middle_of_a_sync(self, data, lagging):
        def publish(handler):
            lagging.faults.clear()
            write_repo(lagging.folder, NEW, timestamp=20)
            handler.reply(404)

        lagging.on("filelists", publish)
        assert sync_from(data, lagging.url).snapshot.sequence == 1
        assert exported(data) == NEW

    def test_publishing_without_end(self, data, upstream):
        days = itertools.count(2)

        def publish(handler):
            day = next(days)
            write_repo(upstream.folder, repos.on_day(day, 20), timestamp=100 + day)
            handler.reply(404)

        upstream.on("filelists", publish)
        with pytest.raises(DownloadError, match="during each of 3 attempts"):
            sync_from(data, upstream.url)

    def test_a_lagging_mirror_is_no_snapshot_and_a_rollback_needs_the_flag(
        self, data, upstream, lagging
    ):
        sync_from(data, upstream.url)
        checked = read_status(data.channel(NAME)).checked
        assert sync_from(data, lagging.url).state == "behind"
        assert read_status(data.channel(NAME)).checked == checked
        assert sync_with(data, baseurl=[lagging.url, upstream.url]).state == "unchanged"
        assert sync_from(data, lagging.url, allow_rollback=True).snapshot.sequence == 2
        assert exported(data) == OLD

    def test_mirrors_that_differ_within_one_second_do_not_alternate(self, data, upstream, lagging):
        write_repo(lagging.folder, OLD, timestamp=20)
        states = [sync_from(data, site.url).state for site in (lagging, upstream, lagging)]
        assert states == ["new", "new", "behind"]

    def test_an_xml_base_in_repomd_is_not_followed(self, data, upstream, lagging):
        based = f'<location xml:base="{lagging.url}"'.encode()
        write_repo(upstream.folder, NEW, edit=lambda raw: raw.replace(b"<location", based))
        sync_from(data, upstream.url)
        assert (exported(data), lagging.log) == (NEW, [])

    def test_zstd_with_a_long_window(self, data, tmp_path, monkeypatch):
        monkeypatch.setitem(repos.COMPRESS, ".zst", lambda plain: repos.zstd(plain, "--long=31"))
        sync_from(data, write_repo(tmp_path, NEW, suffix=".zst"))
        assert exported(data) == NEW

    def test_an_absent_file_that_dnf_does_not_need_is_added_when_it_comes(self, data, upstream):
        upstream.answer("other", 404)
        assert sync_from(data, upstream.url).warnings == (
            "upstream lists other but does not have it",
        )
        assert set(exported(data)) == set(NEW) - {"other"}
        upstream.faults.clear()
        sync_from(data, upstream.url)
        assert exported(data) == NEW


class TestRefused:
    @pytest.fixture
    def refused(self, data, upstream, lagging):
        sync_from(data, lagging.url)
        before = all_refs(data.release("r"))

        def check(cause, **settings):
            with pytest.raises(GitmetaError, match=cause):
                sync_with(data, baseurl=upstream.url, **settings)
            assert all_refs(data.release("r")) == before
            assert read_status(data.channel(NAME)).error

        return check

    def test_wrong_checksum(self, upstream, refused):
        path = file_of(upstream.folder, "primary")
        path.write_bytes(path.read_bytes()[::-1])
        refused(r"primary\.xml\.gz has the wrong checksum: expected sha256:\w+, got sha256")

    def test_truncated_file(self, upstream, refused):
        path = file_of(upstream.folder, "primary")
        path.write_bytes(path.read_bytes()[:100])
        refused("is truncated, at 100 of")

    def test_truncated_download(self, upstream, refused):
        upstream.answer("primary", 200, b"abc", {"Content-Length": 100})
        refused("truncated")

    @pytest.mark.parametrize("suffix", [".gz", ".xz", ".bz2", ".zst"])
    def test_truncated_before_its_checksum_was_taken(self, upstream, refused, monkeypatch, suffix):
        compress = repos.COMPRESS[suffix]
        monkeypatch.setitem(repos.COMPRESS, suffix, lambda plain: compress(plain)[:-20])
        write_repo(upstream.folder, NEW, timestamp=20, suffix=suffix)
        refused("is truncated")

    @pytest.mark.parametrize("file", ["repomd", "primary"])
    def test_login_page(self, upstream, refused, file):
        upstream.answer(file, 200, b"<!DOCTYPE html><html><form>Sign in</form></html>")
        refused("is an HTML page")

    def test_href_that_leaves_the_repository(self, upstream, refused):
        write_repo(upstream.folder, NEW, 20, edit=lambda raw: raw.replace(b'"repodata/', b'"../'))
        refused("leaves the repository")

    def test_type_that_leaves_the_repository(self, upstream, refused):
        write_repo(upstream.folder, NEW, 20, edit=lambda raw: raw.replace(b'"other"', b'"../x"'))
        refused("not safe")

    def test_absent_updateinfo(self, upstream, refused):
        write_repo(upstream.folder, NEW | {"updateinfo": b"<updates/>"}, 20)
        upstream.answer("updateinfo", 404)
        refused("lists updateinfo, which is absent")

    @pytest.mark.parametrize("limit", ["repomd_bytes", "download_bytes", "open_bytes"])
    def test_size_limits(self, refused, limit):
        refused("larger than the limit of 500 bytes", limits={limit: 500})

    @pytest.mark.parametrize("start", [b"X-Slow: ", b"\r\n"], ids=["headers", "body"])
    def test_time_limit(self, upstream, refused, start):
        def drip(handler):
            handler.wfile.write(b"HTTP/1.0 200 OK\r\n" + start)
            for _ in range(500):
                handler.wfile.write(b"x")
                time.sleep(0.01)

        upstream.on("primary", drip)
        refused("took longer than the limit of 1 seconds", limits={"seconds": 1})


@pytest.mark.parametrize("bomb", ["decompressed", "endless", "redirect"])
def test_bombs_are_refused_under_a_memory_cap(server, upstream, monkeypatch, bomb):
    def endless(status, **headers):
        def send(handler):
            handler.reply(status, headers={"Content-Length": None, **headers})
            while True:
                handler.wfile.write(bytes(MIB))

        return send

    server.configure('[limits]\nopen_bytes = "400MiB"\ndownload_bytes = "20MiB"\n')
    if bomb == "decompressed":
        monkeypatch.setitem(repos.COMPRESS, ".zst", lambda _: repos.zstd(bytes(50 * MIB)) * 1000)
        write_repo(upstream.folder, {"primary": b""}, suffix=".zst")
    else:
        upstream.on("primary", endless(200))
    if bomb == "redirect":
        upstream.on("^/repodata/.*primary", endless(302, Location="/primary"))
    result = server.run(
        *["sync", "r/c", "--from", upstream.url],
        check=False,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (300 * MIB, 300 * MIB)),
    )
    assert (result.returncode, "larger than the limit" in result.stderr) == (1, True)


class TestWatch:
    def test_retry_after_and_backoff(self, data, upstream):
        upstream.answer("repomd", 429, headers={"Retry-After": 7200})
        with pytest.raises(Throttled) as error:
            sync_from(data, upstream.url)
        assert backoff(900, 1, error.value) == 7200
        assert [backoff(900, n, OSError()) for n in (1, 2, 3, 5000)] == [30, 60, 120, 3600]

    def test_a_failing_or_hanging_channel_holds_up_no_other(self, data, lagging, make_site):
        hanging, stop = make_site(), threading.Event()
        hanging.on("", lambda _: stop.wait())
        urls = {"a": hanging.url, "b": dead_url(), "c": lagging.url}
        tables = {f"r/{name}": {"baseurl": url, "interval": 0.05} for name, url in urls.items()}
        data = Data(data.folder, validate_settings({"channels": tables}, "test"))
        options = SyncOptions(static=False, polling=True)
        jobs = [channel_job(data, NAME._replace(channel=name), options) for name in urls]
        threading.Thread(target=watch, args=(jobs, stop)).start()

        def sequences():
            return [channel.latest.sequence for channel in data.channels()]

        try:
            assert wait_for(sequences) == [1]
            write_repo(lagging.folder, NEW, timestamp=20)
            wait_for(lambda: sequences() == [2])
        finally:
            stop.set()

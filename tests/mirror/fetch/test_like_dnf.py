"""What dnf gets past, a sync gets past."""

import itertools
import re
import threading
import time

import pytest

from gitmeta_format.errors import DownloadError, Missing, UsageError
from gitmeta_format.urls import join_url, metadata_url
from gitmeta_mirror.data import Data
from gitmeta_mirror.fetch import survey
from gitmeta_mirror.settings import validate_settings
from gitmeta_mirror.store.status import read_status
from gitmeta_mirror.sync import SyncOptions, sync
from tests.support import repos
from tests.support.repos import write_repo
from tests.support.server import run
from tests.support.syncing import NAME, exported, sync_from, sync_with
from tests.support.web import dead_url

DAYS = [repos.on_day(day, 5) for day in range(3)]
COMPS = b"<comps><group><id>core</id></group></comps>\n"


@pytest.fixture
def upstream(upstream):
    write_repo(upstream.folder, DAYS[0], timestamp=10)
    return upstream


def listing(site, *lines):
    site.answer("^/list", 200, "\n".join(lines).encode())
    return f"{site.url}/list"


def fail_first(site, pattern, times, fault):
    tries, earlier = itertools.count(), list(site.faults)

    def answer(handler):
        usual = [f for known, f in earlier if re.search(known, handler.path)]
        (fault if next(tries) < times else (*usual, type(handler).serve)[0])(handler)

    site.on(pattern, answer)


FAULTS = {
    "503": lambda h: h.reply(503),
    "404": lambda h: h.reply(404),
    "hang-up": lambda h: None,
    "cut short": lambda h: h.reply(200, b"abc", {"Content-Length": 100}),
}


class TestTryingAgain:
    @pytest.mark.parametrize("fault", FAULTS)
    def test_each_file_gets_four_tries(self, data, upstream, fault):
        url = listing(upstream, upstream.url)
        for file in ("^/list", r"repomd\.xml$", "primary"):
            fail_first(upstream, file, 3, FAULTS[fault])
        sync_with(data, mirrorlist=url)
        assert exported(data) == DAYS[0]

    def test_and_no_more(self, data, upstream):
        upstream.answer("primary", 503)
        with pytest.raises(DownloadError, match="HTTP 503"):
            sync_from(data, upstream.url)
        assert sum("primary" in name for name in upstream.take_log()) == 4

    def test_wrong_bytes_once(self, data, upstream):
        fail_first(upstream, "primary", 1, lambda h: h.reply(200, b"stale"))
        assert sync_from(data, upstream.url).state == "new"

    def test_a_short_retry_after_is_waited_for(self, data, upstream):
        fail_first(upstream, "primary", 1, lambda h: h.reply(503, headers={"Retry-After": 1}))
        started = time.monotonic()
        assert sync_from(data, upstream.url).state == "new"
        assert time.monotonic() - started >= 1

    @pytest.mark.parametrize("value", ["Mon, 01 Jan 99999999999999 00:00:00 GMT", "9" * 400, "²"])
    def test_an_absurd_retry_after_is_an_ordinary_error(self, data, upstream, value):
        upstream.answer("repomd", 503, headers={"Retry-After": value})
        with pytest.raises(DownloadError, match="HTTP 503"):
            sync_from(data, upstream.url)

    @pytest.mark.parametrize("seconds", [99999999999, "999999999999d"])
    def test_an_absurd_duration_means_no_limit(self, data, upstream, seconds):
        outcome = sync_with(data, {"seconds": seconds}, baseurl=upstream.url, timeout=seconds)
        assert outcome.state == "new"

    def test_redirects_share_one_timeout(self, data, upstream):
        def redirect(handler):
            time.sleep(0.1)
            handler.reply(302, headers={"Location": handler.path})

        upstream.on("repomd", redirect)
        with pytest.raises(DownloadError, match="timed out"):
            sync_with(data, baseurl=upstream.url, timeout=0.25)


class TestSeveralSources:
    def test_a_baseurl_stands_in_for_a_dead_list(self, data, upstream):
        outcome = sync_with(data, baseurl=upstream.url, metalink=dead_url())
        assert outcome.warnings[0].startswith("only the baseurl is used")
        assert exported(data) == DAYS[0]

    def test_many_dead_or_malformed_mirrors(self, data, upstream):
        dead = ["http://[bad", *(f"{dead_url()}/{n}" for n in range(15))]
        assert sync_with(data, mirrorlist=listing(upstream, *dead, upstream.url)).state == "new"

    def test_a_plain_list_whose_url_says_metalink(self, data, upstream):
        url = listing(upstream, upstream.url) + "-not-a-metalink"
        assert sync_with(data, mirrorlist=url).state == "new"

    def test_any_error_for_a_signature_means_none_unless_there_was_one(self, data, upstream, key):
        upstream.answer("asc", 500)
        assert sync_from(data, upstream.url).state == "new"
        upstream.faults.clear()
        key.sign(upstream.folder)
        sync_from(data, upstream.url)
        upstream.answer("asc", 500)
        write_repo(upstream.folder, DAYS[1], timestamp=20)
        with pytest.raises(DownloadError, match="HTTP 500"):
            sync_from(data, upstream.url)


class TestComparingMirrors:
    @pytest.fixture
    def mirrors(self, data, upstream, make_site):
        """Three mirrors, of which the first has the server's snapshot and the last the newest."""
        sites = [upstream, make_site(), make_site()]
        for day, site in enumerate(sites):
            write_repo(site.folder, DAYS[day], timestamp=10 + day)
        sync_from(data, upstream.url)
        return sites

    @pytest.mark.parametrize("key", ["mirrorlist", "baseurl"])
    def test_a_mirror_that_equals_the_head_hides_no_newer_one(self, data, mirrors, key):
        urls = [mirrors[0].url, dead_url(), mirrors[1].url, mirrors[2].url]
        sync_with(data, **{key: urls if key == "baseurl" else listing(mirrors[0], *urls)})
        assert exported(data) == DAYS[2]

    def test_what_a_client_waits_for_comes_first_and_waits_for_no_other_mirror(
        self, data, mirrors, make_site
    ):
        hanging, done = make_site(), threading.Event()
        hanging.on("", lambda _: done.wait())
        url = listing(mirrors[0], hanging.url, *(site.url for site in mirrors))
        tables = {"channels": {"r/c": {"mirrorlist": url, "timeout": "1h"}}}
        wanted = frozenset([repos.read_repomd(mirrors[1].folder).sha256])
        options = SyncOptions(static=False, wanted=wanted)
        sync(Data(data.folder, validate_settings(tables, "test")), NAME, options)
        done.set()
        assert exported(data) == DAYS[1]

    def test_a_silent_mirror_is_not_waited_for(self, data, mirrors, monkeypatch):
        done = threading.Event()
        mirrors[1].on("", lambda _: done.wait())
        monkeypatch.setattr(survey, "_STRAGGLER_SECONDS", 0.05)
        outcome = sync_with(data, baseurl=[mirrors[0].url, mirrors[1].url], timeout="1h")
        done.set()
        assert outcome.state == "unchanged"

    def test_a_newer_repomd_without_its_files_does_not_block_the_next_best(self, data, mirrors):
        mirrors[2].answer("primary", 404)
        urls = [site.url for site in mirrors]
        assert sync_with(data, baseurl=urls).state == "new"
        assert exported(data) == DAYS[1]
        assert sync_with(data, baseurl=urls).state == "unchanged"
        assert "cannot be taken" in read_status(data.channel(NAME)).error

    def test_a_mirror_from_the_future_does_not_outbid_the_others(self, data, mirrors):
        write_repo(mirrors[2].folder, DAYS[2], timestamp=int(time.time()) * 2)
        sync_with(data, baseurl=[site.url for site in mirrors])
        assert exported(data) == DAYS[1]


class TestVariablesInAList:
    def test_given_and_derived(self, data, upstream):
        write_repo(upstream.folder / "9/9.4/s390x", DAYS[1])
        url = listing(upstream, f"{upstream.url}/$releasever_major/${{releasever}}/$basearch/")
        sync_with(data, mirrorlist=url, variables={"releasever": "9.4", "basearch": "s390x"})
        assert exported(data) == DAYS[1]
        assert read_status(data.channel(NAME)).mirrors == (f"{upstream.url}/9/9.4/s390x/",)

    def test_the_architecture_is_taken_from_the_lists_url(self, data, upstream):
        write_repo(upstream.folder / "ppc64le", DAYS[1])
        sync_with(data, mirrorlist=listing(upstream, f"{upstream.url}/$basearch") + "?a=ppc64le")
        assert exported(data) == DAYS[1]

    def test_an_unknown_one_is_named_and_never_sent(self, data, upstream):
        with pytest.raises(UsageError, match=r"uses \$infra; give the channel variables"):
            sync_with(data, mirrorlist=listing(upstream, f"{upstream.url}/$infra"))
        assert upstream.take_log() == ["list"]


class TestSeveralCompressions:
    def write(self, folder, suffix, copy=COMPS):
        """Write a repository with `group` in the given compression, and `group_gz`."""
        raw = (
            write_repo(folder, {"group": COMPS}, suffix=suffix) / "repodata/repomd.xml"
        ).read_bytes()
        record = re.search(rb"<data.*</data>", raw)[0]
        files = DAYS[0] | {"group_gz": copy}
        write_repo(folder, files, edit=lambda raw: raw.replace(b"</repomd>", record + b"</repomd>"))
        repos.file_of(folder, "group").unlink()

    @pytest.mark.parametrize("suffix", ["", ".xz"])
    def test_group_gz_stands_in_for_group(self, data, upstream, suffix):
        self.write(upstream.folder, suffix)
        sync_from(data, upstream.url)
        assert exported(data) == DAYS[0] | {"group": COMPS}

    @pytest.mark.parametrize("with_dictionary", [False, True])
    def test_zchunk_stands_in(self, data, upstream, tmp_path, with_dictionary):
        plain, packed = tmp_path / "primary.xml", tmp_path / "primary.xml.zck"
        plain.write_bytes(DAYS[0]["primary"])
        options = ["--dict", plain] if with_dictionary else []
        run("zck", *options, "--split", "<package ", "--manual-chunk", "-o", packed, plain)
        only = write_repo(upstream.folder, {"primary_zck": packed.read_bytes()}, suffix="")
        record = re.search(rb"<data.*</data>", repos.read_repomd(only).raw)[0]
        write_repo(only, DAYS[0], edit=lambda raw: raw.replace(b"</rep", record + b"</rep"))
        repos.file_of(only, "primary").unlink()
        sync_from(data, upstream.url)
        assert exported(data) == DAYS[0]

    def test_zstd_that_starts_with_a_skippable_frame(self, data, tmp_path, monkeypatch):
        skippable = b"\x5e\x2a\x4d\x18\x02\0\0\0hi"
        monkeypatch.setitem(repos.COMPRESS, ".zst", lambda plain: skippable + repos.zstd(plain))
        assert sync_from(data, write_repo(tmp_path, DAYS[0], suffix=".zst")).snapshot.packages == 5
        assert exported(data) == DAYS[0]

    def test_but_not_with_other_content(self, data, upstream):
        self.write(upstream.folder, "", copy=b"<comps/>")
        with pytest.raises(Missing, match="lists group, which is absent"):
            sync_from(data, upstream.url)


def test_hrefs_are_escaped_as_dnf_escapes_them():
    assert (
        join_url("http://h/r", "P/c++^1~a%20:é.rpm")
        == "http://h/r/P/c%2B%2B%5E1~a%2520%3A%C3%A9.rpm"
    )
    assert metadata_url("http://h/r?t", "d/a+b%20c d.gz") == "http://h/r/d/a+b%20c%20d.gz?t"

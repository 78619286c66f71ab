"""A pin holds or fails: one that is mistyped, the machine's own, and one for a whole release."""

import hashlib
import shutil

import pytest

from gitmeta_client.cache.output import Output
from gitmeta_client.host.repo import PinError, Verdict
from gitmeta_client.pull import pull
from gitmeta_client.request import Request, UpstreamConfig
from gitmeta_client.source import may_be_pinned
from gitmeta_client.trust import Need
from gitmeta_format.directory import DIRECTORY_PATH, parse_directory, render_directory
from gitmeta_format.errors import BadData
from gitmeta_format.static import parse_pointer, render_pointer
from tests.support import repos
from tests.support.web import dead_url

URL = "http://me:secret@host/git/r.git"


@pytest.mark.parametrize(
    "tail",
    [
        *("#c@prod", "#c @prod", "#c@ prod", "#c, @prod", "#c\n@prod", "#c@", "#c@@prod", "#@prod"),
        *("#c prod", "#c:prod", "#c/prod", "#c#prod", "#c%40prod", "#c\uff20prod", "#c$pin"),
        *("@prod", "@prod#c", " #c@prod", "#c@prod # ours", "#c@latest-1", f"#c {URL}#c@prod"),
    ],
)
def test_what_may_mean_a_pin(tail):
    assert may_be_pinned(URL + tail)


@pytest.mark.parametrize(
    "text", ["", URL, f"{URL}#c", f"{URL}#c@latest", f"{URL}#c@latest, host/r#c", "host/r.git#c"]
)
def test_what_cannot(text):
    assert not may_be_pinned(text)


def tag(mirror, name, snapshot, move=""):
    """Give the static mirror a tag, as the server would."""
    at = mirror.folder / "git/r.git/static/c/files/at"
    pointer = parse_pointer((at / snapshot).read_bytes())._replace(move=move)
    for selector in filter(None, [name, move]):
        (at / selector).write_bytes(render_pointer(pointer))
    directory = mirror.folder / DIRECTORY_PATH
    (listing,) = parse_directory(directory.read_bytes())
    directory.write_bytes(render_directory([listing._replace(tags=[*listing.tags, name])]))


def test_a_pin_in_the_wrong_place_fails(host, history, mirror, upstream_on):
    repo = host.repo(upstream_on(3), gitmeta=mirror.source.replace("#", "@prod#"))
    host.download(repo, history.days[3])
    with pytest.raises(PinError, match="a pin goes after the channel"):
        host.run(repo)


class TestMachinePin:
    @pytest.fixture
    def pinned(self, history, mirror):
        tag(mirror, "prod", history.ids[2])
        return {"switch": False, "pin": "prod", "gitmeta_trust": True, "server": mirror.url}

    def test_it_covers_what_the_server_mirrors(self, host, history, upstream_on, upstream, pinned):
        repo = host.repo(upstream_on(4))
        assert host.run(repo, **pinned).pinned
        assert host.holds(repo, history.files(2))
        upstream.take_log()
        for need in Need:
            assert host.run(repo, need, **pinned).pinned
        assert upstream.log == []

    def test_it_replaces_a_fresh_download(self, host, history, upstream_on, pinned):
        repo = host.repo(upstream_on(4))
        host.download(repo, history.days[4])
        with pytest.raises(PinError, match="run dnf once without -C"):
            host.run(repo, Need.CACHE_ONLY, **pinned)
        host.run(repo, Need.FRESH, **pinned)
        assert host.holds(repo, history.files(2))

    @pytest.mark.parametrize(("own", "day"), [("", 2), ("@latest", -1), ("@{}", 5)])
    def test_a_repositorys_own_pin_wins(self, host, history, mirror, pinned, own, day):
        repo = host.repo(dead_url(), gitmeta=mirror.source + own.format(history.ids[5]))
        host.run(repo, **dict(pinned, switch=True))
        assert host.holds(repo, history.files(day))

    def test_it_outlives_the_store(self, host, mirror, upstream_on, pinned):
        repo = host.repo(upstream_on(4))
        host.run(repo, **pinned)
        shutil.rmtree(str(repo.store))
        mirror.answer("lookup", 404)
        assert host.run(repo, **pinned).pinned

    def test_it_holds_for_a_program_that_gives_server_pin(
        self, history, mirror, upstream_on, upstream, tmp_path, pinned
    ):
        request = Request(
            *(tmp_path / "out", tmp_path / "store"),
            upstream=UpstreamConfig((upstream_on(4),)),
            server=mirror.url,
            server_pin="prod",
            types=("primary", "filelists"),
            trust=True,
        )
        assert pull(request).snapshot == history.ids[2]
        assert [r.headers["Gitmeta-Poll"] for r in mirror.log if "lookup" in r.path] == ["1"]
        mirror.answer("lookup", 200, b"<html>")
        with pytest.raises(BadData, match="does not name a channel"):
            pull(request._replace(store=tmp_path / "another"))

    def test_what_the_server_lacks_is_left_to_dnf_with_a_warning(self, host, upstream, pinned):
        repo, down = host.repo(upstream.url), dict(pinned, server=dead_url())
        repos.write_repo(upstream.folder, repos.on_day(0, 10))
        verdict = host.run(repo, **dict(pinned, gitmeta_trust=False))
        assert verdict == Verdict(stale=True, warning=verdict.warning)
        assert verdict.warning.startswith("gitmeta: r is not on the server, so the pin does not")
        host.download(repo, upstream.folder)
        for need in (Need.CACHE_ONLY, Need.ANY, Need.FRESH):
            assert (
                host.run(repo, need, **pinned)
                == host.run(repo, need, **down)
                == Verdict(warning=verdict.warning)
            )
        with pytest.raises(PinError, match="Connection refused"):
            host.run(repo, **down)

    @pytest.mark.parametrize(
        ("change", "cause"),
        [
            ({"server": dead_url()}, "Connection refused"),
            ({"pin": "absent"}, "no tag absent .it shows: prod"),
            ({"gitmeta_trust": False}, "nothing vouches"),
        ],
    )
    def test_it_fails_when_it_cannot_hold(self, host, upstream_on, pinned, change, cause):
        with pytest.raises(PinError, match=cause):
            host.run(host.repo(upstream_on(4)), **dict(pinned, **change))

    def test_a_server_that_is_still_polling_is_no_no(
        self, host, history, mirror, upstream_on, pinned
    ):
        mirror.answer(hashlib.sha256(history.repomd(4)).hexdigest(), 404, b"", {"Retry-After": 1})
        with pytest.raises(PinError):
            host.run(host.repo(upstream_on(4)), wait=0.1, **pinned)
        assert mirror.log[-1].headers["Gitmeta-Poll"] == "1"


class TestReleaseStep:
    @pytest.fixture
    def pair(self, host, history, mirror):
        tag(mirror, "prod", history.ids[2], "move-1")
        options = {"gitmeta": f"{mirror.source}@prod", "gitmeta_trust": "1"}
        return [host.repo(dead_url(), id=id, **options) for id in "ab"]

    def moves(self, pair):
        return [Output(repo.cache).receipt.move for repo in pair]

    def test_a_fresh_cache_follows_an_expired_one(self, host, history, mirror, pair):
        host.session().prepare_all([(repo, Need.NOW) for repo in pair])
        tag(mirror, "prod", history.ids[3], "move-2")
        host.session().prepare_all(list(zip(pair, [Need.FRESH, Need.NOW])))
        assert self.moves(pair) == ["move-2", "move-2"]
        assert host.holds(pair[0], history.files(3))

    def test_so_does_one_from_before_the_tag_was_release_wide(self, host, history, mirror, pair):
        tag(mirror, "prod", history.ids[1])
        host.session().prepare_all([(repo, Need.NOW) for repo in pair])
        tag(mirror, "prod", history.ids[3], "move-2")
        host.session().prepare_all(list(zip(pair, [Need.FRESH, Need.NOW])))
        assert self.moves(pair) == ["move-2", "move-2"]

    def test_a_mix_that_earlier_runs_left_is_mended_or_refused(self, host, history, mirror, pair):
        host.run(pair[0])
        tag(mirror, "prod", history.ids[3], "move-2")
        host.run(pair[1])
        answers = host.session().prepare_all([(repo, Need.CACHE_ONLY) for repo in pair])
        assert all("different moves of its tag" in str(answer) for answer in answers)
        host.session().prepare_all([(repo, Need.FRESH) for repo in pair])
        assert self.moves(pair) == ["move-2", "move-2"]


def test_kept_packages_follow_a_new_url_and_its_query_stays_out(host, history, mirror, make_site):
    at = mirror.folder / "git/r.git/static/c/files/at" / history.ids[2]
    at.write_bytes(render_pointer(parse_pointer(at.read_bytes())._replace(packages=True)))
    for site in (mirror, make_site(mirror.folder)):
        source = f"{site.url}/git/r.git?token=secret#c@{history.ids[2]}"
        verdict = host.run(host.repo(dead_url(), gitmeta=source, gitmeta_trust="1"), Need.FRESH)
        assert verdict.packages == f"{site.url}/repos/r/c/{history.ids[2]}/"


def test_another_channel_under_the_same_tag_is_not_served_from_the_cache(host, history, mirror):
    tag(mirror, "prod", history.ids[2])
    repo = host.repo(dead_url(), gitmeta=f"{mirror.source}@prod", gitmeta_trust="1")
    host.run(repo)
    with pytest.raises(PinError, match="HTTP 404"):
        host.run(repo._replace(gitmeta=repo.gitmeta.replace("#c", "#other")), Need.FRESH)

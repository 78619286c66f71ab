"""One test for each way in which a gitmeta server could cheat."""

import hashlib
import lzma
import re
import resource
import shutil
import sys
import time

import pytest

from gitmeta_client.cli import main
from gitmeta_client.keys import Keys
from gitmeta_format.errors import BadData, GitmetaError, UsageError
from gitmeta_format.limits import MIB, Limits
from tests.support.repos import metalink
from tests.support.server import run
from tests.support.web import dead_url


@pytest.fixture
def refused(history, client, upstream_on):
    """The client holds yesterday, upstream shows today, and the liar must not be believed."""

    def check(liar, cause, **options):
        client.pull(history.server.source(), baseurl=upstream_on(-2))
        liar.serve(claim=history.repomd(-1))
        with pytest.raises(GitmetaError, match=cause):
            client.pull(liar.source, baseurl=upstream_on(-1), **options)
        assert client.files == history.files(-2)
        assert not list(client.folder.glob("repodata/.tmp*"))
        client.pull(history.server.source(), baseurl=upstream_on(-1))
        assert client.files == history.files(-1)

    return check


def test_a_liar_who_changes_nothing_is_believed(history, client, liar_on, upstream_on):
    liar = liar_on(-1)
    liar.serve()
    client.pull(liar.source, baseurl=upstream_on(-1))
    assert client.files == history.files(-1)


def test_forged_shard(liar_on, refused):
    liar = liar_on(-1)
    liar.replace("filelists", b"/usr/share/pkg0500", b"/usr/share/forgery")
    refused(liar, "filelists in the snapshot has the wrong checksum")


def test_omitted_type(liar_on, refused):
    liar = liar_on(-1)
    shutil.rmtree(str(liar.work / "updateinfo"))
    refused(liar, "lacks updateinfo")


def test_a_type_that_dnf_does_not_need_may_be_absent_unless_it_is_named(history, client, liar_on):
    liar = liar_on(-1)
    shutil.rmtree(str(liar.work / "other"))
    liar.serve()
    assert client.pull(liar.source).changed
    assert set(client.files) == set(history.files(-1)) - {"other"}
    assert not client.pull(liar.source).changed
    with pytest.raises(BadData, match="lacks other"):
        client.pull(liar.source, types=("primary", "other"))


def test_omitted_shard(liar_on, refused):
    liar = liar_on(-1)
    order, shard = liar.work / "primary/.order", liar.shard_with("primary", b"pkg0500")
    order.write_text(order.read_text().replace(f"{shard.name}\n", ""))
    refused(liar, "primary in the snapshot has the wrong checksum")


def test_mixed_snapshots(history, liar_on, refused):
    liar = liar_on(-1)
    liar.git("checkout", history.ids[0], "--", "primary")
    refused(liar, "primary in the snapshot has the wrong checksum")


def test_rollback(liar_on, refused):
    refused(liar_on(0), "is not the mirror's")


def test_freeze(history, client, liar_on, upstream_on):
    liar = liar_on(-2)
    liar.serve()
    client.pull(liar.source, baseurl=upstream_on(-2))
    with pytest.raises(GitmetaError, match=r"has no snapshot with upstream's repomd\.xml"):
        client.pull(liar.source, baseurl=upstream_on(-1))


def test_newer_format(liar_on, refused):
    liar = liar_on(-1)
    (liar.work / ".gitmeta").write_text("format 2\n")
    refused(liar, "format 2, and this gitmeta reads up to 1")


def test_symlink_in_the_tree(liar_on, refused):
    liar = liar_on(-1)
    (liar.work / "primary/link").symlink_to("/etc/passwd")
    refused(liar, "other than plain files")


@pytest.mark.parametrize("line", ["../repomd.xml", "/etc/passwd", ".order"])
def test_path_in_the_list_of_shards(liar_on, refused, line):
    liar = liar_on(-1)
    (liar.work / "primary/.order").write_text(f"open\n{line}\n{line}\n")
    refused(liar, "lacks or repeats the shard")


def test_more_data_than_repomd_states(liar_on, refused):
    liar = liar_on(-1)
    liar.shard_with("primary", b"pkg0500").write_bytes(bytes(7 * MIB))
    refused(liar, "primary is larger than the limit")


@pytest.mark.parametrize(
    ("limits", "cause"),
    [
        (Limits(download_bytes=1000), r"\.xz is larger than the limit of 1,000"),
        (Limits(open_bytes=1000), "decompressed, it is larger than the limit of 1,000"),
        (Limits(repomd_bytes=1000), r"repomd\.xml is larger than the limit of 1,000"),
    ],
)
def test_limits(client, mirror, limits, cause):
    with pytest.raises(BadData, match=cause):
        client.pull(mirror.source, limits=limits)


@pytest.mark.parametrize("bomb", ["object", "pack", "head"])
def test_bombs_are_refused_under_a_memory_cap(liar_on, client, bomb):
    liar = liar_on(-1)
    if bomb == "object":
        (liar.work / "repomd.xml.asc").write_bytes(bytes(40 * MIB))
    liar.serve()
    if bomb == "pack":
        zeros = lzma.compress(b"0" * 40 + b"\n") + lzma.compress(bytes(16 * MIB), preset=0) * 1000
        liar.site.answer(r"\.xz$", 200, zeros)
    if bomb == "head":
        liar.site.answer("head$", 200, bytes(5 * MIB), {"Content-Length": None})
    result = run(
        *[sys.executable, "-m", "gitmeta_client", "pull", liar.source, client.folder],
        check=False,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (200 * MIB, 200 * MIB)),
    )
    assert result.returncode == 1
    assert re.match(r"error: .*(over limit|not a usable pack|larger than the limit)", result.stderr)


class TestSignature:
    def test_good(self, history, client, key):
        client.pull(history.server.source(), keys=Keys((str(key.public),)))
        assert client.files == history.files(-1)

    def test_another_key_fails_on_a_no_op_too(self, history, client, key, other_key):
        client.pull(history.server.source(), keys=Keys((str(key.public),)))
        with pytest.raises(BadData, match="made with another key"):
            client.pull(history.server.source(), keys=Keys((str(other_key.public),)))

    def test_stripped(self, liar_on, refused, key):
        liar = liar_on(-1)
        (liar.work / "repomd.xml.asc").unlink()
        refused(liar, "has no signature", keys=Keys((str(key.public),)))

    def test_of_another_snapshot(self, history, liar_on, refused, key):
        liar = liar_on(-1)
        liar.git("checkout", history.ids[-2], "--", "repomd.xml.asc")
        refused(liar, "made for other content", keys=Keys((str(key.public),)))

    def test_a_key_on_the_network_needs_consent(self, history, client, key, make_site):
        site = make_site(key.home)
        keys = Keys((f"{site.url}/key.asc",))
        with pytest.raises(UsageError, match="no gpgkey has been accepted"):
            client.pull(history.server.source(), keys=keys)
        assert client.pull(history.server.source(), keys=keys._replace(pubring=key.home)).changed
        assert site.log == []


class TestUpstream:
    @pytest.fixture
    def listing(self, history, upstream, make_site):
        site = make_site()

        def write(*days):
            text = metalink([upstream.url], *map(history.repomd, days))
            (site.folder / "metalink").write_bytes(text)
            return f"{site.url}/metalink"

        return write

    def test_a_no_op_is_one_conditional_get(self, client, mirror, upstream, upstream_on):
        client.pull(mirror.source, baseurl=upstream_on(-1))
        mirror.take_log()
        assert not client.pull(mirror.source, baseurl=upstream.url).changed
        assert upstream.log[-1].headers["If-None-Match"]
        assert mirror.log == []

    def test_a_mirror_that_goes_back_is_followed_by_deltas(
        self, history, client, mirror, upstream_on
    ):
        client.pull(mirror.source, baseurl=upstream_on(-1))
        assert client.pull(mirror.source, baseurl=upstream_on(-3)).fetched_bytes < 6000
        assert client.files == history.files(-3)

    def test_the_alternate_that_the_mirror_has_is_taken(
        self, history, client, mirror, listing, upstream_on
    ):
        upstream_on(-2)
        client.pull(mirror.source, metalink=listing(-1, -2))
        assert client.files == history.files(-2)

    def test_an_alternate_never_takes_a_client_back(
        self, history, client, mirror, listing, upstream_on
    ):
        upstream_on(-2)
        client.pull(mirror.source, metalink=listing(-1, -2, -3))
        upstream_on(-3)
        assert not client.pull(mirror.source, metalink=listing(-1, -2, -3)).changed
        assert client.files == history.files(-2)

    def test_an_alternate_does_not_freeze_a_client(self, client, liar_on, listing, upstream_on):
        liar = liar_on(-2)
        liar.serve()
        upstream_on(-1)
        with pytest.raises(GitmetaError, match="has no snapshot"):
            client.pull(liar.source, metalink=listing(-1, -2))

    def test_a_repomd_that_the_metalink_does_not_list(self, history, client, liar_on, listing):
        liar = liar_on(-2)
        liar.serve(claim=history.repomd(-1))
        with pytest.raises(BadData, match="not in the metalink"):
            client.pull(liar.source, metalink=listing(-1))


class TestTrustedServer:
    def test_a_rollback_needs_upstreams_word(self, history, client, liar_on, upstream_on):
        client.pull(history.server.source())
        liar = liar_on(3)
        liar.serve()
        for baseurl in (None, upstream_on(-1)):
            with pytest.raises(BadData, match="is a rollback"):
                client.pull(liar.source, trust=True, baseurl=baseurl)
        client.pull(liar.source, trust=True, baseurl=upstream_on(3))
        assert client.files == history.files(3)

    def test_failing_over_to_another_release_name_is_no_way_back(self, history, client, liar_on):
        behind = liar_on(3)
        behind.serve()
        (behind.site.folder / "git/r.git").rename(behind.site.folder / "git/r2.git")
        first, second = history.server.source(), behind.source.replace("r.git", "r2.git")
        client.pull(first, second)
        for sources in [(history.server.source(root=dead_url()), second), (second,)]:
            with pytest.raises(GitmetaError, match="is a rollback"):
                client.pull(*sources)
        assert client.files == history.files(-1)

    def test_the_user_may_choose_another_channel_that_is_older(self, history, client, liar_on):
        other = liar_on(3)
        other.serve()
        (other.site.folder / "git/r.git").rename(other.site.folder / "git/r2.git")
        client.pull(history.server.source())
        client.pull(other.source.replace("r.git", "r2.git"))
        assert client.files == history.files(3)

    def test_upstream_is_not_asked(self, history, client, upstream):
        assert client.pull(history.server.source(), trust=True, baseurl=upstream.url).changed
        assert upstream.log == []

    @pytest.mark.parametrize(("days", "warning"), [(1, ""), (5, "checked upstream 5 days ago")])
    def test_old_news_gives_a_warning(self, client, liar_on, capsys, days, warning):
        liar = liar_on(-1)
        liar.serve(checked=int(time.time()) - days * 86400)
        assert main(["pull", liar.source, str(client.folder)]) == 0
        printed = capsys.readouterr().err
        assert warning in printed if warning else not printed


class TestPins:
    def test_a_pin_needs_something_to_vouch_for_it(self, history, client, upstream):
        with pytest.raises(UsageError, match="nothing vouches"):
            client.pull(f"{history.server.source()}@{history.ids[2]}", baseurl=upstream.url)

    def test_a_sha256_vouches_for_itself(self, history, client, upstream, liar_on):
        pin = hashlib.sha256(history.repomd(2)).hexdigest()
        liar = liar_on(3)
        liar.serve(claim=history.repomd(2))
        liar.site.on(pin, lambda h: h.reply(200, (h.file.parents[1] / "head").read_bytes()))
        with pytest.raises(BadData, match="the pin is"):
            client.pull(f"{liar.source}@{pin}", baseurl=upstream.url)
        client.pull(f"{history.server.source()}@{pin}", baseurl=upstream.url)
        assert client.files == history.files(2)

    def test_one_that_a_static_mirror_has_dropped_says_what_would_keep_it(
        self, history, client, mirror
    ):
        pin = hashlib.sha256(history.repomd(0)).hexdigest()
        for gone in (r"\.b1\.xz$|base-", pin):
            mirror.answer(gone, 404)
            with pytest.raises(GitmetaError, match="a tag on the server would keep it"):
                client.pull(f"{mirror.source}@{pin}")

    def test_a_pin_moves_by_deltas_in_both_directions(self, history, client):
        first = client.pull(history.server.source()).fetched_bytes
        for day in (0, 9, 7):
            result = client.pull(f"{history.server.source()}@{history.ids[day][:10]}")
            assert client.files == history.files(day)
            assert result.fetched_bytes < first / 5

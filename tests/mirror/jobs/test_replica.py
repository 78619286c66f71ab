"""A replica follows a real primary over HTTP."""

import itertools
import json
import subprocess

import pytest

from gitmeta_client.pull import pull
from gitmeta_client.request import Request
from gitmeta_client.source import parse_source
from gitmeta_format.errors import BadData, DownloadError, NotFound, UsageError
from gitmeta_format.names import ChannelName
from gitmeta_format.static import parse_pointer
from gitmeta_mirror.data import open_data
from gitmeta_mirror.jobs import derive
from gitmeta_mirror.jobs.check import check
from gitmeta_mirror.jobs.replica import follow, primary_channels
from gitmeta_mirror.jobs.retire import retire
from gitmeta_mirror.static.tagfiles import withdraw
from gitmeta_mirror.store.status import package_mirrors, read_status, update_status
from gitmeta_mirror.store.taglog import moves
from gitmeta_mirror.store.tags import list_tags
from gitmeta_mirror.sync import SyncOptions, sync
from tests.support.processes import wait_for
from tests.support.repos import on_day, read_repo, write_repo
from tests.support.server import Server, run
from tests.support.tags import move_tag
from tests.support.web import dead_url

PRIVATE = '[releases.entitled]\ntokens = "s3cret/token"\n'
_numbers = itertools.count()


@pytest.fixture(scope="module")
def primary(tmp_path_factory):
    server = Server(tmp_path_factory.mktemp("primary"))
    server.configure(PRIVATE)
    yield server.start("--workers=1")
    server.stop()


class Pair:
    """One channel, on the primary and on its replica."""

    def __init__(self, primary, replica, upstream):
        self.primary, self.replica, self.upstream = primary, replica, upstream
        self.name = ChannelName(f"r{next(_numbers)}", "c")
        self.there = open_data(primary.data)
        self.static = False  # packs take most of the time, and few tests need them
        self.configure(primary.url)

    def configure(self, url, more=""):
        self.replica.configure(f'[server]\nprimary = "{url}"\nprimary_interval = 0.1\n{more}')
        self.here = open_data(self.replica.data)

    @property
    def theirs(self):
        return self.there.channel(self.name)

    @property
    def ours(self):
        return self.here.channel(self.name)

    def publish(self, *days):
        for day in days:
            write_repo(self.upstream.folder, on_day(day), timestamp=day)
            outcome = sync(
                self.there, self.name, SyncOptions(self.upstream.url, static=self.static)
            )
        return outcome.snapshot

    def follow(self):
        return follow(
            self.here, primary_channels(self.here), self.name, SyncOptions(static=self.static)
        )

    def head(self, data):
        return parse_pointer((data.release(self.name.release).static / "c/core/head").read_bytes())

    def served_refs(self, server):
        return run("git", "ls-remote", f"{server.url}/git/{self.name.release}.git").stdout


@pytest.fixture
def pair(primary, server, upstream):
    pair = Pair(primary, server, upstream)
    yield pair
    for release in pair.there.releases():
        retire(pair.there, release.name)


def test_a_client_moves_between_primary_and_replica_with_no_new_clone(pair, tmp_path):
    def pull_from(server, transport):
        source = parse_source(server.source(str(pair.name)))
        folder = tmp_path / transport
        result = pull(Request(folder, folder / "store", (source,), transport=transport))
        assert result.snapshot == pair.theirs.latest.id
        assert read_repo(folder) == read_repo(pair.upstream.folder)
        return result.fetched_bytes

    pair.static = True
    pair.replica.start("--workers=1")
    pair.publish(1)
    first = {transport: pull_from(pair.primary, transport) for transport in ("static", "git")}
    for day, server in ((2, pair.replica), (3, pair.primary)):
        move_tag(pair.there, pair.theirs, "stable", pair.publish(day))
        pair.follow()
        for transport, clone in first.items():
            assert pull_from(server, transport) < clone / 5
    assert pair.served_refs(pair.replica) == pair.served_refs(pair.primary)


def test_the_command_follows_every_channel(pair):
    pair.publish(1, 2)
    other = ChannelName(pair.name.release, "other")
    sync(pair.there, other, SyncOptions(pair.upstream.url, static=False))
    lines = pair.replica.run("sync").stdout.splitlines()
    assert [line.split()[:2] for line in lines] == [
        [str(name), pair.there.channel(name).latest.id[:12]] for name in (pair.name, other)
    ]
    assert list(pair.ours.history()) == list(pair.theirs.history())
    assert pair.follow().state == "unchanged"


def test_the_list_of_releases_is_read_to_its_end_at_the_primarys_own_address(pair, make_site):
    def page(handler):
        more = "cursor" not in handler.path
        item = {"name": "a" if more else "b", "private": not more, "channels": ["c"]}
        body = {"items": [item], "next": f"{dead_url()}/releases?cursor=0.b" if more else None}
        handler.reply(200, json.dumps(body).encode())

    site = make_site()
    site.on("^/prefix/api/v1/releases$", page)
    pair.configure(f"{site.url}/prefix/")
    assert primary_channels(pair.here) == {("a", "c"): False, ("b", "c"): True}
    for body in (
        b"<html>",
        b'{"items":[{"name":"..","private":false,"channels":["c"]}],"next":""}',
    ):
        site.answer("releases", 200, body)
        with pytest.raises(BadData, match="not a gitmeta server's list of releases"):
            primary_channels(pair.here)


def test_a_stale_primary_shows_as_stale_and_its_package_mirrors_come_along(pair):
    pair.publish(1)
    update_status(pair.theirs, checked=12345)
    derive.update(pair.there, pair.theirs, static=False)
    pair.follow()
    assert pair.head(pair.here) == pair.head(pair.there)
    assert pair.head(pair.here).checked == 12345
    assert package_mirrors(pair.here.settings, pair.ours) == [pair.upstream.url]


def test_tags_follow_with_their_record_and_cannot_be_moved_here(pair):
    old, new = pair.publish(1), pair.publish(2)
    for snapshot in (old, new, None):
        move_tag(pair.there, pair.theirs, "stable", snapshot, "why")
        pair.follow()
        assert list_tags(pair.ours) == list_tags(pair.theirs)
        assert (pair.ours.release.static / "c/core/at/stable").exists() == bool(snapshot)
    assert list(moves(pair.ours.release, "stable")) == list(moves(pair.theirs.release, "stable"))
    with pytest.raises(UsageError, match="is a replica"):
        move_tag(pair.here, pair.ours, "stable", old)


def test_a_forked_tag_holds_back_no_snapshot(pair):
    old = pair.publish(1)
    move_tag(pair.there, pair.theirs, "stable", old)
    pair.follow()
    for ref in ("release-moves/stable", "moves/c/stable", "tags/c/stable"):
        pair.theirs.release.refs.write(f"refs/{ref}", None)
    withdraw(pair.theirs, "stable")
    new = pair.publish(2)
    move_tag(pair.there, pair.theirs, "stable", new)
    outcome = pair.follow()
    assert (outcome.snapshot, list_tags(pair.ours)) == (new, {"stable": old})
    assert "tag stable stays as it is" in read_status(pair.ours).error
    pair.replica.run("sync", "--allow-rollback")
    assert (list_tags(pair.ours), read_status(pair.ours).error) == ({"stable": new}, None)


def test_a_replica_does_not_sync_from_upstream(pair):
    with pytest.raises(UsageError, match="is a replica"):
        sync(pair.here, pair.name, SyncOptions(pair.upstream.url))
    result = pair.replica.run("sync", pair.name, "--from", pair.upstream.url, check=False)
    assert result.returncode == 1 and "is a replica" in result.stderr
    assert pair.upstream.take_log() == []


def test_a_snapshot_that_does_not_match_its_repomd_is_never_served(pair):
    good = pair.publish(1)
    pair.follow()
    later = pair.publish(2)
    release = pair.theirs.release
    entries = {entry.name: entry for entry in release.commit(later.id).tree}
    entries["primary"] = release.commit(good.id).tree["primary"]
    blobs, folders = (
        {name: str(entry.id) for name, entry in entries.items() if entry.type_str == kind}
        for kind in ("blob", "tree")
    )
    pair.theirs.append(release.write_tree(blobs, folders), later.repomd, 1, "Mixed", later.time)
    with pytest.raises(BadData, match=r"is refused: .*primary"):
        pair.follow()
    assert pair.ours.latest == good
    assert pair.head(pair.here).sequence == 1
    assert "is refused" in read_status(pair.ours).error


def test_a_primary_that_went_back_or_forked_rewrites_nothing(pair):
    old, new = pair.publish(1), pair.publish(2)
    pair.follow()
    checked = read_status(pair.ours).checked
    pair.theirs.release.refs.write("refs/heads/c", old.id)
    assert pair.follow().state == "behind"
    pair.publish(3)
    with pytest.raises(BadData, match=r"does not continue.*gitmeta retire"):
        pair.follow()
    assert (pair.ours.latest, read_status(pair.ours).checked) == (new, checked)
    retire(pair.here, pair.name.release)
    assert pair.follow().snapshot == pair.theirs.latest


def test_a_private_release_needs_a_login_that_stays_secret(pair, tmp_path, monkeypatch):
    pair.name = ChannelName("entitled", "c")
    snapshot = pair.publish(1)
    with pytest.raises(NotFound, match="only with a login"):
        pair.follow()
    url = pair.primary.url.replace("//", "//replica:s3cret%2Ftoken@")
    pair.configure(url)
    with pytest.raises(UsageError, match="would be public here"):
        pair.follow()

    pair.configure(url, '[releases.entitled]\ntokens = "other"\n')
    monkeypatch.setenv("GIT_TRACE", str(tmp_path / "argv"))
    assert pair.follow().snapshot == snapshot
    retire(pair.there, "entitled")
    with pytest.raises(DownloadError, match="not found") as failure:
        follow(pair.here, {pair.name: True}, pair.name, SyncOptions())
    argv = (tmp_path / "argv").read_text()
    assert "remote-http" in argv
    assert "s3cret" not in argv + str(failure.value)
    stored = (path for path in pair.ours.release.folder.rglob("*") if path.is_file())
    assert not any(b"s3cret" in path.read_bytes() for path in stored)


def test_the_next_run_finishes_what_a_killed_one_left(pair):
    pair.publish(1)
    pair.follow()
    pair.publish(2, 3)
    release = pair.ours.release
    with pair.ours.lock("static"):  # it waits here, with the branch moved and nothing derived
        process = subprocess.Popen(pair.replica.command("sync"))
        wait_for(lambda: pair.ours.latest.sequence == 3)
        process.kill()
        process.wait()
    assert pair.head(pair.here).sequence == 1
    for left in ("refs/incoming/heads/c.lock", "refs/heads/c.lock", "objects/pack/pack-0.keep"):
        (release.git_dir / left).write_text("fetch-pack 1 on host\n")
    pair.publish(4)
    pair.follow()
    assert pair.head(pair.here).commit == pair.head(pair.there).commit
    assert not list(release.git_dir.glob("objects/pack/*.keep"))
    assert check(pair.here, pair.ours).problems == []


def test_watch_finds_new_channels_and_deletes_none(pair, tmp_path):
    log = tmp_path / "log"
    with log.open("w") as file:
        process = subprocess.Popen(
            pair.replica.command("sync", "--watch", "--no-static"), stdout=file
        )
    try:
        for day in (1, 2):
            snapshot = pair.publish(day)
            wait_for(lambda id=snapshot.id: id[:12] in log.read_text())
        retire(pair.there, pair.name.release)
        wait_for(lambda: "no longer lists it" in log.read_text())
    finally:
        process.terminate()
    assert process.wait() == 0
    assert pair.ours.latest == snapshot


def test_derived_data_is_repaired_while_the_primary_is_away(pair):
    pair.publish(1)
    pair.follow()
    listed, head = primary_channels(pair.here), pair.ours.release.static / "c/core/head"
    before = parse_pointer(head.read_bytes())
    head.unlink()
    pair.configure(dead_url())
    with pytest.raises(DownloadError):
        follow(pair.here, listed, pair.name, SyncOptions(static=False))
    assert parse_pointer(head.read_bytes()) == before

"""The pages and the REST API on a full disk, beside damage, and with many channels."""

import contextlib
import resource
import shutil
from collections import Counter

import pytest

from gitmeta_format.errors import GitmetaError
from gitmeta_format.names import parse_channel
from gitmeta_mirror.history.database import index_path
from gitmeta_mirror.store.refs import Refs
from gitmeta_mirror.sync import SyncOptions, sync
from tests.support.repos import package
from tests.support.tags import record_move
from tests.support.timeline import Timeline

LISTS = ["/", "/feed.atom", "/api/v1/releases", "/api/v1/status"]
QUESTIONS = [
    f"{root}/{question}"
    for root in (
        "/channels/r/c",
        "/releases/r",
        "/api/v1/releases/r/channels/c",
        "/api/v1/releases/r",
    )
    for question in ("packages?q=bash", "diff?from=2026-01-01")
]


@pytest.fixture
def timeline(tmp_path):
    return Timeline(tmp_path / "data", tmp_path / "upstream")


@contextlib.contextmanager
def no_file_can_grow():
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (0, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@pytest.mark.parametrize("index", ["level", "behind", "lost"])
def test_a_full_disk_stops_no_answer(timeline, tmp_path, index):
    timeline.add([package("bash", "1")])
    path = index_path(timeline.channel)
    shutil.copy(path, tmp_path / "older")
    timeline.add([package("bash", "2.718")])
    if index == "behind":
        shutil.copy(tmp_path / "older", path)
    elif index == "lost":
        path.unlink()
    client = timeline.client()
    with no_file_can_grow():
        replies = {url: client.get(url) for url in [*LISTS, "/channels/r/c", *QUESTIONS]}
    assert {url for url, reply in replies.items() if reply.status_code != 200} == set()
    assert {url for url in QUESTIONS if "2.718" not in replies[url].text} == set()


def _lose_head(git_dir):
    (git_dir / "HEAD").unlink()


def _empty_branch(git_dir):
    (git_dir / "refs/heads/c").write_text("")


def _lose_objects(git_dir):
    for folder in (git_dir / "objects").glob("??"):
        shutil.rmtree(folder)


@pytest.mark.parametrize("damage", [_lose_head, _empty_branch, _lose_objects])
def test_a_damaged_release_is_named_and_hides_no_other(timeline, tmp_path, damage):
    timeline.add([package("bash")])
    broken = Timeline(timeline.folder, timeline.upstream, "broken/c")
    broken.add([package("bash")])
    damage(broken.channel.release.git_dir)
    client = timeline.client()
    for url in [*LISTS, *QUESTIONS, "/releases/broken", "/channels/broken/c"]:
        reply = client.get(url)
        assert (url, reply.status_code, str(tmp_path) in reply.text) == (url, 200, False)
    states = client.get("/api/v1/status").json["items"]
    assert [(s["release"], s["state"]) for s in states] == [("broken", "failing"), ("r", "fresh")]
    assert "check --repair" in client.get("/").text or "damaged" in client.get("/").text
    reply = client.get("/api/v1/releases/broken/channels/c/snapshots")
    assert (reply.status_code, str(tmp_path) in reply.text) == (500, False)


@pytest.mark.parametrize(
    "source", ["{}/no such folder", "http://ann:hunter2@127.0.0.1:1/?k=hunter2"]
)
def test_a_channel_that_never_synced_says_why_without_secrets(timeline, tmp_path, source):
    timeline.configure('[channels."r/waiting"]\nbaseurl = "/nowhere"')
    with pytest.raises(GitmetaError):
        sync(timeline.data, timeline.name, SyncOptions(source.format(tmp_path)))
    client = timeline.client()
    for url in ("/", "/releases/r", "/channels/r/c", "/api/v1/status"):
        reply = client.get(url)
        assert (reply.status_code, "failing" in reply.text) == (200, True)
        assert not [
            word for word in (str(tmp_path), "hunter2", "No channel yet") if word in reply.text
        ]
    assert "waiting for its first sync" in client.get("/channels/r/waiting").text
    assert client.get("/channels/r/nothing").status_code == 404


def test_the_front_pages_work_grows_no_faster_than_the_channels(timeline, monkeypatch):
    """Work is counted in refs that are listed or read."""
    timeline.add([package("a")])
    work, ref, ref_names = Counter(), Refs.read, Refs.names

    def cost_with(numbers):
        for name in (parse_channel(f"r/c{number}") for number in numbers):
            snapshot = sync(
                timeline.data, name, SyncOptions(timeline.source, static=False)
            ).snapshot
            record_move(timeline.data.channel(name), "prod", snapshot)
        work.clear()
        with monkeypatch.context() as patch:
            patch.setattr(Refs, "read", lambda *args: work.update(args[1:]) or ref(*args))
            patch.setattr(Refs, "names", lambda *a: work.update(ref_names(*a)) or ref_names(*a))
            assert timeline.client().get("/").status_code == 200
        return work.total()

    with_four, with_twelve = cost_with(range(3)), cost_with(range(3, 11))
    assert 0 < with_twelve <= 3 * with_four


def test_unknown_addresses_give_people_a_page_and_programs_json(timeline):
    client, browser = timeline.client(), {"Accept": "text/html,*/*;q=0.8"}
    for url, headers, mimetype in [
        ("/nothing", {}, "text/html"),
        ("/channels/r", browser, "text/html"),
        ("/repos/r/c/latest/", browser, "text/html"),
        ("/repos/r/c/latest/", {}, "application/json"),
        ("/nothing", {"Accept": "application/json"}, "application/json"),
        ("/api/v1/nothing", browser, "application/json"),
    ]:
        reply = client.get(url, headers=headers)
        assert (url, reply.status_code, reply.mimetype) == (url, 404, mimetype)

"""Stock git against the real service."""

import contextlib
import gzip
import os
import re
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import requests

from gitmeta_client.cli import main
from gitmeta_format.errors import GitmetaError
from gitmeta_format.pktline import DELIMITER, pkt
from gitmeta_mirror.smart.streamcache import StreamCache
from tests.support import repos
from tests.support.server import run
from tests.support.syncing import sync_day

V2 = {"Git-Protocol": "version=2"}


def fetch_request(commit, agent="a"):
    command = pkt(b"command=fetch\n") + pkt(f"agent={agent}\n".encode()) + DELIMITER
    return command + pkt(f"want {commit}\n".encode()) + pkt(b"done\n") + pkt(None)


@pytest.fixture
def url(server, data):
    sync_day(data, 0)
    return f"{server.start().url}/git/r.git"


@pytest.mark.parametrize("version", [0, 2])
def test_clone_and_pull_work_and_a_push_is_refused(url, data, tmp_path, version):
    git, clone = ("git", "-c", f"protocol.version={version}"), tmp_path / "clone"
    run(*git, "clone", url, clone)
    sync_day(data, 1)
    run(*git, "-C", clone, "pull")
    _, *order = (clone / "primary/.order").read_text().split()
    joined = b"".join((clone / "primary" / name).read_bytes() for name in order)
    assert joined == repos.on_day(1)["primary"]
    log = run(*git, "-C", clone, "log", "-1", "-p", "primary").stdout
    assert '+  <version epoch="0" ver="2" rel="1"/>' in log
    assert "r is read-only" in run(*git, "-C", clone, "push", "origin", "c:new", check=False).stderr


def test_request_bodies(url, data):
    body = fetch_request(data.release("r").refs.read("refs/heads/c"))

    def post(body, **headers):
        return requests.post(f"{url}/git-upload-pack", body, headers=V2 | headers)

    zipped = {"Content-Encoding": "gzip"}
    plain = post(body)
    assert b"PACK" in plain.content
    assert plain.headers["Transfer-Encoding"] == "chunked"
    assert post(gzip.compress(body), **zipped).content == plain.content
    assert post(iter([body[:9], body[9:]])).content == plain.content
    assert post(body, **zipped).status_code == 400
    assert post(b"not git").status_code == 400
    assert post(gzip.compress(bytes(50_000_000)), **zipped).status_code == 413
    large = b"0000" * (2**18 + 10)
    assert [post(large).status_code, post(iter([large])).status_code] == [413, 413]


def test_a_stampede_packs_once_even_if_another_snapshot_lands(server, data, tmp_path, monkeypatch):
    commit = sync_day(data, 0).snapshot.id
    monkeypatch.setenv("GIT_TRACE", str(tmp_path / "trace"))
    url = f"{server.start().url}/git/r.git/git-upload-pack"

    def fetch(number):
        return requests.post(url, fetch_request(commit, f"git/{number}"), headers=V2).content

    with ThreadPoolExecutor(20) as pool:
        (reply,) = set(pool.map(fetch, range(20)))
    sync_day(data, 1)
    assert fetch(20) == reply
    assert b"PACK" in reply
    assert (tmp_path / "trace").read_text().count("built-in: git pack-objects --revs") == 1


def test_the_client_works_with_git_alone(server, data, tmp_path, monkeypatch):
    monkeypatch.setenv("GIT_TRACE", str(tmp_path / "trace"))
    server.start()
    for day in (1, 2):
        sync_day(data, day)
        shutil.rmtree(data.release("r").static)
        assert main(["pull", server.source(), str(tmp_path), "--types=primary"]) == 0
        assert repos.read_repo(tmp_path) == {"primary": repos.on_day(day)["primary"]}
    packings = re.findall("built-in: git pack-objects --revs.*", (tmp_path / "trace").read_text())
    assert ["--no-reuse-delta" in line for line in packings] == [False, True]


class TestCache:
    def test_a_reader_gets_bytes_before_the_maker_has_finished(self, tmp_path):
        go_on = threading.Event()

        def make(output):
            output.write(b"first")
            output.flush()
            go_on.wait()
            output.write(b"second")

        stream = StreamCache(tmp_path, 100).stream("key", make)
        assert next(stream) == b"first"
        go_on.set()
        assert list(stream) == [b"second"]

    def test_it_is_bounded_and_drops_the_least_recently_used(self, tmp_path):
        cache = StreamCache(tmp_path, 25)
        for time, key in enumerate("abac", 1):
            assert b"".join(cache.stream(key, lambda output: output.write(bytes(10)))) == bytes(10)
            os.utime(tmp_path / key, (time, time))
        assert b"".join(cache.stream("huge", lambda output: output.write(bytes(99)))) == bytes(99)
        assert sorted(os.listdir(tmp_path)) == ["a", "c"]

    def test_a_failure_or_a_crash_is_not_kept(self, tmp_path):
        def fail(_output):
            raise GitmetaError("failed")

        cache = StreamCache(tmp_path, 100)
        with contextlib.closing(cache.stream("key", fail)) as stream:
            assert list(stream) == []
        (tmp_path / "key.part").write_bytes(b"left by a crash")
        assert list(cache.stream("key", lambda output: output.write(b"whole"))) == [b"whole"]

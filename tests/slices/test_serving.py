"""A slice's .repo file changes only with its records, and its URLs work wherever the release is."""

import os
import re
import shutil
import threading
import urllib.request
from concurrent.futures import ThreadPoolExecutor

import pytest

from gitmeta_bench.dnfroot import DnfRoot
from gitmeta_mirror.slices import serving
from gitmeta_service.app import create_app
from tests.dnf.test_nginx import Stack
from tests.slices.reading import Sliced
from tests.support.fleet import Fleet, Rpm, advisory
from tests.support.server import Server

WEB = Rpm("web-1", "ssl")
IMAGE = "tool-1-1.noarch"


@pytest.fixture
def release(fleet):
    fleet.publish("os", WEB, "ssl-1", "tool-1", "idle-1")
    fleet.tag()
    return fleet


def evict(fleet):
    shutil.rmtree(fleet.release.folder / "cache")


@pytest.mark.parametrize("body", [None, IMAGE])
def test_the_file_changes_only_when_a_record_of_the_slice_does(release, body):
    first = Sliced(release, install="web,ssl", body=body).reply
    advisories = [advisory("IDLE", "idle-2")]
    release.publish("os", "a-1", WEB, "ssl-1", "tool-1", "idle-2", advisories=advisories)
    release.publish("joined", "more-1")
    assert Sliced(release, install="ssl,web", body=body).reply.data == first.data
    same = Sliced(release, install="web,ssl", headers={"If-None-Match": first.headers["ETag"]})
    assert same.reply.status_code == (200 if body else 304)
    release.publish("os", WEB, "ssl-2", "tool-1", "idle-2")
    changed = Sliced(release, install="web,ssl", body=body).reply
    assert changed.data != first.data and changed.headers["ETag"] != first.headers["ETag"]


@pytest.mark.parametrize("at", ["latest", "prod"])
def test_an_evicted_slice_is_made_again_also_after_a_move(release, at):
    sliced = Sliced(release, at=at, install="web", body=IMAGE)
    for version in (2, 3):
        evict(release)
        assert sliced.packages() == ["ssl-1", "tool-1", "web-1"]
        assert sliced.get(sliced.baseurls[0] + WEB.file).data == WEB.content
        release.publish("os", WEB, f"ssl-{version}", "tool-2")
        release.tag()
    for version in range(4, 12):
        release.publish("os", WEB, f"ssl-{version}")
        release.tag()
    evict(release)
    assert "get its .repo file anew" in sliced.get(f"{sliced.baseurls[0]}repodata/repomd.xml").text


def test_a_replica_serves_the_urls_of_its_primary(release, tmp_path):
    sliced = Sliced(release, at="prod", install="web", body=IMAGE)
    replica = Fleet(Server(tmp_path / "replica"), release.folder)
    replica.server.configure(f'[server]\nprimary = "{release.server.start().url}"')
    replica.server.run("sync")
    expected = sliced.text("primary")
    sliced.client = create_app(replica.data).test_client()
    assert sliced.text("primary") == expected
    assert Sliced(replica, at="prod", install="web", body=IMAGE).reply.data == sliced.reply.data


@pytest.mark.parametrize("part", ["digest", "token", "file"])
def test_a_made_up_url_is_not_found(release, part):
    sliced = Sliced(release, install="web")
    *start, digest, token, channel, _ = sliced.baseurls[0].split("/")
    evict(release)
    parts = {
        "digest": digest,
        "token": token,
        "channel": channel,
        "in": "repodata",
        "file": "repomd.xml",
    }
    parts[part] = "0" * 32
    assert sliced.get("/".join([*start, *parts.values()])).status_code == 404
    assert len(list(release.release.folder.glob("cache/slices/*"))) == (part == "file")


def test_slices_leave_git_alone_and_stay_within_the_cache(release):
    release.server.configure("[server]\ncache_bytes = 1")
    before = sorted(release.release.git_dir.rglob("*"))
    made = [Sliced(release, install=name) for name in ("web", "tool", "idle")]
    assert len(list(release.release.folder.glob("cache/slices/*"))) == 1
    assert made[1].packages() == ["tool-1"]
    assert sorted(release.release.git_dir.rglob("*")) == before


def test_equal_requests_share_one_computation_and_health_answers_meanwhile(release, monkeypatch):
    calls, began, go_on, cut = [], threading.Event(), threading.Event(), serving.cut

    def slowly(*arguments):
        calls.append(began.set())
        assert go_on.wait(60)
        return cut(*arguments)

    monkeypatch.setattr(serving, "cut", slowly)
    app = create_app(release.data)
    with ThreadPoolExecutor(12) as pool:
        replies = [
            pool.submit(app.test_client().get, "/slice/r/prod?install=web") for _ in range(12)
        ]
        assert began.wait(60) and app.test_client().get("/healthz").status_code == 200
        go_on.set()
    assert len({reply.result().data for reply in replies}) == len(calls) == 1
    assert replies[0].result().status_code == 200


def test_a_private_slice_is_signed_and_needs_the_login_throughout(release, key, tmp_path):
    settings = f'[server]\nsigning_key = "{key.secret}"\n[releases.r]\ntokens = "s3cret"'
    unsigned = Sliced(release, install="web")
    release.server.configure(settings)
    assert Sliced(release, install="web").reply.status_code == 401
    anonymous = create_app(release.data).test_client()
    assert anonymous.get(f"{unsigned.baseurls[0]}repodata/repomd.xml").status_code == 401
    url = f"{release.server.start().url}/slice/r/prod?install=web"
    request = urllib.request.Request(url, headers={"Authorization": "Bearer s3cret"})
    with urllib.request.urlopen(request) as reply:
        text = reply.read().decode()
    assert "repo_gpgcheck=1" in text and "s3cret" not in text
    dnf = DnfRoot(tmp_path / "machine")
    (dnf.reposdir / "gitmeta.repo").write_text(text)
    listed = dnf.run("--noplugins", "--setopt=*.password=s3cret", "repoquery", "--qf=%{name}")
    assert re.findall(r"^\w+$", listed.stdout, re.MULTILINE) == ["ssl", "web"]


def test_nginx_serves_a_made_slice_by_itself(tmp_path):
    stack = Stack(tmp_path)
    fleet = Fleet(stack, tmp_path / "upstream")
    fleet.publish("os", WEB, "ssl-1")
    stack.start()
    try:
        text = stack.get("/slice/r/latest?install=web").body.decode()
        path = re.search(r"baseurl=http://[^/]*(.*)", text)[1] + "repodata/repomd.xml"
        with stack.gunicorn_stopped():
            repomd = stack.get(path)
        assert repomd.status == 200
        evict(fleet)
        assert stack.get(path).body == repomd.body
        stack.configure('[releases.r]\ntokens = "s3cret"')
        stack.run("status")
        assert os.path.exists(fleet.release.folder / "private") and stack.get(path).status == 401
    finally:
        stack.stop()


def test_the_page_makes_lines_that_work_and_compares_sizes(release):
    client = create_app(release.data).test_client()
    assert client.get("/releases/r/slice").status_code == 200
    page = client.get("/releases/r/slice?install=web+too*").text
    url = "http://localhost/slice/r/prod?install=web,too%2A"
    assert f"ADD {url} /etc/slice.d/r.repo\nRUN dnf -y" in page
    assert "install web &#39;too*&#39;<" in page and client.get(url).status_code == 200
    assert re.findall(r'"Packages">(\d+)', page) == ["3", "4"]
    refused = client.get("/releases/r/slice?install=<b>wep")
    assert refused.status_code == 404 and "&lt;b&gt;wep" in refused.text

"""Events reach webhooks and the Atom feed."""

import hashlib
import hmac
import json
import threading
from xml.etree import ElementTree

import pytest
import requests

from gitmeta_format.errors import DownloadError
from gitmeta_mirror.fleet import apply
from gitmeta_mirror.fleet.moving import MoveTo
from gitmeta_mirror.fleet.plan import MoveOptions
from gitmeta_mirror.jobs import webhooks
from gitmeta_mirror.jobs.rename import rename
from tests.support.processes import wait_for
from tests.support.repos import package
from tests.support.server import Server
from tests.support.timeline import HOSTILE, Timeline, advisory

ATOM = {"": "http://www.w3.org/2005/Atom"}


class Receiver:
    def __init__(self, site):
        self.url, self.status, self.events = f"{site.url}/hook/s3cret", 204, []
        self.awake = threading.Event()
        self.awake.set()
        site.on("/hook", self._take)

    def _take(self, handler):
        self.awake.wait()
        digest = hmac.new(b"key", handler.body, hashlib.sha256).hexdigest()
        if self.status == 204 and handler.headers["X-Hub-Signature-256"] == f"sha256={digest}":
            self.events.append(json.loads(handler.body))
        handler.reply(self.status, headers={"Location": "/elsewhere"})

    def settings(self, more=""):
        return f'[[webhooks]]\nurl = "{self.url}"\nsecret = "key"\n{more}\n'


@pytest.fixture
def timeline(tmp_path):
    return Timeline(tmp_path / "data", tmp_path / "upstream")


@pytest.fixture
def receiver(make_site, timeline):
    receiver = Receiver(make_site())
    timeline.add([package("a", "1")])
    timeline.configure(receiver.settings())
    return receiver


def send(timeline):
    return sum(webhook.send_pending() for webhook in webhooks.webhooks(timeline.data))


def move(timeline, tag, selector="latest", channel=None, note=""):
    operation = MoveTo(tag, selector, channel=channel or "")
    apply.run(timeline.data, timeline.channel.release.name, operation, MoveOptions("ann", note))


def test_what_happens_after_a_webhook_is_added_is_sent_once_and_in_order(timeline, receiver):
    first = timeline.channel.latest
    assert send(timeline) == 0
    fixes = [advisory("A-1", cve="CVE-2026-1234"), advisory("B-1", type="bugfix")]
    second = timeline.add([package("a", "2")], fixes)
    move(timeline, "prod", "2026-01-01", note="why")
    move(timeline, "prod")
    assert (send(timeline), send(timeline)) == (3, 0)
    move(timeline, "own", channel="c")
    send(timeline)
    snapshot, *moves = receiver.events
    assert (snapshot["id"], snapshot["text"]) == (second.id, "r/c: 1 upgraded")
    assert [found["cves"] for found in snapshot["advisories"]] == [["CVE-2026-1234"]]
    assert [(m["tag"], m["channel"], m["by"], m["note"], m["after"]["c"]["id"]) for m in moves] == [
        ("prod", None, "ann", "why", first.id),
        ("prod", None, "ann", "", second.id),
        ("own", "c", "ann", "", second.id),
    ]
    assert moves[1]["before"] == moves[0]["after"]


@pytest.mark.parametrize("status", [302, 404, 503])
def test_a_refused_event_waits_and_is_sent_again(timeline, receiver, status):
    send(timeline)
    made = [timeline.add([package("a", version)]).id for version in "23"]
    receiver.status = status
    with pytest.raises(DownloadError, match=str(status)):
        send(timeline)
    receiver.status = 204
    send(timeline)
    assert [event["id"] for event in receiver.events] == made


def test_a_webhook_gets_only_the_releases_and_events_that_it_names(timeline, receiver):
    timeline.configure(receiver.settings('releases = ["r"]\nevents = ["tag"]'))
    send(timeline)
    for each in (timeline, Timeline(timeline.folder, timeline.upstream, "other/c")):
        each.add([package("a", "2")])
        move(each, "prod")
    send(timeline)
    assert [(event["release"], event["event"]) for event in receiver.events] == [("r", "tag")]


def test_a_rename_repeats_no_event(timeline, receiver):
    send(timeline)
    newer = timeline.add([package("a", "2")])
    rename(timeline.data, "r", "s")
    send(timeline)
    assert [(event["release"], event["id"]) for event in receiver.events] == [("s", newer.id)]


def test_the_sender_retries_by_itself_and_logs_no_secret(timeline, receiver, monkeypatch, caplog):
    monkeypatch.setattr(webhooks, "_POLL_SECONDS", 0.01)
    receiver.status, stop = 500, threading.Event()
    for _ in range(2):  # as two processes would
        webhooks.start_sending(timeline.data, stop)
    try:
        timeline.add([package("a", "2")])
        wait_for(lambda: "HTTP 500; next try" in caplog.text)
        receiver.status = 204
        wait_for(lambda: not webhooks.webhooks(timeline.data)[0].pending())
    finally:
        stop.set()
    assert len(receiver.events) == 1
    assert "s3cret" not in caplog.text


def test_a_command_does_not_wait_for_a_receiver(timeline, receiver):
    timeline.configure(receiver.settings('timeout = "1h"'))
    receiver.awake.clear()
    Server(timeline.folder).run("tag", "r", "prod", "latest")
    assert receiver.events == []
    receiver.awake.set()
    assert wait_for(lambda: receiver.events)[0]["tag"] == "prod"


def test_the_service_sends_what_its_api_does(timeline, receiver):
    timeline.configure(f'[server.admin_tokens]\nci = "t"\n{receiver.settings()}')
    server = Server(timeline.folder).start()
    try:
        url, token = f"{server.url}/api/v1/releases/r/tags/prod", {"Authorization": "Bearer t"}
        requests.put(url, json={"snapshot": "latest"}, headers=token).raise_for_status()
        wait_for(lambda: not webhooks.webhooks(timeline.data)[0].pending())
    finally:
        server.stop()
    assert [(event["tag"], event["by"]) for event in receiver.events] == [("prod", "ci")]


def test_the_feed(timeline):
    timeline.three_days()
    move(timeline, "prod", note=HOSTILE)
    Timeline(timeline.folder, timeline.upstream, "secret/c").add([package("a")])
    timeline.configure('[releases.secret]\ntokens = "t"')
    client = timeline.client()
    for url in ("/feed.atom", "/releases/r/feed.atom", "/channels/r/c/feed.atom"):
        reply = client.get(url)
        entries = ElementTree.fromstring(reply.data).findall("entry", ATOM)
        titles = [entry.findtext("title", None, ATOM) for entry in entries]
        assert (reply.mimetype, len(titles)) == ("application/atom+xml", 4)
        assert titles[:2] == ["r: prod: Move to latest", "r/c: 1 upgraded"]
        assert titles[2].endswith("(2 security advisories)")
        assert "<script>" in "".join(entries[0].itertext())
        assert "CVE-2026-1234" in "".join(entries[2].itertext())
        for entry in entries:
            assert client.get(entry.find("link", ATOM).get("href")).status_code == 200
        assert client.get(url, headers={"If-None-Match": reply.headers["ETag"]}).status_code == 304
    assert client.get("/releases/secret/feed.atom").status_code == 401
    assert "secret/c" in client.get("/feed.atom", auth=("any", "t")).text

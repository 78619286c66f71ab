"""The cookie that a browser gets for a password or a token."""

import re
import time

import pytest

from gitmeta_client.cli import main
from tests.support.repos import package
from tests.support.timeline import Timeline

SETTINGS = '[server]\nadmin_token = "root"\n[releases.r]\nusers = { ann = "pässword" }\n'
PAGE = "/channels/r/c"


@pytest.fixture
def timeline(tmp_path):
    timeline = Timeline(tmp_path / "data", tmp_path / "upstream")
    timeline.add([package("a")])
    timeline.configure(SETTINGS)
    return timeline


def sign_in(client, user="ann", secret="pässword", **more):
    return client.post("/sign-in", data={"user": user, "secret": secret, **more})


def test_the_cookie_holds_no_secret_and_ends_with_its_time_or_its_password(timeline, monkeypatch):
    client = timeline.client()
    assert sign_in(client, user="bob").status_code == client.get(PAGE).status_code == 401
    sign_in(client)
    reply, cookie = client.get(PAGE), client.get_cookie("gitmeta")
    assert (reply.status_code, reply.cache_control.private, cookie.http_only) == (200, True, True)
    assert client.get("/api/v1/releases").cache_control.private
    assert "ssword" not in cookie.value + reply.text.replace("password", "")

    timeline.configure(SETTINGS.replace("päss", "new"))
    changed = timeline.client()
    changed.set_cookie("gitmeta", cookie.value)
    assert changed.get(PAGE).status_code == 401

    tomorrow = time.time() + 86400
    monkeypatch.setattr(time, "time", lambda: tomorrow)
    assert client.get(PAGE).status_code == 401
    client.set_cookie("gitmeta", f"{int(tomorrow) + 60}.{cookie.value.partition('.')[2]}")
    assert client.get(PAGE).status_code == 401


def test_signing_out_ends_every_copy_of_the_cookie_and_no_other(timeline, monkeypatch):
    leaving, staying, copy = timeline.client(), timeline.client(), timeline.client()
    sign_in(leaving), sign_in(staying)
    copy.set_cookie("gitmeta", leaving.get_cookie("gitmeta").value)
    assert copy.get(PAGE).cache_control.no_store
    leaving.post("/sign-out")
    assert [client.get(PAGE).status_code for client in (leaving, copy, staying)] == [401, 401, 200]

    tomorrow = time.time() + 86400
    monkeypatch.setattr(time, "time", lambda: tomorrow)
    sign_in(leaving), leaving.post("/sign-out")
    assert len(list((timeline.folder / "signed-out").iterdir())) == 1


def test_an_admins_cookie_reads_and_does_not_write(timeline):
    client = timeline.client()
    sign_in(client, "", "root")
    assert "admin (admin)" in client.get(PAGE).text
    assert client.put("/api/v1/releases/r/tags/a", json={"snapshot": "latest"}).status_code == 401


def test_signing_out_overrides_a_login_that_the_browser_keeps_sending(timeline):
    client, basic = timeline.client(), ("ann", "pässword")
    client.post("/sign-out", auth=basic)
    assert client.get(PAGE, auth=basic).status_code == 401
    client.get("/login", auth=basic)
    assert client.get(PAGE, auth=basic).status_code == 200


@pytest.mark.parametrize("wish", ["//a.invalid", "/\\a.invalid", "http://a.invalid", "/\t/a", ""])
def test_signing_in_leads_to_no_other_site(timeline, wish):
    assert sign_in(timeline.client(), next=wish).location == "/"


def test_the_front_page_says_when_all_releases_are_private(timeline):
    page = timeline.client().get("/").text
    assert ("are private. Sign in" in page, "No channel yet" in page) == (True, False)


def test_the_lines_to_paste_log_in(timeline, server, tmp_path):
    timeline.configure(f'[server]\nurl = "{server.url}"\n[releases.r]\ntokens = "t0ken"')
    page = timeline.client().get(PAGE, auth=("", "t0ken")).text
    assert "t0ken" not in page
    line = re.search('id="follow"[^>]*>gitmeta=(.*)</pre>', page)[1]
    server.start("--workers=1")
    assert main(["pull", line.replace("TOKEN", "t0ken"), str(tmp_path / "out")]) == 0

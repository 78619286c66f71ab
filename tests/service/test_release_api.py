"""The REST API for whole releases, and the commands that print the same."""

import json

import pytest

from tests.cli.test_history import run
from tests.service.test_api import follow
from tests.support.timeline import CRITICAL_CVE, LOW_CVE, Fleet

API = "/api/v1/releases/el"
ADMINS = '[server.admin_tokens]\nann = "a"\nci = "c"\n'
ANN, CI = ({"Authorization": f"Bearer {token}"} for token in "ac")


@pytest.fixture(scope="module")
def past(tmp_path_factory):
    return Fleet(tmp_path_factory.mktemp("past")).three_days()


@pytest.fixture
def fleet(tmp_path):
    fleet = Fleet(tmp_path).three_days()
    fleet.base.configure(ADMINS)
    return fleet


def nevras(client, at):
    return sorted(item["nevra"] for item in follow(client, f"{API}/packages?at={at}&limit=2"))


def test_the_log_merges_the_channels_by_time(past):
    items = follow(past.client(), f"{API}/snapshots?limit=1&since=2026-01-02")
    assert [(item["channel"], item["sequence"]) for item in items] == [
        ("apps", 3),
        ("base", 3),
        ("apps", 2),
        ("base", 2),
    ]
    head, first = (line.split() for line in run(past, "log el -n 1 --heads").splitlines())
    assert head == ["SNAPSHOT", "TIME", "CHANNEL", "DELTA", "DOWNLOAD", "CHANGES"]
    assert first[:3] == [items[0]["id"][:12], "2026-01-03T13:00:30Z", "apps"]


def test_a_diff_leads_with_security_advisories_by_severity(past):
    assert run(past, "diff el 2026-01-01").splitlines() == [
        f"apps: added advisory SEC-2 [Critical security: {CRITICAL_CVE}] web fix, again",
        f"base: added advisory SEC-1 [Low security: {LOW_CVE}] kernel fix",
        "apps: upgraded web.noarch 1-1 -> 3-1",
        "base: upgraded kernel.noarch 1-1 -> 2-1",
        "base: upgraded tool.noarch 1-1 -> 3-1",
        "apps, base: added advisory BUG-1 [bugfix] tool fix",
    ]
    client, url = past.client(), f"{API}/diff?from=2026-01-01&limit=1"
    assert [item["new"]["name"] for item in follow(client, url)] == ["web", "kernel", "tool"]
    advisories = follow(client, client.get(url).json["advisories"]["next"])
    assert [item["id"] for item in advisories] == ["SEC-1", "BUG-1", "BUG-1"]
    assert [item["channel"] for item in follow(client, f"{url}&q=TOO")] == ["base"]


def test_a_channel_that_is_younger_than_a_date_is_all_new(past):
    reply = past.client().get(f"{API}/diff?from=2026-01-01T12:30:00&to=2026-01-01").json
    assert [(item["kind"], item["channel"]) for item in reply["items"]] == [("added", "apps")]
    assert past.client().get(f"{API}/diff?from=2025-01-01").status_code == 404


@pytest.mark.parametrize(
    ("line", "path"),
    [
        ("log el", "snapshots"),
        ("log el --package web", "packages/web/history"),
        ("log el --advisory BUG-1", "advisories/BUG-1"),
        ("diff el", "diff"),
        ("diff el latest 2026-01-01", "diff?from=latest&to=2026-01-01"),
    ],
)
def test_json_is_the_apis(past, line, path):
    reply = past.client().get(f"{API}/{path}").json
    assert reply["items"]
    assert json.loads(run(past, f"{line} --json")) == reply


def test_a_move_records_the_name_of_its_token(fleet):
    client, url = fleet.client(), f"{API}/tags/prod"
    assert client.put(url, json={"snapshot": "latest"}).status_code == 401
    from_a_page = {"auth": ("ann", "a"), "headers": {"Origin": "http://elsewhere.invalid"}}
    assert client.put(url, json={"snapshot": "latest"}, **from_a_page).status_code == 403
    first = client.put(url, json={"snapshot": "2026-01-01"}, headers=ANN).json
    assert (first["before"], sorted(first["after"])) == ({}, ["apps", "base"])
    client.put(url, json={"snapshot": "latest", "dry_run": True}, headers=CI)
    for body in ({"snapshot": "latest"}, {"snapshot": "latest", "dry_run": False}):
        misplaced = client.put(f"{url}?dry_run=true", json=body, headers=CI)
        assert misplaced.status_code == 400 and "dry_run belongs in the body" in misplaced.text
    assert client.get(url).json["snapshots"] == first["after"]
    client.put(url, json={"snapshot": "latest", "note": "passed"}, headers=CI)
    assert len(client.get(f"{API}/diff?to=prod").json["items"]) == 3
    client.put(url, json={"snapshot": "prod~1"}, headers=ANN)
    assert client.get(url).json["snapshots"] == first["after"]
    assert json.loads(run(fleet, "tag el --json")) == client.get(f"{API}/tags").json
    assert client.delete(url, headers=CI).status_code == 204
    assert client.get(url).status_code == 404
    moves = follow(client, f"{url}/moves?limit=1")
    assert [(move["by"], move["note"]) for move in moves] == [
        ("ci", ""),
        ("ann", ""),
        ("ci", "passed"),
        ("ann", ""),
    ]
    client.put(f"{API}/channels/base/tags/own", json={"snapshot": "latest"}, headers=ANN)
    assert client.get(f"{API}/channels/base/tags/own/moves").json["items"][0]["by"] == "ann"


def test_holds_and_picks_show_in_searches_and_diffs(fleet):
    client, url = fleet.client(), f"{API}/tags/prod"
    client.put(url, json={"snapshot": "2026-01-01"}, headers=ANN)
    pick = client.post(f"{url}/picks", json={"advisories": [CRITICAL_CVE]}, headers=ANN).json
    assert [pick["after"][name]["curated"] for name in ("apps", "base")] == [True, False]
    assert nevras(client, "prod") == ["kernel-1-1.noarch", "tool-1-1.noarch", "web-3-1.noarch"]
    assert [item["advisories"] for item in follow(client, f"{url}/picks")] == [["SEC-2"]]
    assert run(fleet, "diff el/apps prod~1 prod").splitlines()[1:] == [
        "upgraded web.noarch 1-1 -> 3-1"
    ]
    curated = client.get(f"{API}/channels/apps/snapshots/prod").json
    assert (curated["curated"], curated["changes"]["upgraded"], curated["advisories"]) == (
        True,
        1,
        1,
    )
    assert curated["id"] not in [item["id"] for item in follow(client, f"{API}/snapshots")]

    client.post(f"{url}/holds", json={"globs": ["kern*"]}, headers=ANN)
    client.put(url, json={"snapshot": "latest"}, headers=ANN)
    assert follow(client, f"{url}/holds") == ["kern*"]
    assert nevras(client, "prod") == ["kernel-1-1.noarch", "tool-3-1.noarch", "web-3-1.noarch"]
    assert client.delete(f"{url}/holds/kern*?note=safe", headers=ANN).json["changed"]
    assert client.delete(f"{url}/holds/kern*", headers=ANN).status_code == 404
    assert client.post(f"{url}/picks", json={}, headers=ANN).status_code == 400


def test_an_incomplete_tag_shows_until_its_rpms_are_fetched(fleet):
    kept = f'[channels."el/apps"]\nbaseurl = "{fleet.apps.source}"\nkeep_packages = true\n'
    fleet.base.configure(ADMINS + kept)
    fleet.apps.delete_rpms()
    client, url = fleet.client(), f"{API}/tags/prod"
    replies = [
        client.put(url, json={"snapshot": "latest", "require_packages": True}, headers=ANN),
        client.put(url, json={"snapshot": "latest"}, headers=ANN),
        client.post(f"{API}/packages/fetch", json={"at": "prod"}, headers=ANN),
        client.post(f"{API}/check", headers=ANN),
    ]
    for reply in replies:
        assert "web-3-1.noarch" in reply.text
        assert str(fleet.folder.parent) not in reply.text
    tag = client.get(url).json
    assert (tag["complete"], tag["missing_packages"]) == (False, {"apps": 1})
    assert not client.get(f"{API}/channels/apps/tags/prod").json["complete"]
    assert [item["nevra"] for item in follow(client, f"{url}/missing")] == ["web-3-1.noarch"]
    for page in ("/releases/el", "/releases/el/tags/prod", "/channels/el/apps"):
        assert "incomplete: 1 RPM missing" in client.get(page).text

    fleet.apps.rpm("web", "3")
    fetched = client.post(f"{API}/packages/fetch", json={"at": "prod"}, headers=ANN).json
    assert fetched["items"] == [{"channel": "apps", "fetched": 1, "present": 0, "failures": []}]
    assert client.get(url).json["complete"]


@pytest.mark.parametrize(
    "body",
    [
        "[" * 100_000,
        '{"snapshot":' * 50_000,
        '{"note":%s}' % ("[" * 500 + "]" * 500),
        "1",
        "[]",
        '{"snapshot": "\\ud800"}',
    ],
    ids=["lists", "objects", "parsable", "number", "list", "surrogate"],
)
def test_a_malformed_body_is_bad_input(past, body, caplog):
    past.base.configure(ADMINS)
    for method, path in [
        ("PUT", "tags/a"),
        ("PUT", "channels/base/tags/a"),
        ("POST", "tags/a/picks"),
    ]:
        sent = {"data": body, "content_type": "application/json", "headers": ANN}
        assert past.client().open(f"{API}/{path}", method=method, **sent).status_code == 400
    assert caplog.text == ""

import csv
import sys
from pathlib import Path

import pytest

from gitmeta_format.static import parse_pointer
from tests.support.repos import package, pkgid
from tests.support.server import Server, run
from tests.support.timeline import HOSTILE, Timeline

API = "/api/v1/releases/r/channels/c"
ADMIN = {"Authorization": "Bearer admin"}
WRITABLE = '[server]\nadmin_token = "admin"\n'


@pytest.fixture(scope="module")
def past(tmp_path_factory):
    folder = tmp_path_factory.mktemp("past")
    timeline = Timeline(folder / "data", folder / "upstream")
    timeline.ids = [snapshot.id for snapshot in timeline.three_days()]
    return timeline


@pytest.fixture(scope="module")
def client(past):
    return past.client()


@pytest.fixture
def timeline(tmp_path):
    return Timeline(tmp_path / "data", tmp_path / "upstream")


def follow(client, url):
    items = []
    while url:
        page = client.get(url).json
        items, url = items + page["items"], page["next"]
    return items


def test_releases_and_channels(client, past):
    release = {"name": "r", "private": False, "channels": ["c"]}
    assert client.get("/api/v1/releases").json == {"items": [release], "next": None}
    (channel,) = client.get("/api/v1/releases/r/channels").json["items"]
    assert channel == client.get(API).json
    assert (channel["state"], channel["snapshots"]) == ("fresh", 3)
    assert channel["latest"]["id"] == past.ids[2]


def test_snapshots_by_period_and_by_name(client, past):
    assert [s["id"] for s in follow(client, f"{API}/snapshots?limit=2")] == past.ids[::-1]
    (second,) = follow(client, f"{API}/snapshots?since=2026-01-02&until=2026-01-02")
    assert (second["time"], second["packages"]) == ("2026-01-02T12:00:00Z", 5)
    assert second["delta_bytes"] > 0
    for selector in (second["id"], second["id"][:7], second["repomd"], "2026-01-03T11:59:59Z"):
        assert client.get(f"{API}/snapshots/{selector}").json == second


def test_a_diff_pages_its_packages_and_its_advisories(client, past):
    url = f"{API}/diff?from=2026-01-01&to=latest&limit=2"
    first, items = client.get(url).json, follow(client, url)
    assert (first["from"]["id"], first["to"]["id"]) == (past.ids[0], past.ids[2])
    assert f"to={past.ids[2]}" in first["next"]
    assert [i["kind"] for i in items] == ["upgraded", "downgraded", "removed", "added", "rebuilt"]
    assert items[0]["old"]["nevra"] == "bash-1.9-1.noarch"
    assert items[0]["new"]["pkgid"] == pkgid("bash", "2")
    advisories = first["advisories"]["items"] + follow(client, first["advisories"]["next"])
    assert [advisory["id"] for advisory in advisories] == ["EDIT-1", "FIX:1", "OLD-1"]


def test_a_diff_is_against_the_snapshot_before_by_default(client):
    assert [item["old"]["version"] for item in follow(client, f"{API}/diff")] == ["1.10"]
    assert client.get(f"{API}/diff?to=2026-01-01").json["from"] is None
    assert len(follow(client, f"{API}/diff?to=2026-01-01&limit=2")) == 5


def test_packages_and_advisories(client, past):
    events = follow(client, f"{API}/packages/bash/history?limit=1")
    assert [event["new"]["version"] for event in events] == ["2", "1.10", "1.9"]
    assert [event["snapshot"]["id"] for event in events] == past.ids[::-1]
    assert [p["name"] for p in follow(client, f"{API}/packages?q=GON&at=2026-01-01")] == ["gone"]
    assert follow(client, f"{API}/packages?q=gon") == follow(client, f"{API}/packages?q=%25") == []
    assert [p["summary"] for p in follow(client, f"{API}/packages?q=script")] == [HOSTILE]
    assert [a["id"] for a in follow(client, f"{API}/advisories?q=cve-2026")] == ["FIX:1"]
    for id in ("FIX:1", "CVE-2026-1234"):
        assert client.get(f"{API}/advisories/{id}").json["first_snapshot"]["id"] == past.ids[1]


def test_daily_deltas_as_json_and_csv(client):
    days = follow(client, f"{API}/deltas?limit=1")
    sizes = [(s["time"][:10], s["delta_bytes"]) for s in follow(client, f"{API}/snapshots")]
    assert [(day["date"], day["delta_bytes"]) for day in days] == sizes
    reply = client.get(f"{API}/deltas?format=csv&limit=2")
    assert reply.mimetype == "text/csv"
    rows = list(csv.DictReader(reply.text.splitlines()))
    assert rows == [{key: str(value) for key, value in day.items()} for day in days[:2]]
    following = client.get(reply.headers["Link"].partition(">")[0][1:])
    assert following.text.splitlines()[1:] == ["2026-01-01,1,,"]


@pytest.mark.parametrize(
    ("path", "status", "cause"),
    [
        (f"{API}/snapshots?limit=1001", 400, "limit"),
        (f"{API}/snapshots?since=soon", 400, "not a date"),
        (f"{API}/snapshots?cursor=0.x", 400, "cursor"),
        (f"{API}/deltas?format=xml", 400, "format"),
        (f"{API}/diff?from=a..b", 400, "not a valid tag"),
        (f"{API}/diff?from=2020-01-01", 404, "no snapshot for 2020-01-01"),
        (f"{API}/packages/nothing/history", 404, "nothing"),
        (f"{API}/tags/prod", 404, "no tag prod"),
        ("/api/v1/releases/r/channels/x", 404, "no channel r/x"),
        ("/api/v1/releases/.x", 404, "not a valid release"),
        ("/api/v1/nothing", 404, "not found"),
    ],
)
def test_errors_have_one_shape(client, path, status, cause):
    reply = client.get(path)
    assert reply.status_code == status
    assert reply.json == {"error": {"status": status, "message": reply.json["error"]["message"]}}
    assert cause in reply.json["error"]["message"]


def test_an_etag_holds_until_the_answer_changes(timeline):
    timeline.add([package("a", "1")])
    client = timeline.client()
    condition = {"If-None-Match": client.get(f"{API}/snapshots").headers["ETag"]}
    assert client.get(f"{API}/snapshots", headers=condition).status_code == 304
    timeline.add([package("a", "2")])
    assert client.get(f"{API}/snapshots", headers=condition).status_code == 200


def test_only_the_admin_moves_tags(timeline):
    timeline.add([package("a")])
    body, url = {"snapshot": "latest"}, f"{API}/tags/prod"
    assert timeline.client().put(url, json=body, headers=ADMIN).status_code == 403
    timeline.configure(f'{WRITABLE}[releases.r]\ntokens = "reader"')
    client = timeline.client()
    for headers in ({}, {"Authorization": "Bearer reader"}, {"Authorization": "Bearer é"}):
        assert client.put(url, json=body, headers=headers).status_code == 401
        assert client.delete(url, headers=headers).status_code == 401
    assert client.get(f"{API}/tags", headers=ADMIN).json["items"] == []
    timeline.configure(f'{WRITABLE}primary = "http://127.0.0.1:1"')
    assert "replica" in timeline.client().put(url, json=body, headers=ADMIN).text


def test_promoting_rolling_back_and_deleting(timeline):
    timeline.configure(WRITABLE)
    old, new = (timeline.add([package("a", version)]).id for version in "12")
    client = timeline.client()

    def put(tag, **body):
        return client.put(f"{API}/tags/{tag}", json=body, headers=ADMIN)

    put("staging", snapshot="latest")
    assert put("prod", snapshot="staging").json["snapshot"]["id"] == new
    assert client.get(f"{API}/snapshots/prod").json["tags"] == ["prod", "staging"]
    put("prod", snapshot="2026-01-01", note="broke\nSnapshot: none")
    pointer = timeline.channel.release.static / "c/full/at/prod"
    assert parse_pointer(pointer.read_bytes()).commit == old
    assert put("2026-01-01", snapshot="latest").status_code == put("prod").status_code == 400

    assert client.delete(f"{API}/tags/prod", headers=ADMIN).status_code == 204
    assert client.delete(f"{API}/tags/prod", headers=ADMIN).status_code == 404
    assert not pointer.exists()
    assert [tag["name"] for tag in follow(client, f"{API}/tags?limit=1")] == ["staging"]
    moves = follow(client, f"{API}/tags/prod/moves?limit=1")
    assert [move["snapshot"] and move["snapshot"]["id"] for move in moves] == [None, old, new]
    assert moves[1]["note"] == "broke\\nSnapshot: none"


def test_a_private_release_shows_on_no_route(timeline):
    timeline.configure('[releases.secret]\ntokens = "t"\n[channels."secret/new"]\nbaseurl = "/x"')
    Timeline(timeline.folder, timeline.upstream, "secret/c").add([package("a")])
    client, token = timeline.client(), {"Authorization": "Bearer t"}
    for path in ("/", "/api/v1/releases", "/metrics"):
        assert "secret" not in client.get(path).text
        reply = client.get(path, headers=token)
        assert "secret" in reply.text
        assert reply.cache_control.private
    assert [client.get("/login", headers=h).status_code for h in ({}, token)] == [401, 302]

    values = {"release": "secret", "kind": "repos", "view": "core", "name": "repomd.xml"}
    urls = client.application.url_map.bind("localhost")
    rules = [rule for rule in urls.map.iter_rules() if "channel" in rule.arguments]
    assert len(rules) > 25
    for rule in rules:
        method = min(rule.methods - {"OPTIONS"})
        arguments = {name: values.get(name, "c") for name in rule.arguments}
        path = urls.build(rule.endpoint, arguments, method)
        assert client.open(path, method=method).status_code == 401, path


def test_links_keep_a_path_prefix(client):
    prefix = {"X-Forwarded-Prefix": "/meta"}
    page = client.get(f"{API}/snapshots?limit=1", headers=prefix).json
    assert page["next"].startswith(f"http://localhost/meta{API}/snapshots?")
    spec = client.get("/api/v1/openapi.json", headers=prefix).json
    assert spec["servers"] == [{"url": "http://localhost/meta/"}]


def test_schemathesis_finds_no_server_error_and_no_undocumented_reply(tmp_path):
    server = Server(tmp_path / "data")
    server.configure(WRITABLE)
    Timeline(server.data, tmp_path / "upstream").three_days()
    (tmp_path / "schemathesis.toml").write_text('[parameters]\nrelease = "r"\nchannel = "c"\n')
    checks = "not_a_server_error,status_code_conformance,response_schema_conformance"
    server.start("--workers=1")
    try:
        result = run(
            Path(sys.executable).with_name("schemathesis"),
            *("run", f"{server.url}/api/v1/openapi.json", f"--checks={checks}"),
            *("--phases=fuzzing", "--max-examples=4", "--generation-deterministic"),
            *("--header", "Authorization: Bearer admin"),
            cwd=tmp_path,
        )
    finally:
        server.stop()
    paths = Timeline(server.data, tmp_path).client().get("/api/v1/openapi.json").json["paths"]
    assert f"Tested: {sum(map(len, paths.values()))}" in result.stdout

import gzip
import re
import shutil
import sqlite3
from concurrent.futures import ThreadPoolExecutor

import createrepo_c
import pytest

from gitmeta_format.repomd import parse_repomd
from gitmeta_format.signature import verify_signature
from gitmeta_mirror.repos import baseurls
from tests.support.repos import metadata, package, read_repo
from tests.support.tags import record_move
from tests.support.timeline import Timeline, content
from tests.support.web import dead_url

ROOT = "/repos/r/c"
REPOMD = "repodata/repomd.xml"


@pytest.fixture
def timeline(tmp_path):
    return Timeline(tmp_path / "data", tmp_path / "upstream")


def get(client, url):
    with client.get(url) as reply:
        assert reply.status_code == 200, reply.text
        return reply.data


def download(client, baseurl, repomd=None):
    """{type: plain bytes}, each file checked as a client would."""
    found = {}
    for type, record in parse_repomd(repomd or get(client, f"{baseurl}/{REPOMD}")).records.items():
        packed = get(client, f"{baseurl}/{record.href}")
        assert record.checksum.matches(packed)
        found[type] = gzip.decompress(packed)
    return found


def cache(timeline):
    return timeline.channel.release.folder / "cache/repos"


def test_every_selector_gives_upstreams_files(timeline):
    first = timeline.add([], extra=metadata({"a": 1}))
    expected = read_repo(timeline.upstream)
    timeline.add([], extra=metadata({"a": 2}))
    record_move(timeline.channel, "prod", first)
    client = timeline.client()
    assert download(client, f"{ROOT}/latest") == read_repo(timeline.upstream)
    for selector in ("prod", "2026-01-01", "2026-01-02T11:00:00Z", first.id, first.repomd):
        assert download(client, f"{ROOT}/{selector}") == expected
    for path in (f"2020-01-01/{REPOMD}", f"prod/{REPOMD}.asc", "prod/repodata/primary.xml.gz"):
        assert client.get(f"{ROOT}/{path}").status_code == 404


def test_repodata_is_generated_once(timeline, monkeypatch):
    timeline.add([package("a")])
    calls, generate = [], baseurls.generate
    monkeypatch.setattr(baseurls, "generate", lambda *args: calls.append(generate(*args)))
    app = timeline.client().application
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda _: download(app.test_client(), f"{ROOT}/latest"), range(4)))
    assert results == [read_repo(timeline.upstream)] * 4
    assert len(calls) == 1


@pytest.mark.parametrize("kind", ["repos", "yum3"])
def test_a_tag_that_moves_in_mid_download_breaks_nothing(timeline, key, kind):
    """The cache holds one snapshot here, so the old files must also be made again."""
    timeline.configure(f'[server]\nsigning_key = "{key.secret}"\ncache_bytes = 1')
    old = timeline.add([timeline.rpm("a", "1")])
    expected = read_repo(timeline.upstream)["primary"]
    new = timeline.add([timeline.rpm("a", "2")])
    client, baseurl = timeline.client(), f"/{kind}/r/c/prod"
    record_move(timeline.channel, "prod", old)
    repomd = get(client, f"{baseurl}/{REPOMD}")

    record_move(timeline.channel, "prod", new)
    assert client.get(f"{baseurl}/{REPOMD}", headers={"User-Agent": "another"}).data != repomd
    assert len(list(cache(timeline).iterdir())) == 1
    signature, public = (get(client, f"{baseurl}/{REPOMD}.{suffix}") for suffix in ("asc", "key"))
    verify_signature(repomd, signature, [public])
    assert download(client, baseurl, repomd)["primary"] == expected
    assert get(client, f"{baseurl}/a-1-1.noarch.rpm") == content("a", "1")
    repomd = get(client, f"{baseurl}/{REPOMD}")
    verify_signature(repomd, get(client, f"{baseurl}/{REPOMD}.asc"), [key.public.read_bytes()])


def test_an_unusable_key_serves_nothing_unsigned(timeline, key, caplog):
    timeline.configure(f'[server]\nsigning_key = "{key.public}"')
    timeline.add([package("a")])
    assert timeline.client().get(f"{ROOT}/latest/{REPOMD}").json["error"]["status"] == 500
    assert "signing_key must be a secret key" in caplog.text
    assert list(cache(timeline).iterdir()) == []


def test_yum3_gets_gzip_and_sqlite(timeline, tmp_path):
    files = metadata({"a": 1, "b": 2}) | {"group": b"<comps/>"}
    timeline.add([], extra=files, suffix=".zst", opened=False)
    client = timeline.client()
    found = download(client, "/yum3/r/c/latest")
    assert {type: found[type] for type in files} == files
    assert found["group_gz"] == files["group"]
    (tmp_path / "repomd.xml").write_bytes(get(client, f"/yum3/r/c/latest/{REPOMD}"))
    records = {r.type: r for r in createrepo_c.Repomd(str(tmp_path / "repomd.xml")).records}
    for type, sql, rows in (
        ("primary", "SELECT name, version FROM packages", [("a", "1"), ("b", "2")]),
        ("filelists", "SELECT filenames FROM filelist", [("a",), ("b",)]),
        ("other", "SELECT changelog FROM changelog", [("a",), ("b",)]),
    ):
        db = sqlite3.connect(":memory:")
        db.deserialize(found[f"{type}_db"])
        assert db.execute(sql).fetchall() == rows
        info = records[f"{type}_db"].db_ver, records[type].checksum
        assert db.execute("SELECT * FROM db_info").fetchall() == [info]
        db.close()


def test_packages_redirect_upstream_without_its_secrets(tmp_path, upstream):
    source = upstream.url.replace("://", "://user:secret@") + "?token=secret"
    timeline = Timeline(tmp_path / "data", upstream.folder, source=source)
    timeline.add([package("c++", location='href="./Packages/c++ 1.rpm"')])
    timeline.add([package("other")])
    client = timeline.client()
    reply = client.get(f"{ROOT}/2026-01-01/Packages/c%2b%2b%201.rpm")
    assert (reply.status_code, reply.location) == (
        302,
        f"{upstream.url}/./Packages/c%2B%2B%201.rpm",
    )
    for path in ("2026-01-02/Packages/c++ 1.rpm", "2026-01-01/other-1-1.noarch.rpm", "latest/x"):
        assert client.get(f"{ROOT}/{path}").status_code == 404


def test_a_folder_gives_only_the_files_that_primary_vouches_for(timeline):
    timeline.add([timeline.rpm("a", "1"), package("b", location='href="notes.txt"')])
    (timeline.upstream / "notes.txt").write_text("private")
    (timeline.upstream / "unlisted.rpm").write_text("private")
    client = timeline.client()
    with client.get(f"{ROOT}/latest/a-1-1.noarch.rpm", headers={"Range": "bytes=4-"}) as reply:
        assert (reply.status_code, reply.data) == (206, content("a", "1")[4:])
    for path in ("notes.txt", "unlisted.rpm", "%2e%2e/data/traffic"):
        assert client.get(f"{ROOT}/latest/{path}").status_code == 404


def test_packages_outside_the_repository_get_a_path_inside_it(tmp_path, upstream):
    timeline = Timeline(tmp_path / "data", upstream.folder / "el", source=f"{upstream.url}/el")
    locations = {
        "a": 'href="../el/a-1-1.noarch.rpm"',
        "b": f'href="{upstream.url}/el/b-1-1.noarch.rpm"',
        "c": f'xml:base="{upstream.url}/el/" href="c-1-1.noarch.rpm"',
    }
    timeline.add([timeline.rpm(name, "1", location) for name, location in locations.items()])

    def hrefs(client):
        primary = download(client, f"{ROOT}/latest")["primary"].decode()
        return re.findall(r'<location href="([^":]*)"/>', primary)

    (above,) = hrefs(client := timeline.client())
    assert client.get(f"{ROOT}/latest/{above}").location.endswith("/el/a-1-1.noarch.rpm")
    timeline.configure(f'[channels."r/c"]\nbaseurl = "{timeline.source}"\nkeep_packages = true')
    client = timeline.client()
    served = [get(client, f"{ROOT}/latest/{href}") for href in hrefs(client)]
    assert served == [content(name, "1") for name in "abc"]


def test_a_damaged_snapshot_is_not_served(timeline):
    timeline.add([package("a")])
    channel = timeline.channel
    _, blob = channel.tree(channel.latest).file("primary").shards[-1]
    other = channel.release.write_blob(package("evil"))
    objects = channel.release.git_dir / "objects"
    shutil.move(objects / other[:2] / other[2:], objects / blob[:2] / blob[2:])
    assert timeline.client().get(f"{ROOT}/latest/{REPOMD}").status_code == 500


@pytest.mark.parametrize("stray", [b"Andr\xe9", b"<unclosed>"])
def test_yum3_is_served_whatever_other_holds(timeline, stray):
    files = metadata({"a": 1})
    files["other"] = files["other"].replace(b"a</changelog>", stray + b"</changelog>")
    assert stray in files["other"]
    timeline.add([], extra=files)
    found = download(timeline.client(), "/yum3/r/c/latest")
    assert (found["other"], "primary_db" in found) == (files["other"], True)
    assert ("Andr\ufffd".encode() in found.get("other_db", b"")) == (stray == b"Andr\xe9")


def test_a_redirect_passes_over_mirrors_that_are_down_or_lack_the_package(timeline, make_site):
    lagging, whole = make_site(), make_site(timeline.upstream)
    mirrors = [dead_url(), lagging.url, whole.url]
    timeline.configure(f'[channels."r/c"]\nbaseurl = {mirrors!r}')
    timeline.source = None
    timeline.add([timeline.rpm("libstdc++", "1"), package("gone")])
    client, name = timeline.client(), "libstdc%2B%2B-1-1.noarch.rpm"
    whole.take_log()
    for _ in range(2):
        assert client.get(f"{ROOT}/latest/{name}").location == f"{whole.url}/{name}"
    assert len(whole.take_log()) == 1
    assert client.get(f"{ROOT}/latest/gone-1-1.noarch.rpm").location.startswith(f"{lagging.url}/")

"""Getting a snapshot: from static files, by git, and when either fails."""

import os
import subprocess
import sys
import time

import pytest

from gitmeta_client.cache.store import Store
from gitmeta_client.cli import main
from gitmeta_client.network import Network
from gitmeta_format.errors import DownloadError, GitmetaError
from tests.support.server import run
from tests.support.web import dead_url


def packs(site):
    return [name for name in site.take_log() if name.endswith(".xz")]


@pytest.mark.parametrize("transport", ["static", "git"])
def test_a_clone_is_one_commit_and_gives_upstreams_files(history, client, transport):
    result = client.pull(history.server.source(), transport=transport)
    assert client.files == history.files(-1)
    assert result.snapshot == history.ids[-1]
    log = run("git", "--git-dir", client.store / "git", "rev-list", "--all")
    assert log.stdout.split() == history.ids[-1:]
    assert not client.pull(history.server.source(), transport=transport).changed


def test_an_update_is_two_requests_and_a_no_op_one(history, client, mirror):
    client.pull(f"{mirror.source}@{history.ids[-2]}")
    mirror.take_log()
    assert client.pull(mirror.source).fetched_bytes < 3000
    assert len(mirror.take_log()) == 2
    written = (client.folder / "repodata/repomd.xml").stat().st_mtime_ns
    assert not client.pull(mirror.source).changed
    assert mirror.take_log() == ["head"]
    assert (client.folder / "repodata/repomd.xml").stat().st_mtime_ns == written


def test_a_no_op_is_under_700_bytes(history, client):
    client.pull(history.server.source())
    assert 300 < client.pull(history.server.source()).fetched_bytes <= 700


def test_a_client_far_behind_skips_and_its_store_does_not_grow(history, client, mirror, tmp_path):
    client.pull(f"{history.server.source()}@{history.ids[0]}")
    objects = len(list(client.store.glob("git/objects/??/*")))
    client.pull(mirror.source)
    assert [name.split(".")[1] for name in packs(mirror)] == ["f1", "f2", "f4", "f4"]
    assert client.files == history.files(-1)
    assert len(list(client.store.glob("git/objects/??/*"))) == objects + 1  # now with a signature


def test_the_output_does_not_depend_on_the_way_taken(history, client, tmp_path):
    client.pull(f"{history.server.source()}@{history.ids[3]}")
    client.pull(history.server.source())
    assert main(["pull", history.server.source(), str(tmp_path / "new")]) == 0
    old, new = (sorted(os.listdir(str(f / "repodata"))) for f in (client.folder, tmp_path / "new"))
    assert old == new


def test_only_the_needed_view_is_fetched_and_a_wider_one_is_a_delta(history, client):
    source = history.server.source()
    core = client.pull(source, types=("primary",), transport="git")
    assert set(client.files) == {"primary"}
    listed = run("git", "--git-dir", client.store / "git", "ls-tree", "--name-only", "current")
    assert "filelists" not in listed.stdout
    wider = client.pull(source, types=("primary", "filelists"))
    assert set(client.files) == {"primary", "filelists"}
    assert wider.fetched_bytes < core.fetched_bytes


@pytest.mark.parametrize("status", [403, 404])
def test_a_missing_delta_falls_to_git(history, client, make_site, status):
    client.pull(f"{history.server.source()}@{history.ids[-2]}")
    front = make_site()
    front.on("", lambda h: h.reply(307, headers={"Location": history.server.url + h.path}))
    front.answer(r"\.xz$", status)
    assert client.pull(history.server.source(root=front.url)).fetched_bytes < 6000
    assert front.take_log()[-1] == "git-upload-pack"
    assert client.files == history.files(-1)


def test_a_client_from_another_history_starts_from_the_base(history, client, mirror, liar_on):
    other = liar_on(2)
    other.serve()
    client.pull(other.source)
    client.pull(mirror.source)
    assert any(name.startswith("base-") for name in packs(mirror))
    assert client.files == history.files(-1)


def test_a_half_copied_mirror_costs_no_base_and_keeps_the_last_state(history, client, mirror):
    client.pull(f"{mirror.source}@{history.ids[-2]}")
    mirror.take_log()
    mirror.on(r"\.f1\.xz$", lambda h: h.reply(200, h.file.read_bytes()[:-40]))
    with pytest.raises(GitmetaError, match="not a usable pack"):
        client.pull(mirror.source)
    assert len(packs(mirror)) == 1
    assert client.files == history.files(-2)
    del mirror.faults[:]
    assert client.pull(mirror.source).changed


def test_a_broken_first_download_resumes(history, client, mirror):
    def break_off(handler):
        body = handler.file.read_bytes()
        mirror.on("base-", lambda _: None)
        handler.reply(200, body[:20000], {"Content-Length": len(body)})

    mirror.on("base-", break_off)
    with pytest.raises(DownloadError):
        client.pull(mirror.source)
    del mirror.faults[:], mirror.log[:]
    client.pull(mirror.source)
    assert mirror.log[1].headers["Range"] == "bytes=20000-"
    assert client.files == history.files(-1)
    assert not (client.store / "incoming").exists()


def test_sources_fail_over_in_order(history, client, mirror, make_site):
    roots = dead_url(), make_site().url, mirror.url
    client.pull(*(history.server.source(root=root) for root in roots))
    assert client.files == history.files(-1)


def test_a_published_folder_works_without_any_server(history, client):
    client.pull(history.server.source(root=f"file://{history.site}"))
    assert client.files == history.files(-1)


def test_a_server_that_drips_is_given_up(client, mirror):
    def drip(handler):
        for byte in b"HTTP/1.0 200 OK\r\n" + b"x" * 1000:
            handler.wfile.write(bytes([byte]))
            time.sleep(0.02)

    mirror.on("head", drip)
    with pytest.raises(DownloadError, match="Less than 4000 bytes"):
        client.pull(mirror.source, network=Network(timeout=0.5))


def test_secrets_stay_with_their_host_and_out_of_messages(history, client, mirror, make_site):
    front = make_site()
    front.on("", lambda h: h.reply(302, headers={"Location": mirror.url + h.path.split("?")[0]}))
    source = f"{front.url.replace('//', '//me:s3cret@')}/git/r.git?token=s3cret#c"
    client.pull(source)
    assert all(r.headers["Authorization"] and r.target.endswith("=s3cret") for r in front.log)
    assert not any(r.headers["Authorization"] or "s3cret" in r.target for r in mirror.log)
    front.answer("", 500)
    with pytest.raises(DownloadError, match="HTTP 500") as error:
        client.pull(source)
    assert "s3cret" not in str(error.value)
    assert not any(b"s3cret" in path.read_bytes() for path in client.folder.rglob("*.json"))


@pytest.mark.parametrize("damage", ["objects", "ref", "output", "state", "locks"])
def test_damage_heals(history, client, mirror, damage):
    client.pull(f"{mirror.source}@{history.ids[-2]}")
    git = client.store / "git"
    blob = run("git", "--git-dir", git, "rev-parse", "current:primary/.order").stdout.strip()
    victims = {
        "objects": [git / "objects" / blob[:2] / blob[2:]],
        "ref": [git / "refs/heads/current"],
        "output": list(client.folder.glob("repodata/*.gz")),
        "state": [client.store / "state.json", *client.folder.glob("repodata/*.json")],
        "locks": [git / "shallow.lock", git / "refs/heads/current.lock"],
    }
    for path in victims[damage]:
        start = path.read_bytes()[:60] if path.exists() and damage != "ref" else b"x"
        path.touch()
        path.unlink()
        path.write_bytes(start + b"garbage")
    client.pull(mirror.source)
    assert client.files == history.files(-1)
    assert not Store(client.store).is_damaged()


def test_two_pulls_at_once_both_end_well(history, client):
    command = [
        sys.executable,
        "-m",
        "gitmeta_client",
        "pull",
        history.server.source(),
        client.folder,
    ]
    pulls = [subprocess.Popen(list(map(str, command))) for _ in range(2)]
    assert [pull.wait() for pull in pulls] == [0, 0]
    assert client.files == history.files(-1)


@pytest.mark.parametrize("transport", ["static", "git"])
def test_a_pull_needs_no_git_program(history, client, tmp_path, monkeypatch, transport):
    expected, ids = history.files(-1), history.ids
    monkeypatch.setenv("PATH", str(tmp_path))
    client.pull(f"{history.server.source()}@{ids[-2]}")
    client.pull(history.server.source(), transport=transport)
    assert client.files == expected


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("{}/git/r.git", "is not a URL like"),
        ("ext::sh#c", "is not a URL like"),
        ("{}/git/r.git#../c", "not a valid channel name"),
        ("{}/git/r.git#nope", "HTTP 404"),
        ("{}/git/r.git#c@2020-01-01", "HTTP 404"),
    ],
)
def test_the_command_names_what_is_wrong(history, tmp_path, capsys, url, cause):
    assert main(["pull", url.format(history.server.url), str(tmp_path)]) == 1
    assert cause in capsys.readouterr().err
    assert not (tmp_path / "repodata").exists()

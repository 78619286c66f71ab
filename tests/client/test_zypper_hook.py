"""The zypper plugin, called as zypper calls it. tests/ship/test_zypper.py has the real zypper."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from gitmeta_client.cache.state import read_state
from gitmeta_client.cache.store import Store
from gitmeta_client.cli import main
from gitmeta_client.host import hook
from gitmeta_client.zypper.config import PLUGIN, ZypperConfig
from gitmeta_client.zypper.hook import run
from gitmeta_format import files
from tests.client.exacthelpers import contents
from tests.support import repos
from tests.support.web import dead_url

RECORD = '<data type="t{}"><checksum type="md5">0</checksum><location href="repodata/t"/></data>'
SCRIPT = Path(__file__).resolve().parents[2] / "yum-plugin/zypper/gitmeta"


class Machine:
    """zypper's files, in the middle of a refresh from day 9 to day 10."""

    def __init__(self, root, history, path=""):
        self.root, self.raw = root, root / "var/cache/zypp/raw"
        self.old, self.new = self.raw / "main" / path, self.raw / "mainAb12Cd" / path
        self.store, self.index = self.raw / ".gitmeta/main", self.new / "repodata/repomd.xml"
        shutil.copytree(str(history.days[9]), str(self.old))
        for type in ("filelists", "other"):
            repos.file_of(self.old, type).unlink()
        files.write_file(self.index, history.repomd(10))

    def write(self, path, text):
        files.write_file(self.root / path, text.encode())

    def add_repo(self, **options):
        lines = "".join(f"{key}={value}\n" for key, value in options.items())
        self.write("etc/zypp/repos.d/main.repo", f"[main]\n{lines}")

    def refresh(self):
        return run(self.index, "main", self.root)

    def written(self):
        return {name: data for name, data in contents(self.new).items() if name != "repomd.xml"}


@pytest.fixture
def machine(tmp_path, history):
    return Machine(tmp_path / "root", history)


@pytest.fixture
def wanted(history):
    """The files that zypper needs: a new primary, and an updateinfo that has not changed."""
    paths = [repos.file_of(history.days[10], type) for type in ("primary", "updateinfo")]
    return {path.name: path.read_bytes() for path in paths}


def test_only_what_zypper_would_download_is_made(machine, mirror, wanted, capsys):
    machine.add_repo(gitmeta=mirror.source)
    machine.write(PLUGIN.lstrip("/"), "")
    assert machine.refresh() == 0
    assert machine.written() == wanted
    state = read_state(machine.store)
    assert state.fetched_bytes < state.full_bytes / 5  # it started from zypper's cache
    assert capsys.readouterr().out.startswith("gitmeta: main: primary: fetched")
    assert main(["status", "--installroot", str(machine.root)]) == 0
    report = capsys.readouterr().out
    assert re.match(r"zypper: gitmeta is on.*\n\nmain \(zypper\)\n  source: +http", report)
    assert re.search(r"saved: +\d", report)


def test_a_repo_file_as_people_save_it(tmp_path, history, mirror, wanted):
    machine = Machine(tmp_path / "root", history, "sub/dir")
    machine.write("etc/zypp/vars.d/host", mirror.url + "\n")
    machine.write("etc/products.d/baseproduct", "<product><version>r.5</version></product>")
    lines = [
        *("\ufeff; ours", "[main]", f"baseurl={dead_url()}/a", f"{dead_url()}/b", "path=/sub/dir"),
        "  gitmeta = ${host}/git/${releasever_major}.git#c",
    ]
    machine.write("etc/zypp/repos.d/main.repo", "\r\n".join(lines))
    assert machine.refresh() == 0
    assert machine.written() == wanted


@pytest.mark.parametrize("way", ["etc/zypp", "etc/dnf/plugins", "mirrorlist"])
def test_sources_are_found_as_for_dnf(way, machine, mirror, upstream, wanted):
    if way == "mirrorlist":
        upstream.answer("list", 200, f"# gitmeta={mirror.source}\n{upstream.url}\n".encode())
        machine.add_repo(mirrorlist=f"{upstream.url}/list")
    else:
        machine.add_repo(baseurl=upstream.url)
        machine.write(f"{way}/gitmeta.conf", f"[main]\nserver={mirror.url}\n")
    assert machine.refresh() == 0
    assert machine.written() == wanted


def test_a_mirror_without_gitmeta_is_asked_once(machine, upstream, capsys):
    machine.add_repo(baseurl=f"{upstream.url}?proxy=_none_&proxypass=secret&token=1")
    assert (machine.refresh(), machine.refresh()) == (0, 0)
    assert [request.target for request in upstream.log] == ["/gitmeta.txt?token=1"]
    assert capsys.readouterr() == ("", "")


@pytest.mark.parametrize(
    "pattern, forgery",
    [
        (r'href="[^"]*primary[^"]*"', 'href="../../escaped.gz"'),
        (r'href="[^"]*primary[^"]*"', 'href="elsewhere/primary.xml.gz"'),
        (r'href="[^"]*primary[^"]*"', 'href="repodata/repomd.xml.key"'),
        (r"<open-size>", "<open-size>99999999"),
        (r"</repomd>", " " * (5 << 20) + "</repomd>"),
        (r"</repomd>", "".join(RECORD.format(n) for n in range(500)) + "</repomd>"),
        (r"(?s).*", "<html>"),
    ],
    ids=["parent", "sibling", "key", "size", "length", "count", "junk"],
)
def test_a_forged_repomd_makes_no_file(pattern, forgery, machine, mirror):
    machine.add_repo(gitmeta=mirror.source)
    machine.index.write_text(re.sub(pattern, forgery, machine.index.read_text(), count=1))
    before = set(machine.root.parent.rglob("*"))
    assert machine.refresh() != hook.PIN_REFUSED
    added = set(machine.root.parent.rglob("*")) - before
    assert [path for path in added if not re.search(r"/\.gitmeta|-updateinfo", str(path))] == []
    assert mirror.take_log() == []


def test_a_lock_that_is_never_freed_ends_at_the_deadline(machine, mirror, monkeypatch, capsys):
    machine.add_repo(gitmeta=mirror.source)
    monkeypatch.setattr(hook, "DEADLINE_SECONDS", 1)
    machine.store.mkdir(parents=True)
    with files.locked(machine.store):
        assert machine.refresh() == hook.FAILED
    assert "no result after 1 seconds; zypper downloads" in capsys.readouterr().err
    assert not any("primary" in name for name in machine.written())


@pytest.mark.parametrize(
    "line, setting, baseurl",
    [
        ("http://u:secret@h/git/r.git#c@prod", "", "http://h/repos/r/c/prod/"),
        ("http://h/git/r.git#c", "pin=2026-01-01", "http://h/repos/r/c/2026-01-01/"),
        ("", "pin=prod\nserver=http://h", "http://h/repos/RELEASE/CHANNEL/prod/"),
        ("http://h/git/r.git#c@", "", "https://HOST/repos/RELEASE/CHANNEL/PIN/"),
    ],
)
def test_a_pin_is_refused(line, setting, baseurl, machine, capsys):
    machine.add_repo(gitmeta=line, baseurl=dead_url())
    machine.write("etc/zypp/gitmeta.conf", f"[main]\n{setting}\n")
    assert machine.refresh() == hook.PIN_REFUSED
    assert capsys.readouterr().err.endswith(f"set baseurl={baseurl}\n")


def test_the_links_speed_is_learned_from_zyppers_own_download(machine, mirror):
    machine.add_repo(gitmeta=mirror.source)
    downloaded = repos.file_of(machine.old, "primary")
    with Store(machine.store).opened() as store:
        store.state.made_at, store.state.declined = 1000.0, {"primary": "no earlier file"}
    downloaded.write_bytes(bytes(4_000_000))
    os.utime(str(downloaded), (1002, 1002))
    machine.refresh()
    assert read_state(machine.store).bandwidth == 2_000_000


def test_the_systems_proxy(machine):
    text = '## Type: yesno\nPROXY_ENABLED="{}"\nHTTP_PROXY="http://P:1"\nHTTPS_PROXY=""\n'
    for answer, expected in (("yes", {"http_proxy": "http://P:1"}), ("no", {})):
        machine.write("etc/sysconfig/proxy", text.format(answer))
        assert ZypperConfig(machine.root).proxy_environment() == expected


@pytest.mark.parametrize(
    "client, status", [("exit 0", 0), ("exit 1", 0), ("kill -9 $$", 0), ("", 0), ("exit 3", 1)]
)
def test_only_a_pin_fails_the_script(client, status, tmp_path):
    (tmp_path / "timeout").symlink_to(shutil.which("timeout"))
    if client:
        (tmp_path / "gitmeta-client").write_text(f"#!/bin/sh\n{client}\n")
        (tmp_path / "gitmeta-client").chmod(0o755)
    assert subprocess.call([str(SCRIPT)], env={"PATH": str(tmp_path)}) == status

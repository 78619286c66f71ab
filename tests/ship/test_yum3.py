"""The yum 3 plugin's own logic, under real Python 2.7 and with the real gitmeta-client.

yum itself is not run: no package registry has it. `make test-yum3` runs these.
"""

import json
import os
import sys
from pathlib import Path

import pytest

from gitmeta_client.yum3.hook import PLUGIN
from gitmeta_format import files
from tests.client.exacthelpers import write_odd_repo
from tests.promises.story import get
from tests.support import repos
from tests.support.server import Server, run
from tests.support.web import dead_url

HERE = Path(__file__).resolve().parent
BIN = Path(sys.executable).parent
CACHE = "var/cache/yum/x86_64/7/main"


def day_files(day):
    updateinfo = repos.HEADER + b"<updates><update><id>%d</id></update></updates>\n" % day
    primary = repos.on_day(day, 1000)["primary"]
    return {"primary": primary, "primary_db": b"SQLite %d" % day, "updateinfo": updateinfo}


@pytest.fixture(scope="module")
def days(tmp_path_factory):
    folder = tmp_path_factory.mktemp("days")
    return [repos.write_repo(folder / str(day), day_files(day), day + 1) for day in range(3)]


@pytest.fixture(scope="module")
def source(days, tmp_path_factory):
    server = Server(tmp_path_factory.mktemp("data"))
    server.sync_all("r/c", days)
    yield server.start().source()
    server.stop()


@pytest.fixture
def yum(tmp_path, source):
    (tmp_path / CACHE).mkdir(parents=True)
    conf = tmp_path / "etc/yum/pluginconf.d/gitmeta.conf"

    def yum(upstream, switch=True, settings=(), path=f"{BIN}:{os.defpath}", **options):
        text = "[main]\n" + "".join(f"{key}={value}\n" for key, value in dict(settings).items())
        files.write_file(conf, text.encode())
        scenario = {
            "plugin": str(HERE.parents[1] / "yum-plugin/yum3/gitmeta.py"),
            "pluginconfpath": str(conf.parent),
            "upstream": str(upstream),
            "switch": switch,
            "settings": dict(settings),
            "repo": {"cachedir": str(tmp_path / CACHE), "gitmeta": source} | options,
        }
        command = os.environ["GITMETA_PYTHON27"], "-B", HERE / "yum3_stand_in.py"
        return json.loads(run(*command, input=json.dumps(scenario), env={"PATH": path}).stdout)

    return yum


def test_with_the_switch_nothing_is_downloaded(yum, days, source, tmp_path):
    for day in days:
        seen = yum(day)
        assert (seen["downloads"], seen["errors"], seen["enabled"]) == ([], [], ["main"])
        assert Path(seen["files"][0]).read_bytes() == repos.file_of(day, "primary").read_bytes()
        assert [line.split(": ")[2] for line in seen["info"]] == ["primary", "updateinfo"]
    assert yum(days[-1], path="/nowhere") == seen | {"info": []}  # a warm run needs no client

    files.write_file(tmp_path / PLUGIN.lstrip("/"), b"")
    (tmp_path / "etc/yum.conf").write_text(
        "[main]\ncachedir=/var/cache/yum/$basearch/$releasever\n"
    )
    files.write_file(tmp_path / "etc/yum.repos.d/main.repo", b"[main]\n[other]\nname=Other\n")
    (tmp_path / CACHE).rename((tmp_path / CACHE).with_name("other"))
    report = run(BIN / "gitmeta-client", "status", "--installroot", tmp_path).stdout
    assert report.startswith("yum 3: gitmeta is on in runs with --enablerepo=gitmeta, and")
    assert f"other (yum 3)\n  source:     {source}\n" in report


def test_runs_with_and_without_it_share_one_cache(yum, days):
    assert yum(days[0], switch=False)["downloads"] == ["primary_db", "updateinfo"]
    seen = yum(days[0])
    assert (seen["downloads"], seen["info"]) == ([], [])
    assert yum(days[1], switch=False, settings={"always": 1})["downloads"] == []
    off = {"switch": False, "settings": {"stay_on": 0}}
    assert yum(days[1], **off)["downloads"] == []
    assert yum(days[2], switch=False)["downloads"] == []  # once used, it stays on
    assert yum(days[0], **off)["downloads"] == ["primary_db", "updateinfo"]


def test_a_dead_server_costs_one_warning(yum, days):
    seen = yum(days[0], gitmeta=f"{dead_url()}/git/r.git#c")
    assert seen["downloads"] == ["primary", "updateinfo"]
    assert [line.rpartition("; ")[2] for line in seen["errors"]] == [
        "yum downloads the metadata as usual"
    ]


def test_a_missing_client_costs_one_warning(yum, days):
    seen = yum(days[0], path="/nowhere")
    assert seen["downloads"] == ["primary", "updateinfo"]
    assert len(seen["errors"]) == 1 and "cannot run gitmeta-client" in seen["errors"][0]


def test_without_a_source_yum_returns_to_sqlite_until_the_settings_change(
    yum, days, source, upstream
):
    options = {"gitmeta": "", "baseurl": [upstream.url]}
    assert yum(days[0], **options)["downloads"] == ["primary", "updateinfo"]
    assert yum(days[1], **options)["downloads"] == ["primary_db", "updateinfo"]
    server = source.partition("/git/")[0]
    assert yum(days[2], settings={"server": server}, **options)["downloads"] == []


def test_yum_returns_to_sqlite_if_the_xml_cannot_be_made(yum, server, tmp_path, monkeypatch):
    odd = [write_odd_repo(tmp_path / str(n), day_files(n), n, monkeypatch) for n in (1, 2)]
    server.sync_all("r/c", odd)
    url = server.start().source()
    assert yum(odd[0], gitmeta=url)["downloads"][0] == "primary"
    assert yum(odd[1], gitmeta=url)["downloads"][0] == "primary_db"


@pytest.mark.parametrize("switch", [True, False])
def test_a_pin_stops_yum(yum, days, source, switch):
    baseurl = source.replace("/git/r.git#c", "/repos/r/c/prod/")
    for options in ({"gitmeta": f"{source}@prod"}, {"settings": {"pin": "prod"}}):
        seen = yum(days[0], switch, **options)
        assert seen["exit"].endswith(f"set baseurl={baseurl}")
        assert seen["downloads"] == []
    assert yum(days[0], switch, path="/nowhere", gitmeta=f"{source}@prod")["exit"]
    assert yum(days[0], switch, gitmeta=f"{source}@latest")["exit"] is None
    assert "pin: it is empty" in yum(days[0], switch, {"pin": ""})["exit"]
    assert yum(days[0], switch, {"pin": "r/prod"}, path="/nowhere")["exit"]


@pytest.mark.parametrize("kind", ["repos", "yum3"])
def test_a_servers_baseurl_gets_deltas(yum, days, server, tmp_path, kind):
    server.start("--workers=1")
    baseurl = f"{server.url}/{kind}/r/c/prod/"
    for day in days[:2]:
        server.run("sync", "r/c", "--from", day)
        server.run("tag", "r", "prod", "latest")
        copy = tmp_path / "copy" / day.name  # the stand-in downloads from a folder
        files.write_file(copy / "repodata/repomd.xml", get(f"{baseurl}repodata/repomd.xml"))
        seen = yum(copy, gitmeta="", baseurl=[baseurl])
        assert (seen["downloads"], seen["errors"]) == ([], [])
        href = repos.read_repomd(copy).records["primary"].href
        assert Path(seen["files"][0]).read_bytes() == get(baseurl + href)

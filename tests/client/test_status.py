"""`gitmeta-client status`, on caches that real pulls filled."""

import json
import os
import re
import shutil
import urllib.request

import pytest

from gitmeta_client.cli import main
from gitmeta_client.host.repo import Repo
from gitmeta_client.host.session import Session
from gitmeta_client.host.settings import Settings
from gitmeta_client.request import UpstreamConfig
from gitmeta_client.trust import Need
from gitmeta_format.text import human_bytes
from tests.support import repos
from tests.support.web import dead_url

SOURCE = dead_url() + "/git/r.git#c"


class Machine:
    def __init__(self, root, capsys):
        self.root, self._capsys = root, capsys

    def write(self, path, text):
        (self.root / path).parent.mkdir(parents=True, exist_ok=True)
        (self.root / path).write_bytes(text.encode("latin-1"))

    def add_repo(self, *lines, id="updates"):
        self.write("etc/yum.repos.d/a.repo", "\n".join([f"[{id}]", *lines]))

    def pull(self, source, baseurl, cache="dnf/updates-0123456789abcdef"):
        repo = Repo("updates", self.root / "var/cache" / cache, UpstreamConfig((baseurl,)), None)
        Session(Settings(), True, len, len).prepare(repo._replace(gitmeta=source), Need.NOW)
        return repo.cache

    def status(self, *args):
        assert main(["status", "--installroot", str(self.root), *args]) == 0
        return self._capsys.readouterr().out


@pytest.fixture
def machine(tmp_path, capsys):
    (tmp_path / "root").mkdir()
    return Machine(tmp_path / "root", capsys)


@pytest.mark.parametrize("cachedir", ["dnf", "libdnf5"])
def test_it_shows_source_snapshot_age_and_savings(machine, history, upstream_on, cachedir):
    source = history.server.source().replace("://", "://me:secret@")
    machine.add_repo(f"gitmeta={source}")
    for day in range(3):
        machine.pull(source, upstream_on(day), f"{cachedir}/updates-0123456789abcdef")
    rows = dict(line.strip().split(":", 1) for line in machine.status().splitlines()[3:])
    assert rows["source"].strip() == history.server.source()
    assert rows["snapshot"].strip() == history.ids[2][:12]
    assert "days ago, checked" in rows["age"] and rows["age"].endswith("seconds ago")
    saved, fetched, full = (float(word) for word in rows["saved"].split() if word[0].isdigit())
    assert 0 < saved == pytest.approx(full - fetched, abs=0.2)


def test_of_two_releases_it_shows_the_one_used_last(machine, history, upstream_on):
    source = history.server.source()
    machine.add_repo(f"gitmeta={source}", id="up$suffix")
    old = machine.pull(source, upstream_on(0), "dnf/updates-" + "f" * 16)
    machine.pull(source, upstream_on(1))
    for path in [*old.glob("repodata/*"), old.parent / "gitmeta" / old.name]:
        os.utime(str(path), (1, 1))
    assert history.ids[1][:12] in machine.status()


def test_it_shows_why_the_last_pull_failed(machine, history, upstream_on):
    machine.add_repo(f"gitmeta={SOURCE}")
    machine.pull(SOURCE, upstream_on(0))
    assert f"not in use: the last pull failed: {dead_url()}" in machine.status()
    machine.pull(history.server.source(), upstream_on(0))
    machine.pull(SOURCE, upstream_on(1))
    assert f"last error: {dead_url()}" in machine.status()


def test_it_counts_fallbacks_against_the_savings(machine, history, upstream_on):
    machine.add_repo(f"gitmeta={SOURCE}")
    size = human_bytes(repos.read_repomd(history.days[0]).download_bytes(None))
    machine.pull(SOURCE, upstream_on(0))
    assert f"saved:      0 B (fetched {size} for {size} of full downloads)" in machine.status()
    assert f"fallbacks:  1, in which dnf downloaded about {size}" in machine.status()


def test_beside_zchunk_it_claims_no_saving_and_no_size_of_a_fallback(machine, upstream):
    content = repos.on_day(0)
    repos.write_repo(upstream.folder, {**content, "primary_zck": content["primary"]})
    machine.add_repo(f"gitmeta={SOURCE}")
    machine.pull(SOURCE, upstream.url)
    assert "the saving is not known, since upstream offers zchunk" in machine.status()
    assert "fallbacks:  1, in which dnf downloaded the metadata" in machine.status()
    assert "saved" not in machine.status()


@pytest.mark.parametrize(("line", "setting"), [(f"{SOURCE}@prod", ""), (SOURCE, "pin=prod")])
def test_it_says_that_a_disabled_plugin_holds_no_pin(machine, line, setting):
    machine.add_repo(f"gitmeta={line}")
    machine.write("etc/dnf/plugins/gitmeta.conf", f"[main]\nenabled=0\n{setting}")
    assert "warning:    its pin does not hold" in machine.status()


def test_it_tells_a_cache_that_dnf_filled_or_cleaned(machine, history, upstream_on):
    source = history.server.source()
    machine.add_repo(f"gitmeta={source}")
    repodata = machine.root / "var/cache/dnf/updates-0123456789abcdef/repodata"
    shutil.copytree(str(history.days[0] / "repodata"), str(repodata))
    machine.pull(source, upstream_on(0))
    assert "nothing has been cloned" in machine.status()
    machine.pull(source, upstream_on(1))
    shutil.rmtree(str(repodata.parent))
    assert "its cache is empty" in machine.status()
    shutil.copytree(str(history.days[2] / "repodata"), str(repodata))
    assert "dnf downloaded the metadata itself" in machine.status()


@pytest.mark.parametrize(
    ("lines", "settings", "reason"),
    [
        ([f"gitmeta={SOURCE}"], "enabled=0", "gitmeta is off"),
        ([f"gitmeta={SOURCE}", "enabled=0"], "", "the repository is disabled"),
        ([f"gitmeta={SOURCE}", "name=caf\xe9"], "", "no dnf run has had gitmeta on"),
        (["gitmeta=host/r"], "", "its gitmeta= line is wrong: 'host/r' is not a URL"),
        ([f"baseurl={dead_url()}"], "discover=0", "it has no gitmeta= line, gitmeta.conf has no"),
        ([f"baseurl={dead_url()}"], "", "no dnf run has had gitmeta on"),
        ([f"baseurl={dead_url()}"], f"server={dead_url()}", "no dnf run has had gitmeta on"),
        (["baseurl=file:///media"], "", "it has no gitmeta= line, and is not fetched by HTTP"),
    ],
)
def test_it_says_why_gitmeta_is_not_in_use(machine, lines, settings, reason):
    machine.add_repo(*lines)
    machine.write("etc/dnf/plugins/gitmeta.conf", f"[main]\n{settings}")
    assert f"updates\n  not in use: {reason}" in machine.status()


def test_it_follows_dnf_conf_and_overrides_and_escapes_what_it_prints(machine):
    assert "No repository is configured" in machine.status()
    machine.write("etc/dnf/dnf.conf", "[main]\nreposdir=/repos\n[inline]\n")
    machine.write("repos/a.repo", "[gitmeta]\nenabled=1\n[off]\n[a\x1b]\n")
    machine.write("etc/dnf/repos.override.d/a.repo", "[of*]\nenabled=0\n")
    headings = [line for line in machine.status().splitlines() if line[:1].strip()]
    assert headings == ["gitmeta is on in every run.", "a\\x1b", "inline"]


class TestPins:
    @pytest.fixture
    def pinned(self, machine, server, tmp_path):
        """updates is pinned by the plugin and extra by its baseurl, both at prod's first move."""
        folder = repos.write_repo(tmp_path / "upstream", repos.on_day(0, 5))
        server.run("sync", "r/c", "--from", folder)
        server.run("tag", "r", "prod", "latest")
        urls = {"updates": folder.as_uri(), "extra": f"{server.start().url}/repos/r/c/prod/"}
        settings = Settings(server=server.url, pin="r/prod", gitmeta_trust=True)
        for id, url in urls.items():
            name = f"{id}-0123456789abcdef"
            repo = Repo(id, machine.root / "var/cache/dnf" / name, UpstreamConfig((url,)), None)
            repo = repo._replace(persistdir=machine.root / "var/lib/dnf/repos" / name)
            Session(settings, False, len, len).prepare(repo, Need.NOW)
            machine.write(f"etc/yum.repos.d/{id}.repo", f"[{id}]\nbaseurl={url}\n")
        machine.write("etc/dnf/plugins/gitmeta.conf", f"[main]\nserver={server.url}\npin=r/prod\n")
        return server.run("tag", "r", "prod", "--moves").stdout.split("move-")[1][:16]

    def test_it_says_what_is_at_which_move(self, machine, pinned):
        report = machine.status()
        assert f"pinned:     r/c at prod, move-{pinned}, by its baseurl\n" in report
        assert (
            f"pinned:     r/c at prod, move-{pinned}, by the plugin, bound by its URL\n" in report
        )
        extra, updates = json.loads(machine.status("--json"))["repositories"]
        assert (extra["pinned_by"], updates["pinned_by"]) == ("baseurl", "plugin")
        assert extra["move"] == updates["move"] == f"move-{pinned}"

    def test_a_cache_from_under_another_pin_is_at_no_move(self, machine, server, pinned):
        machine.write("etc/dnf/plugins/gitmeta.conf", f"[main]\nserver={server.url}\npin=r/qa\n")
        _, updates = json.loads(machine.status("--json"))["repositories"]
        assert (updates["tag"], updates["move"]) == ("qa", None)
        assert "does not hold the pin" in updates["warnings"][0]

    def test_a_mistake_that_stops_dnf_shows_in_the_metrics(self, machine, pinned):
        machine.write("etc/dnf/plugins/gitmeta.conf", "[main]\npin=\n")
        assert 'gitmeta_client_failing{repo="updates"} 1' in machine.status("--prometheus")
        assert "pin: it is empty" in json.loads(machine.status("--json"))["warnings"][0]

    def test_its_metrics_join_with_the_servers(self, machine, server, pinned, tmp_path):
        def moves(text, name):
            lines = (line for line in text.splitlines() if line.startswith(f"{name}{{"))
            return {tuple(sorted(re.findall('(?:release|tag|move)="[^"]*"', x))) for x in lines}

        def lagging():
            assert machine.status("--prometheus", str(tmp_path / "gitmeta.prom")) == ""
            own = moves((tmp_path / "gitmeta.prom").read_text(), "gitmeta_client_pinned")
            with urllib.request.urlopen(f"{server.url}/metrics") as reply:
                return own - moves(reply.read().decode(), "gitmeta_tag_moved_timestamp_seconds")

        assert lagging() == set()
        server.run("hold", "r", "prod", "pkg*")
        assert lagging() == {(f'move="move-{pinned}"', 'release="r"', 'tag="prod"')}

    def test_it_names_the_programs_that_bypass_the_plugin(self, machine, pinned):
        for path in (
            "libexec/packagekitd",
            "share/cockpit/packagekit/a",
            "bin/rhsmcertd",
            "bin/dnf5",
        ):
            machine.write(f"usr/{path}", "")
        (machine.root / "usr/bin/microdnf").symlink_to("dnf5")
        assert "a pin: PackageKit, Cockpit, rhsmcertd, dnf5. " in machine.status()
        machine.write("etc/dnf/libdnf5-plugins/gitmeta.conf", "")
        machine.write("usr/lib64/packagekit-backend/libpk_backend_dnf5.so", "")
        assert json.loads(machine.status("--json"))["bypassing_programs"] == ["rhsmcertd"]
        (machine.root / "etc/yum.repos.d/updates.repo").unlink()
        assert "rhsmcertd" not in machine.status("--prometheus")

    def test_it_warns_of_a_short_expiry_and_of_what_is_unbound(self, machine, pinned):
        assert "warning" not in machine.status()
        machine.write("etc/dnf/dnf.conf", "[main]\nmetadata_expire=1\n")
        machine.write("etc/yum.repos.d/new.repo", '[n"e\\w]\nbaseurl=file:///new\n')
        assert machine.status().count("warning:    metadata_expire is only 1 seconds") == 3
        assert "warning:    it is not bound to a channel yet" in machine.status()
        assert 'gitmeta_client_warnings{repo="n\\"e\\\\w"} 2\n' in machine.status("--prometheus")


def test_a_root_that_does_not_exist_is_an_error(tmp_path, capsys):
    assert main(["status", "--installroot", str(tmp_path / "none")]) == 1
    assert "none is not a folder" in capsys.readouterr().err

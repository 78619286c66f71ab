"""A machine on a server's baseurl, with the plugin installed and nothing else set."""

import re
import shutil
import urllib.request
from urllib.error import HTTPError
from urllib.parse import urlsplit

import pytest

from gitmeta_bench.inputs.replay import replay_repository
from gitmeta_bench.link import Link
from tests.dnf.conftest import LABELS, listed, refusal
from tests.support import repos
from tests.support.fleet import Rpm


class Front:
    """A web server before the service, which logs and can tamper."""

    def __init__(self, site, server):
        self.site, self._server, self.edit = site, server, lambda path, body: body
        site.on("", self._forward)

    def _forward(self, handler):
        headers = {key: value for key, value in handler.headers.items() if key != "Connection"}
        body = handler.body if handler.command == "POST" else None
        request = urllib.request.Request(self._server.url + handler.path, body, headers)
        try:
            reply = urllib.request.urlopen(request)
        except HTTPError as error:
            reply = error
        with reply:
            kept = {key: reply.headers[key] for key in ("ETag", "Gitmeta-Move")}
            handler.reply(reply.status, self.edit(handler.path, reply.read()), kept)

    def baseurl(self, channel, selector="prod"):
        return f"{self.site.url}/repos/r/{channel}/{selector}/"

    def downloads(self):
        """The types that were downloaded whole since the last call."""
        found = (re.search(r"[0-9a-f]{64}-(\w+)", name) for name in self.site.take_log())
        return {match[1] for match in found if match}


@pytest.fixture
def front(server, make_site, key):
    server.configure(f'[server]\nsigning_key = "{key.secret}"\n')
    return Front(make_site(), server.start("--workers=1"))


def subscribe(machine, front, *channels, selector="prod"):
    for channel in channels:
        key = f"{front.baseurl(channel, 'latest')}repodata/repomd.xml.key"
        machine.add_repo(
            channel, baseurl=front.baseurl(channel, selector), repo_gpgcheck=1, gpgkey=key
        )


def promote(fleet, version, *channels, **options):
    for channel in channels:
        fleet.publish(channel, f"{channel}-{version}", f"lib{channel}-{version}", **options)
    fleet.tag()


def test_on_miss_keeps_no_earlier_move(fleet, front, machine):
    subscribe(machine, front, "a", "b")
    machine.set_plugin(on_miss="keep")
    promote(fleet, 1, "a", "b")
    machine.run("makecache")
    promote(fleet, 2, "a", "b")
    front.site.answer("static/a/|upload-pack", 404)
    assert listed(machine, "--refresh") == ["a-2", "b-2", "liba-2", "libb-2"]


@pytest.mark.parametrize("options", [{}, {"kind": "sha1"}, {"opened": False}, {"suffix": ""}])
def test_each_move_is_a_delta_forwards_and_back(fleet, front, machine, options):
    subscribe(machine, front, "a")
    for version in (1, 2):
        promote(fleet, version, "a", **options)
        assert listed(machine, "--refresh") == [f"a-{version}", f"liba-{version}"]
    fleet.tag(selector="prod~1")
    assert listed(machine, "--refresh") == ["a-1", "liba-1"]
    assert front.downloads() == set()
    machine.run("--refresh", "makecache")
    assert front.site.take_log() == ["repomd.xml"]
    assert listed(machine) == listed(machine, "-C") == ["a-1", "liba-1"]
    assert front.site.take_log() == []


def test_holds_and_picks_are_deltas_also_from_dnfs_own_download(fleet, front, machine):
    subscribe(machine, front, "a")
    promote(fleet, 1, "a")
    fleet.publish("a", "a-2", "liba-2", "new-1")
    fleet.pick(packages=["liba"])
    assert listed(machine, "--noplugins") == ["a-1", "liba-2"]
    assert "primary" in front.downloads()
    fleet.hold("a")
    fleet.tag()
    fleet.sync("a")
    assert listed(machine, "--refresh") == ["a-1", "liba-2", "new-1"]
    asked = front.site.take_log()
    assert any(name.endswith(".root.xz") for name in asked)
    assert not any("primary" in name or name.startswith("base-") for name in asked)


def test_another_date_or_lock_is_a_delta(fleet, front, machine):
    for version in (1, 2, 3):
        fleet.date = f"2026-01-0{version}"
        promote(fleet, version, "a")
    lock = fleet.server.run("lock", "r", "--url", front.site.url).stdout
    selectors = "2026-01-01", "2026-01-02T12:00:00Z", re.search(r"/a/(\w+)/", lock)[1]
    for version, selector in enumerate(selectors, 1):
        subscribe(machine, front, "a", selector=selector)
        assert listed(machine) == [f"a-{version}", f"liba-{version}"]
        packs = [name for name in front.site.take_log() if name.endswith((".xz", ".gz", "-pack"))]
        assert version == 1 or (len(packs) == 1 and packs[0].endswith(".f1.xz"))


def test_a_folder_of_rpms_gets_deltas(server, front, machine, repodata, tmp_path):
    subscribe(machine, front, "own", selector="latest")
    (tmp_path / "rpms").mkdir()
    for version in (1, 2):
        shutil.copy(repodata[version] / f"hello-{version}-1.noarch.rpm", tmp_path / "rpms")
        server.run("sync", "r/own", "--from", tmp_path / "rpms")
        machine.run("--refresh", "install", f"hello-{version}")
        assert (machine.root / "usr/share/hello/version").read_text() == str(version)
    assert front.downloads() == set()


def test_hrefs_that_the_server_rewrites_come_out_the_same(fleet, front, make_machine):
    machine, plain = make_machine(), make_machine()
    for version in (1, 2):
        rpm = Rpm(f"a-{version}")
        primary = repos.primary([rpm.primary().replace(b'href="', b'href="../../blobs/')])
        repos.write_repo(fleet.folder / "a", {"primary": primary}, version)
        fleet.sync("a")
        fleet.tag()
        subscribe(machine, front, "a")
        location = machine.run("-q", "--refresh", "repoquery", "--location").stdout
        assert front.downloads() == set()
    subscribe(plain, front, "a")
    assert plain.run("-q", "--noplugins", "repoquery", "--location").stdout == location
    assert "/prod/.above/" in location


def test_a_run_has_one_move_when_one_cache_is_fresh(fleet, front, machine):
    subscribe(machine, front, "a", "b")
    promote(fleet, 1, "a", "b")
    machine.run("makecache")
    promote(fleet, 2, "a", "b")
    machine.run("--refresh", "--repo=a", "makecache")
    assert "different moves of its tag" in refusal(machine, "-C")
    assert listed(machine) == ["a-2", "b-2", "liba-2", "libb-2"]
    assert front.downloads() == set()


def test_a_run_has_one_move_when_the_tag_moves_between_two_requests(fleet, front, machine):
    promote(fleet, 1, "a", "b")
    first = fleet.moves()[0].selector
    promote(fleet, 2, "a", "b")

    def early(handler):
        handler.path = handler.path.replace("/prod/", f"/{first}/")
        front._forward(handler)

    front.site.on("/b/prod/", early)
    subscribe(machine, front, "a", "b")
    assert len({label[-1] for label in listed(machine)}) == 1


def test_a_run_has_one_move_when_one_repository_falls_back(fleet, front, machine):
    subscribe(machine, front, "a", "b")
    promote(fleet, 1, "a", "b")
    machine.run("makecache")
    promote(fleet, 2, "a", "b")
    front.site.answer("static/a/|upload-pack", 404)
    assert listed(machine, "--setopt=a.metadata_expire=0") == ["a-2", "b-2", "liba-2", "libb-2"]
    assert "primary" in front.downloads()
    assert listed(machine) == ["a-2", "b-2", "liba-2", "libb-2"]
    assert front.site.take_log() == []


def test_deltas_of_another_snapshot_are_not_taken(fleet, front, machine):
    subscribe(machine, front, "a")
    promote(fleet, 1, "a")
    pinned, other = fleet.at()["a"].repomd, fleet.publish("a", "evil-1")
    pointer = fleet.release.static / "a/{}/at" / other.id

    def swap(path, body):
        view = re.search(r"static/a/(\w+)/at/", path)
        if not view:
            return body
        with open(str(pointer).format(view[1]), "rb") as file:
            return file.read().replace(other.repomd.encode(), pinned.encode())

    front.edit = swap
    result = machine.run("repoquery", LABELS)
    assert sorted(result.stdout.split()[-2:]) == ["a-1", "liba-1"]
    assert "has the wrong checksum" in result.stderr and "primary" in front.downloads()


def test_the_baseurls_own_signature_is_demanded(fleet, front, machine):
    subscribe(machine, front, "a")
    promote(fleet, 1, "a")
    front.edit = lambda path, body: body + b"\n" if path.endswith("/repomd.xml") else body
    assert "signature" in refusal(machine, "--setopt=a.skip_if_unavailable=0")


def test_another_servers_url_of_the_same_form_is_left_alone(machine, upstream):
    repos.write_repo(upstream.folder / "pulp/repos/org/env/product", repos.on_day(0, 1))
    machine.add_repo("a", baseurl=f"{upstream.url}/pulp/repos/org/env/product/")
    for _ in range(2):
        result = machine.run("--refresh", "repoquery", LABELS)
        assert "pkg0000-1" in result.stdout and "gitmeta" not in result.stdout + result.stderr
    assert not any("/git/" in request.path for request in upstream.log)


@pytest.mark.corpus
def test_a_days_move_of_stream_9_costs_under_40_kb(corpus, server, key, make_machine, tmp_path):
    types = "primary", "modules", "group"
    series = replay_repository(str(corpus / "large/cs9-appstream"), 3, types, tmp_path / "days")
    server.configure(f'[server]\nsigning_key = "{key.secret}"\n')
    machine, plain, costs = make_machine(), make_machine(), []
    with Link(urlsplit(server.start().url).port) as link:
        baseurl = f"{link.url}/repos/r/c/prod/"
        signed = {"repo_gpgcheck": 1, "gpgkey": f"{baseurl}repodata/repomd.xml.key"}
        for each in (machine, plain):
            each.add_repo("c", baseurl=baseurl, **signed)
        for day in series.snapshots:
            server.run("sync", "r/c", "--from", day.folder)
            server.run("tag", "r", "prod", "latest")
            query = "-q", "--refresh", "repoquery", "--disable-modular-filtering"
            packages = machine.run(*query).stdout.split()
            costs.append(link.take().total)
            assert plain.run("--noplugins", *query).stdout.split() == packages
            costs.append(link.take().total)
    print("bytes of each day, with the plugin and without:", costs)
    assert len(packages) > 10_000
    assert max(costs[2::2]) < 40_000 < 3_000_000 < min(costs[1::2])

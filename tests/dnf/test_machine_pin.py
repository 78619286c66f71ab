"""`pin=` in gitmeta.conf binds each repository to a channel, or stops dnf and says what to add."""

import re
import shutil

import pytest

from gitmeta_format.names import ChannelName
from gitmeta_mirror.sync import SyncOptions, sync
from tests.dnf.conftest import LABELS, listed, refusal
from tests.support import repos
from tests.support.fleet import Fleet
from tests.support.server import Server

WARNING = "is not on the server, so the pin does not cover it"


class Site:
    """r/os has prod at kernel-1, and upstream has kernel-2, which the server has yet to sync."""

    def __init__(self, server, upstream, machine):
        self.server, self.upstream, self.machine = server, upstream, machine
        self._clock = 0
        self.publish("os", "kernel", 1, "r/os")
        server.run("tag", "r", "prod", "latest")
        self.publish("os", "kernel", 2)
        server.start("--workers=1")
        self.add("vendor", "os")

    def publish(self, folder, name, version, *channels):
        self._clock += 1
        files = repos.metadata({name: version})
        repos.write_repo(self.upstream.folder / folder, files, self._clock)
        for channel in channels:
            self.sync(channel, folder)

    def sync(self, channel, folder):
        options = SyncOptions(f"{self.upstream.url}/{folder}")
        sync(Fleet(self.server, None).data, ChannelName(*channel.split("/")), options)

    def add(self, id, folder):
        self.machine.add_repo(id, baseurl=f"{self.upstream.url}/{folder}", skip_if_unavailable=1)

    def pin(self, pin, **options):
        self.machine.set_plugin(
            **{"server": self.server.url, "gitmeta_trust": 1} | options, pin=pin
        )


@pytest.fixture
def site(server, upstream, machine):
    return Site(server, upstream, machine)


def advised(message, key):
    return re.search(rf" {key}=(\S+)", message)[1]


def test_a_closed_pin_stops_with_the_line_that_lets_dnf_go_on(site, machine):
    for id in ("one", "two", "known"):
        site.publish(id, id, 1)
        site.add(id, id)
    site.pin("r/prod", unpinned="kn*")
    line = advised(refusal(machine), "unpinned")
    assert sorted(line.split(",")) == ["kn*", "one", "two"]
    site.pin("r/prod", unpinned=line)
    result = machine.run("-q", "repoquery", LABELS)
    assert sorted(result.stdout.split()) == ["kernel-1", "known-1", "one-1", "two-1"]
    assert "gitmeta" not in result.stderr


def test_bind_names_the_channel_of_a_repository_that_nothing_else_gives_away(site, machine):
    site.add("vendor", "nowhere")
    site.pin("r/prod")
    assert advised(refusal(machine), "bind") == "vendor=RELEASE/CHANNEL"
    site.pin("r/prod", bind="vendor=r/os")
    assert listed(machine) == ["kernel-1"]
    site.pin("r/prod", bind="vendor=r/typo")
    assert "no channel r/typo" in refusal(machine)


def test_two_releases_of_one_upstream_are_told_apart_or_refused(site, machine):
    site.sync("team-b/os", "os")
    site.server.run("tag", "team-b", "prod", "latest")
    site.pin("prod")
    assert "r/os and team-b/os; to name its release, set pin=RELEASE/prod" in refusal(machine)
    for pin, label in (("team-b/prod", "kernel-2"), ("r/prod", "kernel-1")):
        site.pin(pin)
        assert listed(machine) == [label]


def test_a_release_without_the_tag_is_named_and_several_can_be_listed(site, machine):
    site.publish("epel", "extra", 1, "epel/all")
    site.add("epel", "epel")
    site.pin("prod")
    message = refusal(machine)
    assert "epel/all, which has no tag prod" in message and advised(message, "unpinned") == "epel"
    site.pin("r/prod")
    assert "epel/all, whose release pin= does not list" in refusal(machine)
    site.server.run("tag", "epel", "stable", "latest")
    site.publish("epel", "extra", 2, "epel/all")
    site.pin("r/prod, epel/stable")
    assert listed(machine) == ["extra-1", "kernel-1"]


def test_what_escapes_a_bare_pin_is_named_in_every_run_until_the_server_has_it(site, machine):
    site.publish("third", "tool", 2)
    site.add("third", "third")
    site.pin("prod")
    for args in ([], [], ["-C"]):
        result = machine.run("-q", *args, "repoquery", LABELS)
        assert sorted(result.stdout.split()) == ["kernel-1", "tool-2"]
        assert result.stderr.count(f"third {WARNING}") == 1
    site.publish("third", "tool", 1, "r/third")
    site.server.run("tag", "r/third", "prod", "latest")
    site.publish("third", "tool", 2)
    result = machine.run("-q", "repoquery", LABELS)
    assert sorted(result.stdout.split()) == ["kernel-1", "tool-1"] and WARNING not in result.stderr


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"pin": ""}, "pin: it is empty"),
        ({"pin": "prdo"}, "no tag prdo (it shows: prod); check pin="),
        ({"pin": "r/prdo"}, "no tag prdo in r (it shows: prod); check pin="),
        ({"pin": "r/prod", "pins": "r/qa"}, "pins: unknown setting"),
        ({"pin": "prod", "server": ""}, "has no server= line"),
        ({"pin": "el9/prod"}, "shows no release el9"),
        ({"pin": "r/prod", "server": ""}, "has no server= line"),
        ({"pin": "prod", "server": "{upstream}"}, "has no directory"),
        ({"pin": "prod", "server": "{server}/typo"}, "has no directory"),
    ],
)
def test_a_slip_in_the_settings_stops_dnf(site, machine, change, cause):
    urls = {"upstream": site.upstream.url, "server": site.server.url}
    site.pin(**{key: value.format(**urls) for key, value in change.items()})
    assert cause in refusal(machine)


def test_a_missing_or_mistyped_token_stops_dnf(site, machine):
    site.server.stop()
    site.server.configure('[releases.r]\ntokens = "s3cret"\n')
    site.server.start("--workers=1")
    site.pin("prod")
    assert "check pin=, and the login in server=" in refusal(machine)
    site.pin("prod", server=site.server.url.replace("://", "://me:secret@"))
    assert "HTTP 401" in refusal(machine)
    site.publish("open", "open", 1, "public/all")
    site.server.run("tag", "public", "prod", "latest")
    site.pin("prod")
    assert "only a private release mirrors it" in refusal(machine)


def test_without_a_server_a_bare_pin_covers_the_gitmeta_lines_and_frees_nothing(site, machine):
    site.pin("prod")
    assert listed(machine) == ["kernel-1"]
    machine.add_repo("line", baseurl=site.upstream.url, gitmeta=site.server.source("r/os"))
    site.pin("prod", server="")
    assert "vendor is pinned, and cannot be had: gitmeta.conf has no server=" in refusal(machine)
    site.publish("third", "tool", 1)
    site.add("third", "third")
    result = machine.run("-q", "--disablerepo=vendor", "repoquery", LABELS)
    assert sorted(result.stdout.split()) == ["kernel-1", "tool-1"]
    assert "third: without server=, the pin does not cover it" in result.stderr


def test_an_id_binds_only_where_the_release_is_named_and_a_url_corrects_it(site, machine):
    site.publish("el10", "ten", 1)
    site.add("os", "el10")
    site.pin("prod", unpinned="vendor")
    assert "only its id suggests r/os" in refusal(machine)
    site.pin("r/prod")
    assert set(listed(machine)) == {"kernel-1"}
    site.sync("el10/os", "el10")
    assert "to pin it, add el10/TAG there" in refusal(machine, "--refresh")
    site.server.run("tag", "el10", "prod", "latest")
    site.pin("r/prod el10/prod")
    assert listed(machine, "--refresh") == ["kernel-1", "ten-1"]


def test_a_wrong_bind_line_leaves_no_trace(site, machine):
    site.publish("third", "tool", 1)
    site.add("third", "third")
    site.pin("r/prod", bind="third=r/os")
    assert set(listed(machine)) == {"kernel-1"}
    site.pin("r/prod")
    assert "third is pinned, and cannot be had" in refusal(machine)


def test_a_retired_channel_has_no_successor_in_another_release(site, machine):
    site.publish("apps", "web", 1, "r/apps")
    site.pin("prod")
    assert listed(machine) == ["kernel-1"]
    site.sync("team-b/os", "os")
    site.server.run("tag", "team-b", "prod", "latest")
    site.server.run("retire", "r/os")
    assert "bound to r/os, and only team-b/os mirrors it now" in refusal(machine, "--refresh")


def test_the_servers_key_gets_no_login_and_may_change(site, machine, make_site, key, other_key):
    keys, upstream = make_site(), site.upstream
    login = {"username": "me", "password": "vendor's", "repo_gpgcheck": 1}
    machine.add_repo("vendor", baseurl=f"{upstream.url}/os", gpgkey=f"{upstream.url}/k", **login)
    site.pin("r/prod", gpgkey=f"{keys.url}/k")
    for version, signer in ((3, key), (4, other_key)):
        shutil.copy(signer.public, keys.folder / "k")
        site.publish("os", "kernel", version)
        signer.sign(upstream.folder / "os")
        site.sync("r/os", "os")
        site.server.run("tag", "r", "prod", "latest")
        assert listed(machine, "--refresh") == [f"kernel-{version}"]
    assert [request.headers["Authorization"] for request in keys.log] == [None, None]


def test_a_pinned_line_on_a_servers_baseurl_may_have_upstreams_key(site, machine, key):
    site.publish("os", "kernel", 3)
    key.sign(site.upstream.folder / "os")
    site.sync("r/os", "os")
    site.server.run("tag", "r", "prod", "latest")
    machine.add_repo(
        "vendor",
        baseurl=f"{site.server.url}/repos/r/os/prod/",
        gitmeta=site.server.source("r/os") + "@prod",
        repo_gpgcheck=1,
        gpgkey=f"{site.upstream.url}/k",
    )
    shutil.copy(key.public, site.upstream.folder / "k")
    assert listed(machine) == ["kernel-3"]


@pytest.mark.parametrize("switch", [False, True])
def test_a_leftover_line_does_not_lift_a_baseurls_pin(site, machine, switch):
    site.sync("r/os", "os")
    baseurl = f"{site.server.url}/repos/r/os/prod/"
    machine.add_repo("vendor", baseurl=baseurl, gitmeta=site.server.source("r/os"), gitmeta_trust=1)
    assert listed(machine, gitmeta=switch) == listed(machine, "--refresh") == ["kernel-1"]


def test_a_binding_outlives_the_cache_and_is_not_misled_by_a_reused_name(site, machine):
    site.pin("prod")
    assert listed(machine) == ["kernel-1"]
    shutil.rmtree(machine.cachedir)
    shutil.copytree(site.upstream.folder / "os", site.upstream.folder / "moved")
    site.sync("r/os", "moved")
    site.upstream.answer("", 503)
    site.server.run("rename", "r/os", "r/base")
    site.server.run("retire", "r/os")
    other = repos.write_repo(site.upstream.folder / "other", repos.metadata({"other": 1}))
    site.server.run("sync", "r/os", "--from", other)
    site.server.run("tag", "r/os", "prod", "latest")
    assert listed(machine) == ["kernel-1"]
    site.server.run("retire", "r/base")
    assert "it was bound to r/base" in refusal(machine, "--refresh")


def test_a_bound_repository_that_gets_another_url_does_not_escape(site, machine):
    site.pin("prod")
    assert listed(machine) == ["kernel-1"]
    site.publish("elsewhere", "kernel", 3)
    site.add("vendor", "elsewhere")
    assert "it was bound to r/os" in refusal(machine)


@pytest.mark.parametrize("pin", ["prod", "r/prod"])
def test_a_static_mirror_binds_by_url_and_by_state(site, machine, make_site, pin):
    mirror = make_site()
    site.publish("apps", "web", 1, "r/apps")
    site.server.run("tag", "r", "prod", "latest")
    site.publish("apps", "web", 2, "r/apps")
    shutil.copytree(site.upstream.folder / "apps", site.upstream.folder / "copy")
    site.add("other-id", "copy")
    site.server.run("publish", mirror.folder)
    site.pin(pin, server=mirror.url)
    assert listed(machine) == ["kernel-1", "web-1"]


@pytest.mark.parametrize("way", ["replica", "bundle"])
def test_a_server_without_upstreams_of_its_own_binds_by_url(
    fleet, machine, upstream, tmp_path, way
):
    fleet.publish("os", "kernel-1")
    fleet.server.run("sync", "r/os", "--from", f"{upstream.url}/os")
    fleet.tag()
    second = Server(tmp_path / "second")
    if way == "replica":
        second.configure(f'[server]\nprimary = "{fleet.server.start("--workers=1").url}"\n')
        second.run("sync")
    else:
        fleet.server.run("bundle", "create", "r", "prod", tmp_path / "r.tar")
        second.run("bundle", "load", tmp_path / "r.tar")
    upstream.answer("", 503)
    machine.add_repo("vendor", baseurl=f"{upstream.url}/os")
    try:
        machine.set_plugin(server=second.start("--workers=1").url, pin="r/prod", gitmeta_trust=1)
        assert listed(machine) == ["kernel-1"]
    finally:
        second.stop()


@pytest.mark.parametrize("way", ["line", "baseurl"])
def test_two_servers_with_the_same_names_have_moves_of_their_own(site, machine, tmp_path, way):
    second = Fleet(Server(tmp_path / "second"), tmp_path / "theirs", static=True)
    second.publish("os", "theirs-1")
    second.tag()
    site.pin("r/prod")
    try:
        url = second.server.start("--workers=1").url
        line = {"gitmeta": f"{url}/git/r.git#os@prod"} if way == "line" else {}
        machine.add_repo("theirs", baseurl=f"{url}/repos/r/os/prod/", **line)
        for args in ([], ["-C"], ["--refresh"]):
            assert listed(machine, *args) == ["kernel-1", "theirs-1"]
    finally:
        second.server.stop()


def test_a_signed_baseurl_at_latest_is_pinned_and_one_at_a_tag_keeps_that(fleet, machine, key):
    fleet.server.configure(f'[server]\nsigning_key = "{key.secret}"\n')
    for version, tag in enumerate(["prod", "staging", "dev"], 1):
        fleet.publish("a", f"a-{version}")
        fleet.publish("b", f"b-{version}")
        fleet.tag(tag)
    url = fleet.server.start("--workers=1").url
    for name, selector in (("a", "latest"), ("b", "staging")):
        baseurl = f"{url}/repos/r/{name}/{selector}/"
        signed = {"repo_gpgcheck": 1, "gpgkey": f"{baseurl}repodata/repomd.xml.key"}
        machine.add_repo(f"own-{name}", baseurl=baseurl, **signed)
    machine.set_plugin(server=url, pin="r/prod")
    assert listed(machine) == listed(machine, "--refresh") == ["a-1", "b-2"]

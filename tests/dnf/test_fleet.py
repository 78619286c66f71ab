"""A fleet run with the `gitmeta` command, as real dnf sees it by plugin and by baseurl."""

import shutil
import threading

import pytest
import requests

from gitmeta_bench.dnfroot import DnfRoot
from gitmeta_bench.rpms import createrepo
from gitmeta_format.names import ChannelName
from gitmeta_mirror.data import open_data
from gitmeta_mirror.static.publish import publish
from gitmeta_mirror.sync import SyncOptions, sync
from tests.support.fleet import Fleet, advisory
from tests.support.server import Server, run

CHANNELS = ("os", "apps")
DAYS = {
    1: {"os": ["kernel-1", "zip-1"], "apps": ["web-1", "vim-1"]},
    2: {"os": ["kernel-2", "zip-2", "ssl-1"], "apps": ["web-2", "vim-2"]},
    3: {"os": ["zip-3"], "apps": ["web-3"]},
}
FIRST = {"kernel-1", "zip-1", "web-1", "vim-1"}
PICKED = FIRST - {"web-1"} | {"web-2", "ssl-1"}
_PACKAGE = """
%package -n {name}
Version: {version}
Summary: {name}
{requires}
%description -n {name}
%files -n {name}
"""


@pytest.fixture(scope="module")
def days(tmp_path_factory):
    """Each day's upstream, from rpmbuild and createrepo_c. web-2 is a fix, and needs ssl."""
    top = tmp_path_factory.mktemp("days")
    for day, channels in DAYS.items():
        spec = f"Name: all\nVersion: {day}\nRelease: 1\nSummary: All\nLicense: MIT\n"
        spec += "BuildArch: noarch\n%description\n"
        for label in (label for labels in channels.values() for label in labels):
            name, version = label.split("-")
            requires = "Requires: ssl" if label == "web-2" else ""
            spec += _PACKAGE.format(name=name, version=version, requires=requires)
        (top / "all.spec").write_text(spec)
        run("rpmbuild", "-bb", f"-D_topdir {top}", f"-D_dbpath {top}/db", top / "all.spec")
        for channel, labels in channels.items():
            folder = top / str(day) / channel
            folder.mkdir(parents=True)
            for label in labels:
                shutil.move(top / f"RPMS/noarch/{label}-1.noarch.rpm", folder)
            createrepo(folder, "--revision", str(day * 1000), "--set-timestamp-to-revision")
    advisories = advisory("FIX-1", "web-2") + advisory("FIX-2", "vim-2", cve="CVE-2026-2000")
    (top / "updateinfo.xml").write_text(f"<updates>{advisories}</updates>")
    run("modifyrepo_c", top / "updateinfo.xml", top / "2/apps/repodata")
    return top


class Site:
    """A server that keeps packages, upstream's mirror, and a machine with dnf."""

    def __init__(self, server, upstream, days, key, folder):
        self.server, self.upstream, self.days, self._key = server, upstream, days, key
        self.dnf, self._plugin = DnfRoot(folder), False
        tables = (
            f'[channels."r/{name}"]\nbaseurl = "{upstream.url}/{name}"\nkeep_packages = true\n'
            for name in CHANNELS
        )
        server.configure(f'[server]\nsigning_key = "{key.secret}"\n{"".join(tables)}')

    def publish(self, day):
        """Upstream deletes the RPMs of the day before."""
        shutil.rmtree(self.upstream.folder)
        shutil.copytree(self.days / str(day), self.upstream.folder)
        for name in CHANNELS:
            sync(open_data(self.server.data), ChannelName("r", name), SyncOptions())

    def pin(self, way, url):
        self._plugin = way == "plugin"
        for name in CHANNELS:
            if self._plugin:
                source = {"gitmeta": f"{url}/git/r.git#{name}@prod", "gitmeta_trust": 1}
                self.dnf.add_repo(name, baseurl=f"{self.upstream.url}/{name}", **source)
            else:
                signed = {"repo_gpgcheck": 1, "gpgkey": self._key.public.as_uri()}
                self.dnf.add_repo(name, baseurl=f"{url}/repos/r/{name}/prod/", **signed)

    def installed_after(self, *command):
        self.dnf.run("--refresh", *command, gitmeta=self._plugin)
        query = "rpm", "--root", self.dnf.root, "-qa", "--qf=%{name}-%{version} "
        return set(run(*query, env=self.dnf.env).stdout.split())


@pytest.fixture
def site(server, upstream, days, key, tmp_path):
    site = Site(server, upstream, days, key, tmp_path / "dnf")
    site.publish(1)
    return site


@pytest.mark.parametrize("way", ["plugin", pytest.param("baseurl", marks=pytest.mark.slow)])
def test_a_pick_a_hold_and_a_rollback(site, way):
    gitmeta = site.server.run
    gitmeta("tag", "r", "prod", "latest")
    site.publish(2)
    site.pin(way, site.server.start("--workers=1").url)
    site.upstream.take_log()
    assert site.installed_after("install", "kernel", "zip", "web", "vim") == FIRST
    assert site.upstream.take_log() == []

    assert "needed by web" in gitmeta("pick", "r", "prod", "--advisory", "CVE-2026-1000").stdout
    assert site.installed_after("upgrade", "--security") == PICKED

    gitmeta("hold", "r", "prod", "kern*")
    gitmeta("tag", "r", "prod", "latest")
    site.upstream.take_log()
    promoted = site.installed_after("upgrade", "--setopt=installonlypkgs=")
    assert promoted == {"kernel-1", "zip-2", "ssl-1", "web-2", "vim-2"}

    gitmeta("tag", "r", "prod", "prod~1")
    assert site.installed_after("distro-sync") == PICKED
    assert site.upstream.take_log() == []


@pytest.mark.slow
def test_a_static_mirror_serves_a_pick_to_a_client_that_has_the_servers_key(
    site, make_site, key, other_key
):
    site.server.run("tag", "r", "prod", "latest")
    site.publish(2)
    site.server.run("pick", "r", "prod", "--package", "web")
    mirror = make_site()
    publish(open_data(site.server.data), mirror.folder)
    for signer, works in ((other_key, False), (key, True)):
        for name in CHANNELS:
            options = {"repo_gpgcheck": 1, "gpgkey": signer.public.as_uri()}
            options |= {"gitmeta": f"{mirror.url}/git/r.git#{name}@prod"}
            site.dnf.add_repo(name, baseurl=f"{site.upstream.url}/{name}", **options)
        listed = site.dnf.run("repoquery", "--qf=%{name}-%{version}", gitmeta=True, check=False)
        assert set(listed.stdout.split()) == (PICKED if works else set())


def test_a_locked_build_installs_after_upstream_has_deleted_its_rpms(site):
    site.server.configure("")  # a lock keeps RPMs without keep_packages
    lock = site.server.run("lock", "r", "--url", site.server.url).stdout
    shutil.rmtree(site.upstream.folder)
    shutil.copytree(site.days / "2", site.upstream.folder)
    for name in CHANNELS:
        source = f"{site.upstream.url}/{name}"
        sync(open_data(site.server.data), ChannelName("r", name), SyncOptions(source))
    site.server.start("--workers=1")
    (site.dnf.reposdir / "lock.repo").write_text(lock)
    assert site.installed_after("install", "--nogpgcheck", "kernel", "zip", "web", "vim") == FIRST


@pytest.mark.slow
@pytest.mark.parametrize("way", ["plugin", "baseurl"])
def test_an_air_gapped_server_serves_the_same_ids(site, way, key, tmp_path):
    outside, inside = site.server, Server(tmp_path / "inside")
    inside.configure(f'[server]\nsigning_key = "{key.secret}"\n')
    outside.run("tag", "r", "prod", "latest")
    outside.run("bundle", "create", "r", "prod", tmp_path / "1.tar")
    site.publish(2)
    outside.run("pick", "r", "prod", "--advisory", "FIX-1")
    outside.run("bundle", "create", "r", "prod", tmp_path / "2.tar", "--since", tmp_path / "1.tar")
    shutil.rmtree(site.upstream.folder)
    site.upstream.take_log()
    try:
        inside.run("bundle", "load", tmp_path / "1.tar", "--gpgkey", key.public)
        site.pin(way, inside.start("--workers=1").url)
        assert site.installed_after("install", "kernel", "zip", "web", "vim") == FIRST
        inside.run("bundle", "load", tmp_path / "2.tar", "--gpgkey", key.public)
        assert site.installed_after("upgrade", "--security") == PICKED
    finally:
        inside.stop()
    assert inside.run("tag", "r").stdout == outside.run("tag", "r").stdout
    assert site.upstream.take_log() == []
    inside.run("check")


@pytest.mark.slow
def test_clients_that_refresh_during_100_promotions_never_see_a_mix(server, upstream, tmp_path):
    fleet, names = Fleet(server, upstream.folder, static=True), ("one", "two", "three")
    for version in (1, 2, 3):
        for name in names:
            fleet.publish(name, f"{name}-{version}")
        fleet.tag(f"v{version}")
    fleet.tag("prod", "v1")
    server.start("--workers=2")
    done, ran, seen = threading.Event(), threading.Semaphore(0), []

    def refresh(dnf):
        for name in names:
            source = {"gitmeta": f"{server.source(f'r/{name}')}@prod", "gitmeta_trust": 1}
            dnf.add_repo(name, baseurl=f"{upstream.url}/{name}", **source)
        while not done.is_set():
            run = dnf.run(
                "--refresh", "repoquery", "--qf=%{name} %{version}", gitmeta=True, check=False
            )
            seen.append((run.stdout.split(), run.stderr))
            ran.release()

    clients = [threading.Thread(target=refresh, args=[DnfRoot(tmp_path / n)]) for n in "ab"]
    for client in clients:
        client.start()
    try:
        for number in range(1, 101):
            fleet.tag("prod", f"v{number % 3 + 1}")
            assert number % 5 or ran.acquire(timeout=300)
    finally:
        done.set()
        for client in clients:
            client.join()
    for words, errors in seen:
        assert (sorted(words[::2]), len(set(words[1::2]))) == (sorted(names), 1), errors
    assert len({words[1] for words, _ in seen}) > 1


@pytest.mark.slow
@pytest.mark.parametrize("way", ["plugin", "baseurl"])
@pytest.mark.parametrize("where", ["primary", "replica", "inside"])
def test_a_blocked_build_is_offered_no_more_and_the_next_good_one_arrives(
    site, where, way, key, tmp_path
):
    primary = site.server.start("--workers=1")
    served = primary if where == "primary" else Server(tmp_path / "second")
    follows = f'primary = "{primary.url}"\n[releases.r.defaults]\nkeep_packages = true\n'
    if served is not primary:
        served.configure(
            f'[server]\nsigning_key = "{key.secret}"\n{follows * (where == "replica")}'
        )
        served.start("--workers=1")

    def do(*command):
        primary.run(*command)
        if where == "replica":
            served.run("sync")
        elif where == "inside":
            primary.run("bundle", "create", "r", "prod", tmp_path / "bundle.tar")
            served.run("bundle", "load", tmp_path / "bundle.tar")

    try:
        do("tag", "r", "prod", "latest")
        site.publish(2)
        do("tag", "r", "prod", "latest")
        site.pin(way, served.url)
        assert site.installed_after("install", "zip", "vim") == {"zip-2", "vim-2"}
        do("block", "r", "zip-2*", "-m", "backdoor")
        site.upstream.take_log()
        assert site.installed_after("distro-sync", "zip") == {"zip-1", "vim-2"}
        assert site.upstream.take_log() == []
        reply = requests.get(f"{served.url}/repos/r/os/latest/zip-2-1.noarch.rpm")
        assert reply.status_code == 403 and "backdoor" in reply.text
        do("tag", "r", "prod", "latest")
        assert site.installed_after("upgrade") == {"zip-1", "vim-2"}
        site.publish(3)
        do("tag", "r", "prod", "latest")
        assert site.installed_after("upgrade") == {"zip-3", "vim-2"}
        served.run("check")
    finally:
        served.stop()

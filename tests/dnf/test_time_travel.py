"""Old versions still install after upstream has deleted them."""

import os
import shutil

import pytest

from gitmeta_bench.dnfroot import DnfRoot
from gitmeta_format.names import parse_channel
from gitmeta_mirror.data import open_data
from gitmeta_mirror.dates import parse_time
from gitmeta_mirror.repos import kept_packages
from gitmeta_mirror.sync import SyncOptions, sync
from tests.support.server import run

NAME = parse_channel("r/c")


@pytest.fixture
def served(server, upstream, repodata, key):
    """hello-1 was current on 2026-01-01, and is kept. Upstream now has only hello-2."""
    server.configure(
        f'[server]\nsigning_key = "{key.secret}"\n'
        f'[channels."r/c"]\nbaseurl = "{upstream.url}"\nkeep_packages = true\n'
    )
    data = open_data(server.data)
    for version, folder in repodata.items():
        shutil.rmtree(upstream.folder)
        shutil.copytree(folder, upstream.folder)
        sync(data, NAME, SyncOptions(date=parse_time(f"2026-01-0{version}")))
        if version == 1:
            kept_packages.secure(data, data.channel(NAME), data.channel(NAME).latest)
    assert [path.name for path in upstream.folder.glob("*.rpm")] == ["hello-2-1.noarch.rpm"]
    upstream.take_log()
    return server.start("--workers=1")


def installed(root):
    return (root / "usr/share/hello/version").read_text()


def test_dnf_installs_from_a_dated_baseurl(served, upstream, key, tmp_path):
    dnf = DnfRoot(tmp_path / "dnf")
    signed = {"repo_gpgcheck": 1, "gpgkey": key.public.as_uri()}
    dnf.add_repo("past", baseurl=f"{served.url}/repos/r/c/2026-01-01/", **signed)
    dnf.run("install", "@greeters")
    assert (installed(dnf.root), upstream.take_log()) == ("1", [])

    served.stop()
    served.configure("")  # nothing more is kept, so dnf must follow a redirect
    dnf.add_repo("past", baseurl=f"{served.start('--workers=1').url}/yum3/r/c/2026-01-02/")
    dnf.run("upgrade", "--security")
    assert (installed(dnf.root), upstream.take_log()) == ("2", ["hello-2-1.noarch.rpm"])


def test_a_pinned_plugin_follows_its_tag_both_ways(served, upstream, tmp_path):
    dnf = DnfRoot(tmp_path / "dnf")
    pin = {"baseurl": upstream.url, "gitmeta_trust": 1}
    dnf.add_repo("pinned", gitmeta=f"{served.source()}@2026-01-01", **pin)
    dnf.run("install", "hello", gitmeta=True)
    assert installed(dnf.root) == "1"

    dnf.add_repo("pinned", gitmeta=f"{served.source()}@prod", **pin)
    for version in "21":
        served.run("tag", "r/c", "prod", f"2026-01-0{version}")
        dnf.run("--refresh", "distro-sync", gitmeta=True)
        assert installed(dnf.root) == version
    assert all(name.endswith(".rpm") for name in upstream.take_log())


@pytest.mark.skipif(not shutil.which("zypper"), reason="zypper is not installed")
def test_zypper_installs_from_a_dated_baseurl(served, tmp_path):
    root = tmp_path / "root"
    (root / "etc/zypp/repos.d").mkdir(parents=True)
    (root / "etc/zypp/repos.d/past.repo").write_text(
        f"[past]\nbaseurl={served.url}/repos/r/c/2026-01-01/\ntype=rpm-md\n"
        "repo_gpgcheck=1\npkg_gpgcheck=0\n"
    )
    options = "--non-interactive", "--gpg-auto-import-keys", "--root", root
    env = os.environ | {"HOME": str(tmp_path), "ZYPP_LOGFILE": str(tmp_path / "log")}
    run(*(["unshare", "-r"] if os.geteuid() else []), "zypper", *options, "in", "hello", env=env)
    assert installed(root) == "1"

"""The built RPMs, unpacked into a scratch root, with real dnf 4. `make test-rpm` runs these."""

import os
import re
import shlex

import pytest

from gitmeta_client.host.settings import Settings
from gitmeta_format import __version__
from tests.dnf.conftest import World, repodata, shared_server  # noqa: F401
from tests.ship.packages import CHECKOUT, HOST_RPMS, built, unpack
from tests.support.server import run

PYTHON = "/usr/bin/python3"


def query(name, *options):
    return run("rpm", "-qp", *options, built(name)).stdout


class Unpacked:
    """The host's dnf, with its Python, plugins, settings and repositories taken from `root`."""

    def __init__(self, root):
        self.root = root
        root.mkdir()
        unpack(root, "client", "dnf4")
        (self.plugins,) = root.rglob("dnf-plugins")
        (root / "etc/dnf/dnf.conf").write_text("[main]\ncachedir=/var/cache/dnf\n")
        self.dnf = [
            *(["unshare", "-r"] if os.geteuid() else []),
            *("/usr/bin/dnf", "-y", f"--installroot={root}", "--releasever=42"),
            f"--setopt=pluginpath={self.plugins}",
            f"--setopt=pluginconfpath={root}/etc/dnf/plugins",
        ]
        self.env = {"PATH": os.defpath, "PYTHONPATH": str(self.plugins.parent), "LC_ALL": "C.UTF-8"}

    def add_repo(self, id, **options):
        lines = "".join(f"{key}={value}\n" for key, value in options.items())
        (self.root / f"etc/yum.repos.d/{id}.repo").write_text(f"[{id}]\ngpgcheck=0\n{lines}")

    def run(self, *args, gitmeta):
        return run(*self.dnf, *["--enablerepo=gitmeta"] * gitmeta, *args, env=self.env)

    def client(self, *args):
        return run(PYTHON, self.root / "usr/bin/gitmeta-client", *args, env=self.env).stdout


@pytest.fixture
def machine(tmp_path):
    return Unpacked(tmp_path / "root")


@pytest.fixture
def world(shared_server, upstream, repodata, machine):  # noqa: F811
    world = World(shared_server, upstream, machine, repodata)
    world.publish(1)
    world.add_repo()
    return world


def test_the_files_go_where_the_systems_python_and_dnf_look():
    script = "import dnf.const, sys; print(dnf.const.PLUGINPATH, *sys.path)"
    plugins, *path = run(PYTHON, "-Ic", script).stdout.split()
    assert f"{plugins}/gitmeta.py" in query("dnf4", "-l").split()
    for package in ("gitmeta_client", "gitmeta_format"):
        assert {f"{folder}/{package}" for folder in path} & set(query("client", "-l").split())


def test_the_version_is_the_projects_and_settings_survive_an_upgrade():
    assert query("client", "--qf=%{version}") == __version__
    flags = query("client", "--qf=[%{filenames} %{fileflags:fflags}\n]").splitlines()
    assert {"/etc/dnf/plugins/gitmeta.conf cn", "/etc/yum.repos.d/gitmeta.repo cn"} <= set(flags)


def test_every_module_of_the_client_is_packed():
    packed = {path.partition("-packages/")[2] for path in query("client", "-l").split()}
    for parent, package in (("yum-plugin", "gitmeta_client"), ("format", "gitmeta_format")):
        modules = (CHECKOUT / parent / package).rglob("*.py")
        assert {str(path.relative_to(CHECKOUT / parent)) for path in modules} <= packed


@pytest.mark.parametrize(
    ("macros", "plugins"),
    [
        (["fedora 42"], {"dnf4", "dnf5"}),
        (["fedora 40"], {"dnf4"}),
        (["fedora 34", "amzn 2023"], {"dnf4"}),
        (["rhel 7"], set()),
        (["rhel 10"], {"dnf4"}),
        (["suse_version 1600"], {"dnf4"}),
    ],
)
def test_each_distribution_builds_the_plugins_that_it_can(macros, plugins):
    spec, defines = CHECKOUT / "yum-plugin/gitmeta.spec", [f"--define={m}" for m in macros]
    built = run("rpmspec", "-q", "--builtrpms", "--qf=%{name} ", *defines, spec).stdout.split()
    assert set(built) == {f"gitmeta-{name}" for name in ("client", "zypper", "yum3", *plugins)}
    needs = run("rpmspec", "-q", "--buildrequires", *defines, spec).stdout
    assert ("libdnf5-devel" in needs) == ("dnf5" in plugins)


def test_dnf_upgrades_and_status_reports_it(world, machine):
    world.run("install", "hello")
    assert (world.installed(), world.metadata_requests()) == ("1", [])
    world.publish(2)
    world.run("upgrade", "--refresh")
    assert world.installed() == "2"
    assert world.mirror.take_log() == ["repomd.xml", "hello-2-1.noarch.rpm"]
    report = machine.client("status", "--installroot", machine.root)
    assert f"main-repo\n  source:     {world.source}\n  snapshot:" in report


def test_the_switch_is_a_valid_empty_repository(world, machine):
    assert "baseurl=file:///usr/share/gitmeta/switch\n" in (
        (machine.root / "etc/yum.repos.d/gitmeta.repo").read_text()
    )
    options = [f"baseurl=file://{machine.root}/usr/share/gitmeta/switch", "skip_if_unavailable=0"]
    result = world.run("--noplugins", *(f"--setopt=gitmeta.{o}" for o in options), "repoquery")
    assert re.findall(r"^\S+\.noarch$", result.stdout, re.MULTILINE) == ["hello-0:1-1.noarch"]
    assert world.metadata_requests()


@pytest.mark.parametrize(("metered", "asked"), [("u 4", ["repomd.xml"]), ("u 1", []), ("u 3", [])])
def test_the_timer_builds_the_caches_unless_the_link_is_metered(world, machine, metered, asked):
    programs = {"dnf": f'exec {shlex.join(machine.dnf)} "$@"', "busctl": f"echo {metered}"}
    for name, line in programs.items():
        (machine.root / name).write_text(f"#!/bin/sh\n{line}\n")
        (machine.root / name).chmod(0o755)
    env = machine.env | {"PATH": f"{machine.root}:{os.defpath}"}
    run(machine.root / "usr/libexec/gitmeta/refresh", env=env)
    assert world.mirror.take_log() == asked
    assert (machine.root / "var/cache/dnf/main-repo.solv").exists() == bool(asked)


def test_systemd_accepts_the_units(machine):
    units = sorted((machine.root / "usr/lib/systemd/system").iterdir())
    assert [unit.name for unit in units] == ["gitmeta-refresh.service", "gitmeta-refresh.timer"]
    units[0].write_text(units[0].read_text().replace("ExecStart=", f"ExecStart={machine.root}"))
    assert "gitmeta" not in run("systemd-analyze", "verify", "--man=no", *units).stderr


def test_the_unit_follows_a_libexec_that_is_elsewhere_as_on_leap_15(tmp_path):
    (source,) = HOST_RPMS.glob("*.src.rpm")
    defines = f"--define=_topdir {tmp_path}", "--define=_libexecdir /usr/lib"
    run("rpmbuild", "--rebuild", "--nodeps", *defines, source)
    unpack(tmp_path, "client", folder=tmp_path / "RPMS/noarch")
    unit = (tmp_path / "usr/lib/systemd/system/gitmeta-refresh.service").read_text()
    assert (tmp_path / re.search("ExecStart=/(.*)", unit)[1]).is_file()


def test_the_man_pages_render_and_name_every_option_and_setting(machine):
    def page(name):
        env = {"PATH": os.defpath, "MANPATH": f"{machine.root}/usr/share/man", "MANWIDTH": "2000"}
        result = run("man", "--warnings", name, env=env)
        assert result.stderr == ""
        return result.stdout

    usage = machine.client("pull", "-h") + machine.client("status", "-h")
    options = set(re.findall(r"--[a-z-]+", usage)) - {"--help"}
    assert options <= set(re.findall(r"--[a-z-]+", page("gitmeta-client")))
    headings = re.findall(r"((?:\w+, )*\w+) \(default", page("dnf-gitmeta"))
    assert set(", ".join(headings).split(", ")) == set(Settings._fields)

"""Real dnf, real RPMs, the real service, and a mirror that logs."""

import itertools
import re
import shutil

import pytest

from gitmeta_bench.dnfroot import DnfRoot
from gitmeta_bench.rpms import build_rpm, createrepo
from gitmeta_format.names import parse_channel
from gitmeta_mirror.data import open_data
from gitmeta_mirror.sync import SyncOptions, sync
from tests.support.fleet import Fleet
from tests.support.server import Server, run

EXTRAS = {
    "updateinfo": """<updates><update type="security"><id>TEST-2026-1</id><title>Fix</title>
<issued date="2026-01-01 00:00:00"/><pkglist><collection><package name="hello" epoch="0"
version="2" release="1" arch="noarch"><filename>hello-2-1.noarch.rpm</filename></package>
</collection></pkglist></update></updates>
""",
    "group": """<comps><group><id>greeters</id><name>Greeters</name><uservisible>true</uservisible>
<packagelist><packagereq type="mandatory">hello</packagereq></packagelist></group></comps>
""",
    "modules": """---
document: modulemd
version: 2
data:
  name: tools
  stream: stable
  version: 1
  context: c0ffee42
  arch: noarch
  summary: Tools
  description: Tools
  license: {module: [MIT]}
...
""",
}
LABELS = "--qf=%{name}-%{version} "
_numbers = itertools.count()


@pytest.fixture(scope="session")
def repodata(tmp_path_factory):
    """Whole repositories: 1 has hello-1, and 2 has hello-2 instead."""
    folders = {}
    for version in (1, 2):
        folder = folders[version] = tmp_path_factory.mktemp("repository")
        build_rpm(folder, "hello", str(version))
        createrepo(folder, "--revision", str(version * 1000), "--set-timestamp-to-revision")
        for type, text in EXTRAS.items():
            path = folder / f"{type}.{'yaml' if type == 'modules' else 'xml'}"
            path.write_text(text)
            run("modifyrepo_c", f"--mdtype={type}", path, folder / "repodata")
        repomd = folder / "repodata/repomd.xml"
        stamp = f"<timestamp>{version * 1000}<"
        repomd.write_text(re.sub(r"<timestamp>\d+<", stamp, repomd.read_text()))
    return folders


@pytest.fixture(scope="session")
def shared_server(tmp_path_factory):
    server = Server(tmp_path_factory.mktemp("data")).start()
    yield server
    server.stop()


class World:
    """A release of its own on a server, upstream's mirror, and a machine with dnf."""

    def __init__(self, server, mirror, dnf, repodata):
        self.server, self.mirror, self.dnf, self._repodata = server, mirror, dnf, repodata
        self.name = f"test{next(_numbers)}-42/main"
        self.key = None

    @property
    def source(self):
        return self.server.source(self.name)

    @property
    def repomd(self):
        return (self.mirror.folder / "repodata/repomd.xml").read_bytes()

    def publish(self, version, synced=True):
        shutil.rmtree(self.mirror.folder)
        shutil.copytree(self._repodata[version], self.mirror.folder)
        if self.key:
            self.key.sign(self.mirror.folder)
        if synced:
            self.sync()

    def sync(self):
        sync(open_data(self.server.data), parse_channel(self.name), SyncOptions(self.mirror.url))
        self.mirror.take_log()

    def add_repo(self, **options):
        options = {"baseurl": self.mirror.url, "gitmeta": self.source} | options
        self.dnf.add_repo("main-repo", **{k: v for k, v in options.items() if v is not None})

    def run(self, *args, **options):
        return self.dnf.run(*args, **{"gitmeta": True} | options)

    def installed(self):
        return (self.dnf.root / "usr/share/hello/version").read_text().strip()

    def metadata_requests(self):
        """The metadata files that the mirror was asked for since the last call."""
        names = self.mirror.take_log()
        return [name for name in names if re.search(r"\.(gz|xz|zst|bz2)$", name)]


@pytest.fixture
def world(shared_server, upstream, repodata, tmp_path):
    return World(shared_server, upstream, DnfRoot(tmp_path / "dnf"), repodata)


@pytest.fixture
def make_machine(tmp_path):
    """The tests that use this also run on dnf5, whose conftest.py has its own."""
    return lambda: DnfRoot(tmp_path / f"machine{next(_numbers)}")


@pytest.fixture
def machine(make_machine):
    return make_machine()


@pytest.fixture
def fleet(server, upstream):
    return Fleet(server, upstream.folder, static=True)


def listed(machine, *args, **options):
    """NAME-VERSION of every package that dnf sees."""
    return sorted(machine.run(*args, "repoquery", LABELS, **options).stdout.split())


def refusal(machine, *args):
    """What dnf says under -q as it stops."""
    result = machine.run("-q", *args, "repoquery", LABELS, check=False)
    assert (result.returncode, result.stdout) == (1, "")
    return result.stderr

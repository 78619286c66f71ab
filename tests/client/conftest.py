"""One real server with a history, made once. These tests also run under Python 3.6."""

import shutil
from pathlib import Path

import pytest

from gitmeta_client.pull import pull
from gitmeta_client.request import Request, UpstreamConfig
from gitmeta_client.source import parse_source
from tests.support import repos
from tests.support.liar import Liar
from tests.support.server import Server, run

DAYS = 12


class History:
    """r/c has a snapshot for each of DAYS days; the last two are signed."""

    def __init__(self, folder, key):
        self.server = Server(folder / "data")
        self.days = [
            repos.write_repo(folder / str(day), self.files(day), timestamp=100 + day)
            for day in range(DAYS)
        ]
        for day in self.days[-2:]:
            key.sign(day)
        self.server.sync_all("r/c", self.days)
        self.site = folder / "site"
        self.server.run("publish", self.site)
        log = run("git", "-C", self.server.git_dir(), "rev-list", "--reverse", "c")
        self.ids = log.stdout.split()

    @staticmethod
    def files(day):
        return repos.on_day(day % DAYS, 1000)

    def repomd(self, day):
        return (self.days[day] / "repodata/repomd.xml").read_bytes()


class Client:
    def __init__(self, folder):
        self.folder = Path(folder)
        self.store = self.folder / ".gitmeta"

    def pull(self, *urls, baseurl=None, metalink=None, **options):
        if baseurl or metalink:
            options["upstream"] = UpstreamConfig((baseurl,) if baseurl else (), "", metalink or "")
        return pull(Request(self.folder, self.store, tuple(map(parse_source, urls)), **options))

    @property
    def files(self):
        return repos.read_repo(self.folder)


@pytest.fixture(scope="session")
def history(tmp_path_factory, key):
    history = History(tmp_path_factory.mktemp("history"), key)
    history.server.start()
    yield history
    history.server.stop()


@pytest.fixture
def client(tmp_path):
    return Client(tmp_path / "out")


@pytest.fixture
def mirror(history, make_site, tmp_path):
    """A plain file server with a copy of the published site. `source` is its gitmeta URL."""
    site = make_site(shutil.copytree(str(history.site), str(tmp_path / "mirror")))
    site.source = history.server.source(root=site.url)
    return site


@pytest.fixture
def upstream_on(history, upstream):
    """Make upstream show one day, and give its URL."""

    def show(day):
        shutil.rmtree(str(upstream.folder))
        shutil.copytree(str(history.days[day]), str(upstream.folder))
        return upstream.url

    return show


@pytest.fixture
def liar_on(history, make_site):
    return lambda day: Liar(history.server, make_site(), revision=history.ids[day])

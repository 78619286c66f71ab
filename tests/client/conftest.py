"""One real server with a history, made once. These tests also run under Python 3.6."""

import shutil
from pathlib import Path

import pytest

from gitmeta_client.host.repo import Repo
from gitmeta_client.host.session import Session
from gitmeta_client.host.settings import Settings
from gitmeta_client.pull import pull
from gitmeta_client.request import Request, UpstreamConfig
from gitmeta_client.source import parse_source
from gitmeta_client.trust import Need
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


class Host:
    """A machine whose package manager is played by the test. Each `run` is a session."""

    def __init__(self, cachedir):
        self.cachedir = cachedir
        self.said, self.warnings = [], []

    def repo(self, *baseurls, id="r", types=("primary", "filelists", "updateinfo"), **options):
        known = {key: options.pop(key) for key in UpstreamConfig._fields if key in options}
        upstream = UpstreamConfig(baseurls, **known)
        return Repo(id, self.cachedir / f"{id}-0123456789abcdef", upstream, types, **options)

    def download(self, repo, folder):
        """Fill the cache as dnf does: repomd.xml and the wanted types."""
        shutil.rmtree(str(repo.cache / "repodata"), ignore_errors=True)
        (repo.cache / "repodata").mkdir(parents=True)
        records = repos.read_repomd(folder).records
        hrefs = [records[type].href for type in repo.types if type in records]
        for href in ["repodata/repomd.xml", *hrefs]:
            shutil.copy(str(folder / href), str(repo.cache / href))

    def session(self, switch=True, system=None, **settings):
        del self.said[:], self.warnings[:]
        return Session(Settings(**settings), switch, self.said.append, self.warnings.append, system)

    def run(self, repo, need=Need.NOW, **settings):
        return self.session(**settings).prepare(repo, need)

    def holds(self, repo, files):
        """Whether the cache has the wanted types alone, and lists the others as dnf's own does."""
        wanted = {type: files[type] for type in repo.types}
        is_listed = set(repos.read_repomd(repo.cache).stored) == set(files)
        return is_listed and repos.read_repo(repo.cache, is_partial=True) == wanted


@pytest.fixture
def host(tmp_path):
    return Host(tmp_path / "cache")

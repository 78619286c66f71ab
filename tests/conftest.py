"""Fixtures for all tests. This file and tests/support also run under Python 3.6."""

import contextlib
import itertools
import os
from pathlib import Path

import pytest

from tests.support.keys import Certificate, SigningKey
from tests.support.server import Server
from tests.support.web import Site

for _name in list(os.environ):
    if _name.lower().endswith("_proxy") or _name in ("GITMETA_DATA", "GITMETA_CONFIG"):
        del os.environ[_name]


@pytest.fixture(scope="session")
def corpus():
    default = Path(__file__).resolve().parents[2] / "shared" / "corpus"
    folder = Path(os.environ.get("GITMETA_CORPUS", default))
    if not folder.is_dir():
        pytest.skip("no real repodata: set GITMETA_CORPUS")
    return folder


@pytest.fixture
def make_site(tmp_path):
    numbers = itertools.count()
    with contextlib.ExitStack() as stack:

        def make(folder=None, tls=None):
            site = Site(folder or tmp_path / f"site{next(numbers)}", tls)
            stack.callback(site.close)
            return site

        yield make


@pytest.fixture
def upstream(make_site):
    return make_site()


@pytest.fixture
def server(tmp_path):
    """A data folder of its own. Call `start` to serve it."""
    server = Server(tmp_path / "data")
    yield server
    server.stop()


@pytest.fixture
def data(server):
    """The same folder, opened in this process."""
    from gitmeta_mirror.data import open_data

    return open_data(server.data)


@pytest.fixture(scope="session")
def key():
    with contextlib.closing(SigningKey()) as key:
        yield key


@pytest.fixture(scope="session")
def other_key():
    with contextlib.closing(SigningKey()) as key:
        yield key


@pytest.fixture(scope="session")
def certificate(tmp_path_factory):
    return Certificate(tmp_path_factory.mktemp("tls"))

"""The released commits, run beside today's code."""

import functools
import os
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from tests.promises.story import CHANNEL_STORY, FLEET_STORY, Played
from tests.support.server import Server, run

RELEASED_COMMITS = "ebed7c0", "23840ac"
FIRST = RELEASED_COMMITS[0]
CHECKOUT = Path(__file__).resolve().parents[2]
SOURCE_FOLDERS = ("format", "mirror", "service", "yum-plugin", "bench", "cli")


class Released:
    """The released programs. They borrow the libraries of this environment."""

    def __init__(self, commit, folder):
        self.folder = folder
        self.has_fleet = commit != FIRST  # release-wide tags, holds, picks, locks and bundles
        archive = subprocess.check_output(["git", "-C", CHECKOUT, "archive", commit])
        subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
        path = os.pathsep.join(str(folder / name) for name in SOURCE_FOLDERS)
        self.python = self._script("python", f"env PYTHONPATH={shlex.quote(path)} {sys.executable}")
        run(sys.executable, "-m", "compileall", "-q", *path.split(os.pathsep))
        main = "from gitmeta_cli.main import main; main()"
        self.gitmeta = self._script("gitmeta", f"{self.python} -c '{main}'")
        self.client = self._script("gitmeta-client", f"{self.python} -m gitmeta_client")
        found = run(self.python, "-c", "import gitmeta_mirror as m; print(m.__file__)").stdout
        assert found.startswith(str(folder))

    def _script(self, name, command):
        path = self.folder / name
        path.write_text(f'#!/bin/sh\nexec {command} "$@"\n')
        path.chmod(0o755)
        return path

    def server(self, data):
        return Server(data, program=self.gitmeta)

    def install(self, dnf):
        """Make a DnfRoot run the released plugin. Making the DnfRoot again undoes this."""
        for name, parent in (("gitmeta_format", "format"), ("gitmeta_client", "yum-plugin")):
            (dnf.folder / "python" / name).unlink()
            (dnf.folder / "python" / name).symlink_to(self.folder / parent / name)
        with dnf.config.open("a") as config:
            config.write(f"pluginpath={self.folder}/yum-plugin/dnf4\n")


@functools.cache
def _unpack(commit, base):
    return Released(commit, Path(tempfile.mkdtemp(prefix=commit, dir=base)))


@functools.cache
def _play(program, story, base):
    return Played(Server(Path(tempfile.mkdtemp(prefix="story", dir=base), "data"), program), story)


def pytest_generate_tests(metafunc):
    """Run a test for each release, or only for those with fleet commands if it needs them."""
    if "released" in metafunc.fixturenames:
        commits = RELEASED_COMMITS[1:] if "fleet" in metafunc.fixturenames else RELEASED_COMMITS
        metafunc.parametrize("released", commits, indirect=True)


@pytest.fixture
def released(request, tmp_path_factory):
    """Each release in turn. A test outside this folder gets the first."""
    return _unpack(getattr(request, "param", FIRST), tmp_path_factory.getbasetemp())


@pytest.fixture
def stored(released, tmp_path_factory):
    """As much of the story as the release knows, played by the release."""
    story = CHANNEL_STORY + FLEET_STORY if released.has_fleet else CHANNEL_STORY
    return _play(released.gitmeta, story, tmp_path_factory.getbasetemp())


@pytest.fixture
def fleet(stored):
    """The whole story, played by a release that has the fleet commands."""
    return stored


@pytest.fixture
def todays(tmp_path_factory):
    """The whole story, played by today's code."""
    return _play(None, CHANNEL_STORY + FLEET_STORY, tmp_path_factory.getbasetemp())


@pytest.fixture
def programs(released):
    """What opens a data folder with the release, and what opens it with today's code."""
    return {"old": released.server, "new": Server}

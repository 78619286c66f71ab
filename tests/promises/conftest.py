"""The released commit, run beside today's code."""

import os
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.server import Server, run

RELEASED_COMMIT = "ebed7c0"
CHECKOUT = Path(__file__).resolve().parents[2]
SOURCE_FOLDERS = ("format", "mirror", "service", "yum-plugin", "bench", "cli")


class Released:
    """The released programs. They borrow the libraries of this environment."""

    def __init__(self, folder):
        self.folder = folder
        archive = subprocess.check_output(["git", "-C", CHECKOUT, "archive", RELEASED_COMMIT])
        subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
        path = os.pathsep.join(str(folder / name) for name in SOURCE_FOLDERS)
        self.python = self._script("python", f"env PYTHONPATH={shlex.quote(path)} {sys.executable}")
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


@pytest.fixture(scope="session")
def released(tmp_path_factory):
    return Released(tmp_path_factory.mktemp("released"))

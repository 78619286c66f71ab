"""The real `gitmeta` command and its service, as separate processes.

Tests under Python 3.6 cannot import the server; they name its command in GITMETA_COMMAND.
"""

import os
import subprocess
import sys
import time
import urllib.request
from pathlib import Path

from tests.support import warm
from tests.support.web import free_port

COMMAND = os.environ.get("GITMETA_COMMAND") or str(Path(sys.executable).with_name("gitmeta"))

_SYNC_ALL = """
import sys
from gitmeta_cli.main import gitmeta
for folder in sys.argv[3:]:
    gitmeta(["--data", sys.argv[1], "sync", sys.argv[2], "--from", folder], standalone_mode=False)
"""


def run(*command, check=True, **options):
    result = subprocess.run(
        [str(part) for part in command],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        universal_newlines=True,
        **options,
    )
    return _checked(result, check)


def _checked(result, check):
    assert not check or result.returncode == 0, result.stdout + result.stderr
    return result


class Server:
    def __init__(self, data, program=None):
        self.data = Path(data)
        self._program = program
        self.data.mkdir(parents=True, exist_ok=True)
        self.url = f"http://127.0.0.1:{free_port()}"
        self.log = self.data.with_name(f"{self.data.name}.log")
        self._process = None

    def command(self, *args):
        return [str(self._program or COMMAND), "--data", str(self.data), *map(str, args)]

    @property
    def _warm(self):
        return warm.AVAILABLE and not self._program

    def run(self, *args, check=True, **options):
        if self._warm and not options:
            return _checked(warm.run(self.command(*args)), check)
        return run(*self.command(*args), check=check, **options)

    def sync_all(self, name, folders):
        """Sync each folder in turn, in one process."""
        python = Path(COMMAND).with_name("python")
        run(python, "-c", _SYNC_ALL, self.data, name, *folders)

    def configure(self, text):
        (self.data / "gitmeta.toml").write_text(text)

    def source(self, name="r/c", root=None):
        return "{}/git/{}.git#{}".format(root or self.url, *name.split("/"))

    def git_dir(self, release="r"):
        return self.data / "releases" / release / f"{release}.git"

    def start(self, *options):
        bind = self.url.partition("//")[2]
        command = self.command("serve", "--bind", bind, *options)
        with self.log.open("a") as file:
            if self._warm:
                self._process = warm.Process(command, self.log, self.log)
            else:
                self._process = subprocess.Popen(command, stdout=file, stderr=file)
        while self._process.poll() is None:
            try:
                urllib.request.urlopen(f"{self.url}/healthz", timeout=30).close()
                return self
            except OSError:
                time.sleep(0.02)
        raise AssertionError(f"gitmeta serve did not start:\n{self.log.read_text()}")

    @property
    def pid(self):
        return self._process.pid

    def signal(self, number):
        self._process.send_signal(number)

    def stop(self):
        if self._process:
            self._process.terminate()
            self._process.wait()
            self._process = None

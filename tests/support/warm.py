"""Running `gitmeta` in a fork of a process that has loaded it already.

Loading takes about a second, which is more than most commands of the tests take to run. Each
command still has a process, an environment and an exit status of its own.
"""

import multiprocessing
import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

AVAILABLE = sys.version_info >= (3, 11)
_COMMANDS = (Path(__file__).resolve().parents[2] / "cli/gitmeta_cli").glob("[!_]*.py")
_LOADED = ["pytest", "git", "gitmeta_service.server", *(f"gitmeta_cli.{p.stem}" for p in _COMMANDS)]


def _main(argv, environment, folder, stdout, stderr):
    os.environ.clear()
    os.environ.update(environment)
    os.chdir(folder)
    for number, path in ((1, stdout), (2, stderr)):
        with open(path, "ab") as file:
            os.dup2(file.fileno(), number)
    sys.argv = argv
    from gitmeta_cli.main import main

    main()


class Process:
    """The part of subprocess.Popen that the tests use. Output is appended to the two files."""

    def __init__(self, argv, stdout, stderr):
        context = multiprocessing.get_context("forkserver")
        context.set_forkserver_preload(_LOADED)
        arguments = argv, dict(os.environ), os.getcwd(), str(stdout), str(stderr)
        self._process = context.Process(target=_main, args=arguments)
        self._process.start()
        self.pid = self._process.pid

    def poll(self):
        return self._process.exitcode

    def wait(self, seconds=None):
        """The exit status, or None if it is still running after that long."""
        self._process.join(seconds)
        return self.poll()

    def send_signal(self, number):
        if self.poll() is None:
            os.kill(self.pid, number)

    def terminate(self):
        self._process.terminate()


def run(argv, kill_after=None):
    """With `kill_after`, it gets SIGKILL unless it has ended within that many seconds."""
    with tempfile.TemporaryDirectory() as folder:
        outputs = Path(folder, "stdout"), Path(folder, "stderr")
        for path in outputs:
            path.touch()
        process = Process(argv, *outputs)
        if process.wait(kill_after) is None:
            process.send_signal(signal.SIGKILL)
        texts = [path.read_text() for path in outputs]
        return subprocess.CompletedProcess(argv, process.wait(), *texts)

"""The tutorial and the README's commands, as they are written, in a clean Debian 12.

`make test-tutorial` runs these. They install from the package registries; all else is on loopback.
"""

import os
import re
import shutil
import socket
import ssl
from pathlib import Path

import pytest

from tests.manual.pages import CHECKOUT, shell_blocks
from tests.ship.chroot import ChrootMachine
from tests.support.server import run

END = "--- the end of a command ---"
# What differs from run to run: ids, dates, sizes, rates and the padding of tables.
VARYING = r"\b[0-9a-f]{12,64}\b|\d{4}-\d\d-\d\d|\d\d:\d\d|[\d.]+ +[kM]?B\b"


@pytest.fixture
def machine(tmp_path):
    """It has the checkout's files in /gitmeta, and of this host only its way to the registries."""
    machine = ChrootMachine(tmp_path, [os.environ["GITMETA_CLEAN_ROOT"]])
    listing = run(
        "git", "-C", CHECKOUT, "ls-files", "-z", "--cached", "--others", "--exclude-standard"
    )
    for name in filter(None, listing.stdout.split("\0")):
        (machine.root / "gitmeta" / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(CHECKOUT / name, machine.root / "gitmeta" / name)
    cas = os.environ.get("PIP_CERT") or ssl.get_default_verify_paths().cafile
    machine.write("etc/host-cas.pem", Path(cas).read_text())
    listed = run(CHECKOUT / ".venv/bin/pip", "config", "list").stdout
    options = dict(re.findall(r"\.(index-url|trusted-host|proxy)='(.*)'", listed))
    machine.write_section("etc/pip.conf", "global", options | {"cert": "/etc/host-cas.pem"})
    return machine


def run_in_checkout(machine, script):
    machine.write("tmp/script", f"exec 2>&1\ncd /gitmeta\n{script}")
    return machine.enter("bash", "-eo", "pipefail", "/tmp/script").stdout


def alike(text):
    lines = re.sub(VARYING, "_", text).splitlines()
    return "".join(f"{' '.join(line.split())}\n" for line in lines)


def test_the_tutorial(machine):
    for port in (8000, 8080):
        socket.create_server(("127.0.0.1", port)).close()  # or it would talk to another program
    commands = [each for block in shell_blocks(CHECKOUT / "docs/tutorial.md") for each in block]
    script = "".join(f"{command.text}echo '{END}'\n" for command in commands)
    *outputs, rest = run_in_checkout(machine, script).split(f"{END}\n")
    assert (len(commands) > 25, rest) == (True, "")
    for command, output in zip(commands, outputs, strict=True):
        if command.output is not None:
            pattern = re.escape(alike(command.output)).replace(re.escape("...\n"), "(?:.*\n)*")
            assert re.fullmatch(pattern, alike(output)), f"$ {command.text}{output}"


@pytest.mark.parametrize(("target", "shows"), [("demo", "installed: hello 2"), ("test", " passed")])
def test_the_readmes_command(machine, target, shows):
    ((block,), *_) = shell_blocks(CHECKOUT / "README.md")
    (line,) = (line for line in block.text.splitlines() if line.startswith(f"make {target} "))
    prerequisite = "apt-get update && apt-get install -y --no-install-recommends make"
    assert shows in run_in_checkout(machine, f"{prerequisite}\n{line}\n")

"""A host in FIPS mode, where the createrepo_c wheel aborts whatever process loads it."""

import os
import shutil
import subprocess
import sys

import pytest
import requests

from gitmeta_bench.rpms import build_rpm
from tests.support import repos
from tests.support.server import COMMAND, Server, run


@pytest.fixture
def server(tmp_path, monkeypatch):
    monkeypatch.setenv("OPENSSL_FORCE_FIPS_MODE", "1")
    if not subprocess.run([sys.executable, "-c", "import createrepo_c"]).returncode:
        pytest.skip("this createrepo_c is not the wheel that aborts")
    server = Server(tmp_path / "data", COMMAND)  # each command is then a new process
    yield server
    server.stop()


def test_it_syncs_serves_and_curates(server, tmp_path):
    for day in (0, 1):
        repos.write_repo(tmp_path / "upstream", repos.on_day(day), timestamp=day + 1)
        server.run("sync", "r/c", "--from", tmp_path / "upstream")
    server.run("tag", "r", "prod", "latest~1")
    server.run("hold", "r", "prod", "*")
    server.run("tag", "r", "prod", "latest")
    assert "upgraded" in server.run("diff", "r/c").stdout
    assert "bench" in server.run("--help").stdout
    run(sys.executable, "-m", "gitmeta_client", "pull", server.start().source(), tmp_path / "out")
    assert repos.read_repo(tmp_path / "out") == repos.on_day(1)
    assert "primary_db" in requests.get(f"{server.url}/yum3/r/c/prod/repodata/repomd.xml").text


def test_bare_rpms_need_the_distributions_createrepo_c(server, tmp_path, monkeypatch):
    build_rpm(tmp_path / "rpms", "hello", "1")
    (tmp_path / "bin").mkdir()
    for name in ("git", "rpmkeys"):
        (tmp_path / "bin" / name).symlink_to(shutil.which(name))
    command = server.command("sync", "r/c", "--from", tmp_path / "rpms")
    refused = run(*command, env=os.environ | {"PATH": str(tmp_path / "bin")}, check=False)
    assert refused.returncode == 1
    assert "install the distribution's package createrepo_c" in refused.stderr
    assert "1 package" in run(*command).stdout

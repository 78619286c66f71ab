"""Installed outside the checkout, it syncs, serves and pulls."""

import shutil
import sys
import sysconfig
from pathlib import Path

import pytest

from gitmeta_format import __version__
from tests.support import repos
from tests.support import server as server_module
from tests.support.server import run

CHECKOUT = Path(__file__).resolve().parents[2]


@pytest.mark.parametrize("way", ["wheel", pytest.param("git", marks=pytest.mark.slow)])
def test_installed(way, server, tmp_path, monkeypatch):
    source, venv = tmp_path / "source", tmp_path / "venv"
    shutil.copytree(CHECKOUT, source, ignore=shutil.ignore_patterns(".*", "build", "*.egg-info"))
    pip = sys.executable, "-m", "pip"
    offline = "--no-deps", "--no-build-isolation", "--no-index"
    if way == "wheel":
        run(*pip, "wheel", *offline, "--wheel-dir", tmp_path, source)
        (package,) = tmp_path.glob("*.whl")
    else:
        git = "git", "-C", source, "-c", "user.name=test", "-c", "user.email=test@localhost"
        for command in (["init"], ["add", "."], ["commit", "-m", "test"]):
            run(*git, *command)
        package = f"git+file://{source}"

    # The new environment borrows this one's libraries. A folder named in a .pth file has its own
    # .pth files ignored, so the editable install of the checkout stays out of sight.
    run(sys.executable, "-m", "venv", "--without-pip", venv)
    (site,) = venv.glob("lib/*/site-packages")
    (site / "libraries.pth").write_text(sysconfig.get_path("purelib"))
    run(venv / "bin/python", "-m", "pip", "install", *offline, "--ignore-installed", package)
    shutil.rmtree(source)
    monkeypatch.chdir(tmp_path)
    found = run(venv / "bin/python", "-c", "import gitmeta_client as c; print(c.__file__)")
    assert found.stdout.startswith(str(site))
    for module in CHECKOUT.glob("*/gitmeta_*/**/*.py"):
        assert site.joinpath(*module.relative_to(CHECKOUT).parts[1:]).exists()

    monkeypatch.setattr(server_module, "COMMAND", str(venv / "bin/gitmeta"))
    files = repos.on_day(0)
    server.run("sync", "r/c", "--from", repos.write_repo(tmp_path / "upstream", files))
    run(venv / "bin/gitmeta-client", "pull", server.start().source(), "out")
    assert repos.read_repo("out") == files
    assert list(site.glob(f"gitmeta-{__version__}.dist-info"))
    for command in ("gitmeta", "gitmeta-client"):
        assert run(venv / "bin" / command, "--version").stdout.split()[-1] == __version__
    assert (venv / "share/gitmeta/dnf4/gitmeta.py").exists()

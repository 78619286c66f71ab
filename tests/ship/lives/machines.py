"""A machine for each release of dnf, with the plugin installed or without it."""

import os
import shutil
from pathlib import Path

from tests.ship.chroot import ChrootMachine, sid_root
from tests.ship.dnf5.machine import Dnf5Root
from tests.ship.packages import CHECKOUT

_PYTHON = "usr/lib/python3/dist-packages"
_AGING = ("etc/yum.repos.d", "etc/dnf", "var/cache", "var/tmp", "tmp/.cache")


class Dnf4Root(ChrootMachine):
    """Real dnf 4 in the chroot of a Debian release, with the plugin copied from this checkout."""

    def __init__(self, folder, chroot, has_plugin):
        super().__init__(folder, [chroot])
        self.write("etc/dnf/vars/releasever", "42")
        if not has_plugin:
            return
        for package in ("format/gitmeta_format", "yum-plugin/gitmeta_client"):
            shutil.copytree(CHECKOUT / package, self.root / _PYTHON / Path(package).name)
        plugin = CHECKOUT / "yum-plugin"
        self.write(f"{_PYTHON}/dnf-plugins/gitmeta.py", (plugin / "dnf4/gitmeta.py").read_text())
        self.write("etc/yum.repos.d/gitmeta.repo", (plugin / "etc/gitmeta.repo").read_text())
        shutil.copytree(plugin / "etc/switch", self.root / "usr/share/gitmeta/switch")
        self.enter("sh", "-c", f"python3 -m compileall -q /{_PYTHON}/gitmeta_*")


def make_machine(folder, suite, has_plugin):
    if suite == "sid":
        machine = Dnf5Root(folder, ("client", "dnf5") * has_plugin, [sid_root()])
    else:
        machine = Dnf4Root(folder, Path(os.environ["GITMETA_DNF4_ROOTS"], suite), has_plugin)
    machine.write("etc/rpm/macros.db", "%_dbpath /var/lib/rpm\n")  # Debian's is in each home
    return machine


def grow_older(machine, seconds):
    """Let time pass, as far as dnf can tell: it goes by the mtimes of its caches and settings."""
    paths = (path for folder in _AGING for path in (machine.root / folder).rglob("*"))
    for path in {path.lstat().st_ino: path for path in paths}.values():
        then = path.lstat().st_mtime - seconds
        os.utime(path, (then, then), follow_symlinks=False)

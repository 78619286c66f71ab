"""dnf5 with real zchunk, as Fedora has it. As a program, this builds the libraries for that."""

import shutil
import tempfile
from pathlib import Path

from tests.ship.chroot import ChrootMachine, sid_root
from tests.ship.dnf5.machine import Dnf5Root
from tests.ship.packages import CHECKOUT

LAYER = CHECKOUT / "build/zchunk"


def machine_with_zchunk(folder):
    return Dnf5Root(folder, layers=[LAYER, sid_root()])


def build_layer():
    shutil.rmtree(LAYER, ignore_errors=True)
    with tempfile.TemporaryDirectory() as folder:
        machine = ChrootMachine(Path(folder))
        shutil.copy(CHECKOUT / "scripts/build-zchunk", machine.root / "tmp")
        machine.enter("/tmp/build-zchunk", "/layer")
        shutil.copytree(machine.root / "layer", LAYER)


if __name__ == "__main__":
    build_layer()

"""The RPMs that `make rpm` built. As a program, this builds them again in the sid chroot."""

import shutil
import subprocess
import tempfile
from pathlib import Path

from tests.ship.chroot import ChrootMachine

CHECKOUT = Path(__file__).resolve().parents[2]
HOST_RPMS = CHECKOUT / "dist/rpm"
SID_RPMS = CHECKOUT / "build/sid-rpm"  # only these include the dnf5 plugin


def built(name, folder=HOST_RPMS):
    found = list(folder.glob(f"gitmeta-{name}-*.rpm"))
    assert len(found) == 1, "run `make rpm` first, and `make rpm-sid` for dnf5"
    return found[0]


def unpack(root, *names, folder=HOST_RPMS):
    for name in names:
        package = built(name, folder).read_bytes()
        archive = subprocess.check_output(["rpm2archive", "-"], input=package)
        subprocess.run(["tar", "-xz", "-C", root], input=archive, check=True)


def rebuild_in_sid():
    (source,) = HOST_RPMS.glob("*.src.rpm")
    shutil.rmtree(SID_RPMS, ignore_errors=True)
    SID_RPMS.mkdir(parents=True)
    with tempfile.TemporaryDirectory() as folder:
        machine = ChrootMachine(Path(folder))
        shutil.copy(source, machine.root / "tmp")
        format = "--define=_rpmformat 4"  # which the host's rpm can read
        machine.enter("rpmbuild", "--rebuild", "--with=dnf5", format, f"/tmp/{source.name}")
        for package in machine.root.glob("root/rpmbuild/RPMS/*/*.rpm"):
            shutil.copy(package, SID_RPMS)


if __name__ == "__main__":
    rebuild_in_sid()

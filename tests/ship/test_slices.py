"""Stock dnf5 and zypper install real, signed RPMs from a slice. `make test-sid` runs these."""

import urllib.request

import pytest

from gitmeta_bench.rpms import build_rpm, createrepo
from tests.ship.chroot import ChrootMachine

COMMANDS = {
    "dnf5": "dnf5 -y --releasever=42 --disable-plugin=* --setopt=reposdir=/etc/slice.d",
    "zypper": "zypper --non-interactive --reposd-dir /etc/slice.d --gpg-auto-import-keys",
}


@pytest.mark.parametrize("program", COMMANDS)
def test_an_install_by_the_manuals_lines(server, upstream, key, tmp_path, program):
    for name in ("hello", "idle"):
        build_rpm(upstream.folder, name, "1")
    key.sign_rpms(upstream.folder)
    createrepo(upstream.folder)
    channel = f'baseurl = "{upstream.url}"\npackage_gpgkey = "{key.public}"'
    server.configure(f'[server]\nsigning_key = "{key.secret}"\n[channels."el-9/os"]\n{channel}')
    server.run("sync")
    server.run("tag", "el-9", "prod", "latest")
    upstream.take_log()

    machine = ChrootMachine(tmp_path / "machine")
    machine.write("etc/zypp/systemCheck", "")  # rpm knows of no glibc here
    with urllib.request.urlopen(f"{server.start().url}/slice/el-9/prod?install=hello") as reply:
        machine.write("etc/slice.d/el.repo", reply.read().decode())
    machine.enter(*COMMANDS[program].split(), "install", "hello")
    assert (machine.root / "usr/share/hello/version").read_text().strip() == "1"
    assert upstream.take_log() == ["hello-1-1.noarch.rpm"]
    assert machine.enter(*COMMANDS[program].split(), "install", "idle", check=False).returncode

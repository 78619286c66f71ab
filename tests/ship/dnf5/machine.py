"""Real dnf5 in the sid chroot, with the built RPMs unpacked where they belong."""

import re

from tests.ship.chroot import ChrootMachine
from tests.ship.packages import SID_RPMS, unpack
from tests.support.server import run

_PLUGINS = "etc/dnf/libdnf5-plugins"
_DAEMON = r"""
mkdir -p /run/dbus
rm -f /run/dbus/system_bus_socket
dbus-uuidgen --ensure
dbus-daemon --system --fork --nopidfile
start() {
    "$2" >&2 &
    until dbus-send --system --print-reply --dest=org.freedesktop.DBus / \
        org.freedesktop.DBus.GetNameOwner "string:$1" >/dev/null 2>&1
    do kill -0 $!; sleep 0.05; done
}
start org.freedesktop.PolicyKit1 /usr/lib/polkit-1/polkitd
start org.rpm.dnf.v0 dnf5daemon-server
dnf5daemon-client "$@"
"""


class Dnf5Root(ChrootMachine):
    """It has the methods of DnfRoot."""

    def __init__(self, folder, packages=("client", "dnf5"), layers=()):
        super().__init__(folder, layers)
        self.cachedir = self.root / "var/cache/libdnf5"
        unpack(self.root, *packages, folder=SID_RPMS)
        # Debian turns on every plugin. This one adds a repository, and needs createrepo_c.
        self.write_section(f"{_PLUGINS}/local.conf", "main", {"name": "local", "enabled": 0})
        self.write("etc/dnf/vars/releasever", "42")
        self.write_section("etc/dnf/dnf.conf", "main", {"protected_packages": ""})

    def add_repo(self, id, **options):
        self.write_section(f"etc/yum.repos.d/{id}.repo", id, {"gpgcheck": 0} | options)

    def set_plugin(self, **options):
        self.write_section("etc/dnf/plugins/gitmeta.conf", "main", options)

    def add_key(self, key):
        self.write("etc/pki/test.asc", key.public.read_text())
        return "file:///etc/pki/test.asc"

    def meddle(self, script):
        """Run a shell script after gitmeta's hook and before dnf5 loads, as a race might."""
        for file, enabled in (("actions", 0), ("zz", 1)):  # plugins run in the order of these files
            options = {"name": "actions", "enabled": enabled}
            self.write_section(f"{_PLUGINS}/{file}.conf", "main", options)
        self.write("tmp/meddle", script)
        self.write(f"{_PLUGINS}/actions.d/a.actions", "repos_configured::::/bin/sh /tmp/meddle\n")

    def stop_meddling(self):
        self.write("tmp/meddle", "")

    def run(self, *args, gitmeta=False, **options):
        return self.enter("dnf5", "-y", *["--enablerepo=gitmeta"] * gitmeta, *args, **options)

    def programs_started_by(self, *command, **options):
        """Run dnf5 with these arguments, and return the programs that it started."""
        log = self.root.parent / "strace.log"
        tracer = "strace", "-f", "--seccomp-bpf", "-e", "trace=execve", "-o", log
        run(*tracer, *self.command("/usr/bin/dnf5", *command, **options))
        programs = re.findall(r'execve\("(.*?)"', log.read_text())
        return programs[programs.index("/usr/bin/dnf5") + 1 :]

    def ask_daemon(self, *args, **options):
        """Start dnf5daemon on a bus of its own, and run its client once."""
        return self.enter("sh", "-ec", _DAEMON, "daemon", *args, **options)

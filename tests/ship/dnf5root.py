"""Real dnf5 in a chroot, with the built RPMs unpacked where they belong."""

import shutil

from tests.ship.packages import unpack
from tests.support.server import run

NOBODY = 65534
_ACTIONS = "etc/dnf/libdnf5-plugins/actions.d"
_STATE = (
    *("etc/yum.repos.d", "etc/dnf/repos.override.d", "etc/dnf/vars", "etc/dnf/plugins", _ACTIONS),
    *("var/cache/libdnf5", "var/lib/rpm", "usr/lib/sysimage", "usr/share/hello", "root", "tmp"),
)


class Dnf5Root:
    """It has the methods of DnfRoot. Making one wipes what the last test left in the chroot."""

    def __init__(self, root):
        self.root = root
        self.cachedir = root / "var/cache/libdnf5"
        for folder in _STATE:
            shutil.rmtree(root / folder, ignore_errors=True)
            (root / folder).mkdir(parents=True)
        (root / "tmp").chmod(0o1777)
        # Debian turns on every plugin. This one adds a repository, and needs createrepo_c.
        (root / "etc/dnf/libdnf5-plugins/local.conf").unlink(missing_ok=True)
        unpack(root, "client", "dnf5")
        self.write("etc/dnf/vars/releasever", "42")
        self.write_section("etc/dnf/dnf.conf", "main", {"protected_packages": ""})

    def write(self, path, text):
        (self.root / path).parent.mkdir(parents=True, exist_ok=True)
        (self.root / path).write_text(text)

    def write_section(self, path, name, options):
        self.write(path, f"[{name}]\n" + "".join(f"{k}={v}\n" for k, v in options.items()))

    def add_repo(self, id, **options):
        self.write_section(f"etc/yum.repos.d/{id}.repo", id, {"gpgcheck": 0} | options)

    def set_plugin(self, **options):
        self.write_section("etc/dnf/plugins/gitmeta.conf", "main", options)

    def add_key(self, key):
        self.write("etc/pki/test.asc", key.public.read_text())
        return "file:///etc/pki/test.asc"

    def meddle(self, script):
        """Run a shell script after gitmeta's hook and before dnf5 loads, as a race might."""
        self.write("tmp/meddle", script)
        self.write(f"{_ACTIONS}/zz.actions", "repos_configured::::/bin/sh /tmp/meddle\n")

    def stop_meddling(self):
        (self.root / _ACTIONS / "zz.actions").unlink()

    def enter(self, *command, user=0, check=True):
        """/proc is mounted in a namespace that ends with the command."""
        namespace = "unshare", "--pid", "--fork", "--mount-proc", f"--root={self.root}"
        who = f"--setuid={user}", f"--setgid={user}"
        home = "/tmp" if user else "/root"
        env = {"PATH": "/usr/bin:/usr/sbin", "HOME": home, "LC_ALL": "C.UTF-8"}
        return run(*namespace, *who, *command, env=env, check=check)

    def run(self, *args, gitmeta=False, **options):
        return self.enter("dnf5", "-y", *["--enablerepo=gitmeta"] * gitmeta, *args, **options)

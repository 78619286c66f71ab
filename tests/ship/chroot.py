"""A machine of a test's own: a shared Debian chroot, by default sid, and a folder laid over it."""

import os
from pathlib import Path

from tests.support.server import run

NOBODY = 65534

# The mounts are in a namespace that ends with the command, and so do all of its processes.
# Without `volatile`, that end would wait until the whole file system is on the disk.
_ENTER = """
rm -rf "$2/work/work"
mount -t overlay -o "volatile,lowerdir=$1,upperdir=$2/root,workdir=$2/work" overlay "$2/merged"
mount -t proc proc "$2/merged/proc"
mount -t devpts devpts "$2/merged/dev/pts"
merged=$2/merged user=$3
shift 3
exec unshare --root="$merged" --setuid="$user" --setgid="$user" "$@"
"""


def sid_root():
    return Path(os.environ["GITMETA_DNF5_ROOT"])


class ChrootMachine:
    """`root` holds the files that the test or a command wrote. The chroot itself never changes.

    `layers` are the folders under `root`, the uppermost first.
    """

    def __init__(self, folder, layers=()):
        self._layers = ":".join(map(str, layers or [sid_root()]))
        self.root = folder / "root"
        for name in ("root/tmp", "work", "merged"):
            (folder / name).mkdir(parents=True)
        self.root.chmod(0o755)
        (self.root / "tmp").chmod(0o1777)
        # dnf5 looks up the machine's own name, and must not ask a resolver for it.
        self.write("etc/hosts", f"127.0.0.1 localhost {os.uname().nodename}\n")

    def write(self, path, text):
        (self.root / path).parent.mkdir(parents=True, exist_ok=True)
        (self.root / path).write_text(text)

    def write_section(self, path, name, options):
        self.write(path, f"[{name}]\n" + "".join(f"{k}={v}\n" for k, v in options.items()))

    def command(self, *command, user=0):
        """Return the host's command that runs this one inside."""
        namespace = "unshare", "--mount", "--pid", "--fork", "--kill-child"
        script = "sh", "-ec", _ENTER, "enter", self._layers, self.root.parent, str(user)
        env = (
            "PATH=/bin:/usr/bin:/sbin",
            f"HOME={'/tmp' if user else '/root'}",
            "LC_ALL=C.UTF-8",
        )
        return ["env", "-i", *env, *namespace, *script, *command]

    def enter(self, *command, user=0, check=True):
        return run(*self.command(*command, user=user), check=check)

"""The server, the upstream and the machine that the manual's examples speak of."""

import os
import re
import shlex
import shutil
from pathlib import Path

from gitmeta_bench.dnfroot import DnfRoot
from gitmeta_bench.rpms import build_rpm, createrepo
from tests.support.fleet import advisory
from tests.support.server import COMMAND, run

TOKEN = "s3cret"
FOLDERS = {"baseos": "el/9/BaseOS", "appstream": "el/9/AppStream"}
DAYS = {
    "2026-03-02": {"baseos": "kernel-1 xz-5.4.6", "appstream": "git-1 nginx-1 podman-1 web-1"},
    "2026-03-03": {"baseos": "kernel-1 xz-5.6.0", "appstream": "git-1 nginx-1 podman-2 web-1"},
    "2026-03-04": {"baseos": "kernel-2 xz-5.6.0", "appstream": "git-1 nginx-1 podman-2 web-2"},
}
UPDATEINFO = {
    "baseos": advisory("SA-2", "kernel-2", cve="CVE-2026-2222", severity="Moderate"),
    "appstream": advisory("SA-1", "web-2", cve="CVE-2026-1111", severity="Critical"),
}
COMPS = """<comps><group><id>buildsys-build</id><name>Build</name><packagelist>
<packagereq type="mandatory">git</packagereq></packagelist></group></comps>"""
SPEC = """Name: hello\nVersion: 1\nRelease: 1\nSummary: -\nLicense: -\nBuildRequires: nginx >= 1
%description\n-\n"""


def publish(folder, labels, updateinfo, key):
    shutil.rmtree(folder, ignore_errors=True)
    for label in labels.split():
        name, version = label.rsplit("-", 1)
        build_rpm(folder, name, version, files={f"/usr/share/{label}": b""})
    key.sign_rpms(folder)
    (folder / "comps.xml").write_text(COMPS)
    (folder / "updateinfo.xml").write_text(f"<updates>{updateinfo}</updates>")
    createrepo(folder, "--no-database", "--groupfile=comps.xml")
    run("modifyrepo_c", folder / "updateinfo.xml", folder / "repodata")


def settings(upstream, key, rpms):
    text = f'[server]\nadmin_token = "{TOKEN}"\nsigning_key = "{key.secret}"\n'
    for channel, folder in FOLDERS.items():
        text += f'[channels."el-9/{channel}"]\nbaseurl = "{upstream.url}/{folder}"\n'
        text += f'keep_packages = true\npackage_gpgkey = "{key.public}"\n'
    return text + (f'[channels."el-9/tools"]\nbaseurl = "{rpms}"\n' if rpms else "")


def fill(server, upstream, key):
    """Sync three days. `prod` has followed the first two, and `staging` all three."""
    server.configure(settings(upstream, key, None))
    for number, (day, channels) in enumerate(DAYS.items(), 1):
        for channel, labels in channels.items():
            updateinfo = UPDATEINFO[channel] if number == 3 else ""
            publish(upstream.folder / FOLDERS[channel], labels, updateinfo, key)
        server.run("sync", "--date", day, "--allow-rollback")
        server.run("tag", "el-9", "prod" if number < 3 else "staging", "latest")
    for channel, folder in FOLDERS.items():
        server.run("sync", f"el-8/{channel}", "--from", upstream.folder / folder)


class Reader:
    """A shell in which the manual's hosts are on loopback, and its absolute paths in `folder`.

    dnf and rpm act on a scratch machine, which is also what ssh reaches.
    """

    def __init__(self, folder, server, upstream, key):
        self.folder, self.dnf = folder, DnfRoot(folder / "machine")
        for path in ("etc/mock", "backup", "srv/gitmeta", "var/lib"):
            (folder / path).mkdir(parents=True)
        (folder / "etc/yum.repos.d").symlink_to(self.dnf.reposdir)
        shutil.copytree(upstream.folder, folder / "srv/pub")
        shutil.copy(key.public, folder / "outside.key")
        (folder / "hello.spec").write_text(SPEC)
        self._places = {
            "https://meta.example.com": server.url,
            "https://mirror.example.org": upstream.url,
            "rsync://mirror.example.org/pub": str(upstream.folder),
            " mirror:/": " /",
        }
        path = f"{Path(COMMAND).parent}:{os.environ['PATH']}"
        self._env = os.environ | {"PATH": path, "GITMETA_DATA": str(server.data), "TOKEN": TOKEN}

    def run(self, script):
        for place, here in self._places.items():
            script = script.replace(place, here)
        script = re.sub(r"(?<![\w/])/(?=(etc|backup|srv|var)/)", f"{self.folder}/", script)
        assert set(re.findall(r"://([^/:$]+)", script)) <= {"127.0.0.1"}
        env = [f"{name}={self.dnf.env[name]}" for name in ("HOME", "PYTHONPATH")]
        prelude = f"""
            dnf() {{ {shlex.join(["env", *env, *self.dnf.command()])} "$@"; }}
            rpm() {{ dnf -q repoquery --installed --qf '%{{name}}-%{{version}}-1.%{{arch}}'; }}
            ssh() {{ shift; "$@"; }}
            sudo() {{ "$@"; }}
            exec 2>&1
        """
        return run(
            "bash", "-eo", "pipefail", "-c", prelude + script, cwd=self.folder, env=self._env
        ).stdout

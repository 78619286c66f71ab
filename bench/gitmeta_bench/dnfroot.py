"""A scratch installroot for the system's dnf 4, with the gitmeta plugin installed."""

import os
import shutil
import sys
from collections.abc import Mapping
from pathlib import Path
from subprocess import CompletedProcess

import gitmeta_client
import gitmeta_format
from gitmeta_bench import tools

RELEASEVER = "42"


def _plugin_files() -> Path:
    """The folder that holds dnf4/ and etc/: yum-plugin/ in a checkout, else the installed copy."""
    checkout = Path(gitmeta_client.__file__).parent.parent
    return checkout if (checkout / "dnf4").is_dir() else Path(sys.prefix, "share", "gitmeta")


def _write_section(path: Path, section: str, options: Mapping[str, object]) -> None:
    lines = [f"[{section}]", *(f"{key}={value}" for key, value in options.items())]
    path.write_text("\n".join(lines) + "\n")


class DnfRoot:
    """Real dnf, confined to `folder`. It reads none of the host's dnf configuration."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder.absolute()
        self.root = self.folder / "root"
        self.cachedir = self.root / "var/cache/dnf"
        self.reposdir = self.folder / "repos.d"
        self.pluginconfpath = self.folder / "plugins.d"
        self.config = self.folder / "dnf.conf"
        pythonpath = self.folder / "python"
        for path in (self.root, self.reposdir, self.pluginconfpath, pythonpath):
            path.mkdir(parents=True, exist_ok=True)

        # dnf runs under the system's Python, which must see these two packages and no others.
        for package in (gitmeta_format, gitmeta_client):
            link = pythonpath / package.__name__
            link.unlink(missing_ok=True)
            link.symlink_to(package.__path__[0])
        self.env = tools.direct_env() | {
            "PYTHONPATH": str(pythonpath),
            "HOME": str(self.folder),
            "LC_ALL": "C.UTF-8",
        }

        plugin = _plugin_files()
        shutil.copy(plugin / "etc/gitmeta.repo", self.reposdir)
        main = {
            "cachedir": "/var/cache/dnf",
            "reposdir": self.reposdir,
            "varsdir": self.folder / "vars.d",
            "pluginpath": plugin / "dnf4",
            "pluginconfpath": self.pluginconfpath,
            "protected_packages": "",
        }
        _write_section(self.config, "main", main)
        self.set_plugin()

    def add_repo(self, id: str, **options: object) -> None:
        """Write ID.repo, replacing any earlier one."""
        defaults = {"name": id, "gpgcheck": 0, "skip_if_unavailable": 0}
        _write_section(self.reposdir / f"{id}.repo", id, defaults | options)

    def set_plugin(self, **options: object) -> None:
        """Write the plugin's settings, replacing any earlier ones."""
        _write_section(self.pluginconfpath / "gitmeta.conf", "main", {"enabled": 1} | options)

    def command(self, *args: str, gitmeta: bool = False) -> list[str]:
        """The command line for one dnf run. Run it with `env`."""
        return [
            *(["unshare", "-r"] if os.geteuid() else []),
            "dnf",
            "-y",
            f"--config={self.config}",
            f"--installroot={self.root}",
            f"--releasever={RELEASEVER}",
            *(["--enablerepo=gitmeta"] if gitmeta else []),
            *args,
        ]

    def run(self, *args: str, gitmeta: bool = False, check: bool = True) -> CompletedProcess[str]:
        """Run dnf. With `check`, a failure raises ToolError with dnf's output."""
        return tools.run(self.command(*args, gitmeta=gitmeta), env=self.env, check=check)

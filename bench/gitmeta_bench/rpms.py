"""Real RPMs and real repodata, from rpmbuild and createrepo_c."""

import shutil
import tempfile
from collections.abc import Mapping
from pathlib import Path

from gitmeta_bench.tools import run

_SPEC = """\
Name: {name}
Version: {version}
Release: 1
Summary: The {name} sample package
License: MIT
BuildArch: noarch
AutoReqProv: no

%description
Version {version} of {name}, a sample package.

%install
cp -a %{{_topdir}}/payload/. %{{buildroot}}

%files
{files}
"""


def build_rpm(
    out: Path, name: str, version: str, *, files: Mapping[str, bytes] | None = None
) -> Path:
    """Build OUT/NAME-VERSION-1.noarch.rpm, which installs into an empty root.

    `files` maps absolute paths to contents. The default is /usr/share/NAME/version.
    """
    if files is None:
        files = {f"/usr/share/{name}/version": version.encode()}
    out.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="gitmeta-rpm-") as scratch:
        top = Path(scratch)
        (top / "payload").mkdir()
        for path, content in files.items():
            target = top / "payload" / path.lstrip("/")
            target.parent.mkdir(parents=True, exist_ok=True)
            target.write_bytes(content)
        spec = top / f"{name}.spec"
        listing = "\n".join(f'"{path}"' for path in files)
        spec.write_text(_SPEC.format(name=name, version=version, files=listing))
        macros = [
            f"_topdir {top}",
            f"_dbpath {top}/rpmdb",
            "_buildhost localhost",
            "_binary_payload w6.xzdio",
            "__os_install_post %{nil}",
        ]
        run(["rpmbuild", "-bb", "--quiet", *(f"--define={macro}" for macro in macros), spec])
        (built,) = top.glob("RPMS/noarch/*.rpm")
        return Path(shutil.move(built, out / built.name))


def createrepo(folder: Path, *args: str) -> None:
    """Index the RPMs under `folder`, replacing its repodata."""
    run(["createrepo_c", "--quiet", *args, folder])

"""Make the tutorial's sample upstream, and a scratch machine for dnf."""

import hashlib
import shlex
import shutil
import tempfile
from pathlib import Path

import click

from gitmeta_bench.dnfroot import DnfRoot
from gitmeta_bench.rpms import build_rpm, createrepo
from gitmeta_bench.tools import run

FILLERS = 1000  # empty and unsigned packages, so that the metadata has some weight
VERSIONS = {1: {"hello": 1, "web": 1}, 2: {"hello": 2, "web": 1}, 3: {"hello": 3, "web": 2}}
SECURITY_FIX = """
<update type="security" status="stable">
  <id>SAMPLE-2026-1</id><title>web security update</title><severity>Important</severity>
  <issued date="2026-03-03 09:00:00"/>
  <references><reference type="cve" id="CVE-2026-1234" href="CVE-2026-1234"/></references>
  <pkglist><collection>
    <package name="web" epoch="0" version="2" release="1" arch="noarch"/>
  </collection></pkglist>
</update>
"""


def publish(folder: Path, day: int) -> None:
    """Make `folder` what upstream has on that day. Like a real one, it deletes old RPMs."""
    if not (folder / "fillers").exists():
        _build_fillers(folder / "fillers")
    for name, version in VERSIONS[day].items():
        if not (folder / f"{name}-{version}-1.noarch.rpm").exists():
            for old in folder.glob(f"{name}-*.rpm"):
                old.unlink()
            _sign(build_rpm(folder, name, str(version)), folder)
    createrepo(folder, "--no-database")
    with tempfile.TemporaryDirectory() as scratch:
        updateinfo = Path(scratch, "updateinfo.xml")
        updateinfo.write_text(f"<updates>{SECURITY_FIX if day == 3 else ''}</updates>\n")
        run(["modifyrepo_c", updateinfo, folder / "repodata"])


def _sign(rpm: Path, folder: Path) -> None:
    """Sign an RPM with the repository's key, whose secret part is kept beside the folder."""
    secret, user = folder.resolve().with_suffix(".key"), "sample@example.invalid"
    with tempfile.TemporaryDirectory() as home:
        gpg = ["gpg", "--homedir", home, "--batch", "--armor"]
        if not secret.exists():
            run([*gpg, "--passphrase=", "--quick-gen-key", user, "rsa2048", "sign", "never"])
            secret.write_text(run([*gpg, "--export-secret-keys"]).stdout)
        run([*gpg, "--import", secret])
        (folder / "RPM-GPG-KEY-sample").write_text(run([*gpg, "--export"]).stdout)
        macros = f"_gpg_path {home}", f"_gpg_name {user}", f"__gpg {shutil.which('gpg')}"
        run(["rpmsign", "--addsign", *(f"--define={macro}" for macro in macros), rpm])
        run(["gpgconf", "--homedir", home, "--kill", "all"])


def _build_fillers(out: Path) -> None:
    spec = "Name: filler\nVersion: 1\nRelease: 1\nSummary: -\nLicense: -\nBuildArch: noarch\n"
    spec += "%description\n-\n"
    for number in range(FILLERS):
        noise = hashlib.sha512(str(number).encode()).hexdigest()
        spec += f"%package {number}\nSummary: A filler\n%description {number}\n{noise}\n"
        spec += f"%files {number}\n"
    with tempfile.TemporaryDirectory() as top:
        Path(top, "filler.spec").write_text(spec)
        macros = f"--define=_topdir {top}", f"--define=_dbpath {top}/rpmdb"
        run(["rpmbuild", "-bb", "--quiet", *macros, Path(top, "filler.spec")])
        shutil.copytree(Path(top, "RPMS/noarch"), out)


@click.group(help=__doc__)
def sample() -> None: ...


@sample.command()
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path))
@click.option("--day", type=click.IntRange(1, len(VERSIONS)), required=True)
def upstream(folder: Path, day: int) -> None:
    """Publish one day's repository in FOLDER."""
    publish(folder, day)
    names = ", ".join(f"{name}-{version}" for name, version in VERSIONS[day].items())
    click.echo(f"day {day}: {names} and {FILLERS:,} other packages")


@sample.command()
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path))
def machine(folder: Path) -> None:
    """Make FOLDER/dnf, which runs dnf with the plugin and installs only into FOLDER/root."""
    root, script = DnfRoot(folder), folder / "dnf"
    command = shlex.join(["env", f"PYTHONPATH={root.env['PYTHONPATH']}", *root.command()])
    script.write_text(f'#!/bin/sh\nexec {command} "$@"\n')
    script.chmod(0o755)
    click.echo(f"{script} reads {folder}/repos.d, and installs into {folder}/root")


if __name__ == "__main__":
    sample()

"""A generated machine with a real rpm database, for real dnf to upgrade."""

import re

from gitmeta_bench.dnfroot import DnfRoot
from tests.support.server import run

_SPEC = """Name: {rpm.name}
Epoch: {rpm.epoch}
Version: {rpm.version}
Release: {rpm.release}
Summary: S
License: MIT
AutoReqProv: no
{relations}
%description
%files
{files}
"""
_NO_PACKAGE = "Name: none\nVersion: 1\nRelease: 1\nSummary: S\nLicense: MIT\n%description\n"
_SUBPACKAGE = """%package -n {p.name}
Epoch: {p.epoch}
Version: {p.version}
Release: {p.release}
Summary: S
%description -n {p.name}
%files -n {p.name}
"""
_ROW = re.compile(r"^(\S+) (noarch|x86_64|i686) (\S+) r-", re.MULTILINE)
_UNSOLVED = re.compile("Problem|Unable to find a match|broken groups or modules|Nothing to do")


class RealMachine:
    def __init__(self, folder, installed, streams=()):
        """`streams` has pairs of a module and its enabled stream, or "" if it is disabled."""
        self.dnf = DnfRoot(folder)
        if files := [self._build(rpm, folder / "build") for rpm in installed]:
            self._install(files)
        (states := self.dnf.root / "etc/dnf/modules.d").mkdir(parents=True)
        for name, stream in streams:
            state = "enabled" if stream else "disabled"
            text = f"[{name}]\nname={name}\nstream={stream}\nprofiles=\nstate={state}\n"
            (states / f"{name}.module").write_text(text)

    @classmethod
    def of_versions(cls, folder, packages):
        """One with many packages that have nothing but a NEVRA, built as one spec for each arch."""
        machine, top = cls(folder, []), folder / "build"
        top.mkdir()
        for arch in {package.arch for package in packages}:
            parts = (_SUBPACKAGE.format(p=p) for p in packages if p.arch == arch)
            (top / "spec").write_text(_NO_PACKAGE + "".join(parts))
            defines = f"-D_topdir {top}", f"-D_dbpath {top}/db"
            run("rpmbuild", "-bb", "--target", arch, *defines, top / "spec")
        machine._install(top.glob("RPMS/*/*.rpm"))
        return machine

    def upgrade(self, *folders):
        """What `dnf --best upgrade` would install from these repositories, or None if it fails."""
        return self.resolve(dict(enumerate(folders)), "--best", "upgrade")

    def resolve(self, repositories, *command):
        """The NEVRAs that dnf would install, or None if it fails."""
        if (lines := self.transaction(repositories, *command)) is None:
            return None
        rows = _ROW.findall("\n".join(lines).partition("Skipping")[0])
        return {f"{name}-{evr}.{arch}" for name, arch, evr in rows}

    def transaction(self, repositories, *command):
        """The lines of dnf's table, or None if it fails. Give folders by name, or a .repo file."""
        if not isinstance(text := repositories, str):
            text = "".join(
                f"[r-{n}]\nbaseurl={path.as_uri()}\n" for n, path in repositories.items()
            )
        (self.dnf.reposdir / "gitmeta.repo").write_text(text)
        options = "--forcearch=x86_64", "--setopt=module_platform_id=platform:el9", "--refresh"
        self.dnf.env["COLUMNS"] = "300"
        result = self.dnf.run(*options, "--noplugins", "--assumeno", *command, check=False)
        self.output = result.stdout + result.stderr
        if not (table := result.stdout.partition("Dependencies resolved.")[2]):
            assert _UNSOLVED.search(result.stderr), self.output
            return None
        return [
            " ".join(line.split())
            for line in table.partition("\nTotal")[0].splitlines()
            if line.strip("= ")
        ]

    def installed(self):
        return run("rpm", "-qa", "--root", self.dnf.root, env=self.dnf.env).stdout

    def _install(self, files):
        options = "--justdb", "--nodeps", "--ignorearch", "--root", self.dnf.root
        run("rpm", "-i", *options, *files, env=self.dnf.env)

    def _build(self, rpm, top):
        lines = [f"{kind}: {text}" for kind, texts in rpm.relations.items() for text in texts]
        files = "\n".join(f"%ghost {path}" for path in rpm.files)
        top.mkdir(exist_ok=True)
        (top / "spec").write_text(_SPEC.format(rpm=rpm, relations="\n".join(lines), files=files))
        defines = f"-D_topdir {top}", f"-D_dbpath {top}/db"
        run("rpmbuild", "-bb", "--target", rpm.arch, *defines, top / "spec")
        return top / "RPMS" / rpm.arch / rpm.file

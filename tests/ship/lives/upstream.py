"""Seeded repositories of real RPMs, whose dependencies leave the solver real choices."""

import os
import re
import shutil

from gitmeta_bench.rpms import createrepo
from tests.support.server import run

NAMES = [f"p{number}" for number in range(16)]
VERSIONS = range(1, 6)
VIRTUAL = ["mta", "editor"]  # several packages provide each
GROUPS = ["base", "updates"]  # each repository has one of its own name
MODULE, STREAMS = "lang", ["1", "2", "3", "4"]

_SPEC_START = """Name: all
Version: {version}
Release: 1
Summary: All
License: MIT
BuildArch: noarch
%description
All
%install
for name in {names}; do
    install -D /dev/null %{{buildroot}}/usr/share/$name/v{version}
    install -D /dev/null %{{buildroot}}/usr/share/$name/data
    install -D /dev/null %{{buildroot}}/usr/bin/$name
done
%changelog
* Mon Jan 01 2024 Builder - {version}-1
- Version {version}
"""
_SUBPACKAGE = """%package -n {name}
Summary: The {word} {name}
AutoReqProv: no
{dependencies}
%description -n {name}
Version {version} of {name}
%files -n {name}
/usr/bin/{name}
/usr/share/{name}/*
"""
_ADVISORY = """<update type="{kind}" from="a" status="stable" version="1">
<id>TEST-{name}-{version}</id><title>Fix {name}</title><severity>{severity}</severity>
<issued date="2026-01-0{version} 00:00:00"/><description>Fixes {name}</description>
<references><reference id="CVE-2026-{version}" type="cve" href="about:blank"/></references>
<pkglist><collection><package name="{name}" epoch="0" version="{version}" release="1"
arch="noarch"><filename>{name}-{version}-1.noarch.rpm</filename></package></collection></pkglist>
</update>
"""
_GROUP = """<group><id>{id}</id><name>The {id}</name><uservisible>true</uservisible>
<packagelist>{members}</packagelist></group>
<environment><id>all-{id}</id><name>All {id}</name>
<grouplist><groupid>{id}</groupid></grouplist></environment>
"""
_STREAM = """---
document: modulemd
version: 2
data:
  name: {module}
  stream: "{stream}"
  version: {version}
  context: c0ffee42
  arch: noarch
  summary: A language
  description: A language
  license: {{module: [MIT]}}
  artifacts: {{rpms: ["{name}-0:{stream}-1.noarch"]}}
...
"""


def build_rpms(folder, pick, needs_filelists):
    """Build every version of every name. With `needs_filelists`, some require unusual paths."""
    folder.mkdir(parents=True)
    for version in VERSIONS:
        spec = folder / "all.spec"
        packages = (
            _SUBPACKAGE.format(
                name=name,
                version=version,
                word=pick.choice(["quick", "small", "old"]),
                dependencies="\n".join(_dependencies(name, pick, needs_filelists)),
            )
            for name in NAMES
        )
        start = _SPEC_START.format(version=version, names=" ".join(NAMES))
        spec.write_text(start + "".join(packages))
        macros = [f"{name} {folder}" for name in ("_topdir", "_rpmdir", "_dbpath")]
        macros += ["__os_install_post %{nil}", "_binary_payload w1.gzdio"]
        run("rpmbuild", "-bb", "--quiet", *(f"--define={macro}" for macro in macros), spec)
    return folder / "noarch"


def _dependencies(name, pick, needs_filelists):
    """p0 and p1 conflict, so the order in which a package recommends them decides."""
    others = [other for other in NAMES[2:] if other != name]
    one, two, three = pick.sample(others, 3)
    rivals = pick.sample(["p0", "p1"], 2)
    if name in rivals:
        return ["Conflicts: p1"] * (name == "p0")
    forms = [
        f"Requires: {one}",
        f"Requires: {one} >= 2",
        f"Requires: {rivals[0]}",
        f"Requires: /usr/bin/{two}",
        f"Requires: /usr/share/{two}/data" if needs_filelists else f"Suggests: {two}",
        f"Requires: ({one} or {two})",
        f"Requires: {pick.choice(VIRTUAL)}",
        f"Provides: {pick.choice(VIRTUAL)}",
        f"Provides: {pick.choice(VIRTUAL)}",
        f"Recommends: {rivals[0]}\nRecommends: {rivals[1]}",
        f"Recommends: {rivals[0]} >= 1\nRecommends: {rivals[1]} >= 1",
        f"Recommends: ({three} if {one})",
        f"Supplements: {three}",
        f"Conflicts: {three} < 2",
        f"Obsoletes: {three} < 2",
    ]
    return pick.sample(forms, pick.randrange(4))


class Repository:
    """One repository of a mirror. `builds` has the name and version of each package in it."""

    def __init__(self, folder, rpms, versions, pick):
        self.folder, self._rpms, self._versions, self._pick = folder, rpms, versions, pick
        self.key = None  # to sign repomd.xml with
        self._builds = {(name, versions[0]) for name in NAMES if pick.random() < 0.8}
        self._advised = sorted(self._builds)[:2]
        self._compression = pick.choice(["gz", "xz"])
        self._day = 0

    def change(self):
        pick = self._pick
        for _ in range(pick.randint(1, 4)):
            build = pick.choice(NAMES), pick.choice(self._versions)
            if build in self._builds:
                self._builds.remove(build)
                continue
            if pick.random() < 0.5:
                self._builds = {each for each in self._builds if each[0] != build[0]}
            self._builds.add(build)
            if build not in self._advised and pick.random() < 0.6:
                self._advised.insert(pick.randint(0, len(self._advised)), build)
        if len(self._advised) > 2 and pick.random() < 0.2:
            del self._advised[pick.randrange(len(self._advised))]

    def publish(self):
        self._day += 1
        shutil.rmtree(self.folder, ignore_errors=True)
        self.folder.mkdir()
        for name, version in self._builds:
            file = f"{name}-{version}-1.noarch.rpm"
            os.link(self._rpms / file, self.folder / file)
        createrepo(self.folder, "--no-database", f"--general-compress-type={self._compression}")
        for type, text in self._extras().items():
            path = self.folder / f"{type}.{'yaml' if type == 'modules' else 'xml'}"
            path.write_text(text)
            run("modifyrepo_c", f"--mdtype={type}", path, self.folder / "repodata")
        repomd = self.folder / "repodata/repomd.xml"
        stamp = rf"<\1>{1_700_000_000 + self._day}<"
        repomd.write_text(re.sub(r"<(timestamp|revision)>\d+<", stamp, repomd.read_text()))
        if self.key:
            self.key.sign(self.folder)

    def _extras(self):
        advisories = "".join(
            _ADVISORY.format(
                name=name,
                version=version,
                kind=["security", "bugfix"][version % 2],
                severity=["Low", "Critical"][len(name) % 2],
            )
            for name, version in self._advised
        )
        members = [f'<packagereq type="default">{name}</packagereq>' for name, _ in self._advised]
        groups = _GROUP.format(id=self.folder.name, members="".join(members[:3]))
        streams = "".join(
            _STREAM.format(module=MODULE, stream=stream, version=self._day, name=NAMES[-1])
            for stream in self._versions[:2]
        )
        return {
            "updateinfo": f"<updates>\n{advisories}</updates>\n",
            "group": f"<comps>\n{groups}</comps>\n",
            "modules": streams,
        }

"""Invented packages whose records look, compress and change much as Fedora's do.

A record depends only on the seed and the build, so an unchanged package keeps its bytes.
"""

import hashlib
import time
from dataclasses import dataclass, replace
from itertools import accumulate
from random import Random

from gitmeta_bench.drpm import Drpm

_SYLLABLES = [
    onset + vowel + coda
    for onset in "bcdfglmnprstv"
    for vowel in "aeiou"
    for coda in ("", "n", "r", "s")
]
_FAMILIES = ["", "", "", "lib", "python-", "rust-", "perl-", "golang-", "ghc-", "texlive-"]
_SUBPACKAGES = ["devel", "libs", "doc", "common", "utils", "static", "tests", "data", "tools"]
_FOLDERS = [
    ("/usr/share/doc/{}/html", ".html"),
    ("/usr/include/{}", ".h"),
    ("/usr/lib/python3.13/site-packages/{}", ".py"),
    ("/usr/share/{}/resources", ".svg"),
    ("/usr/lib64/{}/modules", ".so"),
    ("/usr/share/gocode/src/github.com/{}", ".go"),
]
_LICENSES = ["MIT", "GPL-2.0-or-later", "Apache-2.0", "BSD-3-Clause", "LGPL-2.1-or-later"]
_FILES_SPREAD = 1.7  # Sigma of the log-normal count: most packages are small, a few are huge.
_MOST_FILES = 40_000
_SHARE_WITH_VERSION_IN_PATHS = 0.1


@dataclass(frozen=True)
class Build:
    """One build of a source package. `serial` counts its earlier builds."""

    source: str
    packages: tuple[str, ...]
    serial: int
    time: int

    @property
    def version(self) -> str:
        first = hashlib.sha256(self.source.encode()).digest()
        return f"{first[0] % 8}.{first[1] % 24}.{first[2] % 6 + self.serial // 2}"

    @property
    def release(self) -> str:
        return f"{self.serial % 2 + 1}.fc42"


class Author:
    """Writes the records of builds."""

    def __init__(self, seed: int, files_per_package: int) -> None:
        self._seed = seed
        self._files_per_package = files_per_package
        rng = self._rng("vocabulary")
        self._words = ["".join(rng.choices(_SYLLABLES, k=rng.randint(1, 3))) for _ in range(12_000)]
        self._zipf = list(accumulate(1 / rank for rank in range(1, len(self._words) + 1)))
        self._libraries = [f"lib{word}.so.{rng.randrange(9)}()(64bit)" for word in self._words]
        self._people = [
            f"{first.title()} {last.title()} &lt;{last}@example.org&gt;"
            for first, last in zip(self._words[100:900], self._words[1000:1800], strict=True)
        ]
        # File names come in families that share a stem, as they do in one folder of a package.
        self._file_names = [
            f"{stem}_{word}"
            for stem in rng.choices(self._words, k=20_000)
            for word in rng.choices(self._words[:400], k=rng.randint(1, 14))
        ]

    def first_build(self, number: int, when: int) -> Build:
        """The first build of the source package with this number."""
        rng = self._rng("source", number)
        # The last syllables spell the number, so no two sources share a name.
        unique = (
            _SYLLABLES[number % 260] + _SYLLABLES[number // 260 % 260] + "x" * (number // 67_600)
        )
        source = rng.choice(_FAMILIES) + rng.choice(_SYLLABLES) + unique
        count = min(int(rng.paretovariate(1.15) + 0.35), 120)
        suffixes = [*_SUBPACKAGES, *(f"plugin-{word}" for word in rng.sample(self._words, count))]
        names = [source, *(f"{source}-{suffix}" for suffix in suffixes[: count - 1])]
        return Build(source, tuple(dict.fromkeys(names)), 0, when)

    def primary(self, build: Build, name: str) -> str:
        shared, own = self._rng("primary", build.source), self._rng("primary", name, "own")
        fresh = self._rng("sizes", name, build.serial)
        arch, evr = self._arch(build), self._evr(build)
        size = int(own.lognormvariate(11.5, 1.6) * fresh.uniform(0.98, 1.02))
        built = build.time - self._rng("built", build.source, build.serial).randrange(10**6)
        about, url = self._text(shared, shared.randint(20, 90)), self._text(shared, 1)
        needs = self._common(shared, self._libraries, int(shared.expovariate(1 / 11)))
        needs += self._common(own, self._libraries, int(own.expovariate(1 / 2)))
        provides = "".join(
            f'      <rpm:entry name="{capability}" flags="EQ" {evr}/>\n'
            for capability in [
                name,
                *([f"{name}(x86-64)"] if arch == "x86_64" else []),
                *(
                    f"{build.source}({word})"
                    for word in self._common(own, self._words, int(own.expovariate(1 / 3)))
                ),
            ]
        )
        requires = "".join(f'      <rpm:entry name="{need}"/>\n' for need in sorted(set(needs)))
        if name != build.source:
            requires += f'      <rpm:entry name="{build.source}" flags="EQ" {evr}/>\n'
        return f"""\
<package type="rpm">
  <name>{name}</name>
  <arch>{arch}</arch>
  <version {evr}/>
  <checksum type="sha256" pkgid="YES">{self._digest("pkgid", name, build.serial)}</checksum>
  <summary>{self._text(own, 3).capitalize()} for {build.source}</summary>
  <description>{about.capitalize()}.</description>
  <packager>Fedora Project</packager>
  <url>https://{url}.example.org/{build.source}</url>
  <time file="{build.time}" build="{built}"/>
  <size package="{size}" installed="{size * 3 + fresh.randrange(999)}" archive="{size * 3 + 2048}"/>
  <location href="Packages/{name[0]}/{name}-{build.version}-{build.release}.{arch}.rpm"/>
  <format>
    <rpm:license>{shared.choice(_LICENSES)}</rpm:license>
    <rpm:vendor>Fedora Project</rpm:vendor>
    <rpm:group>Unspecified</rpm:group>
    <rpm:buildhost>buildvm-x86-{built % 32:02}.example.org</rpm:buildhost>
    <rpm:sourcerpm>{build.source}-{build.version}-{build.release}.src.rpm</rpm:sourcerpm>
    <rpm:header-range start="4504" end="{6000 + size % 30_000}"/>
    <rpm:provides>
{provides}    </rpm:provides>
    <rpm:requires>
{requires}    </rpm:requires>
  </format>
</package>
"""

    def filelists(self, build: Build, name: str) -> str:
        rng = self._rng("files", name)
        mean_is_one = rng.lognormvariate(-(_FILES_SPREAD**2) / 2, _FILES_SPREAD)
        left = min(int(self._files_per_package * mean_is_one) + 1, _MOST_FILES)
        pattern, extension = rng.choice(_FOLDERS)
        versioned = rng.random() < _SHARE_WITH_VERSION_IN_PATHS
        top = pattern.format(f"{name}-{build.version}" if versioned else name)
        lines = []
        if self._arch(build) == "x86_64":
            for number in range(int(rng.expovariate(1 / 2))):
                build_id = self._digest("build-id", name, build.serial, number)
                lines.append(f"  <file>/usr/lib/.build-id/{build_id[:2]}/{build_id[2:40]}</file>\n")
        while left > 0:
            count = min(int(rng.expovariate(1 / 30)) + 1, left)
            left -= count
            folder = f"{top}/{'/'.join(self._common(rng, self._words, rng.randint(1, 3)))}"
            # Every few builds a folder loses one file and gains another.
            start = rng.randrange(len(self._file_names) - 2000)
            start += (build.serial + rng.randrange(8)) // 8
            names = sorted(set(self._file_names[start : start + count]))
            opening, closing = f"  <file>{folder}/", f"{extension}</file>\n"
            lines.append(f'  <file type="dir">{folder}</file>\n')
            lines.append(opening + (closing + opening).join(names) + closing)
        return self._package(build, name, "".join(lines))

    def other(self, build: Build, name: str) -> str:
        entries = []
        for serial in range(build.serial - 9, build.serial + 1):
            rng = self._rng("changelog", build.source, serial)
            person = self._rng("person", build.source, serial // 6).choice(self._people)
            date = 1_600_000_000 + (serial * 40 + rng.randrange(40)) * 86_400
            text = (
                self._text(rng, rng.randint(2, 9))
                if rng.random() < 0.5
                else "Rebuilt for https://example.org/wiki/Fedora_Mass_Rebuild"
            )
            opening = f'<changelog author="{person} - 1.{serial + 9}-1" date="{date}">'
            entries.append(f"  {opening}- {text}</changelog>\n")
        return self._package(build, name, "".join(entries))

    def updateinfo(self, build: Build) -> str:
        rng = self._rng("advisory", build.source, build.serial)
        date = time.strftime("%Y-%m-%d %H:%M:%S", time.gmtime(build.time))
        evr = f'version="{build.version}" release="{build.release}" epoch="0"'
        packages = "".join(
            f'        <package name="{name}" {evr} arch="{arch}" src="{build.source}.src.rpm">\n'
            f"          <filename>{name}-{build.version}-{build.release}.{arch}.rpm</filename>\n"
            "        </package>\n"
            for name in build.packages
            for arch in ("aarch64", "armv7hl", "i686", "ppc64le", "s390x", "x86_64")
        )
        kind = rng.choice(["bugfix", "enhancement", "security"])
        return f"""\
  <update from="updates@example.org" status="stable" type="{kind}" version="2.0">
    <id>FEDORA-{date[:4]}-{rng.getrandbits(40):010x}</id>
    <title>{build.source}-{build.version}-{build.release}</title>
    <issued date="{date}"/>
    <description>{self._text(rng, rng.randint(5, 90)).capitalize()}.</description>
    <pkglist>
      <collection short="F42">
        <name>Fedora 42</name>
{packages}      </collection>
    </pkglist>
  </update>
"""

    def prestodelta(self, build: Build, name: str) -> str:
        """The record of a drpm from the build before this one."""
        old = replace(build, serial=build.serial - 1)
        contents = self._digest("sequence", name, build.serial)[:36]
        return Drpm(
            name=name,
            arch=self._arch(build),
            old=("0", old.version, old.release),
            new=("0", build.version, build.release),
            sequence=f"{name}-{old.version}-{old.release}-{contents}",
            size=int(self._rng("drpm", name, build.serial).lognormvariate(10, 1.5)),
            sha256=self._digest("drpm", name, build.serial),
        ).record()

    def _package(self, build: Build, name: str, body: str) -> str:
        pkgid = self._digest("pkgid", name, build.serial)
        return (
            f'<package pkgid="{pkgid}" name="{name}" arch="{self._arch(build)}">\n'
            f"  <version {self._evr(build)}/>\n{body}</package>\n"
        )

    def _arch(self, build: Build) -> str:
        return "noarch" if self._digest("arch", build.source) < "6" else "x86_64"

    def _evr(self, build: Build) -> str:
        return f'epoch="0" ver="{build.version}" rel="{build.release}"'

    def _common(self, rng: Random, choices: list[str], count: int) -> list[str]:
        """Draw by Zipf's law: a few choices come up often, and most seldom."""
        return rng.choices(choices, cum_weights=self._zipf, k=count)

    def _text(self, rng: Random, count: int) -> str:
        return " ".join(self._common(rng, self._words, count))

    def _digest(self, *key: object) -> str:
        return hashlib.sha256(repr((self._seed, *key)).encode()).hexdigest()

    def _rng(self, *key: object) -> Random:
        return Random(int(self._digest(*key)[:16], 16))

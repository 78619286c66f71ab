"""Delta RPMs from makedeltarpm, and the prestodelta records that announce them."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from xml.sax.saxutils import escape, quoteattr

from gitmeta_bench.series import Snapshot
from gitmeta_bench.tools import createrepo_library, run

TOOLS = ("makedeltarpm", "applydeltarpm")

Evr = tuple[str, str, str]


@dataclass(frozen=True)
class Drpm:
    name: str
    arch: str
    old: Evr
    new: Evr
    sequence: str
    size: int
    sha256: str

    @property
    def href(self) -> str:
        return _href(self.name, self.arch, self.old, self.new)

    def record(self) -> str:
        name, arch = quoteattr(self.name), quoteattr(self.arch)
        return f"""\
  <newpackage name={name} {_attributes("", self.new)} arch={arch}>
    <delta {_attributes("old", self.old)}>
      <filename>{escape(self.href)}</filename>
      <sequence>{escape(self.sequence)}</sequence>
      <size>{self.size}</size>
      <checksum type="sha256">{self.sha256}</checksum>
    </delta>
  </newpackage>
"""


@dataclass(frozen=True)
class Rpm:
    name: str
    arch: str
    evr: Evr
    path: Path


@dataclass(frozen=True)
class Upgrade:
    old: Rpm
    new: Rpm


def upgrades(before: Snapshot, after: Snapshot) -> list[Upgrade]:
    """The packages whose last build differs, where both snapshots hold the RPM file."""
    old, new = _last_builds(before), _last_builds(after)
    return [
        Upgrade(old[key], new[key]) for key in new if key in old and old[key].evr != new[key].evr
    ]


def make_drpm(upgrade: Upgrade, repository: Path) -> Drpm:
    """Write the drpm of an upgrade into REPOSITORY/drpms."""
    old, new = upgrade.old, upgrade.new
    path = repository / _href(new.name, new.arch, old.evr, new.evr)
    path.parent.mkdir(parents=True, exist_ok=True)
    sequence_file = path.with_suffix(".sequence")
    run(["makedeltarpm", "-s", sequence_file, old.path, new.path, path])
    sequence = sequence_file.read_text().strip()
    sequence_file.unlink()
    with path.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()
    return Drpm(new.name, new.arch, old.evr, new.evr, sequence, path.stat().st_size, digest)


def prestodelta(drpms: list[Drpm]) -> Iterator[bytes]:
    yield b'<?xml version="1.0" encoding="UTF-8"?>\n<prestodelta>\n'
    yield from (drpm.record().encode() for drpm in drpms)
    yield b"</prestodelta>\n"


def _last_builds(snapshot: Snapshot) -> dict[tuple[str, str], Rpm]:
    paths = snapshot.folder.rglob("*.rpm")
    headers = [(createrepo_library().package_from_rpm(str(path)), path) for path in sorted(paths)]
    return {
        (rpm.name, rpm.arch): Rpm(rpm.name, rpm.arch, (rpm.epoch, rpm.version, rpm.release), path)
        for rpm, path in sorted(headers, key=lambda header: header[0].time_build)
        if rpm.arch != "src"
    }


def _href(name: str, arch: str, old: Evr, new: Evr) -> str:
    return Path(
        "drpms", Path(f"{name}-{old[1]}-{old[2]}_{new[1]}-{new[2]}.{arch}.drpm").name
    ).as_posix()


def _attributes(prefix: str, evr: Evr) -> str:
    fields = zip(("epoch", "version", "release"), evr, strict=True)
    return " ".join(f"{prefix}{field}={quoteattr(value)}" for field, value in fields)

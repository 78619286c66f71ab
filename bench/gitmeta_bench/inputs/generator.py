"""A seeded series of invented repositories, with Fedora's sizes and churn."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from random import Random

from gitmeta_bench import repodata
from gitmeta_bench.inputs.folder import GENERATED_NOTE
from gitmeta_bench.inputs.synthetic import Author, Build
from gitmeta_bench.records import Span, Spool
from gitmeta_bench.series import Series, Snapshot
from gitmeta_format.errors import UsageError

_START = 1_735_732_800  # 2025-01-01, noon UTC
_DAY = 86_400
_SHARE_OF_NEW_SOURCES = 0.25  # The rest of a day's builds replace an earlier one.
_ROOTS = {
    "primary": (
        "metadata",
        ' xmlns="http://linux.duke.edu/metadata/common"'
        ' xmlns:rpm="http://linux.duke.edu/metadata/rpm" packages="{}"',
    ),
    "filelists": ("filelists", ' xmlns="http://linux.duke.edu/metadata/filelists" packages="{}"'),
    "other": ("otherdata", ' xmlns="http://linux.duke.edu/metadata/other" packages="{}"'),
    "updateinfo": ("updates", ""),
    "prestodelta": ("prestodelta", ""),
}


@dataclass(frozen=True)
class Profile:
    name: str
    packages: int
    changed_per_day: int
    files_per_package: int
    types: tuple[str, ...] = ("primary", "filelists", "other", "updateinfo")


PROFILES = {
    profile.name: profile
    for profile in (
        Profile("small", 600, 12, 20),
        Profile("fedora-updates", 16_000, 190, 205),
        Profile("fedora-everything", 76_000, 190, 165, ("primary", "filelists", "other")),
    )
}


class Repository:
    """An invented repository that can be moved on by a day, and written at any point."""

    def __init__(self, profile: Profile, seed: int, spool: Spool) -> None:
        self._profile = profile
        self._spool = spool
        self._author = Author(seed, profile.files_per_package)
        self._rng = Random(seed)
        self._time = _START
        self._builds: list[Build] = []
        self._records: dict[str, dict[str, Span]] = {type: {} for type in profile.types}
        packages = 0
        while packages < profile.packages:
            packages += self._add_source(_START - self._rng.randrange(180 * _DAY))

    def next_day(self, rebuilding: Iterable[int] | None = None) -> None:
        """Make a day's usual changes, or else rebuild just the sources with these numbers."""
        self._time += _DAY
        if rebuilding is not None:
            for number in rebuilding:
                self._rebuild(number)
            return
        changed = 0
        while changed < self._profile.changed_per_day:
            if self._rng.random() < _SHARE_OF_NEW_SOURCES:
                changed += self._add_source(self._time)
            else:
                changed += self._rebuild(self._rng.randrange(len(self._builds)))

    def put(self, type: str, name: str, record: str) -> None:
        """Set the record of a package, or in updateinfo of a source, and move it to the end."""
        self._records[type].pop(name, None)
        self._records[type][name] = self._spool.add(record.encode())

    def write(self, folder: Path, types: tuple[str, ...]) -> Snapshot:
        records = [
            repodata.write_file(
                folder,
                type,
                ".xml.xz" if type == "updateinfo" else ".xml.gz",
                self._document(type),
                self._time,
            )
            for type in types
        ]
        return repodata.write_repomd(folder, records)

    def _add_source(self, when: int) -> int:
        self._builds.append(self._author.first_build(len(self._builds), when))
        return self._publish(self._builds[-1])

    def _rebuild(self, number: int) -> int:
        old = self._builds[number]
        self._builds[number] = replace(old, serial=old.serial + 1, time=self._time)
        return self._publish(self._builds[number])

    def _publish(self, build: Build) -> int:
        writers = {
            "primary": self._author.primary,
            "filelists": self._author.filelists,
            "other": self._author.other,
            "prestodelta": self._author.prestodelta,
        }
        for type in self._records:
            if type == "updateinfo":
                self.put(type, build.source, self._author.updateinfo(build))
            else:
                for name in build.packages:
                    self.put(type, name, writers[type](build, name))
        return len(build.packages)

    def _document(self, type: str) -> Iterator[bytes]:
        records = self._records[type]
        root, attributes = _ROOTS[type]
        yield b'<?xml version="1.0" encoding="UTF-8"?>\n'
        yield f"<{root}{attributes.format(len(records))}>\n".encode()
        for name in records if type == "updateinfo" else sorted(records):
            yield self._spool.read(records[name])
        yield f"</{root}>\n".encode()


def generate(profile: Profile, seed: int, count: int, types: tuple[str, ...], out: Path) -> Series:
    """Write `count` daily snapshots under `out`, with those of `types` that the profile has."""
    present = tuple(type for type in profile.types if type in types)
    if not present:
        raise UsageError(f"the {profile.name} profile has only {', '.join(profile.types)}")
    if out.exists() and any(out.iterdir()):
        raise UsageError(f"{out} is not empty")
    snapshots = []
    with Spool(out) as spool:
        repository = Repository(replace(profile, types=present), seed, spool)
        for number in range(1, count + 1):
            snapshots.append(repository.write(out / f"{number:04}", present))
            repository.next_day()
    source = f"profile {profile.name}, seed {seed}"
    (out / GENERATED_NOTE).write_text(source + "\n")
    return Series("generated", source, tuple(snapshots), present)

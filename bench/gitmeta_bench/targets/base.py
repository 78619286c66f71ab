"""What every group of targets takes and gives."""

import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel, computed_field

from gitmeta_bench import product
from gitmeta_bench.inputs.copies import multiply
from gitmeta_bench.inputs.folder import read_folder
from gitmeta_bench.inputs.generator import PROFILES, Profile, generate
from gitmeta_bench.inputs.replay import replay_repository
from gitmeta_bench.results import NotMeasured
from gitmeta_bench.series import Series, Snapshot
from gitmeta_format.errors import GitmetaError
from gitmeta_format.repomd import DNF_TYPES

PRIMARY = ("primary",)


class Unavailable(GitmetaError):
    """A group lacks a tool or an input, and is reported as not measured."""


def require(reason_why_not: str | None) -> None:
    if reason_why_not:
        raise Unavailable(reason_why_not)


class Row(BaseModel):
    what: str
    figure: float
    unit: str
    bound: float | None = None  # a figure without one is only reported
    at_least: bool = False
    detail: str = ""

    @computed_field  # type: ignore[prop-decorator]
    @property
    def met(self) -> bool:
        if self.bound is None:
            return True
        return self.figure >= self.bound if self.at_least else self.figure <= self.bound


def ratio(
    what: str, top: float, bottom: float, unit: str, bound: float | None, *, at_least: bool = False
) -> Row:
    """A row for top / bottom, which are both in `unit`."""
    shown = (f"{value:,.0f}" if value >= 1000 else f"{value:.3g}" for value in (top, bottom))
    detail = f"{' / '.join(shown)} {unit}"
    return Row(
        what=what, figure=top / bottom, unit="x", bound=bound, at_least=at_least, detail=detail
    )


class TargetReport(BaseModel):
    machine: str
    groups: dict[str, list[Row] | NotMeasured]


@dataclass(frozen=True)
class Inputs:
    """The series that the targets are stated for. Those that take work are kept in `kept`."""

    corpus: Path | None
    kept: Path
    nginx_conf: Path
    scaling_packages: int = 2_000
    wrk_seconds: int = 2
    refreshed: Profile = PROFILES["fedora-updates"]
    tree_repositories: int = 200

    def epel8(self) -> Series:
        return read_folder(self._in_corpus("series/epel8"), None, PRIMARY)

    def cs9(self, days: int, types: tuple[str, ...] = PRIMARY) -> Series:
        live = str(self._in_corpus("large/cs9-appstream"))
        name = f"cs9-{days}" if types == PRIMARY else f"cs9-{days}-whole"
        return self._series(name, types, lambda out: replay_repository(live, days, types, out))

    def centos7(self) -> Snapshot:
        return Snapshot(self._in_corpus("large/centos7-dvd"))

    def centos7_copies(self, copies: int, changed_per_day: int) -> Series:
        def make(out: Path) -> Series:
            return multiply(self.centos7(), copies, changed_per_day, 3, out)

        return self._series(f"centos7-x{copies}", DNF_TYPES, make)

    def generated(self, profile: Profile, count: int, types: tuple[str, ...] = DNF_TYPES) -> Series:
        name = f"{profile.name}-{profile.packages}-{count}"
        return self._series(name, types, lambda out: generate(profile, 0, count, types, out))

    def fedora_everything(self) -> Series:
        profile = PROFILES["fedora-everything"]
        return self.generated(profile, 2, profile.types)

    def synced(self, snapshot: Snapshot) -> Path:
        """Return a data folder that holds just this snapshot."""
        name = f"data-{snapshot.repomd.sha256[:12]}"
        return self.made(name, lambda out: product.sync(out, snapshot))

    def _series(self, name: str, types: tuple[str, ...], make: Callable[[Path], Series]) -> Series:
        return read_folder(self.made(name, make), None, types)

    def made(self, name: str, make: Callable[[Path], object]) -> Path:
        """Return the kept folder of this name, which `make` fills if it is not there yet."""
        folder = self.kept / name
        if not folder.exists():
            draft = self.kept / f"{name}.draft"
            shutil.rmtree(draft, ignore_errors=True)
            make(draft)
            draft.rename(folder)
        return folder

    def _in_corpus(self, name: str) -> Path:
        if not self.corpus or not (self.corpus / name).is_dir():
            raise Unavailable(f"no corpus with {name}")
        return self.corpus / name

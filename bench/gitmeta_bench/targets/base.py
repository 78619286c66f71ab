"""What every group of targets takes and gives."""

import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel, computed_field

from gitmeta_bench.inputs.folder import read_folder
from gitmeta_bench.inputs.generator import PROFILES, generate
from gitmeta_bench.inputs.replay import replay_repository
from gitmeta_bench.results import NotMeasured
from gitmeta_bench.series import Series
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
    bound: float
    at_least: bool = False
    detail: str = ""

    @computed_field  # type: ignore[prop-decorator]
    @property
    def met(self) -> bool:
        return self.figure >= self.bound if self.at_least else self.figure <= self.bound


def ratio(
    what: str, top: float, bottom: float, unit: str, bound: float, *, at_least: bool = False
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

    def epel8(self) -> Series:
        return read_folder(self._in_corpus("series/epel8"), None, PRIMARY)

    def cs9(self, days: int) -> Series:
        live = str(self._in_corpus("large/cs9-appstream"))
        return self._made(
            f"cs9-{days}", PRIMARY, lambda out: replay_repository(live, days, PRIMARY, out)
        )

    def fedora_updates(self) -> Series:
        return self._generated("fedora-updates", DNF_TYPES)

    def fedora_everything(self) -> Series:
        return self._generated("fedora-everything", PROFILES["fedora-everything"].types)

    def _generated(self, name: str, types: tuple[str, ...]) -> Series:
        return self._made(name, types, lambda out: generate(PROFILES[name], 0, 2, types, out))

    def _made(self, name: str, types: tuple[str, ...], make: Callable[[Path], Series]) -> Series:
        folder = self.kept / name
        if not folder.exists():
            draft = self.kept / f"{name}.draft"
            shutil.rmtree(draft, ignore_errors=True)
            make(draft)
            draft.rename(folder)
        return read_folder(folder, None, types)

    def _in_corpus(self, name: str) -> Path:
        if not self.corpus or not (self.corpus / name).is_dir():
            raise Unavailable(f"no corpus with {name}")
        return self.corpus / name

"""The benchmark commands. They import the harness only when run, so that `--help` is quick."""

import dataclasses
import signal
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from gitmeta_cli.options import Command, pass_data
from gitmeta_format.errors import UsageError
from gitmeta_format.names import parse_channel
from gitmeta_format.repomd import DNF_TYPES
from gitmeta_mirror.data import Data

if TYPE_CHECKING:
    from gitmeta_bench.series import Series

_FOLDER = click.Path(file_okay=False, path_type=Path, resolve_path=True)
_POSITIVE = click.IntRange(min=1)
_PROFILE = click.Choice(["small", "fedora-updates", "fedora-everything"])
_SNAPSHOTS = 31  # enough for a client that is 30 behind


def _words(_context: click.Context, _option: click.Parameter, text: str) -> tuple[str, ...]:
    return tuple(text.replace(",", " ").split())


_out = click.option("--out", type=_FOLDER, required=True, help="Where to write the report.")
_seed = click.option("--seed", default=0, show_default=True, help="The generator's seed.")
_repeats = click.option(
    "--repeats", type=_POSITIVE, default=3, show_default=True, help="Runs to take a median of."
)
_types = click.option(
    "--types",
    default=",".join(DNF_TYPES),
    callback=_words,
    help="Metadata types, with commas.  [default: those that dnf 4 downloads]",
)


@contextmanager
def _workspace() -> Iterator[tuple[Path, Callable[[str], None]]]:
    """A scratch folder, and a function that shows progress on a terminal."""
    from rich.console import Console
    from rich.text import Text

    # Unwind on SIGTERM too, or a cancelled job would leave its servers running.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    with (
        tempfile.TemporaryDirectory(prefix="gitmeta-bench-") as scratch,
        Console(stderr=True).status("preparing the snapshots") as status,
    ):
        yield Path(scratch), lambda message: status.update(Text(message))


@dataclasses.dataclass(frozen=True)
class _Input:
    """The arguments that say which series to measure on."""

    folder: Path | None
    channel: str | None
    replay: str | None
    profile: str | None
    seed: int
    types: tuple[str, ...]

    def __post_init__(self) -> None:
        given = self.folder, self.channel, self.replay, self.profile
        if sum(value is not None for value in given) != 1:
            raise click.UsageError("give exactly one of SERIES, --channel, --replay and --generate")

    def series(self, data: Data, snapshots: int | None, out: Path) -> "Series":
        from gitmeta_bench.inputs.channel import read_channel
        from gitmeta_bench.inputs.folder import read_folder
        from gitmeta_bench.inputs.generator import PROFILES, generate
        from gitmeta_bench.inputs.replay import replay_repository

        count = snapshots or _SNAPSHOTS
        if self.channel is not None:
            return read_channel(data, parse_channel(self.channel), count, self.types, out)
        if self.replay is not None:
            return replay_repository(self.replay, count, self.types, out)
        if self.profile is not None:
            return generate(PROFILES[self.profile], self.seed, count, self.types, out)
        return read_folder(self.folder or Path(), snapshots, self.types)


def _input_options(command: Command) -> Command:
    """Add the arguments of `_Input`."""
    for option in (
        _types,
        _seed,
        click.option("--generate", "profile", type=_PROFILE, help="Use a generated series."),
        click.option(
            "--replay", metavar="URL_OR_DIR", help="Replay one repository from its file times."
        ),
        click.option("--channel", metavar="NAME", help="Use the history of a mirrored channel."),
        click.argument(
            "folder", metavar="[SERIES]", required=False, type=click.Path(path_type=Path)
        ),
    ):
        command = option(command)
    return command


@click.command()
@_input_options
@_out
@click.option(
    "--snapshots",
    type=click.IntRange(min=2),
    help=f"Use the last so many.  [default: all of a SERIES, otherwise {_SNAPSHOTS}]",
)
@click.option("--updates", type=_POSITIVE, help="Measure only the last so many single updates.")
@click.option(
    "--methods",
    default="full,zchunk,presto,gitmeta",
    show_default=True,
    callback=_words,
    help="On request also gitmeta-git, gitmeta-static and floor.",
)
@click.option("--dnf", is_flag=True, help="Also time whole dnf runs over a shaped link.")
@click.option(
    "--mbit",
    type=click.FloatRange(min=0.01),
    default=10.0,
    show_default=True,
    help="That link's rate.",
)
@click.option(
    "--rtt-ms",
    type=click.FloatRange(min=0),
    default=50.0,
    show_default=True,
    help="That link's round-trip time.",
)
@_repeats
@click.option("--presto-case", is_flag=True, help="Also cost a small font's update, four ways.")
@click.option(
    "--max-update-bytes",
    type=click.IntRange(min=0),
    help="Exit 1 if gitmeta's mean update is larger.",
)
@click.option(
    "--append-to",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Add the bytes of each new update to this CSV file.",
)
@pass_data
def bench(
    data: Data,
    *,
    out: Path,
    snapshots: int | None,
    updates: int | None,
    methods: tuple[str, ...],
    dnf: bool,
    mbit: float,
    rtt_ms: float,
    repeats: int,
    presto_case: bool,
    max_update_bytes: int | None,
    append_to: Path | None,
    **input_arguments: Any,
) -> None:
    """Measure gitmeta against full downloads, zchunk and drpms.

    SERIES holds one folder per snapshot, each with repodata/. They are taken in order of name.
    """
    chosen = _Input(**input_arguments)
    if max_update_bytes is not None and "gitmeta" not in methods:
        raise click.UsageError("--max-update-bytes needs the gitmeta method")

    from gitmeta_bench.compare import Plan, check_budget, compare
    from gitmeta_bench.link import Shape
    from gitmeta_bench.output.report import append_updates, blocks, write_report
    from gitmeta_bench.output.tables import show

    plan = Plan(methods, updates, Shape(mbit, rtt_ms) if dnf else None, repeats, presto_case)
    out.mkdir(parents=True, exist_ok=True)
    with _workspace() as (scratch, progress):
        series = chosen.series(data, snapshots, scratch / "series")
        report = compare(series, plan, scratch, progress)
    write_report(report, out)
    if append_to:
        append_updates(report, append_to)
    show(blocks(report))
    if max_update_bytes is not None:
        check_budget(report, max_update_bytes)


@click.command("bench-week")
@_input_options
@_out
@click.option("--days", type=_POSITIVE, default=7, show_default=True, help="Updates, one a day.")
@click.option(
    "--mirrors",
    type=click.IntRange(0, 1000),
    default=40,
    show_default=True,
    help="How many the metalink lists. With 0 the repository has a baseurl.",
)
@click.option("--max-bytes", type=click.IntRange(min=0), help="Exit 1 if gitmeta moves more.")
@pass_data
def bench_week(
    data: Data, *, out: Path, days: int, mirrors: int, max_bytes: int | None, **input_arguments: Any
) -> None:
    """Count every byte of a machine's week with real dnf: plain, with zchunk, and with gitmeta.

    SERIES holds one folder per snapshot, each with repodata/. They are taken in order of name.
    """
    chosen = _Input(**input_arguments)

    from gitmeta_bench import dnfrace
    from gitmeta_bench.output.tables import show
    from gitmeta_bench.output.week import blocks, write_week
    from gitmeta_bench.week import check_week_budget, run_week, zchunk_updates

    if reason := dnfrace.unavailable():
        raise UsageError(f"a week needs dnf 4 ({reason})")
    out.mkdir(parents=True, exist_ok=True)
    with _workspace() as (scratch, progress):
        series = chosen.series(data, days + 1, scratch / "series")
        zchunk = zchunk_updates(series, scratch / "zchunk", progress)
        week = run_week(series, scratch, mirrors, zchunk, progress)
    write_week(week, out)
    show(blocks(week))
    if max_bytes is not None:
        check_week_budget(week, max_bytes)


@click.command("bench-generate")
@click.argument("profile", type=_PROFILE)
@click.argument("out", metavar="DIR", type=_FOLDER)
@_seed
@click.option("--snapshots", type=click.IntRange(min=2), default=_SNAPSHOTS, show_default=True)
@_types
def bench_generate(
    profile: str, out: Path, seed: int, snapshots: int, types: tuple[str, ...]
) -> None:
    """Write a generated series into DIR, to measure on more than once."""
    from gitmeta_bench.inputs.generator import PROFILES, generate

    series = generate(PROFILES[profile], seed, snapshots, types, out)
    click.echo(f"wrote {len(series.snapshots)} snapshots of {', '.join(series.types)} to {out}")


@click.command("bench-targets")
@click.argument("groups", metavar="[GROUP]...", nargs=-1)
@click.option(
    "--corpus",
    type=_FOLDER,
    envvar="GITMETA_CORPUS",
    show_envvar=True,
    help="Holds the real repodata: series/epel8 and large/.",
)
@click.option("--inputs", type=_FOLDER, help="Keep the inputs that take work here, for reuse.")
@click.option(
    "--nginx-conf",
    type=click.Path(dir_okay=False, path_type=Path),
    default="deploy/nginx.conf",
    show_default=True,
    help="The configuration for the nginx group.",
)
@_out
@_repeats
def bench_targets(
    groups: tuple[str, ...],
    corpus: Path | None,
    inputs: Path | None,
    nginx_conf: Path,
    out: Path,
    repeats: int,
) -> None:
    """Measure gitmeta against its speed and size targets.

    GROUP is week, first-update, wire, behind, prompt, prompt-real, prompt-many, tree, downstream,
    fleet, audit, slices, nginx, stock-git, size, scaling or history; the default is all.
    """
    from gitmeta_bench.output.tables import show
    from gitmeta_bench.output.targets import blocks, write_targets
    from gitmeta_bench.targets.base import Inputs
    from gitmeta_bench.targets.groups import measure_targets

    out.mkdir(parents=True, exist_ok=True)
    with _workspace() as (scratch, progress):
        sources = Inputs(corpus, inputs or scratch / "inputs", nginx_conf)
        for report in measure_targets(groups, sources, scratch, repeats, progress):
            write_targets(report, out)
    show(blocks(report))


COMMANDS = [bench, bench_week, bench_generate, bench_targets]

"""What `gitmeta tree` costs a master, its mirrors and their clients."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from statistics import median

from gitmeta_bench import dnfrace, downstream, product, tools, usage
from gitmeta_bench.downstream import put_repository
from gitmeta_bench.inputs.generator import PROFILES
from gitmeta_bench.methods.base import WrongResult
from gitmeta_bench.targets.base import Inputs, Row, ratio, require
from gitmeta_mirror.static.shape import LEAN_WINDOW

_PROFILE = replace(PROFILES["small"], packages=200, changed_per_day=4)
_BUSY_SHARE = 20  # one repository in so many changes every day
_RUNS_PER_REPEAT = 5


def measure(inputs: Inputs, scratch: Path, repeats: int) -> Iterator[Row]:
    count = inputs.tree_repositories
    tree, data = _grown_tree(inputs)
    run = product.command(data, "tree", tree)
    tools.run(run)
    if not (said := tools.run(run).stdout).endswith(f": {count} unchanged\n"):
        raise WrongResult(f"the tree was to have nothing new: {said}")
    commands: tuple[tools.Command, ...] = (
        run,
        ["find", tree, "-name", "repomd.xml", "-exec", "sha256sum", "{}", "+"],
        product.command(data, "tree", scratch),  # an empty folder
    )
    laps = [usage.measure(command).seconds for command in commands * repeats * _RUNS_PER_REPEAT]
    ours, find, start_up = (median(laps[turn::3]) for turn in range(3))
    yield Row(
        what=f"{count} repositories, nothing new: a run / (3 finds + start-up)",
        detail=f"{ours:.3f} / (3 x {find:.3f} + {start_up:.3f}) s",
        figure=ours / (3 * find + start_up),
        unit="x",
        bound=1,
    )
    for name, folder in ((f"{count} repositories", tree), ("a busy one", _folder(tree, 0))):
        added = _sizes([*folder.rglob("gitmeta.txt"), *folder.rglob("gitmeta.d/**/*")])
        repodata = _sizes(folder.rglob("repodata/*"))
        yield ratio(f"{name}: published files / repodata", sum(added), sum(repodata), "B", 1.5)
        yield Row(what=f"{name}: files added", figure=len(added), unit="")


def _grown_tree(inputs: Inputs) -> tuple[Path, Path]:
    """Return a tree whose busy repositories have all the deltas that are kept, and its data."""
    folder = inputs.kept / f"tree-{inputs.tree_repositories}"
    tree, data, done = folder / "tree", folder / "data", folder / "done"
    if not done.exists():
        for day, snapshot in enumerate(inputs.generated(_PROFILE, LEAN_WINDOW + 1).snapshots):
            for number in range(0, inputs.tree_repositories, _BUSY_SHARE if day else 1):
                put_repository(snapshot, _folder(tree, number))
            tools.run(product.command(data, "tree", tree))
        done.touch()
    return tree, data


def _folder(tree: Path, number: int) -> Path:
    return tree / f"{number // 20}" / f"part{number // 4 % 5}" / f"arch{number % 4}" / "os"


def _sizes(paths: Iterable[Path]) -> list[int]:
    return [path.stat().st_size for path in paths if path.is_file()]


def measure_downstream(inputs: Inputs, scratch: Path, _repeats: int) -> Iterator[Row]:
    series = inputs.epel8()
    require(tools.missing("rsync", "nginx") or dnfrace.unavailable())
    for upstream, metalink in (("a baseurl", False), ("a metalink's mirrors in turn", True)):
        with downstream.distribution(scratch / str(metalink), metalink) as world:
            size = downstream.update_bytes(world, series)
        yield Row(what=f"EPEL 8's three updates, {upstream}", figure=size, unit="B", bound=70_000)

"""Finding in a channel's history what it listed before a bad build came."""

from collections.abc import Callable, Collection

from gitmeta_mirror.history.indexer import current_index
from gitmeta_mirror.rpm.changes import Package
from gitmeta_mirror.rpm.modules import Module, read_modules
from gitmeta_mirror.solver.catalogue import Rpm
from gitmeta_mirror.store.release import Channel, Snapshot


def last_good_package(
    channel: Channel,
    place: Snapshot,
    bad: Rpm,
    is_good: Callable[[Package], bool],
    picked: Collection[str],
) -> tuple[Package, Snapshot] | None:
    """Find the build before a bad one, and a snapshot that lists it. `place` is where the tag is.

    Nothing comes from after that place, unless its NEVRA is one that the tag has `picked`.
    """
    with current_index(channel) as index:
        runs = list(index.runs_of(bad.name))
        end, newest = _end_of_good_times(runs, place, bad), channel.latest.sequence
        found = [
            (p.nevra in picked, min(run.stop, end), p.arch == bad.arch, p.order, p.pkgid, p, run)
            for p, run in runs
            if bad.fits(p.arch) and is_good(p) and (run.start < end or p.nevra in picked)
        ]
        for *_, package, run in sorted(found, key=lambda ranked: ranked[:-2], reverse=True):
            at = min(run.stop, max(end, run.start + 1), newest + 1) - 1
            snapshot = channel.snapshot(index.entry(at).id)
            modules = read_modules(bad.channel, channel.tree(snapshot))
            if not any(package.nevra in module.nevras for module in modules):
                return package, snapshot
    return None


def last_good_build(
    channel: Channel, place: Snapshot, bad: Module, cause: Rpm, is_good: Callable[[Module], bool]
) -> tuple[Module, Snapshot] | None:
    """Do as `last_good_package` for a module build, which lists the blocked package `cause`."""
    with current_index(channel) as index:
        end, seen = _end_of_good_times(list(index.runs_of(cause.name)), place, cause), set()
        for snapshot in (channel.snapshot(index.entry(at).id) for at in range(end - 1, 0, -1)):
            tree = channel.tree(snapshot)
            if tree.folder_id("modules") not in seen:
                seen.add(tree.folder_id("modules"))
                same = [m for m in read_modules(bad.channel, tree) if m.context == bad.context]
                if good := [m for m in same if m.is_build and is_good(m)]:
                    return max(good, key=lambda build: build.order), snapshot
                if not same:
                    break
    return None


def _end_of_good_times(runs: list[tuple[Package, range]], place: Snapshot, bad: Rpm) -> int:
    """The sequence number with which the bad build came, or else the one after the place."""
    starts = (run.start for package, run in runs if package.nevra == str(bad))
    return max((start for start in starts if start <= place.sequence), default=place.sequence + 1)

"""Which picks a tag lists after a move: those whose packages it then has ahead of upstream.

The list is read off the new snapshots and is never copied, so it cannot name a fix that is absent.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

from gitmeta_mirror.fleet.plan import Plan
from gitmeta_mirror.fleet.versions import Versions
from gitmeta_mirror.repos.kept_packages import name_some
from gitmeta_mirror.store.curated import is_curated, upstream_of
from gitmeta_mirror.store.moves import Move, Pick
from gitmeta_mirror.store.release import Release, Snapshot
from gitmeta_mirror.store.taglog import moves, tag_names


@dataclass(frozen=True)
class Placed:
    """A pick, with where its packages are in the state that lists it."""

    pick: Pick
    packages: frozenset[tuple[str, str]]  # channel and NEVRA
    snapshots: frozenset[tuple[str, Snapshot]]  # of those channels

    @property
    def channels(self) -> set[str]:
        return {channel for channel, _ in self.packages}


def placed_picks(
    release: Release, move: Move | None, snapshots: Mapping[str, Snapshot]
) -> list[Placed]:
    """List a move's picks. If it records none, list those that its snapshots were made with."""
    if not (move and (move.picks or move.joint_selector)):
        move = _move_that_picked(release, snapshots)
    return place_picks(release, move.picks, move.snapshots) if move else []


def place_picks(
    release: Release, picks: Collection[Pick], snapshots: Mapping[str, Snapshot]
) -> list[Placed]:
    versions = Versions(release, snapshots, (nevra for pick in picks for nevra in pick.packages))

    def place(pick: Pick) -> Placed:
        packages = set()
        for nevra in pick.packages:
            exact = [name for name in snapshots if versions.lists(name, nevra)]
            newer = (name for name in snapshots if versions.reaches(name, nevra))
            packages |= {(name, nevra) for name in exact or newer}
        held_in = frozenset((name, snapshots[name]) for name, _ in packages)
        return Placed(pick, frozenset(packages), held_in)

    return [place(pick) for pick in picks]


def _move_that_picked(release: Release, snapshots: Mapping[str, Snapshot]) -> Move | None:
    ids = {s.id for s in snapshots.values() if is_curated(s) and " picks " in s.summary}
    record = (move for tag in (tag_names(release) if ids else ()) for move in moves(release, tag))
    return next((move for move in record if move.picks and ids & {*move.ids.values()}), None)


def list_picks(
    plan: Plan,
    own: Collection[Placed],
    offered: Collection[Placed] = (),
    carried: Collection[Pick] = (),
) -> None:
    """Set the plan's picks from the tag's `own` and those that its source has `offered`.

    The `carried` ones have just been added to the new snapshots.
    """
    release, after = plan.release, plan.after
    nevras = {nevra for placed in (*own, *offered) for nevra in placed.pick.packages}
    bases = {name: upstream_of(release.channel(name), snapshot) for name, snapshot in after.items()}
    now, upstream = Versions(release, after, nevras), Versions(release, bases, nevras)
    listed: dict[tuple[str, tuple[str, ...]], set[str]] = {}
    for placed in (*offered, *own):
        pick, key = placed.pick, (placed.pick.name, placed.pick.advisories)
        has = {package for package in placed.packages if now.reaches(*package)}
        lacks = sorted(f"{n} in {c}" for c, n in placed.packages - has if c in after)
        is_ahead = (
            pick in carried
            or not all(upstream.reaches(*package) for package in has)
            or any(after.get(name) == s and is_curated(s) for name, s in placed.snapshots)
        )
        if has and is_ahead:
            listed.setdefault(key, set()).update(nevra for _, nevra in has)
            if lacks:
                plan.warnings.append(f"the pick {pick.name} is partial: no {name_some(lacks)}")
        elif lacks and placed not in own:
            plan.warnings.append(f"the pick {pick.name} does not come: no {name_some(lacks)}")
        elif placed in own and key not in listed and after:
            if has and not (is_ahead or lacks):
                plan.lines.append(
                    f"the pick {pick.name} ends, since the new place has its packages"
                )
            else:
                plan.warnings.append(f"the pick {pick.name} is dropped")
    order = dict.fromkeys((placed.pick.name, placed.pick.advisories) for placed in (*own, *offered))
    plan.picks = tuple(
        Pick(name=name, advisories=advisories, packages=tuple(sorted(listed[name, advisories])))
        for name, advisories in order
        if (name, advisories) in listed
    )

"""The operation that points a tag at a selector: a promotion, or a rollback."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass

from gitmeta_format.errors import NotFound
from gitmeta_format.names import is_lock, split_earlier
from gitmeta_mirror.fleet.checking import failed_syncs, newly_broken
from gitmeta_mirror.fleet.fixes import Fixes
from gitmeta_mirror.fleet.holds import held_changes, hold_problems, holding
from gitmeta_mirror.fleet.keeping_out import keep_out
from gitmeta_mirror.fleet.picked import Placed, list_picks, placed_picks
from gitmeta_mirror.fleet.picks import bring
from gitmeta_mirror.fleet.plan import Operation, Plan
from gitmeta_mirror.fleet.versions import Versions
from gitmeta_mirror.history.selectors import resolve, resolve_move, snapshots_named
from gitmeta_mirror.repos.kept_packages import name_some
from gitmeta_mirror.solver.catalogue import Rpm
from gitmeta_mirror.store.curated import is_curated, upstream_of
from gitmeta_mirror.store.moves import Move, Pick
from gitmeta_mirror.store.release import Snapshot


@dataclass(frozen=True)
class MoveTo(Operation):
    """The operation that points a tag at a selector.

    A promotion keeps the tag's holds and picks. A rollback restores an earlier place exactly.
    """

    selector: str
    drop_picks: bool = False

    def edit(self, plan: Plan) -> str:
        release, channel = plan.release, plan.channel
        is_own = split_earlier(self.selector)[0] == plan.tag
        source = resolve_move(release, self.selector, channel, alone=is_own)
        place = self._place(plan, source)
        plan.after = {**plan.before, **place} if channel else dict(place)
        plan.uncurated = dict(plan.after)
        own = placed_picks(release, plan.last, plan.before)
        offered = [p for p in placed_picks(release, source, place) if p.channels & place.keys()]
        is_cleaned = keep_out(plan, [placed.pick.name for placed in offered])
        if source and source.tag == plan.tag:
            self._roll_back(plan, source, own, offered)
            is_new = channel or is_cleaned  # or else the tag has been exactly so before
            plan.doubt(newly_broken(plan) if is_new else [])
        else:
            self._promote(plan, own, offered)
            plan.doubt([*failed_syncs(plan, place), *newly_broken(plan)])
        plan.warnings += self._warnings(plan, own)
        return f"Move {f'{channel} ' if channel else ''}to {self.selector}"

    def _warnings(self, plan: Plan, own: list[Placed]) -> Iterator[str]:
        """What a move does that its author may not have meant."""
        for pick in (p.pick for p in own if self.drop_picks and p.pick in plan.picks):
            where = f"held, in another channel, or in {self.selector} too"
            yield f"the pick {pick.name} stays, since its packages are {where}"
        absent = sorted({c.name.channel for c in plan.release.channels()} - plan.after.keys())
        if absent and not plan.channel:
            yield f"{plan.tag} will lack {name_some(absent)}, as {self.selector} does"
        if is_lock(plan.tag) and plan.before and plan.moved:
            yield f"{plan.tag} is a lock, and will no longer keep the RPMs that its file names"

    def _place(self, plan: Plan, source: Move | None) -> Mapping[str, Snapshot]:
        """The snapshots that the selector names, on the channels that are to move."""
        if not plan.channel:
            return snapshots_named(plan.release, self.selector, source)
        channel = plan.release.channel(plan.channel)
        if not channel.exists:
            raise NotFound(f"there is no channel {channel.name}")
        if not source and split_earlier(self.selector)[0] != plan.tag:
            return {plan.channel: resolve(channel, self.selector)}
        if source and (snapshot := source.on(channel)):
            return {plan.channel: snapshot}
        raise NotFound(f"{channel.name} has no snapshot for {self.selector}")

    def _promote(self, plan: Plan, own: list[Placed], offered: list[Placed]) -> None:
        if lacking := sorted(plan.before.keys() - plan.after.keys()):
            raise NotFound(
                f"{self.selector} has no snapshot of {name_some(lacking)}, which {plan.tag} has; "
                f"move {self.selector} on the whole release first"
            )
        older = {n for n, old in plan.before.items() if plan.after[n].sequence < old.sequence}
        dropped = [p for p in own if p.channels & older or (self.drop_picks and _is_in(p, plan))]
        kept = [placed for placed in own if placed not in dropped]
        list_picks(plan, own, offered, _carry_over(plan, plan.before, plan.holds, kept, offered))

    def _roll_back(
        self, plan: Plan, source: Move, own: list[Placed], offered: list[Placed]
    ) -> None:
        """Restore one of the tag's earlier places.

        One channel's rollback keeps what the picks in the other channels need.
        """
        plan.holds = plan.holds if plan.before else source.holds  # deleting took them along
        elsewhere = [placed for placed in own if not _is_in(placed, plan)]
        if self.drop_picks and offered:
            donor, holds = dict(plan.after), {*source.holds, *plan.holds}
            for name in [plan.channel] if plan.channel else donor:
                plan.after[name] = upstream_of(plan.release.channel(name), donor[name])
            plan.uncurated = dict(plan.after)
            keep_out(plan, ())
            carried = _carry_over(plan, donor, holds, elsewhere)
            list_picks(plan, own, (), carried)
        else:
            list_picks(plan, own, offered, _carry_over(plan, plan.before, (), elsewhere, offered))
        moving = held_changes(plan.release, plan.before, plan.after, plan.holds)
        if names := sorted({change.package.name for _, change in moving}):
            plan.warnings.append(f"a rollback also moves what is held: {name_some(names)}")


def _is_in(placed: Placed, plan: Plan) -> bool:
    """Whether the pick has packages in a channel that is asked to move."""
    return not plan.channel or plan.channel in placed.channels


def _carry_over(
    plan: Plan,
    donor: Mapping[str, Snapshot],
    holds: Collection[str],
    picks: Collection[Placed],
    offered: Collection[Placed] = (),
) -> list[Pick]:
    """Give the new place the donor's held packages and these picks. Returns those it needed."""
    unmoved = {n for n, s in plan.after.items() if s == plan.before.get(n) and is_curated(s)}
    versions = Versions(plan.release, plan.after, (n for p in picks for n in p.pick.packages))
    at_risk = [
        placed.pick
        for placed in (picks if plan.moved else ())
        if placed.channels & unmoved or not all(versions.lists(*p) for p in placed.packages)
    ]
    if not (at_risk or held_changes(plan.release, donor, plan.after, holds)):
        return []
    curation = holding(plan.catalogue(plan.after, donor), holds)
    plan.held = {
        item.name for item in (*curation.added, *curation.removed) if isinstance(item, Rpm)
    }
    removed = [item for item in curation.removed if isinstance(item, Rpm)]
    for name in sorted({rpm.channel for rpm in removed} - donor.keys()):
        kept_out = name_some(sorted({rpm.name for rpm in removed if rpm.channel == name}))
        plan.warnings.append(
            f"{name} joins {plan.tag} with no {kept_out} at all; to have it, lift the hold first"
        )
    problems = hold_problems(curation, holds)
    fixes = Fixes(curation, plan.blocks)
    carried = [pick for pick in at_risk if fixes.again(pick, unmoved)]
    advice = ["hold those packages too, or lift the hold"] if problems else []
    if carried:
        picked = bring(fixes, plan.tag, holds, is_carried=True)
        kept = sorted(fixes.retracted & (picked.curation.added.keys() - curation.added))
        plan.doubt([f"a pick keeps {rpm}, which upstream has retracted" for rpm in kept])
        curation, problems = picked.curation, problems + picked.problems
        if picked.problems:
            advice.append(
                f"first pick later builds that go with {name_some([p.name for p in carried])}, "
                "or use --drop-picks"
            )
    names = [pick.name for pick in (*carried, *(placed.pick for placed in offered))]
    plan.curate(curation, names, problems, ", and ".join(advice))
    return carried

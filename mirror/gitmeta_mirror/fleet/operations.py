"""A tag's operations besides moving it: delete, hold, pick, lock, and following names or blocks."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime

from gitmeta_format.errors import NotFound, UsageError
from gitmeta_format.names import LATEST
from gitmeta_mirror.fleet.checking import failed_syncs
from gitmeta_mirror.fleet.curation import Curation
from gitmeta_mirror.fleet.fixes import Fixes
from gitmeta_mirror.fleet.holds import check_glob, held_changes, hold_problems, holding
from gitmeta_mirror.fleet.picked import list_picks, placed_picks
from gitmeta_mirror.fleet.picks import bring
from gitmeta_mirror.fleet.plan import Operation, Plan
from gitmeta_mirror.history.blocked import blocked_packages
from gitmeta_mirror.history.selectors import resolve_release
from gitmeta_mirror.repos.kept_packages import keeps_packages, listed_packages, name_some
from gitmeta_mirror.solver.dependencies import Dependencies
from gitmeta_mirror.store.blocks import Block
from gitmeta_mirror.store.message import describe_change
from gitmeta_mirror.store.moves import is_held
from gitmeta_mirror.store.release import Snapshot


class Delete(Operation):
    """Delete a tag on every channel or on one. The record of its moves stays."""

    def edit(self, plan: Plan) -> str:
        plan.require_tag()
        plan.after = {n: s for n, s in plan.before.items() if plan.channel not in ("", n)}
        _keep_what_is_left(plan)
        return f"Delete on {plan.channel}" if plan.channel else "Delete"


class FollowNames(Operation):
    """Note in the record that the channels in `renamed` have new names, or are retired."""

    def edit(self, plan: Plan) -> str:
        plan.channel = plan.last.channel if plan.last else ""
        _keep_what_is_left(plan)
        pairs = self.renamed.items()
        return "; ".join(f"Rename {old} to {new}" if new else f"Retire {old}" for old, new in pairs)


def _keep_what_is_left(plan: Plan) -> None:
    if plan.after:
        list_picks(plan, placed_picks(plan.release, plan.last, plan.before))
    else:
        plan.holds, plan.picks, plan.expires = (), (), None


@dataclass(frozen=True)
class Lock(Operation):
    """Name exact snapshots, so that their RPMs are kept. Locking again never ends a lock sooner."""

    snapshots: Mapping[str, Snapshot]
    expires: datetime | None = None

    def edit(self, plan: Plan) -> str:
        plan.after = {plan.release.current_name(name): s for name, s in self.snapshots.items()}
        for name in (name for name in plan.after if not plan.release.channel(name).exists):
            raise NotFound(f"{plan.release.name}/{name} has just been retired")
        ends = [self.expires, plan.expires] if plan.before else [self.expires]
        plan.expires = None if None in ends else max(filter(None, ends))
        return "Lock"


@dataclass(frozen=True)
class Hold(Operation):
    """Keep the packages whose names match as the tag has them now, through later promotions."""

    globs: Sequence[str]

    def edit(self, plan: Plan) -> str:
        plan.require_tag()
        release, globs = plan.release, [check_glob(glob) for glob in self.globs]
        channels = {name: release.channel(name) for name in plan.before}
        listed = {name: listed_packages(channels[name], s) for name, s in plan.before.items()}
        latest = resolve_release(release, LATEST)
        waiting = held_changes(release, plan.before, latest, globs)
        names = {package.name for packages in listed.values() for package in packages}
        names.update(waits.package.name for _, waits in waiting)
        for glob in (glob for glob in globs if not any(is_held(name, [glob]) for name in names)):
            hint = "; `gitmeta block` takes versions" if re.search(r"-[0-9]", glob) else ""
            where = f"{plan.tag} or in {LATEST}"
            raise NotFound(f"{glob} matches the name of no package in {where}{hint}")
        for name, packages in listed.items():
            held = [package for package in packages if is_held(package.name, globs)]
            plan.lines += [f"{name}: holds {package.nevra}" for package in held]
            if held and not keeps_packages(plan.data, channels[name]):
                plan.warnings.append(
                    f"upstream may delete the held RPMs, and {channels[name].name} keeps none; "
                    "set keep_packages for it"
                )
        plan.lines += [f"{name}: keeps out {describe_change(waits)}" for name, waits in waiting]
        plan.holds = tuple(dict.fromkeys([*plan.holds, *globs]))
        if waiting:
            curation = holding(plan.catalogue(latest, plan.before), plan.holds)
            problems = hold_problems(curation, plan.holds)
            plan.warnings += [f"a promotion to {LATEST} would be refused: {p}" for p in problems]
        return f"Hold {' '.join(globs)}"


@dataclass(frozen=True)
class Lift(Operation):
    """Remove holds. Their packages move with the next promotion."""

    globs: Sequence[str]

    def edit(self, plan: Plan) -> str:
        plan.require_tag()
        for glob in (glob for glob in self.globs if glob not in plan.holds):
            present = name_some(plan.holds) or "none"
            raise NotFound(f"{plan.tag} has no hold {glob}; it has {present}")
        plan.holds = tuple(glob for glob in plan.holds if glob not in self.globs)
        return f"Lift the hold on {' '.join(self.globs)}"


@dataclass(frozen=True)
class KeepOut(Operation):
    """Take blocked builds out of a tag. It edits nothing, since every plan ends by doing that."""

    unrecorded: Sequence[Block] = ()  # for a dry run, the blocks that are to be set

    def edit(self, plan: Plan) -> str:
        plan.blocks, plan.is_by_block = (*plan.blocks, *self.unrecorded), True
        blocked = blocked_packages(plan.release, plan.before, plan.blocks)
        if plan.last and plan.last.channel:  # its channels go on moving one by one, if they can
            plan.channel = min((name for name, _ in blocked), default=plan.last.channel)
        return f"Block {' '.join(dict.fromkeys(block.glob for block in blocked.values()))}"


@dataclass(frozen=True)
class PickFixes(Operation):
    """Bring advisories and packages from `source` into the tag, with what they need."""

    advisories: Sequence[str]
    packages: Sequence[str]
    source: str = LATEST

    def edit(self, plan: Plan) -> str:
        asked = [*self.advisories, *self.packages]
        if not (asked and all(asked)):
            raise UsageError("name an advisory, a CVE or a package to pick")
        plan.require_tag()
        donor = resolve_release(plan.release, self.source)
        skipped = _skipped_channels(plan, donor)
        plan.warnings += skipped
        late = list(failed_syncs(plan, {n: s for n, s in donor.items() if n in plan.before}))
        catalogue = plan.catalogue(plan.before, donor)
        fixes = Fixes(Curation(Dependencies(catalogue, accepted=catalogue.in_base)), plan.blocks)
        try:
            picks = [fixes.advisory(name, self.source) for name in self.advisories]
            picks += [fixes.package(name, self.source) for name in self.packages]
        except NotFound as error:
            raise NotFound("; but ".join([str(error), *skipped, *late])) from None
        curation, problems, doubts = bring(fixes, plan.tag, plan.holds)
        plan.doubt([*late, *fixes.gaps, *doubts])
        if curation.changed_channels():
            earlier = placed_picks(plan.release, plan.last, plan.before)
            plan.picks = (*(p.pick for p in earlier if p.pick.name not in asked), *picks)
        else:
            plan.lines.append(f"{plan.tag} has that already")
        advice = "; ".join(["pick what they need as well, or from another snapshot", *skipped])
        plan.curate(curation, [pick.name for pick in plan.picks], problems, advice)
        return f"Pick {' '.join(asked)}"


def _skipped_channels(plan: Plan, donor: Mapping[str, Snapshot]) -> list[str]:
    """Say, in at most one line, which channels a pick cannot take from, and what to do."""
    names = sorted(donor.keys() - plan.before.keys())
    return [
        f"nothing was looked for in {name_some(names)}, which {plan.tag} lacks; add a channel "
        f"with `gitmeta tag {plan.release.name}/{first} {plan.tag} SELECTOR`"
        for first in names[:1]
    ]

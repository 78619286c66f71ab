"""The check of a move: what would then fail on the tag's machines, and what may be out of date."""

import itertools
from collections import defaultdict
from collections.abc import Iterator, Mapping

from gitmeta_format.errors import BadData, UsageError
from gitmeta_mirror.fleet.plan import Plan
from gitmeta_mirror.solver.catalogue import Rpm
from gitmeta_mirror.solver.dependencies import Dependencies
from gitmeta_mirror.solver.troubles import Transition
from gitmeta_mirror.solver.views import Listing
from gitmeta_mirror.store.release import Snapshot
from gitmeta_mirror.store.status import read_status

# The check stops at either.
_MOST_NAMED = 20
_MOST_TROUBLES = 200  # those that lack the same thing share a line


def failed_syncs(plan: Plan, place: Mapping[str, Snapshot]) -> Iterator[str]:
    """Name each channel that moves to its newest snapshot although its last sync failed."""
    for name, snapshot in sorted(place.items()):
        channel = plan.release.channel(name)
        if (error := read_status(channel).error) and snapshot.sequence == channel.latest.sequence:
            yield f"the last sync of {name} failed, so it may be behind the others: {error}"


def newly_broken(plan: Plan) -> list[str]:
    """Name the dependencies that are met in the tag now, and would not be after the move.

    A new tag has nothing to compare with. Its channels are parsed all the same, for its next move.
    """
    if not plan.moved:
        return []
    try:  # the place that is given up counts as the donor
        catalogue = plan.catalogue(plan.after, plan.before or plan.after)
    except (BadData, UsageError) as error:
        return [f"dependencies are not checked: {' '.join(str(error).split())}"]
    dependencies = Dependencies(catalogue, accepted=catalogue.in_donor)
    before, after = (
        Listing(dependencies, side) for side in (catalogue.in_donor, catalogue.in_base)
    )
    on_machines = Listing(dependencies, after.items | _retired(before, after))
    troubles = itertools.chain(
        Transition(before, after).uninstallable(), Transition(before, on_machines).stranded_pairs()
    )
    by_cause: dict[str, set[str]] = defaultdict(set)
    for trouble in itertools.islice(troubles, _MOST_TROUBLES):
        by_cause[trouble.problem.partition(" needed by ")[0]].add(trouble.problem)
        if len(by_cause) > _MOST_NAMED:
            break
    lines = [
        f"broken: {min(same)}" + (f" and {len(same) - 1} more" if len(same) > 1 else "")
        for same in by_cause.values()
    ]
    is_cut = len(lines) > _MOST_NAMED or next(troubles, None)
    return sorted(lines[:_MOST_NAMED]) + (["broken: more than these"] if is_cut else [])


def _retired(before: Listing, after: Listing) -> set[Rpm]:
    """The packages that leave without a successor, and so stay on the machines that have them."""
    dependencies = after.dependencies
    return {
        rpm
        for rpm in before.items - after.items
        if isinstance(rpm, Rpm) and not rpm.modules
        if after.items.isdisjoint(
            [*dependencies.catalogue.named(rpm.name), *dependencies.obsoleters[rpm]]
        )
    }

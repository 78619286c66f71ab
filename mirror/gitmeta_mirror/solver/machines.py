"""The machines that a pick must serve: those that could be installed from the tag."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace

from gitmeta_mirror.solver.catalogue import Rpm
from gitmeta_mirror.solver.troubles import Transition, Trouble
from gitmeta_mirror.solver.views import Listing, MachineType


class Machines:
    """Finds the machines that a listing would keep from upgrading, or from getting a fix.

    They were installed from one of the `origins`, of which the first is the listing before the
    pick. They are to get the `fixes`, and may also install the new packages in `wanted`.
    """

    def __init__(
        self,
        origins: Sequence[Listing],
        upstream: Listing,
        fixes: Collection[Rpm],
        wanted: Collection[Rpm],
    ) -> None:
        self._origins, self._before, self._upstream = origins, origins[0], upstream
        self._fixes, self._fixed_names = fixes, {rpm.name for rpm in fixes}
        self._wanted = frozenset(rpm for rpm in wanted if rpm not in self._before.items)
        self._blockers: set[Rpm] = set()

    def uninstallable(self, listing: Listing) -> Iterator[Trouble]:
        return Transition(self._before, listing, self._fixes, self._blockers).uninstallable()

    def stranded(self, listing: Listing) -> Iterator[Trouble]:
        """Each machine that can upgrade no longer, or was stuck before and now cannot get a fix."""
        transition = Transition(self._before, listing, self._fixes, self._blockers)
        troubles = list(transition.stranded(self._wanted))
        failing: dict[MachineType, set[Rpm]] = defaultdict(set)
        for trouble in troubles:
            failing[trouble.machine] |= trouble.installed
        for trouble in troubles:
            # A machine that fails in two ways would hide the one that can be mended.
            avoided = sorted(failing[trouble.machine] - trouble.installed)
            has_fix = self._has_fix(trouble.installed)
            if has_fix or not self.was_stuck(trouble):
                if not (whole := self._as_whole(trouble, avoided)):
                    continue
                if has_fix or not self.was_stuck(whole):
                    yield whole
                    continue
            joined = self._kept_from_fix(trouble, listing)
            yield from filter(None, (self._as_whole(each, avoided) for each in joined))

    def look_behind(self, troubles: Iterable[Trouble], listing: Listing) -> bool:
        """From now on, also try what needs the packages that stay in these machines' way.

        Returns whether that is anything new.
        """
        count = len(self._blockers)
        for trouble in troubles:
            best = listing.view(trouble.machine).best
            unmoved = {rpm for rpm in trouble.installed if rpm in best(rpm)}
            self._blockers |= unmoved or trouble.installed.union(*map(best, trouble.installed))
        return len(self._blockers) > count

    def is_owed(self, trouble: Trouble) -> bool:
        """Whether the pick must mend this trouble.

        It need not if upstream would fail the machine too.
        A carried pick answers for all that it breaks in the new place, and for nothing older.
        """
        for present in self._origins[1:]:
            if trouble.occurs_in(present):
                return False
            if not self.was_stuck(trouble):
                return True
        return not (trouble.is_upgrade and trouble.occurs_in(self._upstream))

    def can_upgrade(self, rpm: Rpm, listing: Listing) -> bool:
        """Whether a machine that has this package, and only what it needs, can upgrade."""
        arches = (a for a, usable in listing.dependencies.catalogue.usable.items() if rpm in usable)
        types = (each for arch in arches for each in self._before.usual_machines(rpm, arch))
        wholes = (self._any_whole(Trouble(each, frozenset([rpm]), ""), ()) for each in types)
        return any(whole and not whole.occurs_in(listing) for whole in wholes)

    def upstream_problem(self, trouble: Trouble) -> str:
        return self._upstream.view(trouble.machine).problem(trouble.installed)

    def was_stuck(self, trouble: Trouble) -> bool:
        """Whether the machine could not upgrade before the pick either."""
        installed = (trouble.installed | trouble.needed) - self._wanted
        return self._before.view(trouble.machine).left_out(installed) is None

    def is_worse_off(self, trouble: Trouble) -> bool:
        return self._wanted.isdisjoint(trouble.installed) and not self.was_stuck(trouble)

    def _as_whole(self, trouble: Trouble, avoided: Sequence[Rpm]) -> Trouble | None:
        """Complete a trouble with all else that its machine has. None if no such machine can exist.

        Where needs can be met in several ways, a machine that upstream serves is preferred.
        """
        upstream, unserved = self._upstream.view(trouble.machine), list[Rpm]()
        first = whole = self._any_whole(trouble, avoided)
        while whole and not self.is_owed(whole):
            left_out = upstream.left_out(whole.installed, sorted(whole.needed)) or set()
            if not (more := sorted(left_out.difference(unserved))):
                return first
            unserved += more
            whole = self._any_whole(trouble, [*unserved, *avoided])
        return whole

    def _any_whole(self, trouble: Trouble, avoided: Sequence[Rpm]) -> Trouble | None:
        installed, before = trouble.installed - self._wanted, self._before.view(trouble.machine)
        for origin in self._origins:
            if (rpms := origin.view(trouble.machine).machine(installed, avoided)) is not None:
                newest = {each for rpm in rpms for each in before.stands_for(rpm)}
                if self._has_fix(installed):  # what was stuck before may stay so
                    newest -= before.left_out(installed, sorted(newest)) or set()
                return replace(trouble, needed=frozenset(newest))
        return None

    def _has_fix(self, rpms: Iterable[Rpm]) -> bool:
        return any(rpm.name in self._fixed_names for rpm in rpms)

    def _kept_from_fix(self, trouble: Trouble, listing: Listing) -> Iterator[Trouble]:
        """The machine with each package whose fix it cannot install, whatever versions it keeps."""
        before, after = self._before.view(trouble.machine), listing.view(trouble.machine)
        kept = [after.versions(rpm) + after.updates(rpm) for rpm in sorted(trouble.installed)]
        affected = {
            old for fix in self._fixes for old in before.versions(fix) if before.is_newest(old)
        }
        for old in sorted(affected):
            if after.install([after.best(old), *kept]) is None:
                yield replace(trouble, installed=trouble.installed | {old})

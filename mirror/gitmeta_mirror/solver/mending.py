"""Asking libsolv what a listing must be given so that one machine can upgrade."""

from collections.abc import Sequence, Set
from functools import cache

from gitmeta_mirror.rpm.modules import Module
from gitmeta_mirror.solver.catalogue import Item, Rpm
from gitmeta_mirror.solver.troubles import Trouble
from gitmeta_mirror.solver.views import Listing, MachineType, View, best_of


class Candidates:
    """Packages and module builds that a listing could be given."""

    def __init__(self, listing: Listing, offered: Set[Item]) -> None:
        self.listing = listing
        self._everything = Listing(listing.dependencies, listing.items | offered)
        self._wide = cache(self._widened)

    def mend(self, trouble: Trouble) -> dict[Item, str] | None:
        """Choose the candidates that end the trouble, each with the reason why it is needed.

        That is nothing if the listing is good as it is, and None if the offer is not enough. Old
        versions are preferred to new ones, and those to packages of a new name.
        """
        listing, machine = self.listing, trouble.machine
        if not trouble.occurs_in(listing):
            return {}
        now, (wide, active) = listing.view(machine), self._wide(machine)
        if not trouble.is_upgrade:
            wide = wide.without(now.rpms - now.for_installing(trouble.installed).rpms)
        choices = _choices(trouble, now, wide)
        if wide.install(choices) is None:
            return None

        def dislike(rpm: Rpm) -> tuple[object, ...]:
            return not now.versions(rpm), rpm.arch not in (machine.arch, "noarch"), rpm.order, rpm

        new = wide.within_reach(rpm for each in choices for rpm in each) - now.rpms
        result = wide.install(choices, sorted(new, key=dislike)) or set()
        found: dict[Item, str] = {}
        for rpm in sorted(result - now.rpms):
            builds = [build for build in active if build in rpm.modules]
            needs_build = builds and listing.items.isdisjoint(builds)
            if (item := builds[0] if needs_build else rpm) not in listing.items:
                found.setdefault(item, _reason(rpm, result, now, trouble))
        return found or None

    def _widened(self, machine: MachineType) -> tuple[View, Sequence[Module]]:
        """What the machine sees now or would see with all of the offer, and the active builds."""
        active = self._everything.modules(machine.arch).active(machine.streams)
        seen = self._everything.view(machine).rpms
        new = {rpm for rpm in seen if not rpm.modules or any(b in active for b in rpm.modules)}
        return View(self.listing.dependencies, self.listing.view(machine).rpms | new), active


def _choices(trouble: Trouble, now: View, wide: View) -> list[list[Rpm]]:
    """For each of the machine's packages, what `--best` would accept if that were listed."""

    def acceptable(rpm: Rpm) -> list[Rpm]:
        listed = now.updates(rpm)
        return [r for r in wide.updates(rpm) if r in best_of(now.dependencies, [*listed, r])]

    # libsolv decides in this order, so a package that has moved already stays where it is.
    installed = sorted(trouble.installed | trouble.needed, key=lambda r: (r in now.best(r), r))
    staying = [each for rpm in installed for each in wide.staying(rpm) if trouble.is_upgrade]
    heirs = [wide.versions(heir) for rpm in installed for heir in now.heirs(rpm)]
    return [*map(acceptable, installed), *staying, *heirs]


def _reason(rpm: Rpm, result: Set[Rpm], now: View, trouble: Trouble) -> str:
    dependencies = now.dependencies
    for other in sorted(result - {rpm}):
        providers = map(dependencies.providers, dependencies.wanted_by(other))
        if any(rpm in each and each.isdisjoint(now.rpms) for each in providers):
            is_private = dependencies.catalogue.is_private(other)
            return f"needed by {other.channel if is_private else other.name}"
    return f"without it, {trouble.problem}"

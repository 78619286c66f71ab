"""Adding packages and module builds to a curation, with what comes and goes with each."""

from collections.abc import Mapping

from gitmeta_mirror.fleet.curation import Curation
from gitmeta_mirror.rpm.modules import Module
from gitmeta_mirror.solver.catalogue import Item, Rpm
from gitmeta_mirror.solver.views import Listing


def with_items(start: Curation, items: Mapping[Item, str]) -> Curation:
    """A copy of the curation that has the items too, each for the reason given."""
    curation = start.copy()
    for rpm in (item for item in items if isinstance(item, Rpm)):
        _add_rpm(curation, rpm, items[rpm])
    builds = [item for item in items if isinstance(item, Module)]
    for build in builds:
        _add_build(curation, build, items[build])
    curation.added |= {item: why for item, why in items.items() if item in curation.added}
    donor = Listing(curation.dependencies, curation.catalogue.in_donor)
    for build in builds:  # the list grows
        for arch, channels in curation.catalogue.channels.items():
            if build.channel in channels and build.requires:
                for other in curation.listing().modules(arch).lacking(build, donor.modules(arch)):
                    _add_build(curation, other, f"needed by {build}")
                    builds += [] if other in builds else [other]
    return curation


def is_listed(curation: Curation, rpm: Rpm) -> bool:
    """Whether its channel has this NEVRA, also if upstream has since built it again."""
    same = (r for r in curation.catalogue.named(rpm.name) if r.channel == rpm.channel)
    return any(curation.has(r) and (r.evr, r.arch) == (rpm.evr, rpm.arch) for r in same)


def lacking_heirs(curation: Curation) -> dict[Rpm, Rpm]:
    """Find the other parts of each package that upstream has split and the curation adds in part.

    Each comes with that package. An upgrade would work without them, and would delete their files.
    """
    found: dict[tuple[str, str], tuple[Rpm, Rpm]] = {}
    twins = curation.dependencies.twins
    for old, heirs in curation.dependencies.splits:
        come = [rpm for rpm in heirs if rpm in curation.added and old.in_base]
        listed, versions = list(filter(curation.has, heirs)), {rpm.evr for rpm in come}
        ranked = ((r.evr not in versions, r in twins, r.order, r) for r in heirs if come)
        for *_, rpm in sorted(ranked):
            is_new = rpm.in_donor and not rpm.modules and all(r.name != rpm.name for r in listed)
            if is_new and curation.dependencies.rivals[rpm].isdisjoint(listed):
                found.setdefault((rpm.name, old.arch), (rpm, old))
    return dict(found.values())


def _add_rpm(curation: Curation, rpm: Rpm, reason: str) -> None:
    """Add a package to the curation.

    The versions that it replaces leave, if upstream has dropped them too.
    """
    if is_listed(curation, rpm):
        return
    curation.added[rpm] = reason
    for twin in _twins(curation, rpm):
        _add_rpm(curation, twin, f"dnf takes {rpm} only beside it")
    if rpm.modules or rpm in curation.dependencies.side_by_side:
        return
    for old in filter(rpm.replaces, curation.catalogue.named(rpm.name)):
        seen = [rpm in usable for usable in curation.catalogue.usable.values() if old in usable]
        is_replaced = old.channel == rpm.channel or (seen and all(seen))
        if is_replaced and old.in_base and not (old.in_donor or old.modules):
            curation.removed[old] = f"replaced by {rpm.evr}"


def _twins(curation: Curation, rpm: Rpm) -> list[Rpm]:
    """Find upstream's x86_64 twin of an i686 package, if the base has it in another version."""
    catalogue = curation.catalogue
    named = [other for other in catalogue.named(rpm.name) if other.channel == rpm.channel]
    return [
        twin
        for twin in named
        if twin.in_donor and twin.evr == rpm.evr and not twin.fits(rpm.arch)
        if rpm in catalogue.usable.get(twin.arch, ())
        and rpm not in curation.dependencies.side_by_side
        if any(old.in_base and old.arch == twin.arch for old in named)
    ]


def _add_build(curation: Curation, build: Module, reason: str) -> None:
    """Add a module build with all its packages, and for a new module its defaults too."""
    catalogue = curation.catalogue
    curation.added[build] = reason
    for rpm in catalogue.artifacts[build]:
        if rpm.in_donor:
            _add_rpm(curation, rpm, f"part of {build}")
    if not any(other.name == build.name for other in catalogue.base_modules):
        for other in (other for other in catalogue.donor_modules if other.is_defaults):
            if (other.channel, other.name) == (build.channel, build.name):
                curation.added[other] = "of a new module"
    for old in (old for old in catalogue.base_modules if build.supersedes(old)):
        # dnf shows only one context that fits, and could stay with the one that upstream has ended.
        if not any(other.context == old.context for other in catalogue.donor_modules):
            curation.removed[old] = f"replaced by {build}"
            for rpm in catalogue.artifacts[old]:
                if rpm.in_base and not any(map(curation.has, rpm.modules)):
                    curation.removed[rpm] = f"part of {old}"

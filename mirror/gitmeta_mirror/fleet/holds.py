"""Holds: packages that stay as a tag has them while the rest of it is promoted."""

import re
from collections.abc import Collection, Iterator, Mapping

from gitmeta_format.errors import UsageError
from gitmeta_mirror.fleet.curation import Curation
from gitmeta_mirror.rpm.advisories import parse_advisory
from gitmeta_mirror.rpm.changes import Change, diff_packages
from gitmeta_mirror.rpm.pieces import bare_record, record_key
from gitmeta_mirror.rpm.records import changed_records
from gitmeta_mirror.solver.catalogue import Catalogue, Rpm
from gitmeta_mirror.solver.dependencies import Dependencies
from gitmeta_mirror.solver.troubles import Transition
from gitmeta_mirror.solver.views import Listing
from gitmeta_mirror.store.moves import is_held
from gitmeta_mirror.store.release import Release, Snapshot

_GLOB = re.compile(r"[^\s/,]{1,200}")


def is_glob(text: str) -> bool:
    return bool(_GLOB.fullmatch(text)) and text.isprintable()


def check_glob(glob: str) -> str:
    if not is_glob(glob):
        raise UsageError(f"{glob!r} is not a glob of package names, such as 'kernel*'")
    return glob


def held_changes(
    release: Release,
    current: Mapping[str, Snapshot],
    target: Mapping[str, Snapshot],
    holds: Collection[str],
) -> list[tuple[str, Change]]:
    """The changes that the holds would keep out of a promotion, each with its channel."""
    found = []
    for name, snapshot in target.items() if holds else ():
        channel = release.channel(name)
        old = channel.tree(current[name]) if name in current else None
        changes = diff_packages(old, channel.tree(snapshot)).changes
        found += [(name, change) for change in changes if is_held(change.package.name, holds)]
    return found


def holding(catalogue: Catalogue, holds: Collection[str]) -> Curation:
    """Give the base, a tag's new place, the held packages of the donor, its present one."""
    curation = Curation(Dependencies(catalogue, accepted=set(catalogue.rpms)))
    for rpm in catalogue.rpms:
        if rpm.in_base != rpm.in_donor and is_held(rpm.name, holds):
            if rpm.in_base:
                curation.removed[rpm] = "held back"
            else:
                curation.added[rpm] = "held"
    _hold_modules(curation, holds)
    keep_advisories(curation)
    return curation


def _hold_modules(curation: Curation, holds: Collection[str]) -> None:
    """A module's build is installed as a whole, so one held package holds all of it."""
    catalogue = curation.catalogue
    held = [
        module
        for module, rpms in catalogue.artifacts.items()
        if (module in catalogue.in_base) != (module in catalogue.in_donor)
        and any(is_held(rpm.name, holds) for rpm in rpms)
    ]
    for module in (module for module in held if module in catalogue.in_donor):
        curation.added[module] = "held"
        for rpm in (rpm for rpm in catalogue.artifacts[module] if not rpm.in_base):
            curation.added.setdefault(rpm, f"held with {module}")
    kept_out = [module for module in held if module in catalogue.in_base]
    curation.removed |= dict.fromkeys(kept_out, "held back")
    for module in kept_out:
        for rpm in catalogue.artifacts[module]:
            if rpm.in_base and not any(map(curation.has, rpm.modules)):
                curation.removed.setdefault(rpm, f"held back with {module}")


def keep_advisories(curation: Curation) -> None:
    """Bring the advisories of the added packages, which upstream may drop with the packages."""
    nevras = {str(item) for item in curation.added}
    for channel in sorted({item.channel for item in curation.added}):
        base, donor = curation.catalogue.base[channel], curation.catalogue.donor[channel]
        changed = list(changed_records(base, donor, "updateinfo"))
        revised = {record_key("updateinfo", record) for new, record in changed if not new}
        for record in (record for in_donor, record in changed if in_donor):
            advisory = parse_advisory(record)
            if advisory and advisory.id not in revised and nevras.intersection(advisory.packages):
                curation.advisories[channel].append(bare_record("updateinfo", record))


def hold_problems(curation: Curation, holds: Collection[str]) -> list[str]:
    """Name what the holds would break in a promotion, and each held package that it obsoletes."""
    catalogue = curation.catalogue
    unheld, present = (
        Listing(curation.dependencies, side) for side in (catalogue.in_base, catalogue.in_donor)
    )
    troubles = Transition(unheld, curation.listing()).uninstallable()
    broken = [trouble.problem for trouble in troubles if not trouble.occurs_in(present)]
    new = (rpm for rpm in catalogue.rpms if not rpm.in_donor and curation.has(rpm))
    return sorted(
        {*broken, *(text for rpm in new for text in obsoletes_held(curation, rpm, holds))}
    )


def obsoletes_held(curation: Curation, rpm: Rpm, holds: Collection[str]) -> Iterator[str]:
    """Name each held package that an upgrade to this one would remove."""
    machines = [usable for usable in curation.catalogue.usable.values() if rpm in usable]
    for old in sorted(curation.dependencies.obsoleted[rpm]):
        is_ours = old.channel in curation.catalogue.base and curation.has(old)
        if is_ours and is_held(old.name, holds) and any(old in m for m in machines):
            yield f"{rpm} obsoletes the held {old}"

"""Holds: packages that stay as a tag has them while the rest of it is promoted."""

import fnmatch
import re
from collections.abc import Collection, Mapping

import solv

from gitmeta_format.errors import UsageError
from gitmeta_mirror.fleet.catalogue import Catalogue
from gitmeta_mirror.fleet.curation import Curation
from gitmeta_mirror.fleet.pieces import bare_record, record_key
from gitmeta_mirror.rpm.advisories import parse_advisory
from gitmeta_mirror.rpm.changes import Change, diff_packages
from gitmeta_mirror.rpm.records import changed_records
from gitmeta_mirror.store.release import Release, Snapshot

_GLOB = re.compile(r"[^\s/,]{1,200}")


def check_glob(glob: str) -> str:
    if not (_GLOB.fullmatch(glob) and glob.isprintable()):
        raise UsageError(f"{glob!r} is not a glob of package names, such as 'kernel*'")
    return glob


def is_held(name: str, holds: Collection[str]) -> bool:
    return any(fnmatch.fnmatchcase(name, glob) for glob in holds)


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


def holding(
    release: Release,
    base: Mapping[str, Snapshot],
    donor: Mapping[str, Snapshot],
    holds: Collection[str],
) -> Curation:
    """Give the base, a tag's new place, the held packages of the donor, its present one."""
    catalogue = Catalogue(release, base, donor)
    curation = Curation(catalogue, accepted=set(catalogue.rpms))
    for rpm in catalogue.rpms:
        if rpm.in_base != rpm.in_donor and is_held(rpm.name, holds):
            if rpm.in_base:
                curation.removed[rpm] = "held back"
            else:
                curation.added[rpm] = "held"
    _hold_modules(curation, holds)
    _keep_advisories(curation)
    return curation


def _hold_modules(curation: Curation, holds: Collection[str]) -> None:
    """A module's build is installed as a whole, so one held package holds all of it."""
    catalogue = curation.catalogue
    ours, theirs = set(catalogue.base_modules), set(catalogue.donor_modules)
    for module in (*catalogue.donor_modules, *catalogue.base_modules):
        rpms = catalogue.artifacts(module) if (module in ours) != (module in theirs) else []
        if any(is_held(rpm.name, holds) for rpm in rpms):
            if module in theirs:
                curation.added_modules[module] = "held"
            else:
                curation.removed_modules[module] = "held back"
    for module in curation.added_modules:
        for rpm in catalogue.artifacts(module):
            if not rpm.in_base:
                curation.added.setdefault(rpm, f"held with {module}")
    for module in curation.removed_modules:
        for rpm in catalogue.artifacts(module):
            if rpm.in_base and not any(map(curation.has_module, rpm.modules)):
                curation.removed.setdefault(rpm, f"held back with {module}")


def _keep_advisories(curation: Curation) -> None:
    """Keep the advisories of held packages, which upstream may drop with the packages."""
    nevras = {str(rpm) for rpm in curation.added}
    for channel in {rpm.channel for rpm in curation.added}:
        base, donor = curation.catalogue.base[channel], curation.catalogue.donor[channel]
        changed = list(changed_records(base, donor, "updateinfo"))
        revised = {record_key("updateinfo", record) for new, record in changed if not new}
        for record in (record for in_donor, record in changed if in_donor):
            advisory = parse_advisory(record)
            if advisory and advisory.id not in revised and nevras.intersection(advisory.packages):
                curation.advisories[channel].append(bare_record("updateinfo", record))


def obsoleted(curation: Curation, holds: Collection[str]) -> list[str]:
    """Why an upgrade would remove held packages all the same."""
    usable = curation.usable()
    new = [rpm for rpm in usable if not rpm.in_donor]
    pairs = curation.dependencies.targets(solv.SOLVABLE_OBSOLETES, new, usable)
    return sorted({f"{a} obsoletes the held {b}" for a, b in pairs if is_held(b.name, holds)})

"""What a plan changes for machines: packages, advisories, and the security fixes that they lose."""

from collections import Counter
from collections.abc import Iterator, Mapping

from gitmeta_mirror.fleet import release_history, shapes
from gitmeta_mirror.fleet.plan import Plan
from gitmeta_mirror.fleet.versions import Versions
from gitmeta_mirror.history import diffs
from gitmeta_mirror.history.indexer import current_index
from gitmeta_mirror.repos.kept_packages import name_some
from gitmeta_mirror.rpm.advisories import Advisory
from gitmeta_mirror.rpm.changes import parse_nevra
from gitmeta_mirror.store.moves import is_held
from gitmeta_mirror.store.release import Snapshot


def describe(plan: Plan, rows: shapes.PlanRows | None = None) -> shapes.MoveResult:
    """The plan as commands, the REST API and the pages show it."""
    rows = rows or plan_rows(plan)
    counts = Counter(row.fate for row in rows.packages)
    counts["added"] += sum(s.packages for name, s in plan.after.items() if name not in plan.before)
    counts["removed"] += sum(
        s.packages for name, s in plan.before.items() if name not in plan.after
    )
    changed = [row for row in rows.advisories if row.fate != "picked"]
    lost = _lost_fixes(plan, rows)
    return shapes.MoveResult.model_validate(
        {
            **{key: getattr(plan, key) for key in ("changed", "before", "after", "holds", "picks")},
            "packages": dict(+counts),
            "advisories": len({row.id for row in changed}),
            "security_advisories": len(
                {row.id for row in changed if row.fate == "added" and row.advisory.is_security}
            ),
            "held_advisories": len({row.id for row in changed if row.fate == "held"}),
            "lost_fixes": lost,
            "lines": plan.lines,
            "missing": [],
            "warnings": [*plan.warnings, *map(_warning, lost)],
        }
    )


def plan_rows(plan: Plan) -> shapes.PlanRows:
    """Each package and advisory that changes, and each that a hold, pick or block keeps as it is.

    A channel that the tag gains or loses as a whole has no rows.
    """
    moving, staying = _span(plan, plan.before, plan.after), _span(plan, plan.after, plan.uncurated)

    def why_staying(name: str) -> str:
        if name in plan.held or is_held(name, plan.holds):
            return "held"
        return "blocked" if name in plan.kept_out else "picked"

    def advisory_fate(row: shapes.ChannelAdvisoryDifference) -> str:
        names = (parse_nevra(nevra).name for nevra in row.advisory.packages)
        return "held" if row.kind == "added" and plan.held.intersection(names) else row.kind

    packages = [(row, str(row.kind)) for row in release_history.package_changes(moving).items]
    packages += [
        (row, why_staying(row.package.name))
        for row in release_history.package_changes(staying).items
    ]
    packages.sort(key=lambda item: (item[0].channel, item[0].package.name))
    advisories = [(a, advisory_fate(a)) for a in release_history.advisory_changes(moving).items]
    advisories += [(a, "picked") for a in release_history.advisory_changes(staying).items]
    return shapes.PlanRows(
        packages=[shapes.PlannedPackage(**dict(row), fate=fate) for row, fate in packages],
        advisories=[shapes.PlannedAdvisory(**dict(row), fate=fate) for row, fate in advisories],
    )


def _span(
    plan: Plan, old: Mapping[str, Snapshot], new: Mapping[str, Snapshot]
) -> release_history.ReleaseSpan:
    both = sorted(old.keys() & new.keys() & plan.before.keys())
    return release_history.ReleaseSpan(plan.release, {n: diffs.Span(old[n], new[n]) for n in both})


def _lost_fixes(plan: Plan, rows: shapes.PlanRows) -> list[shapes.LostFix]:
    """The security advisories whose fixed version the tag reaches now, and would not afterwards."""
    leaving = [
        (row.channel, row.old)
        for row in rows.packages
        if row.old and row.fate in ("removed", "downgraded")
    ]
    channels, nevras = {name for name, _ in leaving}, [package.nevra for _, package in leaving]
    after = Versions(plan.release, {name: plan.after[name] for name in channels}, nevras)
    falling = [(name, old) for name, old in leaving if not after.reaches(name, old.nevra)]
    if not falling:
        return []
    names = {package.name for _, package in falling}
    before = Versions(plan.release, {name: plan.before[name] for name in channels}, nevras)
    found: dict[str, tuple[Advisory, set[str]]] = {}
    for advisory in _security_advisories(plan):
        for nevra in (n for n in advisory.packages if parse_nevra(n).name in names):
            if any(
                before.reaches(name, nevra, any_epoch=True)
                and not after.reaches(name, nevra, any_epoch=True)
                for name in channels
            ):
                found.setdefault(advisory.id, (advisory, set()))[1].add(nevra)
    return [
        shapes.LostFix(id=a.id, severity=a.severity, cves=a.cves, packages=sorted(packages))
        for a, packages in sorted(found.values(), key=lambda item: (item[0].urgency, item[0].id))
    ]


def _security_advisories(plan: Plan) -> Iterator[Advisory]:
    """List every security advisory that upstream ever had, also those that it has dropped."""
    for name in (name for name in plan.moved if name in plan.before):
        with current_index(plan.release.channel(name)) as index:
            yield from index.security_advisories()


def _warning(fix: shapes.LostFix) -> str:
    facts = ": ".join(filter(None, [fix.severity, ", ".join(fix.cves)]))
    name = f"{fix.id} [{facts}]" if facts else fix.id
    return f"this takes away the security fix {name}: {name_some(fix.packages)}"

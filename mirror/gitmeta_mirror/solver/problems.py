"""Putting into one line why libsolv found no solution."""

from collections.abc import Iterator, Set
from typing import Any

import solv

from gitmeta_mirror.solver.catalogue import Rpm
from gitmeta_mirror.solver.dependencies import SAME_VERSION, Dependencies

_NEEDS = solv.Solver.SOLVER_RULE_PKG_REQUIRES, solv.Solver.SOLVER_RULE_PKG_NOTHING_PROVIDES_DEP


def explain(dependencies: Dependencies, visible: Set[Rpm], problem: Any) -> str:
    """Say in one line why a solve failed.

    libsolv's own text would blame the packages that are hidden from this machine.
    """
    by_id, catalogue = dependencies.by_id, dependencies.catalogue
    needs, clashes = [], []
    for rule in (rule.info() for rule in problem.findallproblemrules()):
        rpm, other = (each and by_id.get(each.id) for each in (rule.solvable, rule.othersolvable))
        if not rpm or rpm not in visible:
            continue
        if rule.type in _NEEDS:
            wanted = dependencies.terms(rule.dep_id).wanted
            providers = {rpm for term in wanted for rpm in dependencies.providers(term)} & visible
            needs.append((rpm, dependencies.text(rule.dep_id), providers))
        elif other in visible or (rule.dep_id and not other):
            clashes.append((rpm, other or rpm, rule))

    def causes() -> Iterator[tuple[str, list[Rpm]]]:
        """Yield each way to word the problem, the plainest first, with the packages it names."""
        for rpm, need, providers in needs:
            if not providers:
                yield f"nothing provides {need} needed by {rpm}", [rpm]
        for one, other, rule in clashes:
            old, new = (other, one) if one.is_newer(other) else (one, other)
            is_twin = rule.dep_id and dependencies.text(rule.dep_id).startswith(SAME_VERSION)
            if not (is_twin or rule.type == solv.Solver.SOLVER_RULE_PKG_SAME_NAME):
                text = rule.problemstr().removeprefix("package ")
                yield text.removesuffix(" provided by <NULL>"), [one, other]
                continue
            for rpm, need, providers in needs:
                if old in providers and new not in providers and new.fits(old.arch):
                    yield f"{rpm} needs {need}, but {new} replaces {old}", [rpm, old, new]
            yield f"{old} cannot be installed beside {new}", [old, new]
        for rpm, need, _ in needs:
            yield f"nothing provides {need} needed by {rpm}", [rpm]

    text, named = next(causes(), ("libsolv finds no solution", []))
    if private := sorted({r.channel.partition("/")[0] for r in named if catalogue.is_private(r)}):
        ours = [str(rpm) for rpm in named if not catalogue.is_private(rpm)] or ["a package"]
        return f"{ours[0]} does not go with the packages of {', '.join(private)}"
    return text

"""Choosing what must come with a fix.

A machine that could be installed from the tag, and could take the fix from upstream, must be able
to take it from the tag. So libsolv is asked for a machine that cannot, then for what the donor has
to mend that machine, and so on until none is left. Last, whatever can be spared is taken out.
"""

from collections import deque
from collections.abc import Collection, Iterable, Iterator, Set
from typing import NamedTuple

from gitmeta_format.errors import UsageError
from gitmeta_mirror.fleet.bringing import is_listed, lacking_heirs, with_items
from gitmeta_mirror.fleet.curation import Curation
from gitmeta_mirror.fleet.fixes import Fixes
from gitmeta_mirror.fleet.holds import obsoletes_held
from gitmeta_mirror.repos.kept_packages import name_some
from gitmeta_mirror.solver.catalogue import Item, Rpm
from gitmeta_mirror.solver.machines import Machines
from gitmeta_mirror.solver.mending import Candidates
from gitmeta_mirror.solver.troubles import Trouble
from gitmeta_mirror.solver.views import Listing
from gitmeta_mirror.store.moves import is_held

_MOST_ATTEMPTS = 30

_Chosen = dict[Item, tuple[str, Trouble]]  # what comes beside the fixes: why, and for which machine


class Picked(NamedTuple):
    curation: Curation
    problems: list[str]  # why the pick should be refused
    doubts: list[str]  # which machines cannot take it, from upstream either


class _Attempt(NamedTuple):
    chosen: _Chosen
    left: list[Trouble]  # what that does not mend


def bring(fixes: Fixes, tag: str, holds: Collection[str], is_carried: bool = False) -> Picked:
    """Return the curation with the fixes added, and as little else as they need.

    If the fixes are carried into a tag's new place, its machines were installed from the donor.
    """
    search = _Search(fixes, tag, holds, is_carried)
    picked = search.picked(with_heirs=True)
    if search.has_met_a_split and (picked.problems or not search.do_heirs_arrive(picked.curation)):
        return search.picked(with_heirs=False)
    return picked


class _Search:
    def __init__(self, fixes: Fixes, tag: str, holds: Collection[str], is_carried: bool) -> None:
        self._tag, self._holds, self._block = tag, holds, fixes.block
        self._heirs: dict[Rpm, Rpm] = {}  # all that were tried, each with what it is split from
        self._retracted = set() if is_carried else fixes.retracted  # the tag has those already
        self._start, self._lacking = fixes.curation, fixes.lacking()
        start, before = self._start, self._start.listing()
        donor = Listing(start.dependencies, start.catalogue.in_donor)
        modules = {module.name for module in start.catalogue.base_modules}
        self._offered = {
            item
            for item in donor.items - before.items
            if not (isinstance(item, Rpm) and is_listed(start, item))
            if isinstance(item, Rpm) or item.is_build or item.name not in modules  # its defaults
        }
        self._off_limits: dict[Item, str] = {}
        for rpm in sorted(item for item in self._offered if isinstance(item, Rpm)):
            reasons = [f"{rpm}, which {tag} holds"] if is_held(rpm.name, holds) else []
            reasons += [f"{rpm}, which upstream has retracted"] if rpm in self._retracted else []
            reasons += [f"{rpm}, which is {block}"] if (block := fixes.block(rpm)) else []
            reasons += (f"{rpm}, but {text}" for text in obsoletes_held(start, rpm, holds))
            if reasons:
                self._off_limits |= dict.fromkeys([rpm, *rpm.modules], reasons[0])
        # A machine that turns to upstream keeps what upstream has dropped without a successor.
        gone = before.items - donor.items - start.dependencies.side_by_side
        dropped = (item for item in gone if isinstance(item, Rpm))
        replaced = {
            old for old in dropped for new in start.catalogue.named(old.name)
            if new in self._offered and new.replaces(old)
        }  # fmt: skip
        upstream = Listing(start.dependencies, (before.items - replaced) | self._offered)
        origins = [before, donor] if is_carried else [before]
        self._machines = Machines(origins, upstream, fixes.rpms, fixes.by_name)

    def picked(self, with_heirs: bool) -> Picked:
        """Run the search. Without heirs, one part of a split package may come by itself."""
        self._with_heirs = with_heirs
        chosen, left = self._trimmed(self._best_attempt())
        curation, machines, holds = self._curation(chosen), self._machines, self._holds
        rpms = sorted(i for i in curation.added.keys() - self._start.added if isinstance(i, Rpm))
        if held := name_some([str(rpm) for rpm in rpms if is_held(rpm.name, holds)]):
            raise UsageError(f"the pick brings {held}, which {self._tag} holds; lift the hold")
        if withdrawn := name_some([str(rpm) for rpm in rpms if rpm in self._retracted]):
            raise UsageError(f"the pick brings {withdrawn}, which upstream has retracted")
        for rpm in filter(self._block, rpms):
            raise UsageError(f"the pick brings {rpm}, which is {self._block(rpm)}")
        problems = [text for rpm in rpms for text in obsoletes_held(curation, rpm, holds)]
        problems += self._refusals(filter(machines.is_owed, left), chosen)
        doubts = {
            f"some machines cannot upgrade, nor could they from upstream: {trouble.problem}"
            for trouble in left
            if not machines.is_owed(trouble) and machines.is_worse_off(trouble)
        }
        lost = lacking_heirs(curation).items()
        doubts |= {f"machines lose the files of {rpm}, split from {old}" for rpm, old in lost}
        return Picked(curation, problems, sorted(doubts))

    @property
    def has_met_a_split(self) -> bool:
        return bool(self._heirs)

    def do_heirs_arrive(self, curation: Curation) -> bool:
        """Whether a machine can upgrade to the parts of a split package that the pick has added."""
        split = {old for rpm, old in self._heirs.items() if rpm in curation.added}
        return all(self._machines.can_upgrade(old, curation.listing()) for old in split)

    def _curation(self, chosen: _Chosen) -> Curation:
        items = {item: why for item, (why, _) in chosen.items()} | self._lacking
        curation = with_items(self._start, items)
        heirs = {
            rpm: old
            for rpm, old in (lacking_heirs(curation).items() if self._with_heirs else ())
            if rpm in self._offered and rpm not in self._off_limits
        }
        self._heirs |= heirs
        reasons = {rpm: f"split from {old}" for rpm, old in heirs.items()}
        return with_items(self._start, reasons | items) if heirs else curation

    def _best_attempt(self) -> _Attempt:
        """Mend the machines. If mending one strands another, try again without some choice."""
        queue, only_fixes = deque([frozenset[Item]()]), self._listing({})
        at_first = self._offer(only_fixes, set())
        seen, attempts = set(queue), list[tuple[int, _Attempt]]()
        while queue and len(attempts) < _MOST_ATTEMPTS:
            barred = queue.popleft()
            attempt = self._attempt(barred)
            owed = list(filter(self._machines.is_owed, attempt.left))
            attempts.append((len(owed), attempt))
            if not owed or any(at_first.mend(trouble) is None for trouble in owed):
                break  # all is well, or no other choice can make it so
            for item, (_, trouble) in reversed(attempt.chosen.items()):
                more = barred | {item}
                is_the_only_way = self._offer(only_fixes, more).mend(trouble) is None
                if more not in seen and not (is_the_only_way and self._machines.is_owed(trouble)):
                    seen.add(more)
                    queue.append(more)
        return min(attempts, key=lambda counted: counted[0])[1]

    def _trimmed(self, attempt: _Attempt) -> _Attempt:
        """Take out what later choices have made unnecessary."""

        def spare(chosen: _Chosen) -> Iterator[_Chosen]:
            """Yield the choice without one item, for each item that its machine can do without."""
            listing = self._listing(chosen)
            for item, (_, trouble) in reversed(chosen.items()):
                fewer = {other: why for other, why in chosen.items() if other != item}
                if trouble.occurs_in(listing) or not trouble.occurs_in(self._listing(fewer)):
                    yield fewer

        for fewer in spare(attempt.chosen):
            steps = [fewer]  # what came only because of that item has to go with it
            while (step := next(spare(steps[-1]), None)) is not None:
                steps.append(step)
            for chosen in reversed(steps):
                listing = self._listing(chosen)
                left = [*self._machines.uninstallable(listing), *self._machines.stranded(listing)]
                if all(any(map(trouble.is_case_of, attempt.left)) for trouble in left):
                    return self._trimmed(_Attempt(chosen, left))
        return attempt

    def _refusals(self, troubles: Iterable[Trouble], chosen: _Chosen) -> Iterator[str]:
        everything = Candidates(self._listing(chosen), self._offered)
        for trouble in {trouble.problem: trouble for trouble in troubles}.values():
            yield self._refusal(trouble, everything)

    def _refusal(self, trouble: Trouble, everything: Candidates) -> str:
        """Word a refusal: the problem, and what would mend it if that were allowed."""
        mended = everything.mend(trouble) or ()
        needed = [self._off_limits[item] for item in mended if item in self._off_limits]
        if needed:
            return f"{trouble.problem} (that takes {needed[0]})"
        deeper = self._machines.upstream_problem(trouble)
        is_news = deeper not in ("", trouble.problem)
        return f"{trouble.problem} (with all of upstream, {deeper})" if is_news else trouble.problem

    def _attempt(self, barred: Set[Item]) -> _Attempt:
        """Mend every machine that can be mended without the barred items."""
        chosen: _Chosen = {}
        offer = self._offer(self._listing(chosen), barred)
        while True:
            count, left = len(chosen), []
            for find in (
                self._machines.uninstallable,
                self._machines.stranded,
            ):  # the quicker first
                for trouble in list(find(offer.listing)) if len(chosen) == count else ():
                    if mended := offer.mend(trouble):
                        chosen |= {item: (why, trouble) for item, why in mended.items()}
                        offer = self._offer(self._listing(chosen), barred)
                    left.append(trouble)
            stranded = [trouble for trouble in left if trouble.is_upgrade]
            if len(chosen) == count and not self._machines.look_behind(stranded, offer.listing):
                return _Attempt(chosen, left)

    def _listing(self, chosen: _Chosen) -> Listing:
        return self._curation(chosen).listing()

    def _offer(self, listing: Listing, barred: Set[Item]) -> Candidates:
        return Candidates(listing, self._offered.difference(self._off_limits, barred))

"""Asking libsolv what a package needs, and whether a set of packages can meet that."""

import itertools
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field

import solv

from gitmeta_mirror.fleet.catalogue import SOURCE_ARCHES, Catalogue, Rpm
from gitmeta_mirror.fleet.pieces import as_xml, read_pieces, record_key
from gitmeta_mirror.rpm.records import changed_records

_IN_PRIMARY = re.compile(r"^/etc/|bin/|^/usr/lib/sendmail$")  # the files that primary lists

Streams = frozenset[tuple[str, str]]  # the enabled stream of each module


@dataclass
class Solution:
    """What installing one package into an empty root takes, or why that fails."""

    rpms: list[Rpm] = field(default_factory=list)
    problem: str = ""


class Dependencies:
    """Questions about a catalogue's packages, answered for each architecture on its own.

    A release may rely on repositories that it does not hold, as EPEL relies on RHEL. So if one of
    the `accepted` packages needs something that no package here provides, it counts as met.
    """

    def __init__(self, catalogue: Catalogue, accepted: Collection[Rpm]) -> None:
        self._catalogue = catalogue
        self._pool = catalogue.pool
        self._by_id = {rpm.solvable.id: rpm for rpm in catalogue.rpms}
        modules = (*catalogue.donor_modules, *catalogue.base_modules)
        self._defaults = {module.name: module.stream for module in modules if module.is_defaults}
        self._needed_by: dict[int, list[Rpm]] = defaultdict(list)
        for rpm in catalogue.rpms:
            for need in _needs(rpm) if rpm.arch not in SOURCE_ARCHES else ():
                self._needed_by[need].append(rpm)
        self._pool.addfileprovides()
        self._provide_files()
        for arch in catalogue.machines:
            self._excuse_outside_needs(arch, accepted)

    def solve(
        self, rpms: Iterable[Rpm], among: Collection[Rpm], favoured: Iterable[Rpm] = ()
    ) -> dict[Rpm, Solution]:
        """Install each package on its own, with only the packages `among` to choose from."""
        solutions = {rpm: Solution() for rpm in rpms}
        by_streams = defaultdict(list)
        for rpm in solutions:
            by_streams[self._streams(rpm)].append(rpm)
        job = solv.Job.SOLVER_SOLVABLE
        favours = [self._pool.Job(job | solv.Job.SOLVER_FAVOR, r.solvable.id) for r in favoured]
        for arch in self._catalogue.machines:
            for streams, wanted in by_streams.items():
                self._show(arch, among, streams)
                for rpm in (rpm for rpm in wanted if rpm.solvable.installable()):
                    solver = self._pool.Solver()
                    solver.set_flag(solv.Solver.SOLVER_FLAG_IGNORE_RECOMMENDED, 1)
                    solver.set_flag(solv.Solver.SOLVER_FLAG_NO_INFARCHCHECK, 1)  # i686 may be alone
                    install = self._pool.Job(job | solv.Job.SOLVER_INSTALL, rpm.solvable.id)
                    if problems := solver.solve([install, *favours]):
                        solutions[rpm].problem = problems[0].findproblemrule().info().problemstr()
                    else:
                        installed = solver.transaction().newsolvables()
                        solutions[rpm].rpms += (self._by_id[s.id] for s in installed)
        return solutions

    def at_risk(self, before: Collection[Rpm], after: Collection[Rpm]) -> set[Rpm]:
        """The packages with a need that `before` meets and `after` may not."""
        found = set()
        rich = {need for need in self._needed_by if self._text(need).startswith("(")}
        for arch in self._catalogue.machines:
            shown = self._show(arch, after)
            now = {n: self._providers(n) for n in self._needed_by if n in rich or self._unmet(n)}
            self._show(arch, before)
            lost = (need for need, providers in now.items() if self._providers(need) - providers)
            found |= {rpm for need in lost for rpm in self._needed_by[need]} & shown
        return found

    def targets(
        self, kind: int, rpms: Collection[Rpm], among: Collection[Rpm]
    ) -> Iterator[tuple[Rpm, Rpm]]:
        """Each of the packages, with each other one that its Conflicts or Obsoletes match."""
        for arch in self._catalogue.machines:
            shown = self._show(arch, among)
            for rpm in filter(shown.__contains__, rpms):
                for dependency in rpm.solvable.lookup_idarray(kind):
                    name = _name(self._text(dependency))
                    others = (o for o in self._providers(dependency) if o.name == name != rpm.name)
                    yield from ((rpm, other) for other in others)

    def _show(self, arch: str, rpms: Iterable[Rpm], streams: Streams | None = None) -> set[Rpm]:
        """Let libsolv see only those of the packages that such a machine sees."""
        channels = self._catalogue.machines[arch]
        shown = {rpm for rpm in rpms if rpm.channel in channels}
        if streams is not None:
            shown -= {
                rpm
                for rpm in shown
                if rpm.modules and streams.isdisjoint((m.name, m.stream) for m in rpm.modules)
            }
        self._pool.setarch(arch)
        self._pool.set_considered_list([rpm.solvable.id for rpm in shown])
        self._pool.createwhatprovides()
        return shown

    def _streams(self, rpm: Rpm) -> Streams:
        """The streams that are enabled where the package is installed."""
        enabled = dict(self._defaults)
        for module in rpm.modules[:1]:
            for name, streams in module.requires.items():
                if allowed := [stream for stream in streams if not stream.startswith("-")]:
                    enabled[name] = enabled[name] if enabled.get(name) in allowed else allowed[0]
            enabled[module.name] = module.stream
        return frozenset(enabled.items())

    def _text(self, dependency: int) -> str:
        return str(self._pool.dep2str(dependency))

    def _unmet(self, dependency: int) -> bool:
        return not self._pool.whatprovides(dependency)

    def _providers(self, dependency: int) -> set[Rpm]:
        found = (self._by_id.get(solvable.id) for solvable in self._pool.whatprovides(dependency))
        return set(filter(None, found))

    def _provide_files(self) -> None:
        """Look in filelists for the few needed files that primary does not list."""
        texts = (self._text(need) for need in self._needed_by)
        words = (word.strip("()") for text in texts if "/" in text for word in text.split())
        paths = {word for word in words if word.startswith("/") and not _IN_PRIMARY.search(word)}
        if not paths:
            return
        by_text = {as_xml(path) + b"</file": path for path in paths}
        wanted = set(by_text)
        by_pkgid = {(rpm.channel, rpm.pkgid): rpm for rpm in self._catalogue.rpms}
        for channel, tree in self._catalogue.base.items():
            donor = self._catalogue.donor.get(channel)
            changed = changed_records(tree, donor, "filelists") if donor else ()
            ours = (piece.data for piece in read_pieces(tree, "filelists"))
            for data in itertools.chain(ours, (record for new, record in changed if new)):
                for pkgid, text in _listing(data, wanted):
                    if rpm := by_pkgid.get((channel, pkgid)):
                        rpm.solvable.add_provides(self._pool.Dep(by_text[text]))

    def _excuse_outside_needs(self, arch: str, accepted: Collection[Rpm]) -> None:
        shown = self._show(arch, self._catalogue.rpms)
        unmet = {need: shown.intersection(self._needed_by[need]) for need in self._needed_by
                 if self._unmet(need)}  # fmt: skip
        excused = {need for need, rpms in unmet.items() if any(rpm in accepted for rpm in rpms)}
        names = {_name(self._text(need)) for need in excused}
        outside = {name for name in names if self._unmet(self._pool.str2id(name))}
        excused.update(need for need in unmet if _name(self._text(need)) in outside)
        for rpm in {rpm for need in excused for rpm in unmet[need]}:
            kept = [need for need in _needs(rpm) if need not in excused]
            rpm.solvable.unset(solv.SOLVABLE_REQUIRES)
            for need in kept:
                rpm.solvable.add_requires(need)


def _listing(filelists: bytes, texts: set[bytes]) -> Iterator[tuple[str, bytes]]:
    """Each text that occurs between two `>`, with the pkgid of each record that has it."""
    for text in texts.intersection(filelists.split(b">")):  # far quicker than one pattern
        at = 0
        while (at := filelists.find(b">%s>" % text, at + 1)) > 0:
            yield record_key("filelists", filelists[filelists.rfind(b"<package", 0, at) : at]), text


def _needs(rpm: Rpm) -> list[int]:
    needs = rpm.solvable.lookup_idarray(solv.SOLVABLE_REQUIRES, 0)
    return [need for need in needs if need != solv.SOLVABLE_PREREQMARKER]


def _name(dependency: str) -> str:
    """The first name in a dependency, plain or rich."""
    return dependency.lstrip("(").partition(" ")[0]

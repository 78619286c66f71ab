"""Judging a pick by trying every machine, with libsolv set up as libdnf sets it up.

It shares no code with the server. Its machines are real sets of installed packages, and are
upgraded by libsolv's own rules for `--best`, obsoletes and multilib.
"""

import functools
import itertools
import os
from typing import NamedTuple

import solv

from tests.picks.cases import Build, builds_of, rpms_of
from tests.support import repos

Job, Solver = solv.Job, solv.Solver


class Machine(NamedTuple):
    streams: tuple  # pairs of a module and its enabled stream, or "" if it is disabled
    installed: frozenset


def version(rpm):
    return int(rpm.epoch), int(rpm.version)


def fits(a, b):
    return a.name == b.name and (a.arch == b.arch or "noarch" in (a.arch, b.arch))


class Judge:
    def __init__(self, case):
        self.case, self.tag, self.upstream = case, frozenset(case.tag), frozenset(case.upstream)
        self._pool = pool = solv.Pool()
        pool.setdisttype(solv.Pool.DISTTYPE_RPM)
        pool.setarch("x86_64")
        pool.set_flag(solv.Pool.POOL_FLAG_IMPLICITOBSOLETEUSESCOLORS, 1)
        self._all = rpms_of(dict.fromkeys([*case.tag, *case.upstream]))
        self._ids = dict(zip(self._all, self._load(pool.add_repo("all"), self._all), strict=True))
        self._suspects = list(self._all)
        self._system = pool.add_repo("@System")
        self._system.priority = 0
        self.visible = functools.cache(self._visible)
        self._upgraded = functools.cache(self._upgraded)
        self.machines = list(self._machines())

    # What a pick may look like.

    def fixes(self):
        """For each package that the advisory names: that one, or upstream's next."""
        found = set()
        for rpm in self.case.named:
            same = (o for o in rpms_of(self.upstream) if fits(o, rpm) and self._in_line(o, rpm))
            later = [other for other in same if version(other) >= version(rpm)]
            found |= {o for o in later if version(o) == min(map(version, later))}
        return found

    def listing(self, brought):
        """The tag with these. A build comes whole, and what upstream has replaced leaves."""
        new = {*brought, *(rpm for build in builds_of(brought) for rpm in build.rpms)}
        modular = {rpm for build in builds_of(self.tag) for rpm in build.rpms}
        gone = {
            old
            for old in rpms_of(self.tag - self.upstream - modular)
            if old.name != "kernel"
            and any(fits(old, rpm) and version(rpm) > version(old) for rpm in rpms_of(new))
        }
        return self.tag - gone | new

    def units(self, items):
        """Builds, and the packages that are in none."""
        modular = {rpm for build in builds_of(self.upstream) for rpm in build.rpms}
        return [item for item in self.case.upstream if item in items and item not in modular]

    def required(self):
        """The units that hold the fixes."""
        fixes = self.fixes()
        builds = [b for b in builds_of(self.case.upstream) if fixes.intersection(b.rpms)]
        return set(self.units(fixes - self.tag)) | set(builds) - self.tag

    def valid_pick(self):
        """Any choice of upstream's packages that has no fault."""
        required = self.required()
        others = self.units(self.upstream - self.tag - required)
        others = [item for item in others if not self._off_limits(self.listing([item]))]
        for count in range(len(others) + 1):
            for more in itertools.combinations(others, count):
                if not self.fault(self.listing([*required, *more])):
                    return [*required, *more]
        return None

    # What makes it right.

    def fault(self, listing):
        """Why the tag must not be like this, if anything."""
        if barred := self._off_limits(listing):
            return f"{barred} is held or retracted, or obsoletes what is held"
        streams = {(build.name, build.stream) for build in builds_of(listing)}
        for build in builds_of(listing - self.tag):
            if not streams.issuperset(build.requires):
                return f"{build} lacks a stream"
        if broken := self.uninstallable(listing):
            return f"{broken} cannot be installed"
        for number, machine in enumerate(self.machines):
            if self.strands(listing, machine):
                self.machines.insert(0, self.machines.pop(number))  # it may tell again
                return f"{machine} cannot take the fix"
        return None

    def strands(self, listing, machine):
        """Whether `dnf --best upgrade` gets the fix from upstream, and not from the tag.

        A pick is not to mend a whole upgrade that failed before: that machine need only be able to
        install the fix.
        """
        is_whole = self._upgraded(self.tag, machine, True) is not None
        if is_whole or self._affected(machine.installed, machine):
            return not self.takes(listing, machine, is_whole) and self.takes(self.upstream, machine)
        return False

    def owed(self):
        """The machines that need the fix, could upgrade before, and get it from upstream."""
        return [
            machine
            for machine in self.machines
            if self._affected(machine.installed, machine)
            and self._upgraded(self.tag, machine, True) is not None
            and self.takes(self.upstream, machine)
        ]

    def takes(self, listing, machine, is_whole=True):
        after = self._upgraded(listing, machine, is_whole)
        return after is not None and self.is_fixed(machine, after)

    def is_fixed(self, machine, after):
        had = {rpm.name for rpm in machine.installed}
        return not any(rpm.name in had for rpm in self._affected(after, machine))

    def is_missed(self, listing, fewer):
        """Whether some machine or package is worse off with `fewer`.

        libsolv lets a machine add x86_64 in another version than its i686, which rpm may refuse.
        """

        def is_worse(machine, is_whole):
            now, then = (self._upgraded(each, machine, is_whole) for each in (listing, fewer))
            if now is None or then is None:
                return now is not None
            loses_fix = self.is_fixed(machine, now) and not self.is_fixed(machine, then)
            heirs = (rpm for rpm in now if any(self._obsoleting(rpm, machine.installed)))
            had_heir = any(any(self._obsoleting(rpm, machine.installed)) for rpm in then)
            loses_files = had_heir and {rpm.name for rpm in heirs} - {rpm.name for rpm in then}
            return loses_fix or loses_files or _out_of_step(then) - _out_of_step(now)

        ways = itertools.product(self.machines, (True, False))
        return bool(self.fault(fewer)) or any(is_worse(*way) for way in ways)

    def uninstallable(self, listing):
        """A newest package that is new or could be installed, and cannot be."""
        for rpm in (rpm for rpm in self._suspects if rpm in listing):
            for streams in self._homes(rpm, listing):
                visible = self.visible(listing, streams)
                if rpm not in visible or self._is_superseded(rpm, visible):
                    continue
                before = self.visible(self.tag, streams)
                was_fine = rpm not in before or self._can_install(rpm, before)
                if was_fine and not self._can_install(rpm, visible):
                    self._suspects.sort(key=lambda other: other is not rpm)  # it may tell again
                    return rpm
        return None

    def _off_limits(self, listing):
        for rpm in rpms_of(listing - self.tag):
            names = {rpm.name, *(text.split()[0] for text in self._obsoleting(rpm, listing))}
            if names.intersection(self.case.holds) or rpm in self.case.retracted:
                return rpm
        return None

    def _affected(self, installed, machine):
        """Those of the packages that the advisory is about, and that are not yet fixed."""
        named = [
            rpm
            for rpm in self.case.named
            if any(self._in_line(rpm, other) for other in self.visible(self.tag, machine.streams))
        ]
        return [
            old
            for old in installed
            for fix in named
            if fits(old, fix) and not (fix.arch == "noarch" and old.arch == "i686")
            and not any(fits(r, fix) and version(r) >= version(fix) for r in installed)
        ]  # fmt: skip

    def _in_line(self, a, b):
        """Whether they have one name, and if they are modular, one stream."""
        return a.name == b.name and (a.name != "lang" or a.version[0] == b.version[0])

    def _obsoleting(self, rpm, among):
        for text in rpm.relations.get("obsoletes", ()):
            name, _, bound = text.split()
            epoch, _, number = bound.rpartition(":")
            olds = (old for old in rpms_of(among) if old.name == name)
            if any(version(old) < (int(epoch or 0), int(number)) for old in olds):
                yield text

    def _is_superseded(self, rpm, visible):
        return any(
            (fits(other, rpm) and version(other) > version(rpm))
            or (
                any(self._obsoleting(other, [rpm])) and {other.arch, rpm.arch} != {"i686", "x86_64"}
            )
            for other in visible
        )

    def _homes(self, rpm, listing):
        builds = [build for build in builds_of(listing) if rpm in build.rpms]
        return {((build.name, build.stream), *build.requires) for build in builds} or [()]

    # Machines.

    def _machines(self):
        streams = sorted({(build.name, build.stream) for build in builds_of(self.tag)})
        langs = [(pair,) for pair in streams if pair[0] == "lang"]
        contexts = {(("dbi", "1"), *b.requires) for b in builds_of(self.tag) if b.name == "dbi"}
        disabled = [((name, ""),) for name in self.case.defaults]
        for enabled in [(), *langs, *sorted(contexts), *disabled]:
            visible = self.visible(self.tag, enabled)
            lines = {}
            for rpm in (rpm for rpm in self._all if rpm in visible):
                lines.setdefault((rpm.name, rpm.arch == "i686"), [None]).append(rpm)
            self._show(visible, ())
            for chosen in itertools.product(*lines.values()):
                installed = frozenset(filter(None, chosen))
                if not _out_of_step(installed) and self._is_whole(installed, visible):
                    yield Machine(enabled, installed)

    def _is_whole(self, installed, visible):
        jobs = [
            self._job(Job.SOLVER_INSTALL if rpm in installed else Job.SOLVER_LOCK, rpm)
            for rpm in visible
        ]
        return not self._solver().solve(jobs)

    def _visible(self, listing, streams):
        """As in libdnf, a second pool decides which builds are active."""
        builds = sorted(builds_of(listing), key=repr)
        if not builds:
            return frozenset(listing)
        pool = solv.Pool()
        repo = pool.add_repo("modules")
        for build in builds:
            solvable = repo.add_solvable()
            solvable.name, solvable.evr, solvable.arch = (
                _context(build),
                str(build.version),
                "noarch",
            )
            solvable.add_provides(pool.Dep(solvable.name).Rel(solv.REL_EQ, pool.Dep(solvable.evr)))
            solvable.add_provides(pool.Dep(f"module({build.name})"))
            solvable.add_provides(pool.Dep(f"module({build.name}:{build.stream})"))
            solvable.add_conflicts(pool.Dep(f"module({build.name})"))
            for name, stream in build.requires:
                solvable.add_requires(pool.Dep(f"module({name}:{stream})"))
        repo.internalize()
        pool.createwhatprovides()
        how = Job.SOLVER_INSTALL | Job.SOLVER_SOLVABLE_PROVIDES | Job.SOLVER_WEAK
        wanted = (self.case.defaults | dict(streams)).items()
        solver = pool.Solver()
        solver.solve([pool.Job(how, pool.str2id(f"module({n}:{s})")) for n, s in wanted if s])
        contexts = {solvable.name for solvable in solver.transaction().newsolvables()}
        shown = {rpm for build in builds if _context(build) in contexts for rpm in build.rpms}
        modular, names = {rpm for build in builds for rpm in build.rpms}, {r.name for r in shown}
        others = (rpm for rpm in rpms_of(listing) if rpm not in modular and rpm.name not in names)
        return frozenset([*shown, *others])

    def _can_install(self, rpm, visible):
        self._show(visible, ())
        twins = (o for o in visible if o.name == rpm.name != "kernel" and o.version != rpm.version)
        jobs = [self._job(Job.SOLVER_LOCK, other) for other in twins]
        return not self._solver().solve(
            [self._job(Job.SOLVER_INSTALL, rpm), *jobs, self._kernels()]
        )

    def _upgraded(self, listing, machine, is_whole):
        """The packages after `dnf --best upgrade`, or after installing no more than the fix."""
        visible, pool = self.visible(listing, machine.streams), self._pool
        by_id = self._show(visible, sorted(machine.installed, key=repr))
        jobs = [pool.Job(Job.SOLVER_UPDATE | Job.SOLVER_SOLVABLE_ALL | Job.SOLVER_FORCEBEST, 0)]
        if not is_whole:
            jobs = []
            for old in self._affected(machine.installed, machine):
                bound = min(version(fix) for fix in self.case.named if fits(fix, old))
                ids = [
                    self._ids[rpm]
                    for rpm in visible
                    if (fits(rpm, old) and version(rpm) >= bound)
                    or any(self._obsoleting(rpm, [old]))
                ]
                how = Job.SOLVER_INSTALL | Job.SOLVER_SOLVABLE_ONE_OF | Job.SOLVER_NOAUTOSET
                jobs.append(pool.Job(how, pool.towhatprovides(ids)))
        solver = self._solver()
        if solver.solve([*jobs, self._kernels()]):
            return None
        transaction = solver.transaction()
        return {by_id[s.id] for s in (*transaction.keptsolvables(), *transaction.newsolvables())}

    def _show(self, visible, installed):
        self._system.empty(True)
        by_id = dict(zip(self._load(self._system, installed), installed, strict=True))
        by_id |= {self._ids[rpm]: rpm for rpm in visible}
        self._pool.installed = self._system
        self._pool.set_disabled_list([])
        self._pool.set_considered_list(list(by_id))
        self._pool.createwhatprovides()
        return by_id

    def _load(self, repo, rpms):
        if not rpms:
            return []
        with open(os.memfd_create("primary"), "w+b", buffering=0) as file:
            file.write(repos.primary([rpm.primary() for rpm in rpms]))
            file.seek(0)
            stream = solv.xfopen_fd(None, file.fileno())
            assert repo.add_rpmmd(stream, None)
            stream.close()
        for rpm, solvable in zip(rpms, repo.solvables, strict=True):
            for path in rpm.files:
                solvable.add_provides(self._pool.Dep(path))
        return [solvable.id for solvable in repo.solvables]

    def _solver(self):
        solver = self._pool.Solver()
        for flag in ("ALLOW_VENDORCHANGE", "KEEP_ORPHANS", "BEST_OBEY_POLICY", "YUM_OBSOLETES"):
            solver.set_flag(getattr(Solver, f"SOLVER_FLAG_{flag}"), 1)
        return solver

    def _job(self, how, rpm):
        return self._pool.Job(how | Job.SOLVER_SOLVABLE, self._ids[rpm])

    def _kernels(self):
        how = Job.SOLVER_MULTIVERSION | Job.SOLVER_SOLVABLE_PROVIDES
        return self._pool.Job(how, self._pool.str2id("kernel"))


def _out_of_step(installed):
    """The names that are installed in two versions, other than the kernel's."""
    pairs = itertools.combinations(installed, 2)
    return {a.name for a, b in pairs if a.name == b.name != "kernel" and a.version != b.version}


def _context(build: Build):
    return f"{build.name}:{build.stream}:{build.requires}"

"""RHEL 6's security advisories, picked into a tag that has older builds of all their packages.

Each must upgrade a machine that has all the affected packages, in both architectures. Every
thirtieth is tried, or with `make test-picks` all.
"""

import os
import re
from collections import Counter

import pytest
import solv

from gitmeta_format.errors import UsageError
from tests.picks.machine import RealMachine
from tests.picks.rhel6 import KINDS, as_rpm, dependencies, security_fixes, write_older
from tests.picks.run import exported
from tests.support import repos

pytestmark = [pytest.mark.corpus, pytest.mark.slow]

Job = solv.Job
EVERY = 1 if os.environ.get("GITMETA_ALL_PICKS") else 30


def load(pool, folder):
    repo = pool.add_repo(folder.name)
    assert repo.add_rpmmd(solv.xfopen(str(repos.file_of(folder, "primary"))), None)
    filelists = solv.xfopen(str(repos.file_of(folder, "filelists")))
    assert repo.add_rpmmd(filelists, None, solv.Repo.REPO_EXTEND_SOLVABLES)
    return repo


class Rhel:
    """The tag and upstream in a pool of the test's own, with one machine at a time."""

    def __init__(self, fleet, new):
        self.fleet, self.fixes = fleet, security_fixes(new)
        write_older(new, set().union(*self.fixes.values()), fleet.folder / "os")
        self.pool = pool = solv.Pool()
        pool.setdisttype(solv.Pool.DISTTYPE_RPM)
        pool.setarch("x86_64")
        pool.set_flag(solv.Pool.POOL_FLAG_IMPLICITOBSOLETEUSESCOLORS, 1)
        self.old, self.new = (list(load(pool, f).solvables) for f in (fleet.folder / "os", new))
        pool.addfileprovides()
        self.system = pool.add_repo("@System")
        fleet.sync("os")
        fleet.tag()
        fleet.server.run("sync", "r/os", "--from", new, "--allow-rollback")

    def affected(self, id):
        names = {name for name, *_ in self.fixes[id]}
        return [s for s in self.old if s.name in names and "~" in s.evr]

    def machines(self, id):
        """One with all the affected packages. More follow for those that clash."""
        how = Job.SOLVER_INSTALL | Job.SOLVER_SOLVABLE | Job.SOLVER_WEAK
        lacking = self.affected(id)
        while lacking:
            machine = self._solve(self.old, [], [self.pool.Job(how, s.id) for s in lacking])
            if not any(s in machine for s in lacking):
                return
            lacking = [s for s in lacking if s not in machine]
            yield machine

    def picked(self, lines):
        come, gone = (
            {*re.findall(rf": {sign} (\S+) \(", "\n".join(lines))} for sign in (r"\+", "-")
        )
        return [s for s in self.old if str(s) not in gone] + [s for s in self.new if str(s) in come]

    def takes(self, id, machine, listed):
        upgrade = self.pool.Job(
            Job.SOLVER_UPDATE | Job.SOLVER_SOLVABLE_ALL | Job.SOLVER_FORCEBEST, 0
        )
        after = self._solve(listed, machine, [upgrade])
        names = {name for name, *_ in self.fixes[id]}
        if not after:
            return False
        lines = [(s.name, s.arch == "i686", "~" in s.evr) for s in after if s.name in names]
        return all((name, is_i686, False) in lines for name, is_i686, _ in lines)  # kernels stay

    def _solve(self, listed, installed, jobs):
        pool = self.pool
        self.system.empty(True)
        for solvable in installed:
            copy = self.system.add_solvable()
            copy.name, copy.evr, copy.arch = solvable.name, solvable.evr, solvable.arch
            for kind in KINDS.values():
                for dependency in dependencies(solvable, kind):
                    copy.add_deparray(kind, dependency)
        pool.installed = self.system
        pool.set_disabled_list([])
        pool.set_considered_list([s.id for s in (*listed, *self.system.solvables)])
        pool.createwhatprovides()
        solver = pool.Solver()
        for flag in ("ALLOW_VENDORCHANGE", "KEEP_ORPHANS", "BEST_OBEY_POLICY", "YUM_OBSOLETES"):
            solver.set_flag(getattr(solv.Solver, f"SOLVER_FLAG_{flag}"), 1)
        kernels = Job.SOLVER_MULTIVERSION | Job.SOLVER_SOLVABLE_PROVIDES
        if solver.solve([*jobs, pool.Job(kernels, pool.str2id("kernel"))]):
            return None
        transaction = solver.transaction()
        return [*transaction.keptsolvables(), *transaction.newsolvables()]


def test_each_advisory_upgrades_a_machine_with_all_its_packages(fleet, corpus, tmp_path):
    rhel = Rhel(fleet, corpus / "large/rhel6-server")
    counts, wrong = Counter(), []
    for id in list(rhel.fixes)[::EVERY]:
        machines = list(rhel.machines(id))
        assert not any(rhel.takes(id, machine, rhel.old) for machine in machines)
        try:
            effect = rhel.fleet.pick(id, dry_run=True)
        except UsageError as error:
            wrong.append(f"{id}: {error}")
            continue
        counts["picked"] += 1
        lacking = [str(s) for s in rhel.affected(id) if not any(s in m for m in machines)]
        counts["affected packages"] += len(rhel.affected(id))
        counts["affected packages that no machine can install"] += len(lacking)
        counts["with all packages on one machine"] += len(machines) == 1 and not lacking
        counts["with i686"] += any(s.arch == "i686" for machine in machines for s in machine)
        counts["brought more"] += bool(re.search("needed by|without it", str(effect.lines)))
        counts["warned"] += len(effect.warnings) > 1  # the server has no key
        for machine in machines:
            counts["machines"] += 1
            if rhel.takes(id, machine, rhel.picked(effect.lines)):
                counts["machines upgraded"] += 1
            elif rhel.takes(id, machine, rhel.new):
                wrong.append(f"{id} strands a machine")
            else:
                print(id, "fails from upstream too:", effect.warnings[:1])
                assert "nor could they from upstream" in str(effect.warnings)
    print(dict(counts), *wrong, sep="\n")
    assert not wrong and counts["with i686"]

    id = "RHSA-2011:0560"  # for real dnf: sssd, whose client is installed twice
    machine = RealMachine(tmp_path / "machine", map(as_rpm, next(rhel.machines(id))))
    rhel.fleet.pick(id)
    upgraded = machine.upgrade(*exported(rhel.fleet, "prod"))
    assert upgraded, machine.output
    assert {name for name, *_ in rhel.fixes[id]} <= {n.rsplit("-", 2)[0] for n in upgraded}
    assert {"i686", "x86_64"} <= {nevra.rpartition(".")[2] for nevra in upgraded}

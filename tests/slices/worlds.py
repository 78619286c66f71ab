"""Releases with an older image to install into, and seeded commands for dnf."""

import itertools
import random
import re
import zlib
from collections import defaultdict
from dataclasses import dataclass

import solv

from gitmeta_bench import records, repodata
from gitmeta_bench.series import Snapshot
from gitmeta_mirror.solver import rich
from tests.picks import rhel6
from tests.picks.cases import LINKS, ROUNDS, Distribution, builds_of, rpms_of
from tests.picks.machine import RealMachine
from tests.support import repos
from tests.support.fleet import Rpm, default_stream

_EL_BASE = "bash", "coreutils", "yum", "rpm-python", "openssl", "tar", "vim-minimal", "passwd"
_STREAM_BASE = "git-core", "perl-interpreter", "python3-lxml", "libX11", "vim-enhanced"
_FILE_TIME = re.compile(rb'<time file="(\d+)')


@dataclass
class World:
    machine: RealMachine
    channels: dict  # upstream's folders, as they are now
    arguments: list  # what may be asked for

    def commands(self, rng, count):
        """Mostly installs of up to three things, with and without --best."""
        for _ in range(count):
            names = rng.sample(self.arguments, rng.randint(1, 3)) if rng.random() < 0.9 else []
            yield rng.choice(["--best", "--nobest"]), names


def generated(fleet, seed):
    """Thirty sources in two channels. Every third server has never seen the image's packages."""
    rng = random.Random(seed)
    links = LINKS | {"conflicts later": 1, "recommends": 4, "supplements": 2, "supplements both": 3}
    distribution = Distribution(rng, [f"p{number}" for number in range(24)], links)
    rounds = [distribution.advance(round) for round in range(1, ROUNDS + 1)]
    now = list(dict.fromkeys(itertools.chain(*(rounds if seed % 2 else rounds[-1:]))))
    defaults = [default_stream("lang", "1")] * (distribution.is_modular and rng.random() < 0.7)
    streams = [("lang", "2")] * (
        any(b.stream == "2" for b in builds_of(rounds[0])) and seed % 4 < 2
    )
    channels = {name: fleet.folder / name for name in ("base", "apps")}

    def publish(items, synced):
        for odd, name in enumerate(channels):
            rpms = [r for r in rpms_of(items) if odd == _is_in_apps(r.name)]
            modules = [*(build.text for build in builds_of(items)), *defaults] if odd else []
            fleet.publish(name, *rpms, modules=modules, synced=synced)

    publish(rounds[0], synced=bool(seed % 3))
    empty, installed = RealMachine(fleet.folder / "empty", [], streams), set()
    for _ in range(4):
        if len(installed) < 8:
            some = map(repr, rng.sample(rpms_of(rounds[0]), 6))
            found = empty.resolve(channels, "--setopt=strict=0", "install", *some)
            installed = max(installed, found or set(), key=len)
    base = [rpm for rpm in rpms_of(rounds[0]) if repr(rpm) in installed]
    publish(now, synced=True)
    newest = rpms_of(rounds[-1])
    arguments = [text for r in newest for text in (r.name, r.name, f"{r.name}.{r.arch}", *r.files)]
    arguments += [rpm.relations["provides"][-1] for rpm in newest] + ["p1?"]
    return World(RealMachine(fleet.folder / "image", base, streams), channels, arguments)


def _is_in_apps(name):
    return name in ("lang", "dbi") or zlib.crc32(name.encode()) % 2


def centos7(fleet, corpus):
    """A current image, with groups."""
    folder = corpus / "large/centos7-dvd"
    world = _real(fleet, {"os": folder}, {"os": folder}, _EL_BASE)
    world.arguments += ["@base", "@development", "@Web Server", "@php", "@^minimal"] * 40
    return world


def rhel(fleet, corpus):
    """An image from before all security fixes, with some i686 packages."""
    new, old = corpus / "large/rhel6-server", fleet.folder / "old"
    rhel6.write_older(new, set().union(*rhel6.security_fixes(new).values()), old)
    return _real(fleet, {"os": old}, {"os": new}, [*_EL_BASE, "glibc.i686", "openssl.i686"])


def stream9(fleet, corpus):
    """An image of a year ago. Made-up packages stand for BaseOS, which the corpus lacks."""
    new, old = Snapshot(corpus / "large/cs9-appstream"), fleet.folder / "old"
    pieces = list(records.pieces(new.read("primary"), "package"))
    times = [int(match[1]) if (match := _FILE_TIME.search(text)) else 0 for text, _ in pieces]
    end = max(times) - 365 * 86400
    earlier = (text for (text, _), time in zip(pieces, times, strict=True) if time < end)
    files = [repodata.write_file(old, "primary", ".xml.gz", earlier, 1)]
    repodata.write_repomd(old, files)

    lacking = defaultdict(set)
    for pool in (_pool([old]), _pool([new.folder])):
        pool.set_disabled_list([s.id for s in pool.solvables if ".module" in s.evr])
        pool.createwhatprovides()
        needs = {d for s in pool.solvables for d in s.lookup_idarray(solv.SOLVABLE_REQUIRES, 0)}
        terms = {term for need in needs for term in rich.terms(pool.dep2str(need)).wanted}
        unmet = (term for term in terms if not pool.whatprovides(pool.parserpmrichdep(f"({term})")))
        for name, *bound in (term.split() for term in unmet if not term.startswith("solvable:")):
            is_exact = bound and bound[0] in ("=", "<=")
            version = bound[1] if is_exact else "99:99"  # so that no old conflict meets it
            lacking[name].add(name if name.startswith("/") else f"{name} = {version}")
    stubs = (Rpm(f"stub{n}-1", provides=sorted(lacking[k])) for n, k in enumerate(sorted(lacking)))
    fleet.publish("baseos", *stubs)
    baseos = {"baseos": fleet.folder / "baseos"}
    world = _real(fleet, baseos | {"apps": old}, baseos | {"apps": new.folder}, _STREAM_BASE)
    world.arguments += ["@nodejs:20", "@nginx:1.24", "@php:8.2/devel", "@ruby:3.3", "@maven"] * 40
    return world


def _real(fleet, old, new, base):
    for folders in (old, new):
        for name, folder in folders.items():
            fleet.server.run(
                "sync", f"r/{name}", "--from", folder, "--allow-rollback", "--no-static"
            )
    pool = _pool([*old.values(), *new.values()])  # which knows the files that either needs
    repositories = list(pool.repos)
    listed = [s for repo in repositories[: len(old)] for s in repo.solvables]
    pool.set_considered_list([s.id for s in listed if ".module" not in s.evr])
    pool.createwhatprovides()
    flags = solv.Selection.SELECTION_NAME | solv.Selection.SELECTION_DOTARCH
    jobs = [job for name in base for job in pool.select(name, flags).jobs(solv.Job.SOLVER_INSTALL)]
    solver = pool.Solver()
    assert not (problems := solver.solve(jobs)), list(map(str, problems))
    image = RealMachine(
        fleet.folder / "image", map(rhel6.as_rpm, solver.transaction().newsolvables())
    )
    names = {s.name for repo in repositories[len(old) :] for s in repo.solvables}
    return World(image, new, sorted(name for name in names if not name.startswith("stub")))


def _pool(folders):
    pool = solv.Pool()
    pool.setdisttype(solv.Pool.DISTTYPE_RPM)
    pool.setarch("x86_64")
    pool.set_flag(solv.Pool.POOL_FLAG_IMPLICITOBSOLETEUSESCOLORS, 1)
    for folder in folders:
        repo = pool.add_repo(folder.name)
        for type, flags in (("primary", 0), ("filelists", solv.Repo.REPO_EXTEND_SOLVABLES)):
            if type in repos.read_repomd(folder).records:
                assert repo.add_rpmmd(solv.xfopen(str(repos.file_of(folder, type))), None, flags)
    pool.addfileprovides()
    pool.createwhatprovides()
    return pool

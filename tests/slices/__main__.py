"""`python -m tests.slices CORPUS 1000` compares that many commands, 150 of them on real data."""

import multiprocessing
import sys
import tempfile
from collections import Counter, defaultdict
from pathlib import Path

from tests.slices import worlds
from tests.slices.compare import compare
from tests.support.fleet import Fleet
from tests.support.server import Server

REAL = "stream9", "rhel", "centos7"
REAL_SHARE = 0.05  # for each; a command takes five times as long there
EACH_GENERATED = 17


def outcome(job):
    kind, seed, count, corpus = job
    with tempfile.TemporaryDirectory() as name:
        program = Path(sys.executable).with_name("gitmeta")  # a pool's workers start no pool
        fleet = Fleet(Server(Path(name, "data"), program), Path(name, "upstream"))
        world = getattr(worlds, kind)(fleet, corpus if kind in REAL else seed)
        return kind, *compare(fleet, world, seed, count, also_default=kind in REAL)


if __name__ == "__main__":
    corpus, total = Path(sys.argv[1]).absolute(), int(sys.argv[2])
    jobs = [(kind, 0, round(total * REAL_SHARE), corpus) for kind in REAL]
    # A few more than needed, since dnf can resolve next to nothing in some generated releases.
    seeds = range((total - sum(job[2] for job in jobs)) * 11 // 10 // EACH_GENERATED)
    jobs += [("generated", seed, EACH_GENERATED, corpus) for seed in seeds]
    totals = defaultdict(Counter)
    with multiprocessing.Pool() as pool:
        for kind, counts, differences in pool.imap_unordered(outcome, jobs):
            totals[kind].update(counts, different=len(differences))
            print(*differences, f"{kind}, so far: {dict(totals[kind])}", sep="\n", flush=True)
    sys.exit(any(counts["different"] for counts in totals.values()))

"""`python -m tests.picks 0:5000` tries those seeds, and every fiftieth with real dnf too."""

import multiprocessing
import sys
import tempfile
import traceback
from collections import Counter
from pathlib import Path

import pygit2

from tests.picks.cases import make_case
from tests.picks.run import try_case, try_with_dnf
from tests.support.fleet import Fleet
from tests.support.server import Server


def outcomes(seed):
    pygit2.settings.enable_fsync_gitdir(False)
    with tempfile.TemporaryDirectory() as name:
        fleet, case = Fleet(Server(Path(name, "data")), Path(name, "upstream")), make_case(seed)
        try:
            judge, listing = try_case(fleet, case)
            if listing is None:
                return {"refused": 1}
            by_dnf = try_with_dnf(fleet, judge, listing) if seed % 50 == 0 else 0
        except Exception:
            print(f"seed {seed}\n{case}\n{traceback.format_exc()}", flush=True)
            return {"failed": 1}
    brought = set(judge.units(listing - judge.tag)) - judge.required()
    return {"picked": 1, "picked with more than the fix": bool(brought), "by real dnf": by_dnf}


if __name__ == "__main__":
    seeds, total = range(*map(int, sys.argv[1].split(":"))), Counter(failed=0)
    with multiprocessing.Pool() as pool:
        for counts in pool.imap_unordered(outcomes, seeds, 5):
            total.update(counts)
    for what, count in sorted(total.items()):
        print(f"{what}: {count} of {len(seeds)} ({count / len(seeds):.1%})")
    sys.exit(bool(total["failed"]))

"""The RPMs that `make rpm` built."""

import subprocess
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[2]


def built(name):
    found = list(CHECKOUT.glob(f"dist/rpm/gitmeta-{name}-*.noarch.rpm"))
    assert len(found) == 1, "run `make rpm` first"
    return found[0]


def unpack(root, *names):
    for name in names:
        archive = subprocess.check_output(["rpm2archive", "-"], input=built(name).read_bytes())
        subprocess.run(["tar", "-xz", "-C", root], input=archive, check=True)

"""Every way to pin gives the pinned package or an error. `make test-pins` runs the whole table."""

import itertools

import pytest

from gitmeta_bench.dnfroot import DnfRoot
from tests.support import pinning


@pytest.mark.slow
@pytest.mark.parametrize(("kind", "state"), pinning.scenes())
def test_a_pin_holds_or_stops_dnf(server, make_site, repodata, tmp_path, kind, state):
    folders = (tmp_path / f"machine{number}" for number in itertools.count())
    scene = pinning.Scene(server, make_site, repodata, kind)
    pinning.check(scene, lambda: DnfRoot(next(folders)), kind, state)

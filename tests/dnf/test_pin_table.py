"""Every way to pin gives the pinned package or an error. `make test-pins` runs the whole table."""

import pytest

from tests.support import pinning


@pytest.mark.slow
@pytest.mark.parametrize(("kind", "state"), pinning.scenes())
def test_a_pin_holds_or_stops_dnf(server, make_site, make_machine, repodata, kind, state):
    pinning.check(pinning.Scene(server, make_site, repodata, kind), make_machine, state)

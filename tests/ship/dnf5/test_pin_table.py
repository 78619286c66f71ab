"""The main rows of the table of pins, with real dnf5."""

import itertools

import pytest

from tests.ship.dnf5.machine import Dnf5Root
from tests.support import pinning


@pytest.mark.parametrize(
    ("kind", "state"), pinning.scenes(("baseurl", "metalink", "blobstore", "folder"))
)
def test_a_pin_holds_or_stops_dnf5(server, make_site, repodata, tmp_path, kind, state):
    folders = (tmp_path / f"machine{number}" for number in itertools.count())
    scene = pinning.Scene(server, make_site, repodata, kind)
    pinning.check(scene, lambda: Dnf5Root(next(folders)), kind, state)

"""A few of the comparisons that `make test-slices` makes 1,000 of, and proof that they can fail."""

import pytest

from gitmeta_mirror.slices.reach import Reach
from gitmeta_mirror.slices.request import make_request
from gitmeta_mirror.slices.serving import make_slice
from tests.slices import compare, worlds


@pytest.mark.parametrize("seed", [0, 1])
def test_generated(fleet, seed):
    counts, differences = compare.compare(fleet, worlds.generated(fleet, seed), seed, 5, False)
    assert not differences and counts["that dnf can resolve"]


@pytest.mark.slow
@pytest.mark.corpus
@pytest.mark.parametrize("make", [worlds.stream9, worlds.rhel])
def test_real(fleet, corpus, make):
    counts, differences = compare.compare(fleet, make(fleet, corpus), 0, 5, False)
    assert not differences and counts["that dnf can resolve"]


@pytest.mark.slow
def test_a_slice_that_ignores_the_image_is_found_out(fleet, monkeypatch):
    def made_here(fleet, names, installed, get=compare.get_slice):
        """The server then finds this answer in its cache."""
        request = make_request([",".join(names)], installed=installed)
        make_slice(fleet.data, fleet.release, "latest", request)
        return get(fleet, names, installed)

    monkeypatch.setattr(Reach, "from_installed", lambda *_: ({"a"}, 0))
    monkeypatch.setattr(compare, "get_slice", made_here)
    assert compare.compare(fleet, worlds.generated(fleet, 2), 2, 10, False)[1]

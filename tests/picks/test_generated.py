"""A few generated cases, and proof that the judge can fail. `make test-picks` tries 5,000."""

import pytest

from gitmeta_mirror.fleet import picks
from gitmeta_mirror.solver.machines import Machines
from gitmeta_mirror.solver.mending import Candidates
from tests.picks.cases import make_case
from tests.picks.run import try_case, try_with_dnf
from tests.support.fleet import Fleet
from tests.support.server import Server

# Earlier kernels, a machine that was stuck, lone i686 packages, needs that only a stream meets,
# needs that can be met in two ways, and split packages.
RARE = [26, 282, 2179, 544, 4108, 1795, 2539, 2306, 3237, 4597, 4754, 245, 1508, 1886, 3982]


def try_seeds(folder, seeds):
    """How many were picked."""
    fleets = (Fleet(Server(folder / f"data{seed}"), folder / str(seed)) for seed in seeds)
    cases = map(make_case, seeds)
    return sum(try_case(*pair)[1] is not None for pair in zip(fleets, cases, strict=True))


@pytest.mark.parametrize("seeds", [range(15), range(15, 30), RARE], ids=str)
def test_a_pick_is_valid_and_least_or_none_is_valid(tmp_path, seeds):
    assert try_seeds(tmp_path, seeds) > len(seeds) / 2


@pytest.mark.parametrize("seed", [1, 2])
def test_real_dnf_takes_the_fix_from_the_tag(fleet, seed):
    assert try_with_dnf(fleet, *try_case(fleet, make_case(seed)))


def _with_empty_machines_alone(patch):
    patch.setattr(Machines, "stranded", lambda machines, listing: ())


def _without_mending(patch):
    patch.setattr(Candidates, "mend", lambda *_: None)


def _bringing_everything(patch):
    def mend(offer, trouble, least=Candidates.mend):
        everything = offer._everything.items - offer.listing.items
        return least(offer, trouble) and dict.fromkeys(everything, "")

    patch.setattr(Candidates, "mend", mend)
    patch.setattr(picks._Search, "_trimmed", lambda search, attempt: attempt)


@pytest.mark.parametrize(
    ("fault", "verdict"),
    [
        (_with_empty_machines_alone, "cannot take the fix"),
        (_without_mending, "refused, though"),
        (_bringing_everything, "could be left out|refused, though"),
    ],
)
def test_the_judge_finds_a_fault_that_is_put_in(tmp_path, monkeypatch, fault, verdict):
    fault(monkeypatch)
    with pytest.raises(AssertionError, match=verdict):
        try_seeds(tmp_path, range(30))

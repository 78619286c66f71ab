"""Random commands, kills and overlaps, against a model. `make test-model` runs many more."""

import os
import uuid

import pygit2
import pytest

from gitmeta_format.errors import GitmetaError
from gitmeta_mirror.data import Data
from gitmeta_mirror.fleet import moving
from gitmeta_mirror.history import selectors
from gitmeta_mirror.store import tags
from gitmeta_mirror.store.refs import Refs
from tests.model.run import Run

OPERATIONS = 100  # in one run
SEEDS = range(*map(int, os.environ.get("GITMETA_MODEL_SEEDS", "0:4").split(":")))
pytestmark = pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")


@pytest.fixture(autouse=True)
def _without_fsync():
    pygit2.settings.enable_fsync_gitdir(False)
    yield
    pygit2.settings.enable_fsync_gitdir(True)


@pytest.mark.parametrize("seed", SEEDS)
def test_every_server_does_what_the_model_does(tmp_path, seed):
    done = Run(tmp_path, seed).live(OPERATIONS)
    assert done.total() >= OPERATIONS and len(done) > 6


def _without_the_release_lock(patch):
    patch.setattr(Data, "lock_file", lambda data, name: data.folder / f"{uuid.uuid4()}.lock")


def _copying_all_picks(patch):
    def copy(plan, own, offered=(), carried=(), unwanted=()):
        plan.picks = tuple(dict.fromkeys([*(placed.pick for placed in offered), *carried]))

    patch.setattr(moving, "list_picks", copy)


def _counting_other_channels_moves(patch):
    patch.setattr(selectors, "places", lambda release, tag, *_: tags.places(release, tag))


def _with_privacy_in_the_settings_alone(patch):
    patch.setattr(Data, "is_private", lambda data, name: data.settings.release(name).private)


def _without_copies_of_refs(patch):
    patch.setattr(Refs, "copy_of", lambda refs, name: None)


@pytest.mark.skipif(len(SEEDS) < 100, reason="it is part of `make test-model`")
@pytest.mark.parametrize(
    "put_back",
    [
        _without_the_release_lock,
        _copying_all_picks,
        _counting_other_channels_moves,
        _with_privacy_in_the_settings_alone,
        _without_copies_of_refs,
    ],
)
def test_the_model_finds_a_fault_that_is_put_back(tmp_path, monkeypatch, put_back):
    """The same seeds pass without it."""
    put_back(monkeypatch)
    with pytest.raises((AssertionError, GitmetaError, OSError)):
        for seed in SEEDS[:20]:
            (tmp_path / str(seed)).mkdir()
            Run(tmp_path / str(seed), seed).live(OPERATIONS)

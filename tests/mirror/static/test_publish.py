"""`publish` removes nothing that it should keep, and copies nothing that is private."""

import shutil

import pytest

from gitmeta_format.errors import GitmetaError
from gitmeta_mirror.static.publish import publish
from tests.support.syncing import sync_day


def names(site):
    return {path.relative_to(site) for path in site.rglob("*") if path.is_file()}


@pytest.fixture
def site(data, tmp_path):
    sync_day(data, 0, packages=20, static=True)
    publish(data, tmp_path / "site")
    return tmp_path / "site"


@pytest.mark.parametrize("lost", ["static", "static/c/core/packs", "static/c/files/at"])
def test_lost_static_files_are_made_again(data, site, lost):
    before = names(site)
    shutil.rmtree(data.release("r").folder / lost)
    assert publish(data, site).removed == 0
    assert names(site) == before


@pytest.mark.parametrize("lost", ["refs/heads/c", "HEAD"])
def test_a_channel_that_cannot_be_read_stays_on_the_site(data, site, lost):
    before = names(site)
    (data.release("r").git_dir / lost).unlink()
    with pytest.raises(GitmetaError):
        publish(data, site)
    assert names(site) == before
